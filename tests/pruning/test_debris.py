"""`prune --debris` needs proof that a checkpoint is broken, and a broken one never passes for whole."""

import json
from importlib.util import find_spec

import numpy
import pytest
import torch

from tests.support import HOUR, collect, need, prune, set_age, torch_bytes, write

EPOCHS = (1, 2, 3)


def state(epoch):
    return {"model": {"weight": torch.full((32, 32), float(epoch)), "bias": torch.zeros(32)}, "epoch": epoch}


def write_log(folder, total, ending=""):
    write(folder / "config.json", json.dumps({"epochs": total}), age=2 * HOUR)
    lines = [f"epoch={epoch} val_loss={1 / epoch:.4f}\n" for epoch in EPOCHS]
    write(folder / "train.log", "".join(lines) + ending, age=HOUR)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=["done", "failed"])
def survives_debris(root, request):
    """Checks that all stays of what `save(folder, epoch)` wrote in a run that has ended."""
    crash = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nValueError: bad batch\n'

    def check(save):
        for name in ("run", "control"):
            write_log(root / name, *((3,) if request.param == "done" else (9, crash)))
        for epoch in EPOCHS:
            save(root / "run", epoch)
            # The control shows that debris does go from such a run.
            write(root / f"control/epoch_{epoch}.pt", torch_bytes(state(epoch))[: 999 if epoch == 2 else None], HOUR)
        set_age(root / "run", HOUR)
        before = files(root / "run")
        assert collect(root)["run"]["run"]["state"] == request.param
        prune(root, "", "--debris")
        assert not (root / "control/epoch_2.pt").exists()
        assert sorted(files(root / "run")) == sorted(before)
        assert files(root / "run") == before

    return check


@pytest.mark.parametrize(
    ("suffix", "compress"), [("pkl", 0), ("pkl", 3), ("pkl", "gzip"), ("joblib", 0), ("joblib", 3), ("ckpt", 0)]
)
def test_what_joblib_wrote_is_no_debris(survives_debris, suffix, compress):
    need(find_spec("joblib"), "joblib is not installed")
    import joblib

    def save(folder, epoch):
        # joblib puts an array's raw bytes in the middle of the pickle.
        model = {"coef": numpy.random.default_rng(epoch).normal(size=(32, 32)), "epoch": epoch}
        joblib.dump(model, path := folder / f"model_epoch_{epoch}.{suffix}", compress=compress)
        assert joblib.load(path)["epoch"] == epoch

    survives_debris(save)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_saved_without_collectives_is_no_debris(survives_debris):
    import torch.distributed.checkpoint as dcp

    def save(folder, epoch):
        dcp.save(state(epoch), checkpoint_id=(path := folder / f"epoch_{epoch}"), use_collectives=False)
        assert not (path / ".metadata").exists()
        dcp.load(loaded := state(0), checkpoint_id=path)
        assert loaded["epoch"] == epoch

    survives_debris(save)


def test_the_parts_of_a_model_parallel_save_are_no_debris(survives_debris):
    def save(folder, epoch):
        for stem in (f"checkpoint{epoch}", "checkpoint_best", "checkpoint_last"):
            for part in (0, 1):
                write(folder / f"checkpoints/{stem}-model_part-{part}.pt", torch_bytes(state(epoch)))

    survives_debris(save)


def legacy_bytes(epoch, protocol):
    return torch_bytes(state(epoch), _use_new_zipfile_serialization=False, pickle_protocol=protocol)


def test_a_whole_legacy_file_of_protocol_4_is_no_debris(survives_debris):
    survives_debris(lambda folder, epoch: write(folder / f"epoch_{epoch}.pt", legacy_bytes(epoch, 4)))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("length", [24, 200, 2000, -1], ids=["header", "pickle", "tensors", "last_byte"])
def test_a_cut_legacy_file_is_not_complete_and_displaces_nothing(root, protocol, length):
    write_log(root / "run", 9)
    for epoch in EPOCHS:
        content = legacy_bytes(epoch, protocol)[: length if epoch == 3 else None]
        write(root / f"run/epoch_{epoch}.pt", content, age=HOUR + 60 * (3 - epoch))
    run = collect(root)["run"]["run"]
    assert {checkpoint["path"]: checkpoint["complete"] for checkpoint in run["checkpoints"]} == {
        "run/epoch_1.pt": True,
        "run/epoch_2.pt": True,
        "run/epoch_3.pt": False,
    }
    assert run["resume_from"] == "run/epoch_2.pt"
    prune(root, "keep_last = 1")
    assert sorted(path.name for path in root.glob("run/*.pt")) == ["epoch_2.pt", "epoch_3.pt"]
