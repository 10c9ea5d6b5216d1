"""What a run's files say for and against its being over."""

from collections.abc import Sequence

from msgspec.structs import replace

from collectord.checkpoints.layouts.layout import SaveLabel
from collectord.checkpoints.log import LoggedSeries
from collectord.plugins.run_folder import RunFolder
from collectord.plugins.trainer import TrainerReport
from collectord.retention.saves import Save, by_series
from collectord.runs.progress import counts_from_zero
from collectord.runs.run import End, Progress, Reading

# In seconds: from a log's last line to a save, between the files of one save, and for a large model's final save.
_LAG, _TOGETHER, _LONGEST_SAVE = 600.0, 60.0, 3600.0


def end_of(reading: Reading, report: TrainerReport, run: RunFolder) -> End:
    """The evidence that a run is over: what the trainer says, with what the plan and the saves add."""
    log = run.log
    end, progress, saves = report.end, reading.progress, report.saves
    if not reading.finished or end.is_declared:
        return end
    reason = end.reason or ("it reached its plan" if progress.is_complete else "the trainer marked it as finished")
    doubt = end.doubt or _doubt(reading, saves, log) or _stranger(report, progress, run) or later_training(saves, run)
    end = replace(end, reason=reason, doubt=doubt)
    if end.sign or end.may_go_on or not report.is_plan_sure or (progress.guessed_from and not report.end.reason):
        return end
    seen_at, seen_written = run.proofs.final_save or (None, 0.0)
    was_seen = seen_at == progress.done and all(save.written <= seen_written for save in saves)
    if was_seen or any(_is_final(save, report, progress, run) for save in saves if save.whole.holds):
        return replace(end, sign="a whole save lies at its last position", has_final_save=True)
    if not any(save.role == "numbered" or save.resumable for save in saves) and log.is_evaluated_at_end():
        return replace(end, sign="it was evaluated there, and has nothing to resume from")
    return end


def _doubt(reading: Reading, saves: Sequence[Save], log: LoggedSeries) -> str | None:
    progress = reading.progress
    excess = progress.done - progress.total if progress.total else 0
    if excess > 0 and excess > counts_from_zero(log.streams, progress.unit):
        return "it has gone past its plan, so its real one is not known"
    axes = [stream.axis for stream in log.streams.values() if stream.axis.unit == progress.unit]
    if axes and all(axis.is_last_resort and axis.is_guess for axis in axes):
        return "it is only a guess that its rows show how far it has come"
    if not saves:
        return None
    all_series = by_series(list(saves))
    latest = max((save.written for save in saves if save.whole.holds), default=0)
    newest = [series[-1] for series in all_series]
    newest += [save for save in saves if save.role == "trainer" and save.resumable and not save.is_link]
    for save in newest:
        if save.is_broken or save.whole.health == "short":
            return f"its newest save, {save.name}, is not whole"
    if late := next((save for save in saves if save.role == "temporary" and save.written >= latest), None):
        return f"its newest save, {late.name}, was not finished"
    if reading.has_several_trainings and len({series[-1].number for series in all_series}) > 1:
        return "its folder holds several trainings, and one has not come as far as the others"
    return None


def later_training(saves: Sequence[Save], run: RunFolder) -> str | None:
    """Where a run's log is a job's own, the next job's may not have been joined.

    Saves that were written at once may be a series' copy, or a slow final save.
    """
    log = run.log
    own = [save for save in saves if save.role in ("numbered", "trainer") and not save.is_link]
    late = sorted((save for save in own if save.written > log.written + _LAG), key=lambda save: save.written)
    if not (late and log.written and run.ref.joins):
        return None
    is_copy = len(late) == len(own) and len({save.number for save in late if save.role == "numbered"}) > 1
    is_harmless = is_copy or late[-1].written < log.written + _LONGEST_SAVE
    if is_harmless and late[-1].written - late[0].written < _TOGETHER:
        return None
    return f"{late[-1].name} was written long after its log, perhaps by a later job that is not joined to it"


def _stranger(report: TrainerReport, progress: Progress, run: RunFolder) -> str | None:
    for save in (save for save in report.saves if save.role == "numbered" and progress.total):
        label = run.assembly.labels.get(save.path)
        number = (
            save.at
            if report.unit == progress.unit and save.at is not None
            else label and label.counters.get(progress.unit)
        )
        if isinstance(number, int | float) and number > progress.done + 1 and number > (progress.total or 0) + 1:
            return f"{save.name} lies past its plan, so the folder has held a longer training"
    return None


def _is_final(save: Save, report: TrainerReport, progress: Progress, run: RunFolder) -> bool:
    log = run.log
    if save.role == "numbered" and save.at is not None and report.unit in log.positions:
        unit = report.unit or ""
        # Steps are often named from 1 and logged from 0, or the other way round.
        last = max(log.positions[unit][-1], progress.done - 1 if progress.unit == unit else 0)
        return save.at >= last or (unit == "step" and save.at == last - 1 and not _saves_every_step(report))
    label = run.assembly.labels.get(save.path, SaveLabel({}, {}))
    recorded = save.parts[0].finding.record
    keys = ("epoch",) if progress.unit == "epoch" else ("global_step", "step", "iteration", "iter")
    said = [label.counters.get(progress.unit)] if save.role == "numbered" else [recorded.get(key) for key in keys]
    if progress.total and any(isinstance(number, int) and number >= progress.total for number in said):
        return save.role == "numbered" or save.resumable
    return (
        save.role in ("numbered", "trainer")
        and save.resumable
        and save.written >= log.written
        and log.is_evaluated_at_end()
    )


def _saves_every_step(report: TrainerReport) -> bool:
    places = {save.at for save in report.saves if save.at is not None}
    return any(at - 1 in places for at in places)
