"""Vision."""

import json

from tests.checkpoints.layouts.building import (
    ACC,
    CUT,
    EPOCHS,
    LOSS,
    PT,
    USUAL,
    case,
    usual,
)


@case(*USUAL, "killed_before_pointer")
def mmengine(run, how):
    saved, own, log = [], [], "20260105_100000/20260105_100000.log"
    for index, epoch, killed in run.saves(EPOCHS, how):
        run.log(
            f"2026/01/05 10:00:00 - mmengine - INFO - Epoch(train) [{epoch}][100/100]  lr: 1.0000e-02  eta: 0:10:00  time: 6.0000  memory: 900  loss: {3 - index / 4:.4f}",
            log,
        )
        run.log(
            json.dumps({"lr": 0.01, "loss": 3 - index / 4, "epoch": epoch, "iter": epoch * 100, "step": epoch * 100}),
            "20260105_100000/vis_data/scalars.json",
        )
        run.log(f"2026/01/05 10:00:00 - mmengine - INFO - Saving checkpoint at {epoch} epochs", log)
        saved.append(run.put(f"epoch_{epoch}.pth", CUT if killed and how == "killed" else PT))
        if not killed:
            run.put("last_checkpoint", str(run.sweep / saved[-1]))
            run.log(
                f"2026/01/05 10:00:00 - mmengine - INFO - Epoch(val) [{epoch}][10/10]    accuracy/top1: {100 * ACC[index]:.4f}  data_time: 0.0100  time: 0.1000",
                log,
            )
            run.log(
                json.dumps({"accuracy/top1": 100 * ACC[index], "step": epoch}), "20260105_100000/vis_data/scalars.json"
            )
        own += [run.put("best_accuracy_top1_epoch_2.pth")] if epoch == 2 else []
    return usual(how, saved, own, **({"sweep": 'metric = "accuracy/top1"'} if how == "best" else {}))


@case(*USUAL, "none")
def timm(run, how):
    saved = []
    run.put("args.yaml", f"epochs: {10 if how == 'killed' else 4}\neval_metric: top1\ncheckpoint_hist: 10\n")
    run.log("epoch,train_loss,eval_loss,eval_top1,eval_top5,lr", "summary.csv")
    for index, _, killed in run.saves(EPOCHS, how):
        run.log(f"{index},{3 - index / 4},{LOSS[index]},{100 * ACC[index]},99.0,0.1", "summary.csv")
        saved.append(run.put("tmp.pth.tar", CUT) if killed else run.put(f"checkpoint-{index}.pth.tar"))
        for name in () if killed else ("last", "model_best")[: 1 + (index < 2)]:
            run.link(f"{name}.pth.tar", f"checkpoint-{index}.pth.tar", hard=True)
    return usual(how, saved, ["run/last.pth.tar", "run/model_best.pth.tar"])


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
