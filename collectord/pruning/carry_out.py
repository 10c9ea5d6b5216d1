"""The last step of a prune: check once more, write the journal, remove."""

from collections.abc import Callable, Sequence
from itertools import groupby

from collectord.core.errors import CollectordError, describe
from collectord.pruning.planning import trashed
from collectord.pruning.removal import Changed, Trash
from collectord.retention.plan import Plan, Pruned, Surroundings, Verdict, bytes_freed


def rehearse(plan: Plan, world: Surroundings) -> Pruned:
    purged = {item.id for item, _ in plan.purges}
    gone = [v.storage for v in plan.removals if v.action == "delete"] + [item.storage for item, _ in plan.purges]
    waiting = [v.storage for v in plan.removals if v.action == "trash"] + [
        i.storage for i in world.trash if i.id not in purged
    ]
    freed = bytes_freed(gone)
    return Pruned(plan, True, freed, bytes_freed(gone + waiting) - freed, len(plan.purges))


def carry_out(plan: Plan, trash: Trash, objection: Callable[[str], str | None]) -> Pruned:
    """`objection` says why a run's checkpoints may not be removed after all, if there is a reason."""
    pruned = Pruned(plan, False)
    records = {record.id: record for record in trash.items()}
    for item, reason in plan.purges:
        try:
            pruned.freed += trash.purge(records[item.id], reason) if item.id in records else 0
            pruned.purged += 1
        except (OSError, CollectordError) as error:
            pruned.failures.append(f"{item.path} was not emptied from the trash: {describe(error)}")
    for run, group in groupby(plan.verdicts, key=lambda verdict: verdict.run):
        verdicts = list(group)
        if any(verdict.action != "keep" for verdict in verdicts):
            pruned.touched.add(run)
            _prune_run(verdicts, trash, pruned, objection)
    trash.tidy()
    pruned.in_trash = bytes_freed([item.storage for item in trashed(trash)])
    return pruned


def _prune_run(
    verdicts: Sequence[Verdict], trash: Trash, pruned: Pruned, objection: Callable[[str], str | None]
) -> None:
    def spare(verdict: Verdict, error: Exception) -> None:
        verdict.guard(f"not removed: {describe(error)}")
        pruned.failures.append(f"{verdict.checkpoint.path} was not removed: {describe(error)}")

    run = verdicts[0].run
    kept_instead = [verdict.checkpoint for verdict in verdicts if verdict.relied_on and verdict.action == "keep"]
    protest = objection(run)
    # A link goes before what it points to, so that none is left dangling.
    for verdict in sorted((v for v in verdicts if v.action != "keep"), key=lambda v: not v.checkpoint.is_link):
        checkpoint = verdict.checkpoint
        try:
            if protest:
                raise Changed(protest)
            trash.check(checkpoint)
            record = trash.announce(
                run, checkpoint.path, checkpoint.size, "; ".join(verdict.reasons), verdict.action == "delete"
            )
            is_written = trash.write([record])
            for other in kept_instead:
                trash.check(other)
            pruned.freed += trash.remove(record, checkpoint.identity)
            if not is_written:
                trash.write([record])
        except (OSError, CollectordError) as error:
            spare(verdict, error)
