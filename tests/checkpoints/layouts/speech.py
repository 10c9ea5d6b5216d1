"""Translation and speech."""

from tests.checkpoints.layouts.building import (
    CUT,
    EPOCHS,
    LAST,
    LOSS,
    PT,
    STAMP,
    USUAL,
    case,
    expect,
    usual,
    without,
)


def _fairseq_log(run, index, epoch, updates):
    run.log(
        f"{STAMP} | INFO | valid | epoch {epoch:03d} | valid on 'valid' subset | loss {LOSS[index]} | ppl {2 ** LOSS[index]:.2f} | num_updates {updates} | best_loss {min(LOSS[: index + 1])}"
    )


@case(*USUAL, "none", "by_updates", "fsdp_shards", "model_parallel_debris")
def fairseq(run, how):
    saved, own = [], []
    tails = {"fsdp_shards": ("-shard0", "-shard1"), "model_parallel_debris": ("-model_part-0", "-model_part-1")}.get(
        how, ("",)
    )
    for index, epoch, killed in run.saves(EPOCHS, how):
        _fairseq_log(run, index, epoch, epoch * 100)
        stem = f"checkpoint_{epoch}_{epoch * 100}" if how == "by_updates" else f"checkpoint{epoch}"
        saved.append(
            [run.put(f"checkpoints/{stem}{tail}.pt" + ".tmp" * killed, CUT if killed else PT) for tail in tails]
        )
        if not killed:
            own += [
                run.put(f"checkpoints/checkpoint_{kind}{tail}.pt")
                for kind in ("best", "last")[index > 1 :]
                for tail in tails
            ]
            run.log(
                f"{STAMP} | INFO | train | epoch {epoch:03d} | loss {3 - index / 4} | ppl 5.00 | num_updates {epoch * 100} | lr 0.0005"
            )
    if how != "killed":
        run.log(f"{STAMP} | INFO | fairseq_cli.train | done training in 2400.0 seconds")
    if "debris" in how:
        run.put("config.json", '{"max_epoch": 4}')
        return expect(LAST, [saved[3], sorted(set(own))], debris=True)
    return usual(how, saved, sorted(set(own)))


@case("last", "killed")
def speechbrain(run, how):
    """CKPT.yaml is written first, so it marks nothing as complete."""
    saved = []
    for index, epoch, killed in run.saves(EPOCHS, how):
        run.log(
            f"epoch: {epoch}, lr: 1.00e-03 - train loss: {3 - index / 4:.2f} - valid loss: {LOSS[index]:.2f}, valid WER: {10 * LOSS[index]:.2f}",
            "train_log.txt",
        )
        files = {
            "CKPT.yaml": f"WER: {10 * LOSS[index]}\nend-of-epoch: true\nunixtime: {run.now}\n",
            "model.ckpt": PT,
            "counter.ckpt": str(epoch),
            "optimizer.ckpt": PT,
        }
        saved.append(
            run.tree(
                f"save/CKPT+2026-01-05+10-{epoch}0-00+00", without(files, "counter", "optimizer") if killed else files
            )
        )
    # Evaluation loads the one with the least WER in its CKPT.yaml.
    return expect(LAST, [saved[1], saved[2 if how == "killed" else 3]], saved[:1])


@case()
def declared_speechbrain_debris(run):
    """counter.ckpt is a number in plain text, and is whole."""
    built = speechbrain(run, "last")
    run.put("DONE", "")
    return built.but(go=[], debris=True, sweep='[sweep.layout]\ncheckpoints = "save/CKPT*"\ndone_file = "DONE"')
