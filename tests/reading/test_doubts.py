"""Logs that a careless reading would prune by the wrong value, or take for over."""

import pytest

from collectord.config.settings import LayoutSettings
from collectord.formats.last_line import is_whole
from collectord.retention.claims import over
from tests.reading.test_end_signs import epochs, judged
from tests.support import read, set_age, values, weights, write, write_training

TRAINING = "Epoch N/5 train_loss: 4.N"


def trained(root, log, saves=5):
    write_training(root, log, saves)
    return judged(root, {})


def each_epoch(lines):
    return "".join(
        lines.replace("N", str(n)).replace("M", str(n + 1)).replace("P", str(n - 1)) + "\n" for n in range(1, 6)
    )


@pytest.mark.parametrize(
    ("lines", "is_sure"),
    [
        (" test_loss: 0.N", True),
        (" va_loss 1.N test_loss: 0.N", False),
        (" cv_loss: 1.N test_loss: 0.N", False),
        (" | val 1.N | test_acc 0.N", False),
        (" val_cls_loss: 0.N", True),
        (" val_cls_loss: 0.N val_total: 1.N", False),
        (" prev_val_loss: 0.N", False),
        ("\nmynet val_acc: 0.N", True),
        ("\nsource val_acc: 0.N\ntarget acc: 1.N", False),
        (" | source val acc: 0.N | target acc: 1.N", False),
        ("\nTeacher val_acc: 0.N", False),
        ("\nEpoch N lowest val loss: 0.N", False),
        ("\nEpoch N: the lowest val loss so far: 0.N", False),
        ("\n[GPU 0] local val_loss: 0.N", False),
        ("\nVal. Total: 1.N, Rec. loss: 0.N", False),
        (" valid: 1.N valid_acc: 0.N", False),
        (" val_psnr_loss: 3N.5", False),
        ("\nChecking accuracy on train set\nTest accuracy: 0.N", False),
        ("\nTraining on train set\nTest accuracy: 0.N", True),
        (" val_batch_loss: 0.N", False),
        (" running_val_loss: 0.N", False),
        ("\nValidation Epoch: [N] Loss 0.N (1.N)", False),
        ("\nEvaluating on dev set\nAccuracy: 1.N\nEvaluating on test set\nTest accuracy: 0.N", False),
        ("\nEvaluating on training set...\nEval loss: 0.N", False),
        ("\nEvaluating on validation set...\nEval loss: 0.N", True),
        ("\nEvaluating on training set...\nTrain acc: 1.N\nEvaluating on validation set...\nVal loss: 0.N", True),
    ],
)
def test_a_metric_that_may_not_be_the_validations_whole_value(root, lines, is_sure):
    assert (read(root, {"train.log": each_epoch(TRAINING + lines)})[1].metric.guess is None) == is_sure


@pytest.mark.parametrize(
    ("lines", "rival", "is_sure"),
    [
        ("\nSaved best model (AUC: 0.N)", "metrics.val_auc", False),
        ("\nNew best AUC: 0.N", "metrics.val_auc", False),
        (" best_auc: 0.N", "metrics.val_auc", False),
        ("\nBest loss: 1.1", None, True),
        ("\nBest AUC: 0.N\nBest loss: 1.1", None, False),
        (" FID: 9.N", None, False),
        ("\nsampling round: 0\nFID: 9.N", None, False),
        (" test_acc: 0.N\nBest test acc: 0.N", None, False),
    ],
)
def test_a_validation_loss_beside_the_measure_that_the_script_keeps_its_best_by(root, lines, rival, is_sure):
    metric = read(root, {"train.log": each_epoch(TRAINING + " val_loss: 1.N val_auc: 0.N" + lines)})[1].metric
    assert (metric.name, metric.rival, metric.guess is None) == ("metrics.val_loss", rival, is_sure)


@pytest.mark.parametrize(("saved", "is_sure"), [((1,), True), ((1, 2, 3, 4, 5), False), ((1, 2), True)])
def test_a_best_model_that_is_saved_where_another_measure_peaks(root, saved, is_sure):
    news = "Saved best model to best.pt\n"
    log = "".join(f"Epoch {n} val_loss 1.{n} val_acc 0.{n}\n" + news * (n in saved) for n in range(1, 6))
    metric = read(root, {"train.log": log})[1].metric
    assert metric.name == "metrics.val_loss"
    assert metric.guess is None if is_sure else "metrics.val_acc" in metric.guess


@pytest.mark.parametrize(("first", "holder"), [(0, None), (1, "epoch_19.safetensors")])
def test_saves_just_before_the_validations_are_theirs_only_if_the_log_counts_from_one(root, first, holder):
    for epoch in (9, 19, 29):
        write(root / f"epoch_{epoch}.safetensors", weights(), age=100 * (35 - epoch))
    rows = (f"Epoch {n} loss 4.{n}" + f" val_loss {abs(n - 20)}.5" * (n % 10 == 0) + "\n" for n in range(first, 35))
    write(root / "train.log", "".join(rows), age=100)
    assert judged(root, {}).reading.best.checkpoint == holder


def test_a_phases_line_that_opens_with_a_name_for_a_loss_scores_its_epoch(root):
    write_training(root, each_epoch("Epoch N\n  Train - CE: 4.N, acc: 1.N\n  Val - CE: 2.N, acc: 0.N"))
    assert read(root, metric="val.acc")[1].best.checkpoint == "epoch_5.safetensors"


def test_a_validation_before_its_epochs_summary_is_not_given_to_the_epoch_before(root):
    run = trained(
        root, each_epoch("Step N00 | Loss: 4.N\nValidation loss: -0.N\nEpoch N completed | Average loss: 4.N")
    )
    assert (run.reading.best.value, run.reading.best.checkpoint) == (-0.5, None)


def test_two_consoles_that_disagree_leave_a_guess(root):
    files = {"aug.log": each_epoch("Epoch N val_loss 0.N"), "clean.log": each_epoch("Epoch N val_loss 1.N")}
    reading = read(root, files)[1]
    assert reading.metric.guess and "disagrees with another log" in reading.problems[0].text


def test_a_test_log_gives_way_to_a_validation_log(root):
    files = {"val.log": each_epoch("Epoch N val_loss 0.N"), "test.log": each_epoch("Epoch N val_loss 1.N")}
    entry, reading = read(root, files)
    assert values(entry, reading.metric.name)[3] == 0.3


@pytest.mark.parametrize(
    "lines", ["\nEpoch 0000M: adjusting learning rate of group 0 to 1.0e-03.\nVal loss: 0.N", "\nVal loss: 9.P -> 0.N"]
)
def test_a_value_stays_at_its_own_epoch(root, lines):
    entry, reading = read(root, {"train.log": each_epoch(TRAINING + lines)})
    assert values(entry, reading.metric.name) == {n: n / 10 for n in range(1, 6)}


@pytest.mark.parametrize(
    ("lines", "is_scored"),
    [
        ("Epoch N/5\nValidation loss: 0.N\nEpoch N [50/100] loss: 4.N\nEpoch N [100/100] loss: 4.N", False),
        ("Epoch N/5\nEpoch N [50/100] loss: 4.N\nEpoch N [100/100] loss: 4.N\nValidation loss: 0.N", True),
        ("Epoch N/5\nVal loss: 0.N\nTrain loss: 4.N", False),
        ("Epoch N/5\nTrain loss: 4.N\nVal loss: 0.N", True),
        ("Epoch N/5 val_loss: 0.N\n" + TRAINING, False),
        ("Epoch N/5 val_loss: 0.N train_loss: 4.N", True),
        (TRAINING + "\nEpoch M val_loss: 0.N", False),
        (TRAINING + "\ntest epoch:P || Loss:0.N", False),
        (TRAINING + "\ntest epoch:N || Loss:0.N", True),
    ],
)
def test_a_validation_whose_place_belies_its_epoch_scores_nothing(root, lines, is_scored):
    run = trained(root, each_epoch(lines))
    assert (run.reading.best.checkpoint is not None) == is_scored


@pytest.mark.parametrize(
    ("training", "offset", "holder"),
    [("Train loss: 4.N", 0, 3), ("Epoch N [9/9] loss: 4.N", 0, None), ("Epoch N [9/9] loss: 4.N", 1, 2)],
)
def test_the_users_offset_settles_a_validation_at_the_top_of_its_epoch(root, training, offset, holder):
    write_training(root, each_epoch(f"Epoch N/5\nVal loss: 1.N\n{training}").replace("1.3", "0.3"))
    layout = LayoutSettings(checkpoint_unit="epoch", checkpoint_offset=offset)
    assert read(root, layout=layout)[1].best.checkpoint == (holder and f"epoch_{holder}.safetensors")


@pytest.mark.parametrize(("epoch", "is_scored"), [("N", True), ("P", False), ("M", False)])
def test_a_validation_in_its_own_file_that_counts_from_another_start(root, epoch, is_scored):
    write(root / "val.log", each_epoch(f"Epoch {epoch} val_loss {'-' * (epoch == 'P')}0.N"), age=101)
    assert (trained(root, each_epoch(TRAINING)).reading.best.checkpoint is not None) == is_scored


@pytest.mark.parametrize(("own", "other"), [("rank0.log", "rank1.log"), ("train.log", "train.log.rank1")])
@pytest.mark.parametrize(
    ("theirs", "is_sure"), [("loss 9.N val_loss 0.N", True), ("loss 9.N", True), ("loss 4.N val_loss 1.N", False)]
)
def test_ranks_that_validate_differently_leave_a_guess(root, own, other, theirs, is_sure):
    files = {own: each_epoch("Epoch N loss 4.N val_loss 0.N"), other: each_epoch(f"Epoch N {theirs}")}
    entry, reading = read(root, files)
    assert values(entry, "metrics.loss")[2] == 4.2
    assert (reading.metric.guess is None, not reading.problems) == (is_sure, is_sure)


def test_saves_that_are_numbered_on_in_a_copied_folder(root):
    for epoch in range(1, 11):
        write(root / f"epoch_{epoch}.safetensors", weights())
    write(root / "train.log", each_epoch(TRAINING + " val_loss 0.N") + each_epoch(TRAINING + " val_loss 1.N"))
    set_age(root, 100)
    assert judged(root, {}).reading.best.checkpoint is None


@pytest.mark.parametrize(
    ("after", "state"),
    [
        ("", "done"),
        ("slurmstepd: error: *** JOB 1 ON n CANCELLED AT 2026-01-01T03:00:00 DUE TO TIME LIMIT ***\n", "failed"),
    ],
)
def test_a_job_that_is_killed_after_its_first_fold_is_not_done(root, after, state):
    assert judged(root, {"train.log": "Fold 1/5\n" + epochs(total=5) + after}).state == state


@pytest.mark.parametrize(
    ("before", "after", "is_over"),
    [
        ("", "", True),
        ("Fold 1/5\n", "", False),
        ("Fold 5/5\n", "", True),
        ("Stage 1\n", "", False),
        ("Stage 2: the head is trained (stage 3: all layers)\n", "", False),
        ("Stage 1\nStage 2\n", "", True),
        ("Fold 0/5\nFold 4/5\n", "", True),
        ("Fold 1/5\n", "Training finished\n", True),
        ("Namespace(rounds=5, seed=1)\nRound 1\n", "", False),
        ("Namespace(epochs=5, finetune_epochs=20)\n", "", False),
        ("Namespace(epochs=5, finetune_epochs=0, warmup_epochs=2)\n", "", True),
        ("", "Fine-tuning all layers for 20 more epochs\n", False),
        ("", "Loading stage 2 data\n", False),
    ],
)
def test_a_final_save_proves_nothing_where_more_may_follow(root, before, after, is_over):
    assert over(trained(root, before + epochs(total=5) + after)).holds == is_over


def test_a_stage_in_each_row(root):
    log = "".join(f"Stage 1/2 | {line}\n" for line in epochs(total=5).splitlines())
    assert not over(trained(root, log)).holds


def test_gleaned_rows_that_reach_the_plan_make_no_run_over(root):
    schedule = "epochs: 5\nseed: 1\nlr: 0.1\n" + each_epoch("Epoch N: 0.0N") + "Done\n"
    assert not over(trained(root, schedule, 2)).holds


def test_a_length_of_decay_under_another_name_changes_no_plan_and_keeps_the_resume_point(root):
    run = trained(root, "Namespace(epochs=5, epochs_decay=2)\n" + epochs(total=None))
    assert (run.reading.progress.total, over(run).holds) == (5, False)


def test_an_error_of_zero_after_the_last_batch_is_a_guess(root):
    log = each_epoch("Epoch N step 50 train_x 1\nValid Epoch: [N][50/50] err 0.0")
    assert read(root, {"train.log": log})[1].metric.guess


@pytest.mark.parametrize("name", ["val_loss0.N12.pt", "out/loss0.N12", "loss0.N12.pt"])
def test_a_number_in_a_files_name_is_no_value(root, name):
    entry, _ = read(root, {"train.log": each_epoch(f"Epoch N loss 4.N\nEpoch N copied to {name}")})
    assert entry["metrics"] == {"epoch": [1, 2, 3, 4, 5], "loss": [4.1, 4.2, 4.3, 4.4, 4.5]}


def test_the_last_of_several_best_values_may_be_cut():
    earlier = b"start\nBest epoch 1 loss: 0.5125\nBest epoch 2 loss: 0.4125\n"
    assert not is_whole(b"Best epoch 3 loss: 0.3", earlier) and is_whole(b"Best epoch 3 loss: 0.3", b"start\n")


def test_a_measure_whose_name_differs_by_a_digit_from_one_that_is_none(root):
    epoch = "Epoch {0} loss 9.{0}\nTest results:\nmAP: 6{0}.1%\nRank-1  : 8{0}.5%\nRank-5  : 9{0}.5%\n"
    entry, reading = read(root, {"train.log": "".join(map(epoch.format, (1, 2, 3)))})
    assert values(entry, "test.Rank-1") == {1: 81.5, 2: 82.5, 3: 83.5}
    assert (reading.metric.name, reading.metric.guess) == ("test.mAP", None)
    _, reading = read(
        root, {"train.log": "".join(map(epoch.format, (1, 2, 3))) + "==> Best Rank-1 83.5%, at epoch 3\n"}
    )
    assert reading.metric.rival == "test.Rank-1" and reading.metric.guess
