"""Sweeps that commit 3d5b09d wrote, which every later release opens. format_1/make.py made them."""

import hashlib
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

import collectord
from tests.support import append, cli, entries, need, set_age, states, values, write

# /srv is replaced for the one command only.
AT_ITS_OLD_PATH = ["unshare", "--mount", "sh", "-c", 'mount --bind .. /srv && cd /srv/sweeps && exec "$@"', "sh"]


def unpack(name, home):
    with tarfile.open(Path(__file__).with_name("format_1") / f"{name}.tar.xz") as archive:
        archive.extractall(home, filter="data")
    return home / name


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def missing(root):
    """The checkpoints that are not as their trainer wrote them."""
    originals = json.loads((root.parent / "originals.json").read_text())
    return {path for path, original in originals.items() if digest(root / path) != original}


@pytest.fixture
def root(tmp_path):
    return unpack("lr", tmp_path / "srv/sweeps")


@pytest.fixture(params=["where it was written", "moved"])
def command(request, root):
    prefix = AT_ITS_OLD_PATH if request.param == "where it was written" else []
    if prefix:
        works = subprocess.run([*prefix, "true"], cwd=root.parent, capture_output=True).returncode == 0
        need(works, "a private /srv needs root")
    return lambda *arguments, **options: cli(*arguments, prefix=prefix, cwd=root.parent, **options)


def edit_settings(root, old, new):
    settings = root.parent / "sweep.toml"
    assert old in settings.read_text()
    write(settings, settings.read_text().replace(old, new))


def test_its_sweep_json_loads(root):
    runs = collectord.load(root).runs
    assert {name: run.state for name, run in runs.items()} == states(root)
    assert len(runs) == 13


@pytest.mark.parametrize("only_kept_rows", [False, True])
def test_runs_and_rows_are_all_there(root, command, only_kept_rows):
    def summary():
        return {name: (e["run"]["state"], values(e, "metrics.loss")) for name, e in entries(root).items()}

    before, gone = summary(), missing(root)
    if only_kept_rows:
        for path in (root / "sweep.json", *root.glob(".collectord/cursors*")):
            path.unlink()
    command("collect")
    assert (summary(), missing(root)) == (before, gone)
    append(root / "requeued/train.log", "step=6 loss=0.1\n")
    command("collect")
    assert list(values(entries(root)["requeued"], "metrics.loss")) == [1, 2, 3, 4, 5, 6]


def test_pins_still_protect(root, command):
    edit_settings(root, "keep_last = 1", 'keep = "none"')
    command("prune", "--now")
    assert {str(path.relative_to(root)) for path in root.glob("[!.]*/*.pt")} == {
        "partly/ckpt_step_1.pt",
        *(f"{run}/ckpt_step_{step}.pt" for run in ("pinned", "listed") for step in (1, 2, 3)),
    }
    command("unpin", "pinned", "partly/ckpt_step_1.pt")
    command("prune", "--now")
    assert {path.parent.name for path in root.glob("[!.]*/*.pt")} == {"listed"}


def test_a_pin_follows_a_run_that_is_renamed_after_the_upgrade(root, command):
    command("collect")
    (root / "pinned").rename(root / "renamed")
    command("prune", "--now")
    assert len(list(root.glob("renamed/*.pt"))) == 3


@pytest.mark.parametrize(
    "how", [["--all"], ["files", "folders", "partly", "slimmed", "linked", "outside"]], ids=["all", "by name"]
)
def test_everything_restores(root, command, how):
    assert len(missing(root)) == 12
    command("restore", *how)
    command("collect")
    assert (missing(root), os.listdir(root / ".collectord/trash")) == (set(), [])


def test_the_last_removal_is_still_known(root, command):
    before = missing(root)
    command("restore")
    assert before - missing(root) == {"slimmed/ckpt_step_3.pt"}


def test_the_trash_can_be_emptied(root, command):
    before = missing(root)
    command("prune", "--empty-trash")
    assert (missing(root), os.listdir(root / ".collectord/trash")) == (before, [])


def test_no_job_is_submitted_again(root, command, tmp_path, monkeypatch):
    scripts = {"sbatch": 'echo "$@" >> submitted; echo 200', "squeue": "", "sacct": ""}
    for name, script in scripts.items():
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    edit_settings(root, "[1, 2, 3]", "[1, 2, 3, 4]")
    command("jobs", "submit", "--yes")
    assert [line.split()[-1] for line in (root.parent / "submitted").read_text().splitlines()] == ["--seed=4"]


def test_no_alert_repeats_and_a_new_one_is_told(root, command):
    # In the very first pass, which would be silent if the old record were dropped.
    append(root / "requeued/train.log", "Traceback (most recent call last):\nValueError: bad batch\n")
    set_age(root / "requeued/train.log", 3600)
    command("collect")
    command("collect")
    told = [json.loads(line) for line in (root.parent / "alerts.log").read_text().splitlines()]
    assert [(alert["event"], run["name"]) for alert in told for run in alert["runs"]] == [("failed", "requeued")]


@pytest.mark.parametrize("how", [["--all"], ["vision", "speech"]], ids=["all", "by name"])
def test_what_its_compaction_forgot_comes_back_where_the_name_tells(tmp_path, how):
    root = unpack("long", tmp_path)
    assert {path.split("/")[0] for path in missing(root)} == {"vision", "speech", "left", "right"}
    cli("restore", *how, status=None)
    assert {path.split("/")[0] for path in missing(root)} <= {"left", "right"}


def test_what_could_belong_to_either_of_two_runs_is_neither_lost_nor_misplaced(tmp_path):
    root = unpack("long", tmp_path)
    before = {digest(path) for path in root.rglob("*net_step_*")}
    cli("prune")
    cli("restore", "--all", status=None)
    assert {digest(path) for path in root.rglob("*net_step_*")} == before
    assert not [path for path in missing(root) if (root / path).exists()]
