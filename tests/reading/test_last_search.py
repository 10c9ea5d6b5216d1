"""A sweep in which the usual search finds nothing."""

import os

import pytest

from collectord.config.settings import ReadSettings
from collectord.reading.discovery import discover
from tests.reading.test_joining import found, output, outputs, saves
from tests.support import HOUR, collect, values, verdicts, write

ROWS = output("", says="")
STOPPED = "slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2031-03-04T10:00:00 DUE TO TIME LIMIT ***\n"


@pytest.mark.parametrize("folder", ["data/model/lr0.1", "project/src/log", "tmp", "project/analysis/a"])
def test_a_training_log_in_a_folder_that_is_usually_skipped(root, folder):
    assert list(found(root, {f"{folder}/info.log": ROWS})) == [folder]
    assert list(found(root, {"a/train.log": ROWS})) == ["a"]


def test_the_log_of_paddles_first_worker(root):
    write(root / "a/log/workerlog.0", ROWS)
    assert values(collect(root)["a"], "metrics.val_loss")[2] == 0.4


def test_a_training_log_in_a_copy_of_a_repository(root):
    assert list(found(root, {"project/setup.py": "", "project/out/train.log": ROWS})) == ["project/out"]


def test_a_jobs_output_under_any_suffix(root):
    files = {"out/a.o": "", "out/a.e": "starting\n" + STOPPED, "out/b.stdout": ROWS, "out/kernel.o": b"\x7fELF\0"}
    assert outputs(root, files) == {"out/a": ["out/a.e", "out/a.o"], "out/b": ["out/b.stdout"]}
    assert collect(root)["out/a"]["run"]["state"] == "failed"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("data/download.log", "fetched 3 of 10 files\n"),
        ("data/train.csv", "step,price\n1,2.5\n2,3.5\n"),
        ("README.md", ROWS),
        ("src/train.py", ROWS),
        ("venv/lib/site-packages/x/train.log", ROWS),
        (".cache/train.log", ROWS),
    ],
)
def test_what_only_resembles_a_log(root, path, text):
    assert not found(root, {path: text})


def test_someone_elses_checkpoints_may_lie_there_and_stay(root):
    saves(root, "data/pretrained")
    write(root / "data/pretrained/train.log", ROWS, age=20 * HOUR)
    assert {item["verdict"] for item in verdicts(root, "keep_last = 1").values()} == {"keep"}
    named = verdicts(root, "keep_last = 1", sweep='[sweep.layout]\nruns = "data/*"')
    assert named["data/pretrained/epoch_1.pt"]["verdict"] != "keep"


def test_a_large_tree_is_not_walked_to_its_end(root, monkeypatch):
    for number in range(2000):
        (root / f"data/{number % 40}/{number}").mkdir(parents=True)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert not found(root)
    assert len(listed) <= 500


def test_a_log_that_grows_there_needs_no_other_search(root):
    write(root / "data/a/train.log", ROWS)
    assert "train.log" not in discover(str(root), ReadSettings()).fingerprint.paths


@pytest.mark.parametrize("log", ["dvclive/plots/metrics/loss.tsv", "train.log"])
def test_a_sweep_that_is_named_after_its_tracker(root, log):
    saves(root, "dvclive/a")
    files = {f"dvclive/a/{log}": "step\tloss\n1\t0.5\n", "b/train.log": ROWS}
    assert list(found(root, files)) == ["b", "dvclive/a"]
