"""One pass over one sweep. `collect` makes it once, and the daemon whenever something changes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext

from collectord.core.errors import CollectordError, describe
from collectord.store.atomic import WriteError
from collectord.store.cursors import DamagedCursors
from collectord.store.journal import set_space_aside
from collectord.store.ledger import load_ledger
from collectord.sweep import judging, publishing, refresh
from collectord.sweep.services import Pruning, Request, Result, Services
from collectord.sweep.sweep import Sweep


def make_pass(sweep: Sweep, services: Services, request: Request) -> Result:
    sweep.locate()
    # A folder with no runs in it is left without a trace.
    census = None if sweep.state.exists else refresh.take_census(sweep)
    is_writing = request.save or request.publish or request.pruning or request.alert or request.resubmit
    with sweep.locked(request.patience, services.warn) if is_writing else nullcontext():
        is_reloaded = sweep.cursors.load()
        if request.no_cache:
            sweep.cursors.forget()
        try:
            refresh.find_runs(sweep, census, request.find_runs)
            return _steps(sweep, services, request, is_reloaded)
        except DamagedCursors:
            sweep.cursors.forget()
            refresh.find_runs(sweep, None, True)
            return _steps(sweep, services, request, True)


def _steps(sweep: Sweep, services: Services, request: Request, is_reloaded: bool) -> Result:
    result = Result()
    sweep.ledger = load_ledger(sweep.state)
    with_checkpoints = {name for name, slot in sweep.cursors.slots.items() if slot.sizes[1]} if request.thorough else ()
    _read_and_judge(sweep, services, request, result, request.names, with_checkpoints, is_reloaded)
    if request.publish and not request.no_cache:
        refresh.refuse_if_emptied(sweep)
    if request.publish:
        # A full disk must not stop the pruning that would relieve it.
        with _noting(result):
            set_space_aside(sweep.state)
            _publish(sweep)
    if request.pruning and (sweep.settings.policy or request.pruning.is_explicit):
        with _noting(result):
            _prune(sweep, services, request, request.pruning, result)
    if request.resubmit and sweep.settings.jobs.resubmit:
        from collectord.sweep.jobs import resubmit

        result.remarks += resubmit(sweep)
    if request.alert and services.sender:
        from collectord.alerts.events import new_events

        with _noting(result):
            budgets = result.pruned.plan.unmet_budgets if result.pruned else None
            services.sender.send(new_events(sweep.state, list(sweep.runs.values()), budgets, sweep.is_unheard))
    if request.save:
        with _noting(result):
            publishing.save_cursors(sweep, services.settings.daemon.stall_after)
    return result


def _read_and_judge(
    sweep: Sweep,
    services: Services,
    request: Request,
    result: Result,
    names: Collection[str] | None,
    force: Collection[str],
    everything: bool,
) -> None:
    changed = refresh.read_changed(sweep, services.executor, names, force, services.on_progress)
    result.changed |= changed
    if request.ask_slurm:
        changed |= judging.ask_slurm(sweep, services.scheduler)
    judging.judge_runs(sweep, None if everything or sweep.ledger else changed, services.settings.daemon.stall_after)


def _publish(sweep: Sweep) -> None:
    sweep.kept.save()
    publishing.publish(sweep)


def _prune(sweep: Sweep, services: Services, request: Request, how: Pruning, result: Result) -> None:
    from collectord.sweep import retaining

    others = [claims for root, claims in list(services.claims.items()) if root != sweep.root]
    prospect = retaining.plan(sweep, how, services.executor, others)
    if prospect.plan.removals and request.names is not None:
        # Nothing is removed on a partial view: a run that was not checked may need it.
        refresh.find_runs(sweep, None, True)
        _read_and_judge(sweep, services, request, result, None, (), False)
        prospect = retaining.plan(sweep, how, services.executor, others)
    if prospect.plan.removals and sweep.is_unpublished and not result.errors and not how.dry_run:
        with _noting(result):
            _publish(sweep)
    if not result.may_remove and not how.dry_run:
        return
    result.pruned = pruned = retaining.remove(sweep, prospect, how, services.should_stop)
    if pruned.touched:
        _read_and_judge(sweep, services, request, result, pruned.touched, pruned.touched, False)
    if (pruned.touched or pruned.purged) and request.publish:
        _publish(sweep)
        result.errors.clear()


@contextmanager
def _noting(result: Result) -> Iterator[None]:
    try:
        yield
    except (CollectordError, OSError) as error:
        if describe(error) not in result.errors:
            result.errors.append(describe(error))
        result.may_remove &= isinstance(error, WriteError) and error.no_space
