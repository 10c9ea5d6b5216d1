"""Layouts that are written under Lightning."""

import shutil

from tests.checkpoints.layouts.building import (
    BLOB,
    CUT,
    LAST,
    LOSS,
    NONE,
    PT,
    STAMP,
    STEPS,
    USUAL,
    case,
    dcp,
    expect,
    torch_zip,
    usual,
    without,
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


@case(*USUAL, "none", "killed_rank_missing", "monitored", "stopped_by_timer")
def lightning_deepspeed(run, how):
    """Each .ckpt is a folder, with the tag `checkpoint`. Lightning's own state is in the model states."""
    saved, version = [], "lightning_logs/version_0"
    monitor = "val_loss" if how == "monitored" else None
    callback = f"ModelCheckpoint{{'monitor': {monitor!r}, 'mode': 'min', 'every_n_train_steps': 0, 'every_n_epochs': 1, 'train_time_interval': None}}"
    names = [f"{version}/checkpoints/epoch={index}-step={step}.ckpt" for index, step in enumerate(STEPS)]
    run.put(f"{version}/hparams.yaml", "lr: 0.001\n")
    run.log("GPU available: True (cuda), used: True")
    run.log("epoch,step,train_loss,val_loss", f"{version}/metrics.csv")
    for index, step, killed in run.saves(STEPS, how):
        run.log(f"{index},{step - 1},{3 - index / 4},\n{index},{step - 1},,{LOSS[index]}", f"{version}/metrics.csv")
        # With nothing monitored, Lightning records the newest as the best.
        best = names[min(index, 1) if monitor else index]
        record = {"monitor": monitor, "best_model_path": f"{run.sweep}/run/{best}"}
        state = {
            "epoch": index,
            "global_step": step,
            "pytorch-lightning_version": "2.6.6",
            "callbacks": {callback: record},
        }
        files = {
            **zero("checkpoint/"),
            "checkpoint/mp_rank_00_model_states.pt": torch_zip(state),
            "zero_to_fp32.py": "#\n",
            "latest": "checkpoint",
        }
        if killed:
            shard = "checkpoint/bf16_zero_pp_rank_4_mp_rank_00_optim_states.pt"
            files = without(files, shard) if "missing" in how else {**without(files, "latest", ".py"), shard: CUT}
        saved.append(run.tree(names[index], files))
    if how == "stopped_by_timer":
        run.log("Time limit reached. Elapsed time is 0:40:00. Signaling Trainer to stop.")
        return expect(NONE, saved[3:], saved[:3])
    if not how.startswith("killed"):
        run.log("`Trainer.fit` stopped: `max_epochs=4` reached.")
    if how == "monitored":
        return usual("best", saved).but(retention=LAST)
    return expect(NONE, [], saved[:3]) if how == "none" else usual(how, saved)


def _nemo2(run, how, place):
    """The marker outlasts the save's last file, so a folder that looks whole may still be unfinished."""
    saved, last, total = [], None, 1000 if how.startswith("killed") else 400
    context = {"context/io.json": "{}", "context/model.yaml": "config:\n  num_layers: 2\n"}
    files = {
        "weights/common.pt": PT,
        **dcp("weights/"),
        "weights/metadata.json": '{"sharded_backend": "torch_dist", "sharded_backend_version": 1}',
        **context,
    }
    run.put("cmd-args.log", "pretrain.py")
    run.log(
        f"[NeMo I {STAMP} nemo_logging:393] Experiments will be logged at run", "nemo_log_globalrank-0_localrank-0.txt"
    )
    for index, step, killed in run.saves(STEPS, how):
        # The console repeats the last validation loss on each later step.
        stale = f" | val_loss: {LOSS[index - 1]}" if index else ""
        run.log(
            f"Training epoch 0, iteration {step - 1}/{total - 1} | lr: 0.0001 | global_batch_size: 8 | global_step: {step - 1} | reduced_train_loss: {3 - index / 4} | consumed_samples: {8 * step}{stale}"
        )
        run.scalars(
            "",
            step - 1,
            {"reduced_train_loss": 3 - index / 4, "val_loss": LOSS[index], "consumed_samples": 8 * step, "epoch": 0},
        )
        name = f"checkpoints/default--val_loss={LOSS[index]:.4f}-{place.format(step - 1)}-consumed_samples={8.0 * step}"
        run.log(
            f"Epoch 0, global step {step - 1}: 'val_loss' reached {LOSS[index]:.5f} (best {min(LOSS[: index + 1]):.5f}), saving model to '{run.sweep}/run/{name}.ckpt' as top 10",
            "lightning_logs.txt",
        )
        if killed:
            run.put(f"{name}-unfinished", b"")
            run.tree(name, files if how == "killed_with_marker" else dcp("weights/", whole=False))
            # Whether the -last twin is enough to resume from is arguable, so the third is in neither list.
            return expect(LAST, [last], saved[:2])
        saved.append(run.tree(name, files))
        previous, last = last, run.tree(f"{name}-last", files)
        if previous:
            shutil.rmtree(run.sweep / previous)
    run.log("`Trainer.fit` stopped: `max_steps=400` reached.", "lightning_logs.txt")
    return usual(how, saved, [last])


@case(*USUAL, "none", "killed_with_marker")
def nemo2(run, how):
    return _nemo2(run, how, "epoch=0")


@case(*USUAL)
def nemo2_by_steps(run, how):
    return _nemo2(run, how, "step={}")
