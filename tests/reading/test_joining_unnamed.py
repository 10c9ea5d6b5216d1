"""Jobs that name no folder: joined by their rows, by their checkpoints' names, or on a guess by their times."""

import json
import random
import shutil
import time

import pytest

from collectord.reading.joining import same_rows
from collectord.reading.joining.join import joined
from collectord.reading.joining.traces import LAG
from tests.reading.test_datasets import search
from tests.reading.test_joining import found, output, outputs, saves
from tests.support import HOUR, append, collect, set_age, values, verdicts, weights, write

A, B = "outputs/a", "outputs/b"
DAY = 24 * HOUR


def losses(seed, count=8):
    numbers = random.Random(seed)
    return [(numbers.uniform(0.1, 2), numbers.uniform(0.1, 2)) for _ in range(count)]


def printed(rows, first=1):
    return "".join(f"epoch {n} train_loss {a:.4f} val_loss {b:.4f}\n" for n, (a, b) in enumerate(rows, first))


def as_table(rows):
    return "epoch,loss,valid_loss\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(rows, 1))


def as_json(rows):
    return "".join(json.dumps({"epoch": n, "loss": a, "test_loss": b}) + "\n" for n, (a, b) in enumerate(rows, 1))


def job(root, id, text, age=DAY):
    write(root / "train.py", "")
    return write(root / f"slurm-{id}.out", text, age=age)


def logged(root, folder, rows, age=DAY):
    saves(root, folder)
    return write(root / folder / "log.txt", printed(rows), age=age)


@pytest.mark.parametrize("count", [8, 3000])
@pytest.mark.parametrize(
    ("name", "spelled"), [("log.txt", printed), ("logs/train.log", printed), ("metrics.csv", as_table), ("log.jsonl", as_json)]
)  # fmt: skip
def test_a_job_is_joined_to_the_folder_whose_log_has_its_rows(root, name, spelled, count):
    for id, folder in ((1001, A), (1002, B)):
        saves(root, f"{folder}/checkpoints/resnet")
        write(root / folder / name, spelled(losses(id, count)), age=DAY)
        job(root, id, printed(losses(id, count)))
    refs = found(root)
    assert {name: (ref.job, ref.doubt) for name, ref in refs.items()} == {A: ("1001", None), B: ("1002", None)}


def test_every_attempt_is_found_in_a_log_that_all_append_to(root):
    rows = losses(1, 3000)
    logged(root, A, rows)
    for id, start in enumerate((0, 1000, 2000), 1001):
        job(root, id, printed(rows[start : start + 1000], start + 1), age=DAY + 2000 - start)
    assert outputs(root) == {A: ["slurm-1001.out", "slurm-1002.out", "slurm-1003.out"]}


@pytest.mark.parametrize(
    ("rows", "age"),
    [
        pytest.param(losses(1, 30)[:20] + losses(2, 10), DAY, id="it parts from the other later"),
        pytest.param([(a, b + 0.1) for a, b in losses(1, 30)], DAY, id="it is validated otherwise"),
        pytest.param(losses(1, 30)[:20], HOUR, id="it runs after the other has ended"),
        pytest.param(losses(1, 40), HOUR, id="it goes on for longer"),
    ],
)
def test_a_job_with_the_same_seed_is_not_joined(root, rows, age):
    logged(root, A, losses(1, 30))
    job(root, 1001, printed(rows), age)
    assert outputs(root) == {A: []}


def test_rows_that_two_folders_have_join_neither(root):
    for folder in (A, B):
        logged(root, folder, losses(1))
    job(root, 1001, printed(losses(1)))
    assert outputs(root) == {A: [], B: []}


def test_two_running_jobs_with_one_folders_rows_are_a_guess(root):
    logged(root, A, losses(1), age=30)
    for id in (1001, 1002):
        job(root, id, printed(losses(1)), age=30)
    assert found(root)[A].doubt


def test_a_plateau_and_a_schedule_prove_nothing(root):
    text = "".join(f"epoch {n} lr {0.9**n:.6f} tau {0.7**n:.6f} val_acc 0.91{n % 2}\n" for n in range(1, 30))
    saves(root, A)
    write(root / A / "log.txt", text, age=DAY)
    job(root, 1001, text)
    assert outputs(root) == {A: []}


def test_a_running_job_is_joined_once_it_has_enough_rows(root):
    rows = losses(1)
    log, out = logged(root, A, rows[:1], age=60), job(root, 1001, printed(rows[:1]), age=60)
    assert collect(root)[A]["run"]["job"] is None
    for path in (log, out):
        append(path, printed(rows[1:], 2))
    assert collect(root)[A]["run"]["job"]["id"] == "1001"


def test_a_growing_output_is_compared_only_now_and_then(root, monkeypatch):
    log, out = logged(root, A, losses(1), age=None), job(root, 1001, printed(losses(1)), age=None)
    pieces = search(root).pieces
    append(out, printed(losses(2), 9))
    append(log, printed(losses(3), 9))
    with monkeypatch.context() as patch:
        patch.setattr(same_rows, "last_curves", None)
        assert joined(str(root), pieces)[0][0].outputs
    assert pieces.expires <= time.time() + LAG
    monkeypatch.setattr(time, "time", lambda: pieces.expires)
    assert not joined(str(root), pieces)[0][0].outputs


def test_attempts_may_put_their_dates_into_their_checkpoints_names(root):
    for id, date in ((1001, "2031-03-04_10-00"), (1002, "2031-03-05_10-00")):
        age = DAY + 1002 - id
        write(root / f"{A}/train_{date}.log", printed(losses(id)), age=age)
        write(root / f"{A}/{date}_epoch_1.pt", weights(), age=age)
        job(root, id, printed(losses(id)) + f"saved {A}/{date}_epoch_1.pt\n", age)
    assert outputs(root) == {A: ["slurm-1001.out", "slurm-1002.out"]}


def test_a_resumed_job_may_end_with_a_test_that_it_calls_epoch_1(root):
    saves(root, A)
    saves(root, B)
    job(root, 1001, f"work_dir: {A}\n" + printed(losses(1, 2)))
    last = '{"epoch": 1, "split": "test", "acc": 0.5}\n'
    job(root, 1002, f"work_dir: {A}\nLoad weights from {A}/epoch_2.pt\n" + printed(losses(2, 2), 3) + last)
    assert outputs(root)[A] == ["slurm-1001.out", "slurm-1002.out"]


def test_an_earlier_attempt_that_a_rerun_has_undone_is_joined_and_stops_no_pruning(root):
    saves(root, A)
    saves(root, B)
    job(root, 1001, f"{A}\n" + output("", (0.1, 0.2), says=""), age=2 * DAY)
    job(root, 1002, output(A), age=20 * HOUR)
    assert outputs(root) == {A: ["slurm-1001.out", "slurm-1002.out"], B: []}
    plan = verdicts(root, "keep_best = 1")
    assert [plan[f"{A}/epoch_{n}.pt"]["verdict"] == "keep" for n in (1, 2)] == [False, True]


def test_an_earlier_attempt_whose_rows_would_score_saves_is_a_guess(root):
    saves(root, A)
    saves(root, B)
    job(root, 1001, f"{A}\n" + output("", (0.9, 0.4), says=""), age=DAY - 130)
    job(root, 1002, f"Resuming from {A}/epoch_2.pt\n" + output(A, (0.6,), first=3), age=20 * HOUR)
    assert values(collect(root)[A], "metrics.val_loss") == {1: 0.9, 2: 0.4, 3: 0.6}
    assert {item["verdict"] for item in verdicts(root, "keep_best = 1").values()} == {"keep"}


@pytest.mark.parametrize(("id", "age"), [(1003, HOUR), (1001, HOUR), ("1002_0", 2 * DAY)])
def test_a_job_that_only_names_the_folder_and_did_not_come_before_is_no_attempt(root, id, age):
    saves(root, A)
    saves(root, B)
    job(root, id, f"{A}\n" + output("", says=""), age)
    job(root, "1002_1", output(A), age=20 * HOUR)
    assert outputs(root)[A] == ["slurm-1002_1.out"]


def bare(root, id, folder, names, says="saved", age=DAY):
    job(root, id, printed(losses(id)) + "".join(f"{says} {name}\n" for name in names), age)
    for name in names if folder else ():
        write(root / folder / name, weights(), age=DAY)


@pytest.mark.parametrize(
    ("pattern", "is_guess"), [("{0}_epoch_{1}.pt", True), ("lr0.00{0}_epoch_{1}.pt", True), ("epoch_{1}_acc0.{0}{1}.pt", False)]
)  # fmt: skip
def test_checkpoints_that_only_one_folder_has(root, pattern, is_guess):
    for id, folder in ((1001, A), (1002, B)):
        bare(root, id, folder, [pattern.format(id, n) for n in (1, 2)])
    refs = found(root)
    assert {name: (ref.job, bool(ref.doubt)) for name, ref in refs.items()} == {
        A: ("1001", is_guess),
        B: ("1002", is_guess),
    }


@pytest.mark.parametrize(("says", "age"), [("loading", DAY), ("saved", 2 * DAY)])
def test_a_name_that_is_loaded_or_was_written_after_the_job_joins_nothing(root, says, age):
    bare(root, 1001, A, ["epoch_1_acc0.5127.pt", "epoch_2_acc0.6127.pt"], says, age)
    saves(root, B)
    assert not outputs(root)[A]


def test_a_name_that_both_folders_have_joins_nothing(root):
    for id, folder in ((1001, A), (1002, B)):
        bare(root, id, folder, ["epoch_1.pt", "epoch_2.pt"])
    assert not any(outputs(root)[folder] for folder in (A, B))


def timed(root, id, folder, age, count=4):
    job(root, id, printed(losses(id, count)), age)
    for epoch in range(1, count + 1):
        write(root / f"{folder}/epoch_{epoch}.pt", weights(), age=age + 100 + 600 * (count - epoch))


def test_a_job_that_ended_when_one_folders_saves_did_is_a_guess(root):
    timed(root, 1001, A, DAY, count=20)
    timed(root, 1002, B, DAY + HOUR)
    runs = {name: entry["run"] for name, entry in collect(root).items()}
    assert {name: run["job"]["id"] for name, run in runs.items()} == {A: "1001", B: "1002"}
    assert "joined on a guess" in runs[A]["problems"][0]
    assert {item["verdict"] for item in verdicts(root, "keep_best = 1").values()} == {"keep"}


@pytest.mark.parametrize("ages", [(DAY, DAY + 30), (30, 40)])
def test_jobs_that_ended_together_or_still_run_are_not_guessed(root, ages):
    timed(root, 1001, A, ages[0])
    timed(root, 1002, B, ages[1])
    assert list(found(root)) == [A, B, "slurm-1001", "slurm-1002"]


def test_a_guess_that_is_taken_back_leaves_no_rows(root):
    timed(root, 1001, A, DAY)
    timed(root, 1002, B, DAY + HOUR)
    assert len(values(collect(root)[A], "metrics.val_loss")) == 4
    append(root / "slurm-1001.out", f"saved {B}/epoch_9.pt\n")
    set_age(job(root, 1003, f"saved {A}/epoch_4.pt\n" + printed(losses(3, 1), 4)), HOUR)
    assert list(values(collect(root)[A], "metrics.val_loss")) == [4]


@pytest.mark.parametrize(
    "policy", ["keep_last = 1", "keep_best = 1", "keep = 'none'", "keep_best_runs = 1", "max_bytes = 1"]
)
def test_a_guess_changes_no_verdict_of_a_folder_without_a_log(root, policy):
    for id, folder, age in ((1001, A, DAY), (1002, B, DAY + HOUR)):
        timed(root, id, folder, age)
        job(root, id, "epochs: 4\nlr: 0.1\nseed: 1\n" + printed(losses(id, 4)) + "Training complete\n", age)
    guessed = {path: item["verdict"] for path, item in verdicts(root, policy).items()}
    assert all(ref.doubt and ref.job for ref in found(root).values())
    for id in (1001, 1002):
        (root / f"slurm-{id}.out").write_text("")
    shutil.rmtree(root / ".collectord", ignore_errors=True)
    assert guessed == {path: item["verdict"] for path, item in verdicts(root, policy).items()}
    assert guessed[f"{A}/epoch_4.pt"] == "keep"
    assert (guessed[f"{A}/epoch_1.pt"] != "keep") == (policy in ("keep_last = 1", "keep = 'none'"))


def test_one_name_in_common_with_another_run_joins_nothing(root):
    job(root, 1001, "saved net_epoch_1.pt\nsaved net_epoch_7.pt\n" + printed(losses(1)), HOUR)
    write(root / A / "net_epoch_7.pt", weights(), age=DAY)
    saves(root, B)
    assert not outputs(root)[A]


def test_a_job_is_not_guessed_for_a_folder_that_another_has_written_since(root):
    timed(root, 1001, A, DAY)
    timed(root, 1002, B, DAY + HOUR)
    write(root / A / "epoch_1.pt", weights(), age=5 * HOUR)
    assert {name: found for name, found in outputs(root).items() if name in (A, B)} == {A: [], B: ["slurm-1002.out"]}


def test_copies_of_saves_with_bare_numbers_are_no_run(root):
    for id, folder in ((1001, A), (1002, B)):
        job(root, id, printed(losses(id)))
        for name in ("1.pt", "2.pt", "3.pt", "4.pt", "mine/2.pt"):
            write(root / folder / name, weights(), age=DAY)
    assert not [name for name in found(root) if "mine" in name]


def test_a_stray_save_does_not_make_one_run_of_the_runs_beside_it(root):
    write(root / "outputs/epoch_1.pt", weights(), age=DAY)
    for folder in (A, B):
        timed(root, 1001, folder, DAY)
    assert {A, B} <= found(root).keys()


def test_saves_that_are_newer_than_the_joined_output_mark_its_state(root):
    saves(root, A)
    saves(root, B)
    job(root, 1001, output(A), age=20 * HOUR)
    assert not collect(root)[A]["run"]["problems"]
    write(root / A / "epoch_4.pt", weights(), age=2 * HOUR)
    assert "its state may be out of date: epoch_4.pt" in collect(root)[A]["run"]["problems"][0]
