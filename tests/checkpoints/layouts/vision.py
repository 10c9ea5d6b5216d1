"""Vision."""

import json

from tests.checkpoints.layouts.building import (
    ACC,
    CUT,
    EPOCHS,
    LOSS,
    NONE,
    PT,
    STAMP,
    STEPS,
    USUAL,
    case,
    expect,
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


@case(*USUAL, "none")
def mmengine_by_iteration(run, how):
    """An evaluation's line counts its own batches. The best file's name tells which metric ranks."""
    saved, own, total = [], [], 1000 if how == "killed" else 400
    scalars = "20260105_100000/vis_data/scalars.json"

    def say(text):
        run.log(f"2026/01/05 10:00:00 - mmengine - INFO - {text}", "20260105_100000/20260105_100000.log")

    for index, step, killed in run.saves(STEPS, how):
        for at in (step - 50, step):
            say(
                f"Iter(train) [{at:{len(str(total))}}/{total}]  lr: 1.0000e-02  eta: 0:10:00  time: 6.0000  data_time: 0.0100  memory: 900  loss: {3 - at / 1000:.4f}"
            )
            run.log(json.dumps({"lr": 0.01, "loss": 3 - at / 1000, "iter": at, "step": at}), scalars)
        say(f"Saving checkpoint at {step} iterations")
        saved.append(run.put(f"iter_{step}.pth", CUT if killed else PT))
        if killed:
            break
        run.put("last_checkpoint", str(run.sweep / saved[-1]))
        score, other = round(100 * ACC[index], 2), 90.0 + index
        say(f"Iter(val) [10/10]    aAcc: {other:.4f}  mIoU: {score:.4f}  data_time: 0.0100  time: 0.1000")
        run.log(json.dumps({"aAcc": other, "mIoU": score, "data_time": 0.01, "time": 0.1, "step": step}), scalars)
        if index == 1:
            own.append(run.put("best_mIoU_iter_200.pth"))
            say("The best checkpoint with 93.0000 mIoU at 200 iter is saved to best_mIoU_iter_200.pth.")
    return expect(NONE, [own, saved[3]], saved[:3]) if how == "none" else usual(how, saved, own)


@case(*USUAL, "none")
def open_clip(run, how):
    """Training counts epochs from 0; the names and the evaluations count from 1."""
    saved = []

    def say(text):
        run.log(f"2026-01-05,10:00:00 | INFO | {text}", "out.log")

    run.put(
        "params.txt",
        f"batch_size: 64\ncheckpoint_path: {run.sweep}/run/checkpoints\nepochs: {32 if how == 'killed' else 4}\nlr: 0.0005\nmodel: RN50\nsave_frequency: 1\nsave_most_recent: True\n",
    )
    for index, epoch, killed in run.saves(EPOCHS, how):
        say(f"Start epoch {index}")
        for seen in (64, 6400):
            loss = f"{3 - index / 4:#.5g} ({3 - index / 4:#.5g})"
            say(
                f"Train Epoch: {index} [{seen:>4}/6400 ({seen // 64}%)] Data (t): 0.010 Batch (t): 6.000, 10.6667/s, 10.6667/s/gpu LR: 0.000500 Logit Scale: 14.286 Contrastive_loss: {loss} Loss: {loss}"
            )
        scores = {
            "image_to_text_R@1": ACC[index],
            "text_to_image_R@1": ACC[index],
            "clip_val_loss": LOSS[index],
            "epoch": epoch,
            "num_samples": 640,
        }
        say(f"Eval Epoch: {epoch} " + "\t".join(f"{name}: {value:.4f}" for name, value in scores.items()))
        run.log(json.dumps(scores), "checkpoints/results.jsonl")
        saved.append(run.put(f"checkpoints/epoch_{epoch}.pt", CUT if killed else PT))
        if not killed:
            run.put("checkpoints/epoch_latest.pt")
    return usual(how, saved, ["run/checkpoints/epoch_latest.pt", "run/checkpoints/results.jsonl"])


@case(*USUAL, "none", "killed_before_state")
def basicsr(run, how):
    """One save lies in two folders. A resume takes the highest state, and needs the networks of that number."""
    saved, total = [], 400000 if how.startswith("killed") else 20000

    def say(text):
        run.log(f"{STAMP},000 INFO: {text}", "train_ESRGAN_x4_20260105_100000.log")

    def validate(index):
        best = min(index, 1)
        say(
            f"Validation Set5\n\t # psnr: {30 * ACC[index]:.4f}\tBest: {30 * ACC[best]:.4f} @ {5000 * (best + 1)} iter\n"
        )

    run.put(
        "train_ESRGAN_x4.yml",
        f"name: ESRGAN_x4\nmodel_type: ESRGANModel\ntrain:\n  total_iter: {total}\nval:\n  val_freq: 5000\nlogger:\n  save_checkpoint_freq: 5000\n",
    )
    say(
        f"Training statistics:\n\tRequire iter number per epoch: 5000\n\tTotal epochs: {total // 5000}; iters: {total}."
    )
    say("Start training from epoch: 0, iter: 0")
    for index, step, killed in run.saves((5000, 10000, 15000, 20000), how):
        for at in (step - 100, step):
            say(
                f"[ESRGA..][epoch:{index:3d}, iter:{at:8,d}, lr:(1.000e-04,)] [eta: 0:10:00, time (data): 0.120 (0.001)] l_g_pix: {0.03 - at / 1e6:.4e} l_d_real: 3.0000e-01 "
            )
        say("Saving models and training states.")
        saved.append([run.put(f"models/net_{net}_{step}.pth") for net in "gd"])
        if not killed or how == "killed":
            saved[-1].append(run.put(f"training_states/{step}.state", CUT if killed else PT))
        if killed:
            return usual(how, saved)
        validate(index)
    say("End of training. Time consumed: 0:40:00")
    say("Save the latest model.")
    latest = [run.put(f"models/net_{net}_latest.pth") for net in "gd"]
    validate(3)
    return usual(how, saved, latest)
