"""The manual's examples do what it says."""

import re
import subprocess
import sys

import pytest

import collectord
from collectord import trainers
from collectord.config.toml import load_toml
from tests.support import REPOSITORY, pycls_run, read, weights, write


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language]


def test_every_settings_example_is_valid(tmp_path):
    examples = [text for page in (REPOSITORY / "docs").glob("*.md") for text in blocks(page.name, "toml")]
    assert len(examples) > 4
    assert all(load_toml(str(write(tmp_path / "s.toml", text))).sweeps for text in examples)


def test_the_worked_retention_examples(root):
    for name, total in (("done", 6), ("live", 9)):
        pycls_run(root, name, [9, 1, 3, 8, 2, 7], total)
    rows = re.findall(
        r"^\| (`keep.*?) \| (.*?) \| (.*?) \|$", (REPOSITORY / "docs/retention.md").read_text(), re.MULTILINE
    )
    assert len(rows) == 5
    for rules, *kept in rows:
        config = write(
            root.parent / "s.toml", '[sweep]\npath = "sweep"\n[retention]\n' + "\n".join(re.findall("`(.*?)`", rules))
        )
        plan = collectord.plan_retention(config=config)
        for name, said in zip(("done", "live"), kept, strict=True):
            assert [v.path[-6] for v in plan if v.run == name and v.action == "keep"] == re.findall(r"\d", said)


@pytest.mark.parametrize("line", blocks("trainers.md", "")[0].splitlines())
def test_the_example_lines_are_read(root, line):
    assert read(root, {"train.log": line + "\n"})[1].has_rows


def test_the_python_example(sample):
    sample("pycls", age=3600).rename("lr")
    (code,) = blocks("data.md", "python")
    assert "model_epoch_0001.pyth trash" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_new_trainer_is_one_file(root, tmp_path, monkeypatch):
    write(tmp_path / "more/acme.py", blocks("architecture.md", "python")[0])
    monkeypatch.setattr(trainers, "__path__", [*trainers.__path__, str(tmp_path / "more")])
    trainers.all_trainers.cache_clear()
    try:
        _, reading = read(root, {"acme.csv": "epoch,val_error\n1,5\n2,7\n", "net-1.pt": weights(), "THE_END": ""})
    finally:
        trainers.all_trainers.cache_clear()
    assert (reading.trainer, reading.finished, reading.best.checkpoint) == ("acme", True, "net-1.pt")
