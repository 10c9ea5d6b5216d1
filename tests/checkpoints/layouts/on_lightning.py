"""Layouts that are written under Lightning."""

from tests.checkpoints.layouts.building import (
    BLOB,
    CUT,
    LAST,
    LOSS,
    PT,
    STAMP,
    STEPS,
    USUAL,
    case,
    expect,
    usual,
    zero,
)


def _nemo_logs(run, index, step):
    if not index:
        run.put("cmd-args.log", "train.py --config-name=asr")
        run.put("hparams.yaml", "cfg:\n  lr: 0.001\n")
        run.log(
            f"[NeMo I {STAMP} exp_manager:594] Experiments will be logged at run",
            "nemo_log_globalrank-0_localrank-0.txt",
        )
    run.scalars("", step - 1, {"train_loss": 3 - index / 4, "val_loss": LOSS[index], "epoch": index})
    run.log(f"Epoch {index}, global step {step}: 'val_loss' reached {LOSS[index]:.5f}", "lightning_logs.txt")


@case(*USUAL, "none", "killed_before_ema")
def nemo(run, how):
    """The previous -last file is removed only after the next is finished. A restart deletes whatever has a marker."""
    saved, has_ema = [], how == "killed_before_ema"

    def name(index, tail=""):
        return f"checkpoints/asr--val_loss={LOSS[index]:.4f}-epoch={index}{tail}"

    for index, step, killed in run.saves(STEPS, how):
        _nemo_logs(run, index, step)
        saved.append([run.put(name(index, tail)) for tail in (".ckpt", "-EMA.ckpt")[: 1 + has_ema]])
        if killed:
            run.put(name(index, "-last-unfinished"), b"")
            run.put(name(index, "-last.ckpt"), PT if has_ema else CUT)
            break
        last = [run.put(name(index, tail)) for tail in ("-last.ckpt", "-last-EMA.ckpt")[: 1 + has_ema]]
        for old in run.sweep.glob(f"run/checkpoints/*epoch={index - 1}-last*"):
            old.unlink()
    if how.startswith("killed"):
        return expect(LAST, last, saved[:2])
    run.log("`Trainer.fit` stopped: `max_epochs=4` reached.", "lightning_logs.txt")
    return usual(how, saved, [last, run.put("checkpoints/asr.nemo", BLOB)])


@case()
def report_lightning_11687(run):
    """last.ckpt/ gathers one DeepSpeed save after another."""
    saved, version = [], "lightning_logs/version_0"
    run.put(f"{version}/hparams.yaml", "lr: 0.001\n")
    run.log("epoch,step,val_loss", f"{version}/metrics.csv")
    for index, step, _ in run.saves(STEPS):
        run.log(f"{index},{step - 1},{LOSS[index]}", f"{version}/metrics.csv")
        saved.append(run.tree(f"{version}/checkpoints/last.ckpt/global_step{step - 1}", zero()))
        run.put(f"{version}/checkpoints/last.ckpt/latest", f"global_step{step - 1}")
    return usual("last", saved)
