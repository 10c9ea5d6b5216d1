"""Hugging Face, PEFT, accelerate, diffusers and torchtune."""

import json

from tests.checkpoints.layouts.building import (
    ACCELERATE,
    BEST,
    LAST,
    LOSS,
    NONE,
    PT,
    ST,
    STEPS,
    USUAL,
    case,
    dcp,
    expect,
    step_line,
    usual,
    without,
    zero,
)


def _hf(run, how, files, cut, steps=STEPS, evaluated=STEPS, total=None):
    saved, history = [], []
    total = total or (1000 if how.startswith("killed") else steps[-1])
    for index, step, killed in run.saves(steps, how):
        history.append(
            {"step": step, "epoch": step / 400, "loss": 3 - index / 4, "learning_rate": 1e-4, "grad_norm": 1.0}
        )
        if step in evaluated:
            history.append({"step": step, "epoch": step / 400, "eval_loss": LOSS[index]})
        state = {
            "global_step": step,
            "max_steps": total,
            "best_metric": None,
            "best_model_checkpoint": None,
            "log_history": history,
        }
        whole = {**files(step), "trainer_state.json": json.dumps(state, indent=2)}
        saved.append(run.tree(f"checkpoint-{step}", cut(whole) if killed else whole))
    return saved


def _hf_zero(step):
    return {
        "config.json": "{}",
        "model.safetensors": ST,
        "training_args.bin": PT,
        **zero(f"global_step{step}/"),
        "latest": f"global_step{step}",
        "zero_to_fp32.py": "#\n",
        "scheduler.pt": PT,
        "rng_state_0.pth": PT,
    }


def _hf_plain(step, weights="model.safetensors"):
    return {weights: ST, "training_args.bin": PT, "optimizer.pt": PT, "scheduler.pt": PT, "rng_state.pth": PT}


@case(*USUAL)
def hf_deepspeed(run, how):
    return usual(
        how,
        _hf(
            run, how, _hf_zero, lambda files: without(files, "trainer_state", "latest", "pp_rank_7", "rng", "scheduler")
        ),
    )


@case(*USUAL)
def peft_trainer(run, how):

    def files(step):
        return {"README.md": "card\n", "adapter_config.json": "{}", **_hf_plain(step, "adapter_model.safetensors")}

    return usual(how, _hf(run, how, files, lambda whole: without(whole, "trainer_state", "rng")))


@case(*USUAL)
def peft_loop(run, how):
    saved = []
    files = {"README.md": "card\n", "adapter_model.safetensors": ST, "adapter_config.json": "{}"}
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        saved.append(run.tree(f"step_{step}", without(files, "config") if killed else files))
    return usual(how, saved)


@case(*USUAL, "automatic_names", "killed_fsdp")
def accelerate(run, how):
    saved = []
    files = (
        {**dcp("pytorch_model_fsdp_0/"), **dcp("optimizer_0/"), **without(ACCELERATE, "model", "optimizer")}
        if "fsdp" in how
        else ACCELERATE
    )
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        name = f"checkpoints/checkpoint_{index}" if how == "automatic_names" else f"step_{step}"
        saved.append(run.tree(name, without(files, "optimizer", "scheduler", "random") if killed else files))
    return usual(how, saved)


@case()
def accelerate_three_models(run):
    """One save_state of three models and their optimizers: the numbers count models."""
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
    names = [
        f"{stem}{tail}{suffix}"
        for stem, suffix in (("model", ".safetensors"), ("optimizer", ".bin"))
        for tail in ("", "_1", "_2")
    ]
    return expect(
        LAST, [run.put(f"checkpoint/{name}", ST if "model" in name else PT) for name in (*names, "random_states_0.pkl")]
    )


@case("last", "killed")
def diffusers(run, how):
    saved = []
    files = {
        f"{part}/{name}": data
        for part in ("unet_ema", "unet")
        for name, data in (("config.json", "{}"), ("diffusion_pytorch_model.safetensors", ST))
    }
    files |= without(ACCELERATE, "model")
    run.put(
        "logs/text2image-fine-tune/1767607200.123/hparams.yml", f"max_train_steps: {1000 if how == 'killed' else 400}\n"
    )
    for index, step, killed in run.saves(STEPS, how):
        run.scalars("logs/text2image-fine-tune", step, {"train_loss": 3 - index / 4})
        saved.append(
            run.tree(f"checkpoint-{step}", without(files, "optimizer", "scheduler", "random") if killed else files)
        )
    final = (
        []
        if how == "killed"
        else [run.put("unet/diffusion_pytorch_model.safetensors", ST), run.put("model_index.json", "{}")]
    )
    return usual(how, saved, final)


@case()
def report_transformers_35782(run):
    return usual(
        "killed",
        _hf(run, "killed", _hf_plain, lambda files: without(files, "trainer_state", "optimizer", "scheduler", "rng")),
    )


@case()
def report_llamafactory_8098(run):
    """One rank's optimizer shard is missing. That the earlier saves are whole is assumed."""
    return usual("killed", _hf(run, "killed", _hf_zero, lambda files: without(files, "pp_rank_4")))


def _torchtune(run, how, unit):
    """The final save has no recipe_state.pt, so it does not cover the third. Nor has one that was cut off."""
    saved, log = [], "logs/log_1767607200.txt"
    shards = {f"model-0000{number}-of-00002.safetensors": ST for number in (1, 2)}
    listing = {
        "metadata": {"total_size": 8192},
        "weight_map": {f"w{number}": name for number, name in enumerate(shards)},
    }
    final = {**shards, "model.safetensors.index.json": json.dumps(listing), "config.json": "{}", "tokenizer.json": "{}"}
    rhythm = "save_every_n_steps: 100\n" if unit == "step" else ""
    run.put(
        "torchtune_config.yaml",
        f"output_dir: {run.sweep}/run\nepochs: {10 if how == 'killed' else 4}\nmax_steps_per_epoch: 100\nrun_val_every_n_steps: 100\n{rhythm}",
    )
    for index, step, killed in run.saves(STEPS, how):
        for at in (step - 50, step):
            run.log(f"Step {at} | loss:{3 - at / 1000} lr:2e-05 tokens_per_second_per_gpu:900.0 ", log)
        name = f"step_{step}" if unit == "step" else f"epoch_{index}"
        saved.append(run.tree(name, final if index == 3 else {**final, "recipe_state.pt": PT}))
        if not killed:
            run.log(f"Step {step} | val_loss:{LOSS[index]} ", log)
    a, b, c, d = saved
    if how == "best":
        # The log has no epochs, so whether an epoch's save can be scored is arguable.
        return expect(BEST, [b, c, d], [a] if unit == "step" else [])
    if how == "none":
        return expect(NONE, [], [a, b])
    return usual(how, saved) if how == "killed" else expect(LAST, [c, d], [a, b])


@case(*USUAL, "none")
def torchtune(run, how):
    return _torchtune(run, how, "epoch")


@case(*USUAL, "none")
def torchtune_by_steps(run, how):
    return _torchtune(run, how, "step")
