"""Trainers of large language models, from scratch."""

import json
import pickle

from tests.checkpoints.layouts.building import (
    CUT,
    LOSS,
    NONE,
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


@case(*USUAL, "none", "killed_before_metadata")
def plain_dcp(run, how):
    saved = []
    run.put("config.json", json.dumps({"max_steps": 1000 if how.startswith("killed") else 400}))
    cut = dcp(whole=False) if how == "killed" else without(dcp(), ".metadata")
    for index, step, killed in run.saves(STEPS, how):
        step_line(run, index, step)
        saved.append(run.tree(f"checkpoints/step_{step}", cut if killed else dcp()))
    return usual(how, saved)


@case("last", "debris")
def plain_dcp_without_collectives(run, how):
    """Each rank writes an index of its own, and there is no .metadata."""
    saved, files = [], {}
    for rank in (0, 1):
        shard = f"__{rank}_0.distcp"
        stored = {"storage_data": {shard: {"relative_path": shard, "offset": 0, "length": len(PT)}}}
        files |= {shard: PT, f"__{rank}.metadata": pickle.dumps(stored, 4)}
    run.put("config.json", '{"max_steps": 400}')
    for index, step, _ in run.saves(STEPS):
        step_line(run, index, step)
        saved.append(run.tree(f"checkpoints/step_{step}", files))
    return expect('keep = "all"', saved, debris=True) if how == "debris" else usual(how, saved)


def _olmo_says(run, source, text, level="INFO"):
    run.log(f"{STAMP}.000\tnode1:0\tolmo_core.train.{source}:100\t{level}\t{text}")


def _olmo_metrics(run, step, total):
    loss = 3 - step / 1000
    values = f"    optim/total grad norm=0.5000\n    train/CE loss={loss:.3f}\n    train/PPL={2.718**loss:.2f}"
    _olmo_says(run, "callbacks.console_logger", f"[step={step}/{total},epoch=1,eta=10m]\n{values}")


@case(*USUAL, "none", "killed_before_marker", "killed_while_staged", "stopped_by_signal")
def olmo_core(run, how):
    """A cancelled run saves, and then prints the same end line as one that has reached its plan."""
    saved, total = [], 400 if how in ("last", "best", "none") else 1000
    config = {"trainer": {"max_duration": {"value": total, "unit": "steps"}}}
    ranks = {"train/rank0.pt": PT, "train/rank1.pt": PT}
    files = {
        **ranks,
        **dcp("model_and_optim/"),
        ".metadata.json": '{"ephemeral": false, "version": "2.5.0"}',
        "config.json": json.dumps(config),
    }
    cut = {**ranks, **dcp("model_and_optim/", whole=False)} if how == "killed" else without(files, ".json")
    _olmo_says(run, "trainer", f"Training for {total:,d} steps")
    for index, step, killed in run.saves(STEPS, how):
        _olmo_metrics(run, step - 50, total)
        if how == "stopped_by_signal" and index == 3:
            _olmo_says(run, "trainer", "Run canceled from rank 0. Reason: SIGTERM received", "WARNING")
        # A save flushes the metrics, so they follow its announcement.
        _olmo_says(run, "trainer", f"Saving checkpoint for step {step} to '{run.sweep}/run/step{step}'...")
        _olmo_metrics(run, step, total)
        saved.append(run.tree(f"step{step}" + "-tmp" * (killed and "staged" in how), cut if killed else files))
        if killed:
            return usual(how, saved)
        _olmo_says(run, "trainer", "Checkpoint saved")
        for text in (
            "Running lm evals...",
            "[eval=lm,step=10/10]",
            f"Finished lm evals in 9.0 seconds. Metrics:\n    c4-validation/CE loss={LOSS[index]:.3f}\n    c4-validation/PPL={2.718 ** LOSS[index]:.3f}",
        ):
            _olmo_says(run, "callbacks.evaluator_callback", text)
    _olmo_says(run, "trainer", "Training complete")
    return expect(NONE, saved[3:], saved[:3]) if how == "stopped_by_signal" else usual(how, saved)


def _composer(run, how, is_sharded=False, by_epochs=False):
    """An evaluation names no position: it belongs to the training batch above it."""
    saved, total = [], 1000 if how == "killed" else 400
    for index, step, killed in run.saves(STEPS, how):
        for back in (50, 0):
            at = step - back
            place = f"[epoch={index + 1}][batch={100 - back}/100]" if by_epochs else f"[batch={at}/{total}]"
            run.log(
                f"{place}:\n\t Train time/batch: {at - 1}\n\t Train time/sample: {8 * (at - 1)}\n\t Train loss/train/total: {3 - at / 1000:.4f}"
            )
        run.log(
            f"[Eval batch=5/10] Eval on eval data\n[Eval batch=10/10] Eval on eval data:\n\t Eval metrics/eval/CrossEntropy: {LOSS[index]:.4f}"
        )
        name = f"ep{index + 1 if by_epochs else 0}-ba{step}" + ("" if is_sharded else "-rank0.pt")
        path = f"checkpoints/{name}"
        saved.append(run.tree(path, dcp(whole=not killed)) if is_sharded else run.put(path, CUT if killed else PT))
        if not killed:
            link = run.link("checkpoints/latest-rank0.pt", name)
    return expect(NONE, [link, saved[3]], saved[:3]) if how == "none" else usual(how, saved, [link])


@case(*USUAL, "none")
def composer(run, how):
    return _composer(run, how)


@case(*USUAL, "none")
def composer_folders(run, how):
    return _composer(run, how, is_sharded=True)


@case(*USUAL)
def composer_by_epochs(run, how):
    return _composer(run, how, by_epochs=True)
