"""Dated folders of logs, events in runs/NAME/, and folders that sort one training's saves."""

import pytest
from torch.utils.tensorboard import SummaryWriter

from tests.reading.test_joining import found, output, outputs, saves
from tests.support import HOUR, collect, set_age, values, write

FIRST, SECOND = "logs_2031-03-04-10-00", "logs_2031-03-05-09-30"
ROWS = output("", says="")
LOSSES = (0.91273, 0.41882, 0.63015, 0.52741, 0.77129)


def events(folder, losses=LOSSES, age=None):
    with SummaryWriter(folder) as writer:
        for step, loss in enumerate(losses, 1):
            writer.add_scalar("val/loss", loss, step)
            writer.add_scalar("val/f1", step / 8, step)
    if age is not None:
        set_age(folder, age)


@pytest.mark.parametrize("store", ["a", "a/checkpoints"])
def test_dated_folders_of_logs_are_the_attempts_of_the_run_above(root, store):
    saves(root, store)
    write(root / f"a/{FIRST}/log.txt", output("", (0.9, 0.4), says=""))
    write(root / f"a/{SECOND}/log.txt", output("", (0.6,), says="", first=3))
    runs = collect(root)
    assert list(runs) == ["a"]
    assert values(runs["a"], "metrics.val_loss") == {1: 0.9, 2: 0.4, 3: 0.6}


@pytest.mark.parametrize(
    "others",
    [
        [],
        [f"a/{FIRST}/epoch_1.pt", f"a/{SECOND}/epoch_1.pt", "a/pretrained.pt"],
        ["a/resnet_epoch_1.pt", "a/vgg_epoch_1.pt"],
        ["a/seed0_epoch_1.pt", "a/seed1_epoch_1.pt"],
    ],
)
def test_dated_folders_that_may_be_of_several_trainings_stay_runs(root, others):
    files = {f"a/{name}/log.txt": ROWS for name in (FIRST, SECOND)} | dict.fromkeys(others)
    assert list(found(root, files)) == [f"a/{FIRST}", f"a/{SECOND}"]


@pytest.mark.parametrize("store", ["a", "a/checkpoints"])
@pytest.mark.parametrize("age", [None, 20 * HOUR])
def test_events_in_runs_are_read_beside_another_log(root, store, age):
    saves(root, store)
    write(root / "a/train.log", output("", LOSSES, says=""))
    events(root / "a/runs/resnet", age=age)
    runs = collect(root)
    assert list(runs) == ["a"]
    assert values(runs["a"], "val.f1")[2] == 0.25


def test_the_events_of_an_earlier_training_are_not_read(root):
    saves(root, "a")
    write(root / "a/train.log", output("", LOSSES[::-1], says=""))
    events(root / "a/runs/old", age=20 * HOUR)
    assert not values(collect(root)["a"], "val.f1")


def test_the_events_of_one_of_two_trainings_leave_when_the_other_begins(root):
    saves(root, "a")
    write(root / "a/train.log", ROWS)
    events(root / "a/runs/one")
    assert values(collect(root)["a"], "val.f1")
    events(root / "a/runs/two")
    assert not values(collect(root)["a"], "val.f1")


def test_a_log_in_a_projects_root_leaves_the_run_its_name(root):
    events(root / "runs/resnet")
    assert list(found(root, {"train.log": output("", LOSSES, says="")})) == ["runs/resnet"]


def test_a_silent_job_is_guessed_to_have_written_the_events_that_end_with_it(root):
    for job, (name, age) in enumerate({"a": 5 * HOUR, "b": 3 * HOUR}.items(), 1001):
        events(root / f"runs/{name}", age=age)
        write(root / f"slurm-{job}.out", "starting\n", age=age - 2)
    refs = found(root, {"train.py": ""})
    assert {name: (ref.job, bool(ref.doubt)) for name, ref in refs.items()} == {
        "runs/a": ("1001", True),
        "runs/b": ("1002", True),
    }


def test_that_guess_does_not_stop_a_logged_runs_pruning(root):
    events(root / "runs/a")
    saves(root, "runs/a")
    write(root / "slurm-1001.out", "starting\n")
    set_age(root, HOUR)
    assert outputs(root) == {"runs/a": []}


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (("best_model", "final_model"), ["out/a"]),
        (("generator", "discriminator"), ["out/a/discriminator", "out/a/generator"]),
        (("model_a", "model_b"), ["out/a/model_a", "out/a/model_b"]),
    ],
)
def test_folders_that_sort_one_trainings_saves(root, folders, names):
    assert list(found(root, {f"out/a/{folder}/epoch_1.pt": None for folder in folders})) == names


def test_a_folder_of_curves_that_repeats_the_only_log_is_no_run(root):
    saves(root, "a/checkpoints")
    assert list(found(root, {"a/log/train.log": ROWS, "a/visual/curve.txt": ROWS})) == ["a"]


def test_a_run_that_is_called_train_does_not_repeat_itself(root):
    rows = "".join(f"{n},1.{n}7,0.{n}3\n" for n in range(1, 6))
    files = {"a/train/results.csv": "epoch,train/box_loss,val/box_loss\n" + rows, "a/train/args.yaml": "epochs: 5\n"}
    assert list(found(root, files)) == ["a/train"]
