"""Saves that lie among a run's own, and are of another training or another model, or were set aside."""

import pytest

from tests.reading.test_joining_unnamed import DAY, A, B, job, losses, printed
from tests.support import HOUR, verdicts, weights, write


def test_saves_that_were_set_aside_in_a_folder_without_a_log_stay(root):
    for folder, epochs in ((A, (1, 2, 3, 4)), (f"{A}/keep", (1, 2)), (B, (1, 2, 3, 4)), (f"{B}/for_me", (1, 2))):
        for epoch in epochs:
            write(root / folder / f"epoch_{epoch}.pt", weights(), age=DAY - 600 * epoch)
    gone = {path for path, item in verdicts(root, "keep_last = 1").items() if item["verdict"] != "keep"}
    assert gone == {f"{folder}/epoch_{epoch}.pt" for folder in (A, B) for epoch in (1, 2, 3)}


@pytest.mark.parametrize(("rerun", "is_kept"), [((), False), ((1,), True), ((1, 2, 3), True)])
def test_saves_from_long_after_the_end_may_be_a_reruns(root, rerun, is_kept):
    for folder, worse in ((A, 0), (B, 1)):
        rows = "".join(f"Epoch {n}/3 val_loss {worse + 1 / n:.3f}\n" for n in (1, 2, 3))
        job(root, 1001 + worse, f"{rows}Training complete\nSaved to {folder}\n")
        for epoch in (1, 2, 3):
            age = 5 * HOUR if folder == B and epoch in rerun else DAY + 1800
            write(root / folder / f"epoch_{epoch}.pt", weights(), age=age - 600 * epoch)
    left = {item["verdict"] for path, item in verdicts(root, "keep_best_runs = 1").items() if path.startswith(B)}
    assert left == {"keep" if is_kept else "trash"}


@pytest.mark.parametrize(("lag", "is_pruned"), [(3, False), (5 * HOUR, True)])
def test_two_scores_under_one_number_are_two_models_unless_one_is_a_reruns(root, lag, is_pruned):
    write(root / A / "train.log", "".join(f"iter {n}00 loss 0.{n}\n" for n in (1, 2, 3)), age=DAY - lag - 1800)
    for step in (1, 2, 3):
        write(root / A / f"iter_{step}00_dice_0.{step}1.pth", weights(), age=DAY - 600 * step)
        write(root / A / f"iter_{step}00_dice_0.{step}2.pth", weights(), age=DAY - 600 * step - lag)
    assert any(item["verdict"] != "keep" for item in verdicts(root, "keep_last = 1").values()) == is_pruned


def test_a_rerun_may_have_overwritten_the_only_save(root):
    for folder, worse in ((A, 0), (B, 1)):
        rows = "".join(f"Epoch {n}/3 val_loss {worse + 1 / n:.3f}\n" for n in (1, 2, 3))
        job(root, 1001 + worse, f"{rows}Training complete\nSaved to {folder}\n")
        write(root / folder / "last.pt", weights(), age=DAY)
    assert verdicts(root, "keep_best_runs = 1")[f"{B}/last.pt"]["verdict"] == "trash"
    write(root / B / "last.pt", weights(), age=5 * HOUR)
    assert verdicts(root, "keep_best_runs = 1")[f"{B}/last.pt"]["verdict"] == "keep"


def test_a_declared_pattern_does_not_count_folds(root):
    write(root / A / "train.log", printed(losses(1, 9)), age=DAY)
    for fold in (0, 1):
        write(root / A / f"fold{fold}_encoder9_last.pt", weights(), age=DAY + HOUR * (2 - fold))
    found = verdicts(root, "keep_last = 1", sweep='[sweep.layout]\ncheckpoints = ["fold*_encoder*.pt"]')
    assert [item["verdict"] for item in found.values()] == ["keep", "keep"]
