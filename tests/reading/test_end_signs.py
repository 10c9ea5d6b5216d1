"""When a run shows as done without proof, and that it then is not over."""

import time

import pytest

from collectord.formats.console.end_lines import RULES, end_rule
from collectord.formats.console.stop_lines import STOPS, stop_cue, tells_of_stop
from collectord.reading import sources
from collectord.retention.claims import over
from collectord.runs.job import Job
from collectord.runs.states import judge
from tests.reading.test_endings import NOTICE, lsf_report, traceback
from tests.support import HOUR, read, weights, write


def epochs(first=1, last=5, total=40, after=""):
    plan = f"/{total}" if total else ""
    return "".join(
        f"Epoch {n}{plan} train_loss={1 / (n + 1):.3f} val_loss={2 / (n + 1):.3f}\n{after}"
        for n in range(first, last + 1)
    )


def judged(root, files, job=None, later=24 * HOUR):
    _, reading = read(root, {"train.log": files} if isinstance(files, str) else files)
    return judge("run", reading, job and job.id, job, time.time() + later, 1800)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_rule_reads_its_example(rule):
    assert end_rule(rule.example) is rule


@pytest.mark.parametrize("cue", STOPS, ids=lambda cue: cue.name)
def test_each_stop_reads_its_example(cue):
    assert stop_cue(cue.example) is cue and tells_of_stop(cue.example)


ENDS = [
    "Training finished.",
    "Training finished after not improving. Early Stop!",
    "2031-03-04 10:09:07,120 - trainer - INFO - Training is completed!",
    "[03/04 10:09:07 fit.py:88] Finished training",
    "INFO:root:Completed training.",
    "=====> End of training <=====",
    "*** TRAINING COMPLETE ***",
    "Training complete in 12m 3s",
    "Training has been successfully completed",
    "done training in 12.5 seconds",
    "Training of moth_net is complete",
    "Model training finished at epoch 5",
    "Training completed. Best epoch: 3",
    "Training finished! Best accuracy: 91.2%",
    "Training finished after 5 epochs",
    "The training process has ended",
    "Training and evaluation completed",
    "Fine-tuning done",
    "Training for all folds finished",
    "Training ends",
    "✅ Training done 🎉",
    "训练完成！",  # noqa: RUF001
    "5 epochs completed in 0.017 hours.",
    "All epochs finished",
    "Training time 1:02:03",
    "Total training time: 0:41:07 (0.31 s / it)",
    "Training took 93.1 seconds",
    "Total time for training: 4.5 min",
    "*** Best metric: 76.0 (epoch 2)",
    "`Trainer.fit` stopped: `max_steps=500` reached.",
    "Epoch 00005: early stopping",
    "Validation loss did not improve for 3 epochs. Stopping training.",
    "Out of patience, stopping.",
    "Patience exhausted",
    "Training finished. Final val loss: 0.4",
    "Training finished at epoch 5, val_acc 0.9",
    "Early stopping at epoch 5 with val loss 0.3",
    "Stopping early, val loss 0.4 did not improve",
    "val_loss did not improve in the last 3 records. Signaling Trainer to stop.",
    "학습 완료",
    "Early stop! Best epoch: 2",
    "Early stopping: no improvement for 3 epochs",
    "EarlyStopping: Training stopped early as no improvement was seen",
]
NO_ENDS = [
    "Training finished for epoch 5",
    "Finished training epoch 5",
    "Epoch 5 training complete",
    "[Epoch 5] Training done",
    "Epoch 5/40 finished",
    "Training done: fold 2",
    "Fold 2 - training completed",
    "Finished training on fold 2",
    "Stage1 training finished",
    "Training of client 3 finished",
    "Training phase complete",
    "Finished training 5/40",
    "Pre-training complete",
    "Warmup training finished",
    "Training 50% complete",
    "Training complete: 12%",
    "Training not finished",
    "Training did not complete",
    "The model is saved when training is finished",
    "Waiting until training completes",
    "Finished loading training data",
    "Training set done",
    "Training over 8 GPUs",
    "training_done: False",
    "training finished = False",
    '    print("Training finished")',
    "+ echo Training finished",
    "Estimated total training time: 3:00:00",
    "Epoch 5 training time: 0:01:02",
    "Average training time: 3.1 s",
    "Remaining training time 0:10:00",
    "Saving checkpoint... done",
    "Validation finished",
    "EarlyStopping counter: 2 out of 7",
    "Early stopping patience: 10",
    "early_stop: True",
    "Early stopping: 3/10",
    "No early stopping",
    "Training finished with errors",
    "Best accuracy: 0.9",
    "Early stopping not triggered",
    "Training will stop early at epoch 9",
    "Early stopping at step 2 due to reaching max kl: 0.02",
    "No improvement for 2 epochs, stopping in 3 more",
    "Fold 1: early stopping",
    "Will stop when max_steps is reached",
    "第5轮训练完成",
    "Done",
    "Job finished at Tue Mar  4 10:00:00 2031",
]


@pytest.mark.parametrize("line", ENDS)
def test_an_end_line_shows_done_and_says_why(root, line):
    run = judged(root, epochs() + line + "\n", later=0)
    assert (run.state, run.cause) == ("done", None)
    assert run.reading.end.reason


@pytest.mark.parametrize("line", NO_ENDS)
def test_other_lines_leave_a_run_stalled(root, line):
    assert judged(root, epochs() + line + "\n").state == "stalled"


@pytest.mark.parametrize("line", ["Done!", "10:00:07 | INFO | fit | Finished", "Total runtime: 91 s"])
def test_a_scripts_last_words_count_where_no_plan_contradicts_them(root, line):
    assert judged(root, epochs(total=None) + line + "\n").state == "done"


@pytest.mark.parametrize(
    "line", ["Saving... done", "Evaluation: done", "Test: Total time: 0:00:09", "INFO - Loading: Done"]
)
def test_a_chore_that_is_done_is_no_end(root, line):
    assert judged(root, epochs(total=None) + line + "\n").state == "stalled"


@pytest.mark.parametrize("job", [None, Job("1", "completed", "COMPLETED")])
@pytest.mark.parametrize("total", [40, None])
def test_an_end_line_alone_gives_up_nothing(root, total, job):
    run = judged(
        root, {"train.log": epochs(total=total) + "Training finished\n", "epoch_5.safetensors": weights()}, job
    )
    assert (run.state, over(run).holds, run.has_surely_ended) == ("done", False, job is not None)
    assert run.reading.end.reason == "it printed `Training finished`"


def test_a_report_is_no_second_sign_for_a_plan(root):
    log = "".join(f"Epoch {n}/3 loss={1 / n:.2f}\n" for n in (1, 2, 3))
    assert not over(judged(root / "a", log + "Total training time: 0:01:00\n")).holds
    assert over(judged(root / "b", log + "Completed the training.\n")).holds


@pytest.mark.parametrize(
    "log",
    [
        epochs() + "Training finished\n" + epochs(6, 6),
        epochs() + "Training finished\n" + epochs(1, 1),
        epochs() + "Training finished\nResuming from out/5.pt\n",
        epochs() + "Training finished\nStarting stage 2\n",
        epochs() + "Training finished\n===== Fold 2/5 =====\n",
        epochs() + "Time limit reached, saving\nTraining finished\n",
        epochs(1, 2) + "Received SIGUSR1\n" + epochs(3, 5) + "Training finished\n",
        epochs(after="Training finished\n"),
        epochs(after="Training finished. val acc: 0.4\n"),
        epochs() + "Epoch 6 finished, train_loss=0.1 val_loss=0.2\n",
        epochs(after="Training time 0:01:02\n"),
        epochs(total=None, after="Done\n"),
        epochs(1, 1) + "Training finished\n",
        epochs(1, 1, None) + "Training time 0:01:02\n",
    ],
)
def test_an_end_line_that_the_log_contradicts(root, log):
    assert judged(root, log).state == "stalled"


def test_a_signal_in_one_file_contradicts_the_end_line_in_another(root):
    assert judged(root, {"a.out": epochs() + "Training finished\n", "a.err": "caught signal 15\n"}).state == "stalled"


@pytest.mark.parametrize(
    "sequel",
    [
        "Batch 0/12, accuracy: 10.0\nBatch 10/12, accuracy: 26.3\n",
        "Epoch 3 test_loss=0.4 test_acc=0.9\n",
        "class row\n" * 200,
        "Resources: walltime=01:00:00\n",
        lsf_report("Successfully completed.", script='trap save SIGTERM\necho "Starting training"'),
    ],
)
def test_what_may_follow_an_end_line(root, sequel):
    log = "max_time: 600\nSIGTERM handler installed\n" + epochs(after="Batch 20/20, loss: 0.3\n")
    assert judged(root, log + "Training finished\n" + sequel).state == "done"


@pytest.mark.parametrize(
    ("rest", "state", "cause"),
    [
        ("Training finished\n" + traceback("KeyError: 'plot'"), "done", "exception"),
        (traceback("KeyError: 'x'") + "Training finished\n", "failed", "exception"),
        (traceback("KeyError: 'x'") + "Total training time: 0:01:00\n", "failed", "exception"),
        ("Killed\nTraining finished\n", "failed", "exit_code"),
        (NOTICE.format(" DUE TO TIME LIMIT") + "Training finished\n", "failed", "time_limit"),
        (traceback("KeyboardInterrupt") + "Training finished\n", "cancelled", None),
    ],
)
def test_only_an_end_line_before_an_error_outweighs_it(root, rest, state, cause):
    run = judged(root, epochs() + rest)
    assert (run.state, run.cause, over(run).holds) == (state, cause, False)


def test_the_scheduler_knows_better_than_an_end_line(root):
    log = epochs() + "Training finished\n"
    assert judged(root, log, Job("1", "running", "RUNNING"), later=0).state == "running"
    assert judged(root, log, Job("1", "cancelled", "CANCELLED")).state == "cancelled"


def test_the_record_of_the_whole_trainings_time(root):
    rows = "".join(f'{{"loss": {1 / n}, "epoch": {n / 4}}}\n' for n in range(1, 5))
    assert judged(root / "a", {"logging.jsonl": rows}).state == "stalled"
    run = judged(root / "b", {"logging.jsonl": rows + '{"train_runtime": 41.5, "train_loss": 0.5, "epoch": 1.0}\n'})
    assert (run.state, run.reading.end.reason, over(run).holds) == ("done", "it logged train_runtime", False)


@pytest.mark.parametrize(("config", "is_over"), [("max_num_epochs: 5", True), ("moths:\n  end_epoch: 5", False)])
def test_a_final_save_proves_only_a_stated_plan(root, config, is_over):
    saves = {f"epoch_{n}.safetensors": weights() for n in range(1, 6)}
    run = judged(root, {"train.log": epochs(total=None), "config.yaml": config, **saves})
    assert (run.state, run.reading.progress.total, over(run).holds) == ("done", 5, is_over)


def test_a_plan_that_the_run_has_left_behind_is_none(root):
    run = judged(root, {"train.log": epochs(1, 9, None), "config.yaml": "epochs: 5"})
    assert (run.state, run.reading.progress.total) == ("stalled", None)


@pytest.mark.parametrize(
    ("steps", "state"),
    [(range(0, 1000, 100), "done"), (range(100, 1000, 100), "stalled"), (range(30, 1000, 30), "done"), (range(0, 900, 100), "stalled")],
)  # fmt: skip
def test_a_silent_run_that_had_no_row_left_to_log(root, steps, state):
    files = {"train.log": "".join(f"step={n} loss={1 / (n + 1)}\n" for n in steps), "config.yaml": "max_steps: 1000"}
    assert judged(root, files, later=0).state == "running"
    run = judged(root, files)
    assert (run.state, over(run).holds) == (state, False)


@pytest.mark.parametrize(("last", "state"), [(0, "done"), (5, "stalled")])
def test_a_silent_run_with_no_time_left(root, last, state):
    rows = "".join(
        f'{{"iteration": {n}, "total_loss": {1 / n}, "eta_seconds": {9 - n + last}}}\n' for n in range(1, 10)
    )
    assert judged(root, {"metrics.json": rows}).state == state


@pytest.mark.parametrize("last", [1.0, 2.0])
def test_epochs_with_fractions_do_not_count_from_zero(root, last):
    rows = "".join(f"{{'loss': 0.5, 'learning_rate': 1e-05, 'epoch': {n / 8}}}\n" for n in range(int(8 * last) + 1))
    assert judged(root, {"job.out": rows}).reading.progress.done == last


def test_rows_along_steps_show_that_evaluations_count_from_zero(root):
    steps = "".join(f'{{"step": {n + 1}, "epoch": {n // 3}, "loss": {1 / (n + 1)}}}\n' for n in range(30))
    files = {"train.jsonl": steps, "val.csv": "epoch,val_acc\n4,0.5\n9,0.6\n", "config.yaml": "epochs: 10"}
    assert judged(root, files).reading.progress.done == 10


SAVES = {f"epoch_{n}.safetensors": weights() for n in range(1, 6)}
COMPLETED = Job("1", "completed", "COMPLETED")


@pytest.mark.parametrize("job", [None, COMPLETED])
@pytest.mark.parametrize(
    ("last_words", "config"),
    [
        *((rule.example, "") for rule in RULES if rule.name != "it stops early"),
        ("Training finished", "end_epoch: 5"),
        ("Training finished", "moths:\n  epochs: 5"),
        ("", "epoch: 5"),
        ("Stopping early, since the loss is NaN", ""),
        ("Stopping early at the request of the user", ""),
        ("stopping_early: wallclock_cap", ""),
        ("Fold 1: early stopping", ""),
        ("No early stopping", ""),
        ("Early stopping\n=== Fold 2/5 ===", ""),
        ("Early stopping\nStarting fine-tuning", ""),
        ("Stopping early: the time limit is near", ""),
        ("Caught SIGTERM\n" + "".join(f"rank {n} is done\n" for n in range(30)) + "Early stopping", ""),
    ],
)
def test_no_guess_makes_a_run_over(root, last_words, config, job):
    """With a whole save at the last position, so that only the reason to stop is in doubt."""
    files = {"train.log": epochs(total=None) + last_words + "\n", "config.yaml": f"lr: 0.1\n{config}", **SAVES}
    assert not over(judged(root, files, job)).holds


@pytest.mark.parametrize("line", ["Early stopping", "Early stopping at epoch 5", "No gain, so stopping early."])
def test_an_early_stop_and_a_final_save_make_a_run_over(root, line):
    claim = over(judged(root, {"train.log": epochs() + line + "\n", **SAVES}))
    assert (claim.holds, claim.note) == (
        True,
        "it stopped early on its metric, and a whole save lies at its last position",
    )


def test_a_line_that_follows_each_epoch_is_no_second_sign(root):
    log = "".join(f"Epoch {n}/3 loss={1 / n:.2f}\nDone\n" for n in (1, 2, 3))
    run = judged(root, log)
    assert (run.state, over(run).holds) == ("done", False)


def weak_reason(root, files):
    """Why a run shows as done, which it must do only after a silence, and without being over."""
    assert judged(root, files, later=0).state == "running"
    run = judged(root, files)
    assert not over(run).holds
    return run.reading.end.reason if run.state == "done" else None


@pytest.mark.parametrize(
    "line", [*(rule.example for rule in RULES if rule.weight == "hint"), "Best accuracy: 91.2%", "Done, see out/"]
)
def test_a_hint_counts_only_if_it_is_printed_once(root, line):
    assert weak_reason(root / "a", epochs(total=None) + line + "\n") == f"it printed `{line}`"
    assert weak_reason(root / "b", epochs(total=None, after=line + "\n")) is None


def test_a_line_of_every_epoch_does_not_hide_that_another_came_before(root):
    log = epochs(1, 2, None) + "Best epoch: 2\n" + epochs(3, 60, None, "Elapsed time: 0:01:00\n") + "Best epoch: 60\n"
    assert weak_reason(root, log) is None


def test_a_finished_training_that_was_extended_and_finished_again(root):
    log = epochs(1, 5, None) + "Training finished\n" + epochs(6, 10, None) + "Training finished\n"
    assert judged(root, log).state == "done"


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("num_epochs : 5", "num_epochs"),
        ("| max epochs | 5 |", "max epochs"),
        ("Settings(rate=0.1, epochs=5)", "epochs"),
        ("workflow: [('train', 1)], max: 5 epochs", "max_epochs"),
        ("Training the moth model for 5 epochs", "max_epochs"),
        ('{"seed": 1, "config": "# max_epochs=9\\nrunner = dict(max_epochs=5)\\n"}', "max_epochs"),
        *((line, None) for line in ("Warmup epochs: 5", "Saving every 5 epochs", "Epochs: 6", "Resumed at epoch 5")),
        ("Warm-up: training the head for 5 epochs", None),
    ],
)
def test_a_length_that_is_only_mentioned(root, line, key):
    reason = weak_reason(root, f"{line}\n{epochs(total=None)}")
    assert reason == (key and f"it reached its parameter {key}, which may be its plan")


@pytest.mark.parametrize(("last", "is_done"), [(6, True), (5, False)])
def test_steps_with_a_validation_for_each_planned_epoch(root, last, is_done):
    rows = "".join(f"{n * 10},{1 / n},{'' if n % 3 else 2 / n}\n" for n in range(1, 3 * last + 1))
    reason = weak_reason(root, {"metrics.csv": "step,loss,val_loss\n" + rows, "config.yaml": "epochs: 6"})
    assert reason == ("it has one value for each of the 6 epochs that epochs plans" if is_done else None)


@pytest.mark.parametrize(("bars", "is_done"), [([(4, 5), (5, 5)], True), ([(5, 9)], False), ([(8, 8)], False), ([(5, 5), (1, 5), (5, 5)], False)])  # fmt: skip
def test_a_full_bar_as_long_as_the_run(root, bars, is_done):
    drawn = "".join(f"\r{100 * n // total}%|██| {n}/{total} [00:09<00:00, 1.0it/s]" for n, total in bars)
    assert bool(weak_reason(root, epochs(total=None) + drawn + "\n")) == is_done


@pytest.mark.parametrize(("tested", "is_done"), [((6,), True), ((3, 6), False), ((3,), False)])
def test_the_only_test_after_the_last_row(root, tested, is_done):
    rows = "".join(f"{n * 10},{1 / n},{0.9 if n in tested else ''}\n" for n in range(1, 7))
    reason = weak_reason(root, {"metrics.csv": "step,loss,test_acc\n" + rows})
    assert reason == ("its only test follows its last row" if is_done else None)


def test_the_heading_of_another_fold_keeps_a_run_that_reached_its_plan_from_being_over(root):
    assert over(judged(root / "a", {"train.log": epochs(total=5), **SAVES})).holds
    assert not over(judged(root / "b", {"train.log": epochs(total=5) + "=== Fold 2/5 ===\n", **SAVES})).holds


def test_a_short_bar_after_each_epoch_is_not_the_runs(root):
    bars = "100%|██| 90/90 [00:31<00:00, 3.0it/s]\n100%|██| 5/5 [00:01<00:00, 4.0it/s]\n"
    assert weak_reason(root, epochs(total=None, after=bars)) is None


def test_a_count_so_far_is_no_plan(root):
    box = "-" * 30 + "\n| time/ |  |\n|    total_timesteps | 2048 |\n| train/ |  |\n|    loss | 0.5 |\n" + "-" * 30
    assert weak_reason(root, box + "\n") is None


@pytest.mark.parametrize(("length", "is_done"), [(5, True), (6, False)])
@pytest.mark.parametrize(
    ("name", "text"), [("agent.yaml", "seed: 1\nmax_epochs: {}\n"), ("moths_r50.py", "max_epochs = {}\n")]
)
def test_a_length_in_a_config_of_any_name(root, name, text, length, is_done):
    reason = weak_reason(root, {"train.log": epochs(total=None), name: text.format(length), **SAVES})
    assert reason == ("it reached its parameter max_epochs, which may be its plan" if is_done else None)


@pytest.mark.parametrize(
    ("total", "rest", "state"),
    [(None, "", "done"), (40, "", "stalled"), (None, "wandb: Tracking run with wandb version 0.1\n", "stalled")],
)
def test_a_trackers_farewell_in_stderr(root, total, rest, state):
    footer = "wandb: Run summary:\nwandb: loss 0.2\nwandb: Find logs at: ./wandb/run-1/logs\n"
    assert judged(root, {"a.out": epochs(total=total), "a.err": footer + rest}).state == state


@pytest.mark.parametrize(("best", "is_done"), [(2, True), (9, False)])
def test_a_test_long_after_the_best_epoch_is_a_silent_early_stop(root, best, is_done):
    log = "".join(f"Epoch {n}/100 train_loss=1.0 val_loss={abs(n - best) + 0.5}\n" for n in range(1, 10))
    assert bool(weak_reason(root, log + "Test accuracy: 0.9\n")) == is_done


@pytest.mark.parametrize(("times", "state"), [(1, "done"), (2, "stalled")])
def test_a_report_counts_without_rows_if_it_came_once(root, times, state):
    log = "".join(f"a drawing\n{n}0 epochs completed in 1.5 hours.\n" for n in range(1, times + 1))
    assert judged(root, log).state == state


@pytest.mark.parametrize(("line", "state"), [("Training completed", "done"), ("Training completed in 1", "stalled")])
def test_an_end_line_needs_no_newline(root, line, state, monkeypatch):
    monkeypatch.setattr(sources, "_QUIET", -1)
    assert judged(root, epochs() + line).state == state


def test_a_bar_that_is_drawn_empty_after_an_error_is_no_progress(root):
    bar = "Epoch 6:   0%|          | 0/6 [00:00<?, ?it/s, val_loss=0.693]\n"
    assert judged(root, epochs() + traceback("KeyError: 'x'") + bar).cause == "exception"


def test_a_plan_in_the_config_that_wandb_writes(root):
    files = {"train.log": epochs(total=None), "config.yaml": "epochs:\n  desc: null\n  value: 5\n"}
    assert judged(root, files).state == "done"


@pytest.mark.parametrize(("first", "state"), [(17, "done"), (1, "stalled")])
def test_a_resumed_log_may_count_from_zero(root, first, state):
    run = judged(root, epochs(first, 39))
    assert (run.state, over(run).holds) == (state, False)


def test_one_test_after_all_else_is_a_result(root):
    entry, _ = read(root, {"train.log": epochs(total=0) + "Test metrics: acc=0.9 f1=0.8\n"})
    assert entry["run"]["results"] == {"test_acc": 0.9, "test_f1": 0.8}


def test_a_cousin_of_instpred_is_read_as_text(root):
    start = "INFO - ==== Initialized logger ====\nINFO - arch: resnet50\n     dump_path: ./out\n"
    assert judged(root, start + epochs(total=5)).reading.progress.is_complete


def test_a_bar_that_is_drawn_again_after_an_error_is_no_progress(root):
    bars = [f"\rEpoch 0:  {n}%|#   | {n}/100 [00:01<01:00, 1.0it/s, loss=0.{n}]" for n in (7, 8, 9)]
    run = judged(root, "".join(bars) + "\n" + traceback("OSError: bad header") + bars[-1] + "\n")
    assert (run.state, run.cause) == ("failed", "exception")


def test_a_closing_test_in_whole_percents(root):
    entry, _ = read(root, {"train.log": epochs(total=0) + "Accuracy of the network on the 10000 test images: 55 %\n"})
    assert entry["run"]["results"] == {"test_Accuracy": 55}


WITHHELD = "Set the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
AFTER_THE_LOOP = [
    "Plots saved to out/curves.png",
    "Models saved to out/agent",
    "Writing the predictions to out/test.csv",
    "Loading the best model for testing",
    "[train] done. best_val=0.31",
    "[Finished in 1928.4s]",
]
STOPS_SHORT = [
    "Environment solved in 412 episodes!",
    "Converged after 5 epochs",
    "Terminating due to lack of improvement in dev fscore.",
    "Early Stopping....@ 5 epoch for patience @ 10.0",
]


@pytest.mark.parametrize("line", AFTER_THE_LOOP + STOPS_SHORT)
def test_what_a_script_does_once_after_its_loop_is_a_guess_that_needs_silence(root, line):
    run = judged(root, epochs(total=None) + line + "\n")
    assert (run.state, over(run).holds) == ("done", False)
    assert judged(root, {}, later=0).state == "running"
    assert judged(root, epochs() + line + "\n").state == ("done" if line in STOPS_SHORT else "stalled")
    assert judged(root, epochs(total=None, after=line + "\n")).state == "stalled"


@pytest.mark.parametrize(
    "line",
    [
        "Saved checkpoint to out/epoch.pt",
        "New best model saved",
        "Saving the model",
        "Loading the best model",
        "Config saved to out/config.yaml",
        "Not converged after 5 epochs",
        "Problems solved: 12",
        "Will stop early after 3 more epochs with no improvement",
    ],
)
def test_what_a_script_may_do_along_the_way(root, line):
    assert judged(root, epochs(total=None) + line + "\n").state == "stalled"


def test_a_summary_long_after_the_best_epoch_is_of_a_silent_early_stop(root):
    text = "".join(f"Epoch {n}/40 val_loss={abs(n - 3) + 0.5}\n" for n in range(1, 8))
    assert judged(root, text + "best val loss: 0.5\n").state == "done"


@pytest.mark.parametrize(
    ("counts", "state"),
    [("1/5 2/5 3/5 4/5 5/5", "done"), ("1/6 2/6 3/6 4/6 5/6", "stalled"), ("1/4 2/4 3/4 4/4 1/9 2/9 3/9", "stalled"),
     ("1/4 2/4 3/4 4/4 1/4 2/4 3/4 4/4", "stalled")],
)  # fmt: skip
def test_lines_that_count_up_to_their_total(root, counts, state):
    run = judged(root, "".join(f"E {count} | loss: 0.{n + 1}\n" for n, count in enumerate(counts.split())))
    assert (run.state, over(run).holds) == (state, False)


@pytest.mark.parametrize(("length", "state"), [(5, "done"), (4, "stalled")])
def test_epochs_that_are_called_iterations(root, length, state):
    assert judged(root, f"fit.py --niters {length} -n 8\n" + epochs(total=None)).state == state


@pytest.mark.parametrize(
    ("line", "last", "state"),
    [
        ("Epoch:[1/1]({n}0/60), loss: 0.{n}", 6, "done"),
        ("Epoch:[1/1]({n}0/60), loss: 0.{n}", 5, "stalled"),
        ("Epoch:[1/2]({n}0/60), loss: 0.{n}", 6, "stalled"),
        ("epoch:{n} step:{n}9/70 loss:0.{n}", 6, "done"),
        ("epoch:{n} step:{n}9/70 loss:0.{n}", 5, "stalled"),
        ("epoch:1 step:{n}0/60 loss:0.{n}", 6, "stalled"),
        ("epoch:{n} step:1/60 loss:1.{n}\nepoch:{n} step:60/60 loss:0.{n}", 6, "stalled"),
        ("Epoch {n} loss 0.{n} correct 6/6", 6, "stalled"),
        ("<{n}/6>\ntrain loss: 0.{n}", 6, "done"),
    ],
)
def test_a_last_row_whose_fractions_are_full(root, line, last, state):
    run = judged(root, "".join(line.format(n=n) + "\n" for n in range(1, last + 1)))
    assert (run.state, over(run).holds) == (state, False)


def test_a_first_row_with_a_test_is_no_closing_test(root):
    assert judged(root, "epoch 20 val_acc 0.5 test_acc 0.4\n").state == "stalled"


def test_a_bar_of_batches_does_not_reach_a_plan_in_steps(root):
    bars = "".join(f"\rEpoch 1:  9%|#   | {n}/500 [00:01<01:00, 1.0it/s, loss=0.{n}]" for n in range(1, 40))
    assert judged(root, "Total training steps: 20\n" + bars + "\n").state == "stalled"


def test_a_count_of_completed_steps_is_no_plan(root):
    assert judged(root, "Total iterations: 900 completed\nstep 1 loss 0.5\n").reading.progress.total is None


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("fit.sh: line 9: DATA: unbound variable\n", "failed"),
        ("/var/spool/job7/slurm_script: line 12: python: command not found\n", "failed"),
        ("python: error while loading shared libraries: libpython3.so: cannot open shared object file\n", "failed"),
        ("usage: My trainer [-h]\nMy trainer: error: unrecognized arguments: --fast\n", "failed"),
        ("training ...\n[Exception] called on an undefined Tensor\n", "failed"),
        ("2031-03-04 10:00:00 - CRITICAL - Failed to load the model\n", "failed"),
        ("2031-03-04 10:00:00 - CRITICAL - val error 0.31\n", "stalled"),
        (traceback("ValueError: bad weights:") + "".join(f"0.{n} 0.5\n" for n in range(1, 10)), "failed"),
        (f"Error in call to target 'nets.Net':\nTypeError('no width')\nfull_key: net\n\n{WITHHELD}", "failed"),
        (f"Could not override 'optim.lr'.\nTo append to your config use +optim.lr=1\n\n{WITHHELD}", "failed"),
        ("val: error rate 0.31\n", "stalled"),
        ("git: error: no remote\nloading the data\n", "stalled"),
        ("fit.sh: line 3: conda: command not found\nloading the data\n", "stalled"),
        ("fit.py: error: unrecognized arguments: -x\nUsing the GPU\n", "failed"),
        ("/usr/bin/python3: No module named fit\n", "failed"),
        ("Finished training! Saving the model.\n" + traceback("ValueError: bad record"), "failed"),
    ],
)
def test_a_launch_that_fails_before_any_row(root, text, state):
    assert judged(root, text).state == state


@pytest.mark.parametrize(
    ("later", "state"), [("18:31 18:32 18:33", "cancelled"), ("18:31 19:32 22:33", "stalled"), ("00:01 00:02 00:03", "stalled")]
)  # fmt: skip
def test_a_bar_may_move_on_for_a_moment_after_slurms_notice(root, later, state):
    bars = [
        f"\r 9%|#  | {n}/900 [{clock}<38:15, 1.7it/s, loss=9.{n}]"
        for n, clock in enumerate(["18:30", *later.split()], 5)
    ]
    notice = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2031-03-04T11:58:22 ***\n"
    assert judged(root, bars[0] + notice + "".join(bars[1:]) + "\n").state == state


@pytest.mark.parametrize(
    ("sequel", "is_over"), [("Stage 1 finished\nStage 2: fine-tuning for 30 epochs\n", False), ("Stage 2 finished\n", True)]
)  # fmt: skip
def test_a_further_stage_that_is_announced_in_words_keeps_a_run_from_being_over(root, sequel, is_over):
    run = judged(root, {"train.log": "epochs: 5\nseed: 1\nlr: 0.1\n" + epochs(total=5) + sequel, **SAVES}, COMPLETED)
    assert over(run).holds == is_over


def test_epochs_of_decay_belong_to_the_plan(root):
    run = judged(root, {"train.log": "Namespace(n_epochs=5, n_epochs_decay=100)\n" + epochs(total=None), **SAVES})
    assert (run.state, run.reading.progress.total) == ("stalled", 105)


@pytest.mark.parametrize(
    "line", ["Saving the model", "[Exiting] reader done!", "Closing down the server", "已写出 a.csv", "macro_f1: 0.83"]
)
def test_a_word_of_closing_that_is_new_after_many_rows_is_a_guess_that_needs_silence(root, line):
    run = judged(root, epochs(last=12, total=None) + line + "\n")
    assert (run.state, over(run).holds) == ("done", False)
    assert judged(root, {}, later=0).state == "running"
    for log in (
        epochs(last=12) + line,
        epochs(last=5, total=None) + line,
        epochs(last=6, total=None) + f"{line} for now\n" + epochs(7, 12, total=None) + line,
        epochs(last=12, total=None) + f"Epoch 12: {line}",
        epochs(last=12, total=None) + f"Received SIGTERM\n{line}",
    ):
        assert judged(root, log + "\n").state == "stalled"


def test_a_first_validation_along_steps_is_no_end(root):
    log = "".join(f"step {n} loss 0.{n}\n" for n in range(1, 30))
    assert judged(root, log + "Val loss: 0.4\n").state == "stalled"


def test_a_final_result_may_name_its_epoch(root):
    assert judged(root, epochs(last=12, total=None) + "FINAL BEST RESULT: Epoch: 9 Dev loss: 0.2\n").state == "done"


def test_new_last_words_need_no_newline(root):
    write(root / "train.log", epochs(last=12, total=None) + "Closing down the server", age=HOUR)
    assert judged(root, {}).state == "done"
