"""MLflow's two stores, which must read alike."""

import math
import random
import shutil

import pytest

from collectord.runs.states import judge
from collectord.system import sqlite
from tests.support import HOUR, append, cli, collect, entries, set_age, values, verdicts, weights, write
from tests.trackers.stores import MlflowDatabase, MlflowFiles, Passes


@pytest.fixture
def root(tmp_path):
    """A sweep's only run goes by the sweep's name."""
    return tmp_path / "a"


@pytest.fixture(params=[MlflowFiles, MlflowDatabase])
def store(request, root):
    return request.param(root)


def losses(count, first=1):
    return [("val_loss", 1 / step, step) for step in range(first, count + 1)]


def test_series_and_parameters(root, store):
    store.start("a", {"lr": "1e-3", "amp": True, "model": "vit", "optim/decay": 0})
    store.log("a", ("train/loss", 2.0, 10), ("train/acc", 0.5, 10), ("system/cpu", 9.0, 0), ("train/loss", 1.0, 20))
    entry = Passes(root)()["a"]
    assert entry["train"] == {"step": [10, 20], "loss": [2.0, 1.0], "acc": [0.5, None]}
    assert "system" not in entry
    assert entry["run"]["params"] == {"lr": 0.001, "amp": True, "model": "vit", "optim/decay": 0}


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_what_is_not_finite_is_no_number_and_never_the_best(root, store, value):
    store.start("a")
    store.log("a", *losses(2), ("val_loss", value, 3))
    entry = (passes := Passes(root))()["a"]
    assert entry["metrics"]["val_loss"][:2] == [1.0, 0.5]
    assert not isinstance(entry["metrics"]["val_loss"][2], float | int)
    assert passes.reading("a").best.value == 0.5


@pytest.mark.parametrize(
    ("status", "state"), [("RUNNING", "stalled"), ("FINISHED", "done"), ("FAILED", "failed"), ("KILLED", "cancelled")]
)
def test_the_status_gives_the_state(root, store, status, state):
    store.start("a")
    store.log("a", *losses(3))
    (passes := Passes(root))()
    store.end("a", status)
    passes.checked()
    reading = passes.reading("a")
    assert judge("a", reading, None, None, reading.last_write + 2 * HOUR, HOUR).state == state


@pytest.mark.parametrize("plan", [{}, {"max_steps": 9}])
def test_finished_alone_never_gives_up_the_resume_point(root, store, plan):
    for run, loss in (("crashed", 0.9), ("better", 0.1)):
        store.start(run, plan)
        store.log(run, *(("val_loss", loss + step / 100, step) for step in (1, 2, 3)))
        store.end(run, "FINISHED")
        for step in (1, 2, 3):
            write(store.home(run) / f"artifacts/step_{step}.safetensors", weights(fill=step))
    set_age(root, 5 * HOUR)
    plan = verdicts(root, "keep_last = 0\nkeep_best = 1")
    kept = {path.split("/")[2] + path[-14:-12] for path, item in plan.items() if item["verdict"] == "keep"}
    assert kept == {"idcrashed_1", "idcrashed_3", "idbetter_1", "idbetter_3"}


def test_a_copy_has_its_own_checkpoints_and_mlruns_gives_no_other_run(root, store, tmp_path):
    store.start("a")
    store.log("a", *losses(2))
    write(store.home("a") / "artifacts/checkpoints/step_2.safetensors", weights())
    for folder in ("mlruns/1/models/m-1/artifacts", "mlruns/.trash/2/idold/artifacts", "mlruns/1/idgone/artifacts"):
        write(root / folder / "checkpoints/step_1.safetensors", weights())
        write(root / folder / "train.log", "step=1 loss=0.5\nstep=2 loss=0.4\n")
    write(root / "mlruns/0/meta.yaml", "experiment_id: '0'\n")
    entries = Passes(shutil.copytree(root, tmp_path / "copy/a"))()
    assert (list(entries), set(entries["a"]["metrics"])) == (["a"], {"step", "val_loss"})
    assert [save["path"] for save in entries["a"]["run"]["checkpoints"]] == [
        "mlruns/1/ida/artifacts/checkpoints/step_2.safetensors"
    ]


def test_deleted_runs_and_bare_parents_are_left_out(root, store):
    store.start("parent")
    for run in "ab":
        store.start(run, tags={"mlflow.parentRunId": "idparent"})
        store.log(run, *losses(2))
    assert list((passes := Passes(root))()) == ["a", "b"]
    store.log("parent", *losses(2))
    store.end("b", "FINISHED", "deleted")
    assert list(passes.checked()) == ["a", "parent"]


def test_a_resumed_run_replaces_what_it_redoes(root, store):
    store.start("a")
    store.log("a", *losses(5), ("val_loss", 7.0, 3), ("val_loss", 8.0, 4))
    assert values(Passes(root)()["a"], "metrics.val_loss") == {1: 1.0, 2: 0.5, 3: 7.0, 4: 8.0}


def test_points_without_a_step_are_all_kept_and_score_no_checkpoint(root, store):
    store.start("a")
    store.log("a", *(("val_loss", value, 0) for value in (0.5, 0.25, 0.75)))
    for step in (1, 2, 3):
        write(store.home("a") / f"artifacts/step_{step}.safetensors", weights(fill=step))
    assert (passes := Passes(root))()["a"]["metrics"] == {"row": [1, 2, 3], "val_loss": [0.5, 0.25, 0.75]}
    assert (passes.reading("a").best.value, passes.reading("a").best.checkpoint) == (0.25, None)


def test_a_closing_result_without_a_step_is_no_restart(root, store):
    store.start("a")
    store.log("a", *losses(3), ("test_acc", 0.9, 0))
    entry = Passes(root)()["a"]
    assert (len(values(entry, "metrics.val_loss")), entry["run"]["results"]) == (3, {"test_acc": 0.9})


@pytest.mark.parametrize("seed", range(3))
def test_incremental_equals_cold(root, store, seed):
    chance, passes, step = random.Random(seed), Passes(root), 0
    store.start("a")
    for _ in range(12):
        for _ in range(chance.choice([1, 1, 2, 5])):
            step = max(step + chance.choice([0, 0, 1, 1, 1, -2]), 0)
            key = chance.choice(["loss", "val/loss", "val/acc", "epoch", "loose"])
            store.log("a", (key, float(chance.randrange(9)), 0 if key == "loose" else step))
        passes.checked()


@pytest.mark.parametrize("folder", ["", "project"])
@pytest.mark.parametrize("kind", [MlflowFiles, MlflowDatabase])
def test_one_runs_write_leaves_the_others_unread_and_silent(root, kind, folder):
    store, passes = kind(root / folder), Passes(root)
    for run in "abc":
        store.start(run)
        store.log(run, *losses(2))
    set_age(root, 4 * HOUR)
    a, b, _ = passes()
    silent_since = passes.reading(b).last_write
    store.clock += 5 * HOUR * 1000 - 9000
    store.log("a", *losses(3, first=3))
    assert len(values(passes()[a], "metrics.val_loss")) == 3
    assert (passes.were_read, passes.has_searched) == ({a}, False)
    (cold := Passes(root))()
    assert cold.reading(b).last_write == silent_since < cold.reading(a).last_write - 3 * HOUR


def test_a_run_costs_the_same_however_much_the_others_have_logged(root, monkeypatch):
    store = MlflowDatabase(root)
    for run in "abc":
        store.start(run)
        store.log(run, *losses(9000 if run == "b" else 2))
    store.log("a", *losses(3, first=3))
    monkeypatch.setattr(sqlite, "MAX_STEPS", 5000)
    entries = Passes(root)()
    assert [len(entries[run]["metrics"]["step"]) for run in "ac"] == [3, 2]
    assert [entry["run"]["problems"] for entry in entries.values()] == [[]] * 3


def test_the_last_reading_stays_while_a_commit_is_under_way(root, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE", 0)
    store, passes = MlflowDatabase(root), Passes(root)
    store.start("a", {"lr": 0.5})
    store.log("a", *losses(2))
    store.end("a", "FAILED")
    before, found = passes()["a"], passes.found
    journal = write(root / "mlflow.db-journal", b"\xd9\xd5")
    # A search that fails keeps the runs that it knew.
    monkeypatch.setattr("tests.trackers.stores.discover", lambda *_: found)
    during, reading = passes()["a"], passes.reading("a")
    assert (during["metrics"], during["run"]["params"]) == (before["metrics"], {"lr": 0.5})
    assert (reading.ending.state, "being written" in reading.unreadable.text) == ("failed", True)
    journal.unlink()
    assert passes()["a"] == before


def test_rows_of_the_wrong_type_are_skipped_and_reported(root):
    store = MlflowDatabase(root)
    store.start("a")
    store.log("a", *losses(3))
    store.execute("UPDATE metrics SET value = 'high' WHERE step = 2")
    entry = Passes(root)()["a"]
    assert list(values(entry, "metrics.val_loss")) == [1, 3]
    assert "skipped 1 record" in str(entry["run"]["problems"])


def test_only_mlflows_own_database_is_an_error_if_it_is_none(root):
    for name in ("mlflow.db", "Thumbs.db"):
        write(root / name, "no database " * 99)
    (passes := Passes(root))()
    assert [(error.path, error.text) for error in passes.found.errors] == [
        ("mlflow.db", "SQLite says: file is not a database")
    ]


def test_a_metrics_lines_have_two_three_or_five_fields_and_count_once_whole(root):
    store, passes = MlflowFiles(root), Passes(root)
    store.start("a")
    path = write(store.home("a") / "metrics/loss", "10 0.9\n11 0.8 1\n12 0.7 2 dataset 1f2e\n13 0.6 3")
    assert values(passes()["a"], "metrics.loss") == {0: 0.9, 1: 0.8, 2: 0.7}
    append(path, "0\n")
    assert values(passes.checked()["a"], "metrics.loss")[30] == 0.6


@pytest.mark.parametrize("count", [1, 3])
def test_an_output_a_folder_and_a_record_are_one_run(root, store, count):
    write(root / "train.py", "")
    for n in range(count):
        store.start(f"sunny-{n}", {"output_dir": f"outputs/seed{n}"})
        store.log(f"sunny-{n}", *losses(2), ("val_acc", n / 10, 2))
        write(root / f"slurm-410{n}.out", f"Saving to outputs/seed{n}\nRuntimeError: CUDA out of memory.\n")
        for step in (1, 2):
            write(root / f"outputs/seed{n}/step_{step}.safetensors", weights(fill=step), age=6 * HOUR - step)
        # As MLflow says of a crash outside a `with` block.
        store.end(f"sunny-{n}", "FINISHED")
        store.home(f"sunny-{n}").joinpath("artifacts").mkdir(parents=True, exist_ok=True)
    entries = (passes := Passes(root))()
    assert list(entries) == [f"outputs/seed{n}" for n in range(count)]
    for n, (name, entry) in enumerate(entries.items()):
        reading = passes.reading(name)
        assert (values(entry, "metrics.val_acc"), reading.job) == ({2: n / 10}, f"410{n}")
        assert (reading.ending.cause, reading.best.checkpoint) == ("gpu_oom", f"{name}/step_2.safetensors")


@pytest.mark.parametrize("has_another_run", [False, True])
def test_a_damaged_database_is_named_and_takes_no_run_out_of_the_sweep(root, has_another_run):
    if has_another_run:
        write(root / "c/train.log", "epoch 1 loss 0.5\nepoch 2 loss 0.4\n")
    store = MlflowDatabase(root)
    for name in "ab":
        store.start(name, {"lr": 0.5})
        store.log(name, *losses(2))
    before, sound = collect(root), (root / "mlflow.db").read_bytes()
    write(root / "mlflow.db", "no database " * 99)
    said = cli("collect", root, status=None)
    assert "file is not a database" in said.stderr
    assert {name: entry["metrics"] for name, entry in entries(root).items()} == {
        n: e["metrics"] for n, e in before.items()
    }
    write(root / "mlflow.db", sound)
    assert collect(root) == before
