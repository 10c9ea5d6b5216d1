"""Tuning and reinforcement learning."""

import json

from tests.checkpoints.layouts.building import (
    ACC,
    CUT,
    EPOCHS,
    LAST,
    LOSS,
    PKL,
    PT,
    ST,
    STEPS,
    USUAL,
    case,
    expect,
    step_line,
    usual,
    without,
    zero,
)


def _verl_files():
    files = {
        f"actor/{kind}_world_size_2_rank_{rank}.pt": PT for kind in ("model", "optim", "extra_state") for rank in (0, 1)
    }
    return {**files, "actor/huggingface/config.json": "{}", "actor/fsdp_config.json": "{}", "data.pt": PT}


@case(*USUAL, "killed_before_pointer")
def verl(run, how):
    """If the pointer's folder is gone, verl starts from scratch without an error."""
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.log(
            f"(TaskRunner pid=4242) step:{step - 1} - actor/pg_loss:0.01 - critic/rewards/mean:0.5 - training/global_step:{step - 1}"
        )
        saved.append(
            run.tree(
                f"global_step_{step}",
                without(_verl_files(), "data.pt") if killed and how == "killed" else _verl_files(),
            )
        )
        if not killed:
            run.put("latest_checkpointed_iteration.txt", str(step))
            run.log(
                f"(TaskRunner pid=4242) step:{step} - actor/pg_loss:0.01 - val-core/openai/gsm8k/acc/mean@1:{ACC[index]} - critic/rewards/mean:0.5 - training/global_step:{step}"
            )
    return usual(how, saved)


@case("last", "killed")
def openrlhf_ppo(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.log(
            f"INFO 01-05 10:00:00 ppo_trainer.py:547] Global step {step}: {{'policy_loss': 0.01, 'reward': {ACC[index]}}}"
        )
        saved.append(
            [
                run.tree(f"ckpt/_actor/global_step{step}", zero()),
                run.tree(f"ckpt/global_step{step}_hf", {"model.safetensors": ST, "config.json": "{}"}),
            ]
        )
        run.put("ckpt/_actor/latest", f"global_step{step}")
        saved[-1].append(
            run.tree(f"ckpt/_critic/global_step{step}", {"mp_rank_00_model_states.pt": CUT} if killed else zero())
        )
        if not killed:
            run.put("ckpt/_critic/latest", f"global_step{step}")
    return usual(how, saved)


@case()
def openrlhf_sft_last(run):
    """The _hf folders are exports that the user asked for, so they are in neither list."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"ckpt/global_step{step}", zero()))
        run.put("ckpt/latest", f"global_step{step}")
        run.tree(f"ckpt/global_step{step}_hf", {"model.safetensors": ST, "config.json": "{}"})
    return usual("last", saved)


def _trial(run, how, name="model.pt", data=PT, shift=0.0, done=True):
    saved = []
    run.put("params.json", json.dumps({"lr": 0.01 + shift}))
    run.log("val_loss,timestamp,checkpoint_dir_name,done,training_iteration,time_total_s", "progress.csv")
    for index, number, killed in run.saves(EPOCHS, how):
        saved.append(run.tree(f"checkpoint_{index:06d}", {name: data[:2000] if killed else data}))
        if not killed:
            row = {
                "val_loss": LOSS[index] + shift,
                "timestamp": int(run.now),
                "checkpoint_dir_name": f"checkpoint_{index:06d}",
                "done": done and index == 3,
                "training_iteration": number,
                "time_total_s": 600.0 * number,
            }
            run.log(json.dumps(row), "result.json")
            run.log(",".join(map(str, row.values())), "progress.csv")
    return saved


@case(*USUAL, "none", "pickles")
def ray_tune(run, how):
    run.name = "train_fn_1a2b3_00000_0_lr=0.0100_2026-01-05_10-00-00"
    return usual(how, _trial(run, how, *(("data.pkl", PKL) if how == "pickles" else ())))


@case()
def ray_train_v2_last(run):
    saved = []
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"checkpoint_2026-01-05_10-{index}0-00.123456", {"model.pt": PT}))
    run.put(
        "checkpoint_manager_snapshot.json",
        json.dumps({"latest_checkpoint_result": {"checkpoint_dir_name": saved[-1].partition("/")[2]}}),
    )
    return usual("last", saved)


@case()
def report_verl_7395(run):
    """Each restart leaves the checkpoint it loaded; the trainer's own rotation leaves folders with only data.pt."""
    saved = []
    for index, step, _ in run.saves(STEPS):
        run.log(f"step:{step} - train/loss:{3 - index / 4}")
        saved.append(run.tree(f"global_step_{step}", {"data.pt": PT} if index == 1 else _verl_files()))
        run.put("latest_checkpointed_iteration.txt", str(step))
    return expect(LAST, saved[3:], [saved[0], saved[2]])


@case()
def report_ray_30506(run):
    """Too many useless trials for the quota. Each one's last result says done."""
    trials = []
    for number in range(3):
        run.name = f"train_fn_1a2b3_0000{number}_{number}_2026-01-05_10-00-00"
        trials.append(_trial(run, "last", shift=number))
    return expect("keep_best_runs = 1", trials[:1], trials[1:])
