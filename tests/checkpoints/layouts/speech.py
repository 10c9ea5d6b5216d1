"""Translation and speech."""

from tests.checkpoints.layouts.building import (
    BEST,
    CUT,
    EPOCHS,
    LAST,
    LOSS,
    NONE,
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


@case(*USUAL)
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
    if how == "best":
        return usual(how, saved)
    # Evaluation loads the one with the least WER in its CKPT.yaml.
    return expect(LAST, [saved[1], saved[2 if how == "killed" else 3]], saved[:1])


@case()
def declared_speechbrain_debris(run):
    """counter.ckpt is a number in plain text, and is whole."""
    built = speechbrain(run, "last")
    run.put("DONE", "")
    return built.but(go=[], debris=True, sweep='[sweep.layout]\ncheckpoints = "save/CKPT*"\ndone_file = "DONE"')


@case(*USUAL, "none", "killed_before_averaging")
def espnet(run, how):
    """It loads its n best epochs to average them, and does so after its end line."""
    saved, total = [], 40 if how == "killed" else 4

    def say(text, source="trainer:300"):
        run.log(f"[node1] {STAMP},000 ({source}) INFO: {text}")

    run.put(
        "config.yaml",
        f"output_dir: run\nmax_epoch: {total}\npatience: null\nbest_model_criterion:\n-   - valid\n    - loss\n    - min\nkeep_nbest_models: 10\nnbest_averaging_interval: 0\nresume: true\n",
    )
    for index, epoch, killed in run.saves(EPOCHS, how if how == "killed" else "last"):
        say(f"{epoch}/{total}epoch started" + ". Estimated time to finish: 10 minutes" * (epoch > 1))
        say(
            f"{epoch}epoch results: [train] iter_time=0.001, forward_time=0.100, loss={3 - index / 4:.3f}, time=9 minutes and 50 seconds, total_count={100 * epoch}, [valid] loss={LOSS[index]:.3f}, time=10 seconds, total_count={10 * epoch}"
        )
        own = [run.put("checkpoint.pth"), "run/latest.pth", "run/valid.loss.best.pth"]
        saved.append(run.put(f"{epoch}epoch.pth", CUT if killed else PT))
        if killed:
            return expect(LAST, [own, saved[:3]])
        for name in ("latest.pth", "valid.loss.best.pth")[: 1 + (index < 2)]:
            run.link(name, f"{epoch}epoch.pth")
        say("The best model has been updated: valid.loss" if index < 2 else "There are no improvements in this epoch")
    say("The training was finished at 4 epochs ")
    say('Averaging 4best models: criterion="valid.loss": run/valid.loss.ave_4best.pth', "average_nbest_models:69")
    if how == "killed_before_averaging":
        return expect(NONE, [own, saved])
    own += [run.put("valid.loss.ave_4best.pth"), run.link("valid.loss.ave.pth", "valid.loss.ave_4best.pth")]
    # Under any policy, the links hold the second and the fourth.
    return usual("best", saved, own).but(retention={"last": LAST, "best": BEST, "none": NONE}[how])
