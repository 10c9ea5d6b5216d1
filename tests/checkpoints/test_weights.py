"""`verify` and `slim`, with the real torch."""

import argparse
import json
import os
import pathlib

import numpy
import pytest
import safetensors.torch
import torch
from omegaconf import OmegaConf

from tests.support import HOUR, checkpoint, cli, collect, epochs_left, prune, pycls_run, set_age, torch_bytes, write


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def state(value=1.0, **more):
    model = torch.nn.Sequential(torch.nn.Linear(100, 100), torch.nn.BatchNorm1d(100))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 100)).sum().backward()
    optimizer.step()
    model[0].weight.data[3, 3] = value
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3, **more}


def with_hole(data):
    return data[:8000] + bytes(4096) + data[12096:]


def sweep_of(root, files, total=None):
    pycls_run(root, "0", [1] * len(files), total)
    for epoch, data in enumerate(files, 1):
        write(checkpoint(root, "0", epoch), data, age=HOUR - epoch)


def test_verify_finds_holes_and_nans_and_runs_no_code(root, tmp_path):
    torch.serialization.set_crc32_options(False)
    without_crc = torch_bytes(state())
    torch.serialization.set_crc32_options(True)
    healthy_infinities = {
        "callbacks": {"kth": torch.tensor(torch.inf)},
        "best": torch.tensor(torch.nan),
        "mask": torch.full((2,), -torch.inf),
    }
    cases = [
        (torch_bytes(state(trap=Trap(), args=argparse.Namespace(a=1), **healthy_infinities)), None),
        (without_crc, None),
        (torch_bytes({"view": torch.tensor([torch.nan, 1.0])[1:]}), None),
        (with_hole(torch_bytes(state())), "Bad CRC"),
        (torch_bytes(state(torch.nan)), "model.0.weight holds NaN"),
        (torch_bytes(state(torch.inf), _use_new_zipfile_serialization=False), "model.0.weight holds infinite"),
        (safetensors.torch.save({"w": torch.full((3,), torch.nan, dtype=torch.bfloat16)}), "w holds NaN"),
        (torch_bytes({"w": torch.full((3,), torch.nan).to(torch.float8_e4m3fn)}), "w holds NaN"),
        (torch_bytes(state())[:-9], "cut short"),
    ]
    sweep_of(root, [data for data, _ in cases])
    for result, (_, flaw) in zip(json.loads(cli("verify", root, "--json", status=1).stdout), cases, strict=True):
        assert result["result"] == ("failed" if flaw else "ok"), result
        assert not flaw or flaw in result["flaw"]
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("trainer", "bad"),
    [
        ("dcp", "lr60/step-48"),
        ("hf", "lr30/checkpoint-56"),
        ("instpred", "results/train/lr900/model_4ep.net"),
        ("demucs", "checkpoints/epochs=4 lr=0.1 mse=True.th"),
        ("lightning", None),
    ],
)
def test_verify_on_the_samples(sample, trainer, bad):
    results = {item["path"]: item for item in json.loads(cli("verify", sample(trainer), "--json", status=None).stdout)}
    assert not [item for item in results.values() if item["result"] == "unchecked"]
    assert sum(item["result"] == "ok" for item in results.values()) >= 4
    assert bad is None or results[bad]["result"] == "failed"


def test_a_checkpoint_must_pass_before_it_displaces_an_older_one(root):
    sweep_of(
        root,
        [torch_bytes(state()), torch_bytes(state()), torch_bytes(state(torch.nan)), with_hole(torch_bytes(state()))],
        total=9,
    )
    prune(root, 'keep_last = 1\nverify = "weights"')
    assert epochs_left(root, "0") == [2, 3, 4]


def test_slim_keeps_all_but_the_optimizer_and_restore_undoes_it(root, tmp_path):
    foreign = {
        "args": argparse.Namespace(lr=0.1, out=pathlib.Path("x")),
        "cfg": OmegaConf.create({"a": {"b": [1]}}),
        "rng": numpy.arange(3),
        "tags": {"a"},
        "raw": b"\xff",
    }
    original = state(**foreign)
    original["tied"] = original["model"]["0.weight"][1:]
    data = torch_bytes(original)
    sweep_of(root, [data, torch_bytes(state(trap=Trap()))])
    file, mtime = checkpoint(root, "0", 1), checkpoint(root, "0", 1).stat().st_mtime_ns
    assert "Slimmed 2 checkpoints" in cli("slim", root).stdout
    assert not (tmp_path / "sprung").exists()
    assert (file.stat().st_size < 0.45 * len(data), file.stat().st_mtime_ns) == (True, mtime)
    slim = torch.load(file, weights_only=False, mmap=True)
    assert list(slim) == [key for key in original if key != "optimizer"]
    torch.testing.assert_close(slim["model"], original["model"], rtol=0, atol=0)
    assert slim["model"]._metadata == original["model"]._metadata
    assert all(numpy.all(slim[key] == value) for key, value in foreign.items())
    assert slim["tied"].untyped_storage().data_ptr() == slim["model"]["0.weight"].untyped_storage().data_ptr()
    assert collect(root)["0"]["run"]["resume_from"] is None
    assert "slim already" in cli("slim", root).stdout
    cli("restore", root)
    assert file.read_bytes() == data


def test_a_slim_file_still_loads_with_weights_only(root):
    sweep_of(root, [torch_bytes(state())])
    cli("slim", root)
    assert list(torch.load(checkpoint(root, "0", 1), weights_only=True)) == ["model", "epoch"]


def test_slim_refuses_with_the_reason(root):
    files = [
        torch_bytes(state(), _use_new_zipfile_serialization=False),
        torch_bytes(state()["model"]),
        with_hole(torch_bytes(state())),
        torch_bytes(state()),
        torch_bytes(state()),
    ]
    sweep_of(root, files)
    os.link(checkpoint(root, "0", 4), root / "elsewhere")
    cli("pin", root, checkpoint(root, "0", 5))
    write(checkpoint(pycls_run(root, "live", [1], 9).parent.parent, "live", 1), files[3], age=HOUR)
    said = cli("slim", root, status=1).stdout
    assert all(
        reason in said for reason in ("zip format", "no optimizer state", "Bad CRC", "hard links", "pinned", "not done")
    )
    assert [path.read_bytes() for path in sorted((root / "logs/0/checkpoints").iterdir())] == files


def test_slim_takes_the_optimizer_file_out_of_a_folder(sample):
    root = sample("s3prl")
    set_age(root, HOUR)
    before = sorted(root.glob("*/train/*/optimizer.pt"))
    cli("slim", root, "lr_0.3")
    assert not list(root.glob("lr_0.3/train/*/optimizer.pt"))
    assert all(c["complete"] for c in collect(root)["lr_0.3"]["run"]["checkpoints"])
    cli("restore", root)
    assert sorted(root.glob("*/train/*/optimizer.pt")) == before
