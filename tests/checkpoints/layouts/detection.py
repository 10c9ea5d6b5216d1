"""Object detection."""

import json

from tests.checkpoints.layouts.building import (
    ACC,
    CUT,
    NONE,
    PT,
    STEPS,
    USUAL,
    case,
    expect,
    usual,
)


def _ultralytics(run, epochs, period, how="last"):
    saved = {}
    run.put(
        "args.yaml",
        f"task: detect\nmode: train\nepochs: {100 if how == 'killed' else len(epochs)}\nsave_period: {period}\n",
    )
    run.log(
        "epoch,time,train/box_loss,train/cls_loss,metrics/mAP50(B),metrics/mAP50-95(B),val/box_loss,val/cls_loss,lr/pg0",
        "results.csv",
    )
    for index, score, killed in run.saves(epochs, how):
        run.log(f"{index + 1},{600 * index},1.2,0.9,{score},{score / 2},{2 - score},{3 - score},0.01", "results.csv")
        run.put("weights/last.pt", CUT if killed else PT)
        if score >= max(epochs[: index + 1]) and not killed:
            run.put("weights/best.pt")
        if index % period == 0:
            saved[index] = [] if killed else run.put(f"weights/epoch{index}.pt")
    return saved


YOLO_METRIC = 'metric = "metrics/mAP50-95(B)"\ngoal = "max"'


@case(*USUAL, "none")
def ultralytics(run, how):
    """epochN.pt is row N + 1 of results.csv."""
    return usual(
        how,
        list(_ultralytics(run, ACC, 1, how).values()),
        ["run/weights/best.pt", "run/weights/last.pt"],
        **({"sweep": YOLO_METRIC} if how == "best" else {}),
    )


@case(*USUAL, "none")
def ultralytics_period(run, how):
    """No metric is set. Read one row too early, epoch4.pt would be the best."""
    scores = (0.61, 0.62, 0.93, 0.9, 0.85, 0.7, 0.8, 0.75)
    saved = _ultralytics(run, scores[:7] if how == "killed" else scores, 2, how)
    if how != "killed":
        run.log("\n8 epochs completed in 1.333 hours.")
    return usual(how, list(saved.values()), ["run/weights/best.pt", "run/weights/last.pt"])


@case(*USUAL, "none", "killed_before_pointer", "crashed")
def detectron2(run, how):
    """Iterations count from 0, and the last evaluation is logged one later. The closing line follows a crash too."""
    saved, total = [], 400 if how in ("last", "best", "none") else 1000

    def say(source, text, level="INFO"):
        run.log(f"[01/05 10:00:00] {source} {level}: {text}", "log.txt")

    def evaluate(index):
        say("d2.evaluation.testing", "copypaste: Task: bbox")
        say("d2.evaluation.testing", "copypaste: AP,AP50,AP75")
        scores = {"bbox/AP": 50 * ACC[index], "bbox/AP50": 70.0 + index, "bbox/AP75": 45 * ACC[index]}
        say("d2.evaluation.testing", "copypaste: " + ",".join(f"{value:.4f}" for value in scores.values()))
        return scores

    def record(row):
        run.log(json.dumps(row, sort_keys=True), "metrics.json")

    def report(at, scores):
        say(
            "d2.utils.events",
            f" eta: 0:10:00  iter: {at}  total_loss: {3 - at / 1000:.4g}  loss_cls: 0.5    time: 6.0000  last_time: 6.0000  data_time: 0.0100  last_data_time: 0.0100   lr: 0.02  max_mem: 900M",
        )
        record({"iteration": at, "total_loss": 3 - at / 1000, "loss_cls": 0.5, "lr": 0.02, **scores})

    def save(name, data=PT, is_tagged=True):
        say("fvcore.common.checkpoint", f"Saving checkpoint to {run.sweep}/run/{name}")
        path = run.put(name, data)
        if is_tagged:
            run.put("last_checkpoint", name)
        return path

    run.put(
        "config.yaml",
        f"OUTPUT_DIR: {run.sweep}/run\nSOLVER:\n  BASE_LR: 0.02\n  CHECKPOINT_PERIOD: 100\n  MAX_ITER: {total}\nTEST:\n  EVAL_PERIOD: 100\n",
    )
    say("d2.engine.train_loop", "Starting training from iteration 0")
    for index, step, killed in run.saves(STEPS, how):
        report(step - 21, {})
        saved.append(save(f"model_{step - 1:07d}.pth", CUT if killed and how == "killed" else PT, not killed))
        if killed:
            return usual(how, saved)
        final = [save("model_final.pth")] if step == total else []
        report(step - 1, {} if final else evaluate(index))
    if how == "crashed":
        say(
            "d2.engine.train_loop",
            'Exception during training:\nTraceback (most recent call last):\n  File "train_net.py", line 9, in main\nRuntimeError: CUDA error: unspecified launch failure',
            "ERROR",
        )
    say("d2.engine.hooks", "Total training time: 0:40:00 (0:00:40 on hooks)")
    if how == "crashed":
        return expect(NONE, saved[3:], saved[:3])
    record({"iteration": 400, **evaluate(3)})
    return usual(how, saved, final)
