"""The retention steps of a pass."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from collectord.core.errors import CollectordError
from collectord.core.text import counted
from collectord.pruning.carry_out import carry_out, rehearse
from collectord.pruning.planning import Neighbours, Prospect, make_plan, surroundings
from collectord.pruning.removal import Trash
from collectord.reading.pool import Executor
from collectord.retention.claims import over
from collectord.retention.plan import Pruned
from collectord.retention.policy import Policy
from collectord.store.atomic import WriteError
from collectord.store.pins import pins_around
from collectord.sweep.services import Pruning
from collectord.sweep.sweep import Sweep


def claims_of(sweep: Sweep) -> Neighbours:
    """What this sweep needs from others."""
    runs = sweep.runs.values()
    return Neighbours(
        [
            (f"{sweep.settings.path}/{run.name}", path)
            for run in runs
            if run.reading.references and not over(run).holds
            for path in run.reading.references
        ],
        {target for run in runs for target in run.reading.link_targets},
    )


def plan(sweep: Sweep, how: Pruning, executor: Executor | None, others: Iterable[Neighbours]) -> Prospect:
    if sweep.state.is_foreign and not how.dry_run:
        raise CollectordError(f"{sweep.root}/.collectord is not yours to write to, so nothing is removed here")
    # Without [retention] nothing is removed, not even from the trash.
    policy = sweep.settings.policy or Policy(trash_for=float("inf"))
    neighbours = Neighbours(link_targets=set(sweep.cursors.index.census.link_targets))
    for other in others:
        neighbours.references += other.references
        neighbours.link_targets |= other.link_targets
    trash, holdings, verified = (
        Trash(sweep.state, policy.allow),
        sweep.holdings(),
        sweep.cursors.index.verified,
    )
    world, before = surroundings(sweep.state, trash, policy, neighbours), dict(verified)
    # Only Slurm knows whether a run that looks ended is on its way back.
    debris = how.debris and not sweep.is_slurm_silent
    made = make_plan(holdings, policy, world, verified, executor, debris)
    while pinned := pins_around(sweep.root, {verdict.holding.folder for verdict in made.removals}):
        world = replace(world, pins=world.pins | {holding.run.name for holding in holdings if holding.folder in pinned})
        made = make_plan(holdings, policy, world, verified, executor, debris)
    if how.debris and not debris:
        made.notes.append("--debris clears nothing while Slurm does not answer")
    for path in verified.keys() - {part.path for verdict in made.verdicts for part in verdict.save.parts}:
        del verified[path]
    sweep.cursors.is_dirty |= verified != before
    for verdict in made.removals if how.now else ():
        verdict.action = "delete"
    if how.empty_trash:
        made.purges = [(item, "emptied on request") for item in world.trash]
    if strays := trash.strays():
        made.notes.append(
            f"the trash holds {counted(len(strays), 'file')} that the journal does not name; they are left alone"
        )
    return Prospect(holdings, policy, world, trash, made)


def remove(sweep: Sweep, prospect: Prospect, how: Pruning, should_stop: Callable[[], bool]) -> Pruned:
    """The dry run is the same path less this last step."""

    def objection(name: str) -> str | None:
        witnesses = sweep.cursors.slots[name].witnesses
        if should_stop() or sweep.has_lost_lock():
            return "the pass was stopped"
        # A done run may give up its resume point, so it must not have come back to life.
        if sweep.runs[name].ended and witnesses.digest is not None and not witnesses.unchanged(sweep.root):
            return "its run has changed since it was read"
        return None

    if not how.dry_run and prospect.plan.removals:
        names = {verdict.run for verdict in prospect.plan.removals}
        # Without these it only keeps more later, so a full disk does not stand in the way.
        with suppress(WriteError):
            sweep.proofs.update({name: proofs for name in names if (proofs := sweep.inventory(name).proofs)})
    pruned = (
        rehearse(prospect.plan, prospect.world)
        if how.dry_run
        else carry_out(prospect.plan, prospect.trash, sweep.root, objection)
    )
    sweep.in_trash = None if how.dry_run else pruned.in_trash
    sweep.notices["retention"] = [*prospect.plan.unmet_budgets, *prospect.plan.notes]
    return pruned
