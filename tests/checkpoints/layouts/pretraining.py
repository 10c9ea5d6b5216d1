"""Trainers of large language models, from scratch."""

from tests.checkpoints.layouts.building import (
    CUT,
    LOSS,
    PT,
    STAMP,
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


def _megatron(run, how, files, cut, total=400):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        for at in (step - 50, step):
            run.log(
                f" [{STAMP}.000000] iteration {at:8d}/{total:8d} | consumed samples: {at * 8:12d} | elapsed time per iteration (ms): 6000.0 | learning rate: 1.000000E-04 | global batch size:     8 | lm loss: {3 - at / 1000:.6E} | loss scale: 1.0 | grad norm: 0.500 | number of skipped iterations:   0 | number of nan iterations:   0 |"
            )
        run.log(
            f" validation loss at iteration {step} | lm loss value: {LOSS[index]:.6E} | lm loss PPL: {2.718 ** LOSS[index]:.6E} | "
        )
        run.log(f"saving checkpoint at iteration {step:7d} to checkpoints")
        saved.append(run.tree(f"checkpoints/iter_{step:07d}", cut if killed else files))
        if not killed:
            run.put("checkpoints/latest_checkpointed_iteration.txt", str(step))
            run.log(f"  [{STAMP}.000000] successfully saved checkpoint from iteration {step:7d} to checkpoints")
    if not how.startswith("killed"):
        run.log(f"[after training is done] datetime: {STAMP} ")
    return saved


MEGATRON_DIST = {
    "common.pt": PT,
    **dcp(),
    "metadata.json": '{"sharded_backend": "torch_dist", "sharded_backend_version": 1}',
}


@case(*USUAL, "killed_before_marker", "killed_before_pointer", "killed_in_last_save", "budget")
def megatron(run, how):
    cut = {"killed_before_marker": without(MEGATRON_DIST, "metadata.json"), "killed_before_pointer": MEGATRON_DIST}.get(
        how, {"common.pt": PT, **dcp(whole=False)}
    )
    saved = _megatron(
        run, how, MEGATRON_DIST, cut, 1000 if how.startswith("killed") and how != "killed_in_last_save" else 400
    )
    if how == "killed_in_last_save":
        # The log has reached its plan, but has no end line; the pointer names the third save, and the fourth is broken.
        return expect("keep_last = 2\n[retention.done]\nkeep_best = 1", [saved[2]])
    if how == "budget":
        return usual("best", saved).but(retention='max_bytes = "30KB"')
    return usual(how, saved)


@case("last", "killed", "killed_rank_missing")
def megatron_legacy(run, how):
    files = {f"mp_rank_{rank:02d}/model_optim_rng.pt": PT for rank in range(4)}
    cut = without(files, "rank_03") if how == "killed_rank_missing" else {**files, "mp_rank_03/model_optim_rng.pt": CUT}
    return usual(how, _megatron(run, how, files, cut, 400 if how == "last" else 1000))


@case(*USUAL, "killed_rank_missing", "killed_before_pointer")
def deepspeed(run, how):
    """Rank 0 writes `latest` before the barrier, so it can name a save that another rank never finished."""
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        run.log(
            f"[{STAMP},000] [INFO] [logging.py:107:log_dist] [Rank 0] step={step}, skipped=0, lr=[0.0001], mom=[(0.9, 0.999)]"
        )
        step_line(run, index, step)
        cut = {
            "killed": {**zero(), "bf16_zero_pp_rank_4_mp_rank_00_optim_states.pt": b""},
            "killed_rank_missing": without(zero(), "pp_rank_4"),
        }.get(how, zero())
        saved.append(run.tree(f"checkpoints/global_step{step}", cut if killed else zero()))
        run.put("checkpoints/zero_to_fp32.py", "# converter\n")
        if not killed or how == "killed_rank_missing":
            run.put("checkpoints/latest", f"global_step{step}")
    return usual(how, saved)


@case(*USUAL, "none", "budget_without_validation")
def torchtitan(run, how):
    saved = []
    for index, step, killed in run.saves(STEPS, how):
        for at in (step - 50, step):
            run.log(
                f"[titan] {STAMP},000 - root - INFO - step: {at:2}  loss: {3 - at / 1000:8.5f}  grad_norm:  1.0000  memory:  9.00GiB(11.00%)  tps: 5,120  tflops: 300.00  mfu: 30.00%"
            )
        saved.append(run.tree(f"checkpoint/step-{step}", dcp(whole=not killed)))
        if not killed and "budget" not in how:
            run.log(
                f"[titan] {STAMP},000 - root - INFO - validate step: {step:2}  loss: {LOSS[index]:7.4f}  memory:  9.00GiB(11.00%)  tps: 9,000"
            )
    if how != "killed":
        run.log(f"[titan] {STAMP},000 - root - INFO - Training completed")
    # With no validation there is no best to wait for, and a quota should take the oldest.
    return expect('max_bytes = "20KB"', saved[3:], saved[:1]) if "budget" in how else usual(how, saved)
