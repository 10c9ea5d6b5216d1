"""Orbax, Flax, TensorFlow and Keras."""

import hashlib
import json

from tests.checkpoints.layouts.building import (
    BEST,
    BLOB,
    EPOCHS,
    LOSS,
    STEPS,
    USUAL,
    archive,
    case,
    expect,
    hdf5,
    step_line,
    usual,
    without,
)


def orbax(step, item="items/"):
    """The data files have random hexadecimal names."""

    def name(salt):
        return hashlib.md5(f"{step}{salt}".encode()).hexdigest()

    files = {
        "_METADATA": "{}",
        "manifest.ocdbt": BLOB[:100],
        f"d/{name(0)}": BLOB,
        "ocdbt.process_0/manifest.ocdbt": BLOB[:100],
        f"ocdbt.process_0/d/{name(1)}": BLOB,
    }
    return {
        **{item + key: data for key, data in files.items()},
        "_CHECKPOINT_METADATA": '{"commit_timestamp_nsecs": 1}',
        "commit_success.txt": "ok",
    }


@case("last", "killed")
def orbax_maxtext(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.log(
            f"completed step: {step}, seconds: 6.000, TFLOP/s/device: 150.000, Tokens/s/device: 900.000, total_weights: 8192, loss: {3 - index / 4:.3f}"
        )
        saved.append(
            run.tree(
                f"checkpoints/{step}" + ".orbax-checkpoint-tmp" * killed,
                without(orbax(step), "commit_s") if killed else orbax(step),
            )
        )
    return usual(how, saved)


@case("orbax", "msgpack", "bare_steps")
def flax(run, how):
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        name = str(step) if how == "bare_steps" else f"checkpoint_{step}"
        saved.append(
            run.put(name, b"\x81\xa6params\xc5\x10\x00" + BLOB)
            if how == "msgpack"
            else run.tree(name, orbax(step, "default/" * (how == "bare_steps")))
        )
    return usual("last", saved)


def _tensorflow_save(run, folder, numbers):
    """The last of `numbers` is saved now. The pointer lists them all."""
    stem, table = f"ckpt-{numbers[-1]}", BLOB[:200] + bytes.fromhex("57fb808b247547db")
    parts = [run.put(f"{folder}/{stem}.data-00000-of-00001", BLOB), run.put(f"{folder}/{stem}.index", table)]
    listed = "".join(f'all_model_checkpoint_paths: "ckpt-{number}"\n' for number in numbers)
    run.put(f"{folder}/checkpoint", f'model_checkpoint_path: "{stem}"\n{listed}')
    return parts


@case("last", "killed")
def tensorflow(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        if killed:
            saved.append(
                run.put(
                    f"checkpoints/ckpt-{step}_temp/part-00000-of-00001.data-00000-of-00001.tempstate123", BLOB[:999]
                )
            )
            break
        saved.append(_tensorflow_save(run, "checkpoints", STEPS[: index + 1]))
    return usual(how, saved)


KERAS = archive({"metadata.json": "{}", "config.json": "{}", "model.weights.h5": hdf5()})


@case(*USUAL, "weights_only")
def keras(run, how):
    """Names count epochs from 1, and the CSV from 0. The loss in the name tells which is which."""
    saved = []
    run.log("epoch,loss,val_loss", "training.csv")
    for index, epoch, killed in run.saves(EPOCHS, how):
        run.log(f"{index},{3 - index / 4},{LOSS[index]}", "training.csv")
        name, data = (
            (f"cp-{epoch:04d}.weights.h5", hdf5())
            if how == "weights_only"
            else (f"model.{epoch:02d}-{LOSS[index]:.2f}.keras", KERAS)
        )
        saved.append(run.put(name, data[:2000] if killed else data))
    return usual(how, saved)


@case()
def keras_save_best_only(run):
    """The last epoch was no record, so the highest name equals the CSV's last epoch."""
    saved, losses = [], (2.5, 2.0, 1.5, 1.8)
    run.put("config.json", '{"epochs": 4}')
    run.log("epoch,loss,val_loss", "training.csv")
    for index, epoch, _ in run.saves(EPOCHS):
        run.log(f"{index},{3 - index / 4},{losses[index]}", "training.csv")
        saved += [run.put(f"model.{epoch:02d}-{losses[index]:.2f}.keras", KERAS)] if index < 3 else []
    return expect("keep_best = 1", saved[2:], saved[:2])


@case()
def orbax_best(run):
    """The scores are only in the saves."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        run.log(f"step {step} train_loss {3 - index / 4}")
        scores = {"metrics/metrics": json.dumps({"val_loss": LOSS[index]}), "metrics/commit_success.txt": "ok"}
        saved.append(run.tree(f"checkpoints/{step}", {**scores, **orbax(step, "default/")}))
    return usual("best", saved)


@case(*USUAL, "killed_before_index")
def tensorflow_counts(run, how):
    """A CheckpointManager counts its saves, here one in two epochs. Read as epochs, the third would be the best."""
    saved, losses = [], (2.6, 2.5, 1.6, 1.7, 1.9, 2.0, 2.1, 2.2)
    for _, count, killed in run.saves(EPOCHS, how):
        for epoch in (2 * count - 1, 2 * count):
            run.log(f"Epoch {epoch} train_loss {3 - epoch / 8} val_loss {losses[epoch - 1]}")
        if how == "killed" and killed:
            saved.append(
                run.put(f"tf_ckpts/ckpt-{count}_temp/part-00000-of-00001.data-00000-of-00001.tempstate123", BLOB[:999])
            )
        elif killed:
            saved.append(run.put(f"tf_ckpts/ckpt-{count}.data-00000-of-00001", BLOB))
        else:
            saved.append(_tensorflow_save(run, "tf_ckpts", EPOCHS[:count]))
    # Nothing ties a count to an epoch, so the others may stay too.
    return expect(BEST, [saved[1], saved[3]]) if how == "best" else usual(how, saved)
