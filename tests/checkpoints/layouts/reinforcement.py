"""Tuning and reinforcement learning."""

import json

from tests.checkpoints.layouts.building import (
    ACC,
    BEST,
    CUT,
    EPOCHS,
    LAST,
    LOSS,
    PKL,
    PT,
    ST,
    STEPS,
    USUAL,
    archive,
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


@case("best", "best_with_metric_files")
def openrlhf_evaluated(run, how):
    """A save comes before its step's evaluation, so its metric.json holds the score of the save before it."""
    saved, own, key = [], [], "eval_math_pass1"

    def save(tag, score):
        record = {"metric.json": json.dumps({"metric_key": key, "metric_value": score})} if "files" in how else {}
        paths = [run.tree(f"ckpt/{role}/{tag}", {**zero(), **record}) for role in ("_actor", "_critic")]
        for role in ("_actor", "_critic"):
            run.put(f"ckpt/{role}/latest", tag)
        return paths

    for index, step, _ in run.saves(STEPS):
        run.log(
            f"INFO 01-05 10:00:00 ppo_trainer.py:547] ✨ Global step {step}: {{'policy_loss': 0.01, 'reward': {index / 4}}}"
        )
        saved.append(save(f"global_step{step}", ACC[index - 1] if index else None))
        run.log(
            f"INFO 01-05 10:00:00 ppo_trainer.py:600] ✨ Evaluation completed in 0:00:10, global_step {step}, eval_metrics: {{'{key}': {ACC[index]}}}"
        )
        if index == 1 and "files" in how:
            own = save("best_global_step200", ACC[index])
    # Two sources that disagree may void every score.
    return expect(BEST, [saved[1], saved[3], own]) if "files" in how else usual(how, saved)


@case("best", "killed")
def openrlhf_sft(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.scalars("sft_0105T10:00", step, {"train/gpt_loss": 3 - index / 4, "eval/eval gpt_loss": LOSS[index]})
        saved.append(run.tree(f"ckpt/global_step{step}", without(zero(), "pp_rank_4") if killed else zero()))
        run.put("ckpt/latest", f"global_step{step}")
    return usual(how, saved)


SB3 = archive(
    {
        "data": "{}",
        "pytorch_variables.pth": PT,
        "policy.pth": PT,
        "policy.optimizer.pth": PT,
        "_stable_baselines3_version": "2.7.0",
        "system_info.txt": "- OS: Linux\n",
    }
)


@case(*USUAL, "killed_before_buffer")
def stable_baselines(run, how):
    """Rollouts are logged when episodes end, so only the evaluations fall on the saves' steps."""
    saved = []
    run.log(
        "rollout/ep_rew_mean,time/episodes,time/total_timesteps,eval/mean_reward,eval/mean_ep_length", "progress.csv"
    )
    for index, step, killed in run.saves((10000, 20000, 30000, 40000), how):
        run.log(f"{100.0 + index},{40 * (index + 1)},{step - 137},,", "progress.csv")
        saved.append([run.put(f"rl_model_{step}_steps.zip", SB3)])
        if not killed or how == "killed":
            saved[-1].append(run.put(f"rl_model_replay_buffer_{step}_steps.pkl", PKL[:2000] if killed else PKL))
        if killed:
            break
        saved[-1].append(run.put(f"rl_model_vecnormalize_{step}_steps.pkl", PKL))
        reward = round(200 * ACC[index], 2)
        run.put(
            "evaluations.npz", archive({f"{name}.npy": b"\x93NUMPY" for name in ("timesteps", "results", "ep_lengths")})
        )
        run.log(f"Eval num_timesteps={step}, episode_reward={reward:.2f} +/- 3.00\nEpisode length: 200.00 +/- 0.00")
        run.log(f",,{step},{reward},200.0", "progress.csv")
        if index < 2:
            run.log("New best mean reward!")
            run.put("best_model.zip", SB3)
    return usual(how, saved, ["run/best_model.zip", "run/evaluations.npz"])
