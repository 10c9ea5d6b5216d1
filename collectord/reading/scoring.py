"""Placing a run's saves in its log, and giving them their scores and pointers."""

import math
from collections.abc import Mapping

from collectord.checkpoints import scores, stated
from collectord.checkpoints.advice import offset_setting
from collectord.checkpoints.placing import PlacementContext, place
from collectord.checkpoints.pointers import follow_pointers
from collectord.config.settings import ReadSettings
from collectord.formats.console.misplaced import misplaced
from collectord.plugins.run_folder import RunFolder
from collectord.plugins.trainer import TrainerReport
from collectord.reading.reruns import doubt_earlier_jobs_saves
from collectord.reading.sources import Sources
from collectord.runs.run import Best, Reading
from collectord.series import metrics
from collectord.series.candidates import is_gleaned
from collectord.series.metrics import Divergence, Metric
from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.points import Points
from collectord.series.scans import lowest
from collectord.series.streams import AFTER_STEP, Position, Series, Streams


def score_saves(
    reading: Reading,
    points: Points,
    series: Series,
    run: RunFolder,
    read_settings: ReadSettings,
    report: TrainerReport,
    sources: Sources,
) -> dict[str, int | None]:
    """Place and score the report's saves, and set the run's best. Returns each placed series' offset from the log."""
    offsets: dict[str, int | None] = {}
    if reading.metric and reading.metric.unit == stated.AXIS.unit:
        report.unit = stated.AXIS.unit
        for save in report.saves:
            save.at = save.number if save.role == "numbered" else None
    elif run.assembly.labels:
        context = PlacementContext(
            run.log, reading.metric, reading.progress, run.layout, run.proofs.offsets, run.proofs.series
        )
        report.unit, offsets = place(report.saves, run.assembly.labels, context)
    if run.assembly.has_several_trainings:
        _doubt_other_logs_rows(run, sources, report)
    _score(reading, points, series, run, report, sources)
    if report.saves:
        logs = {log.path for log in sources.logs}
        follow_pointers(report.saves, run.disk, run.ref.folder, logs, run.assembly.layouts)
        reading.has_several_trainings, reading.is_unscorable = (
            run.assembly.has_several_trainings,
            _is_unscorable(run, read_settings, report),
        )
    return offsets


def _score(
    reading: Reading, points: Points, series: Series, run: RunFolder, report: TrainerReport, sources: Sources
) -> None:
    metric = reading.metric
    if reading.divergence and report.unit and reading.divergence.unit != report.unit:
        reading.divergence = _in_unit(reading.divergence, report.unit, series.streams)
    if report.saves:
        curve = scores.Curve(metric, points)
        if metric:
            along = [stream.positions for stream in series.streams.values() if stream.axis.unit == metric.unit]
            # Between kept rows and where the log took up again, rows may be missing.
            logged = [s.positions for s in sources.series.streams.values() if s.axis.unit == metric.unit]
            curve = curve._replace(
                first_row=min(positions[0] for positions in logged or along),
                last_row=_gone_back_to(sources, metric.unit) or max(positions[-1] for positions in along),
                restarts=series.restarts.get(metric.unit, []),
                written=run.log.written,
                lines_lost=sources.lines_lost,
                doubt=_why_unscored(metric, points, run)
                if not run.assembly.labels or sources.is_in_order()
                else "its logs may be of several trainings",
            )
            if metric.unit != stated.AXIS.unit and run.log.streams[metric.stream].axis.is_last_resort:
                curve = curve._replace(doubt="the metric's position is only inferred from the lines around it")
            elif not curve.doubt and report.unit and report.unit != metric.unit:
                setting = max((label.setting for label in run.assembly.labels.values()), default="")
                mismatch = f"it is numbered by {report.unit}, and the metric by {metric.unit}"
                curve = curve._replace(doubt=mismatch, setting=setting)
            elif not curve.doubt and (doubt := _why_one_off(metric, run, sources)):
                curve = curve._replace(doubt=doubt, setting=offset_setting(metric.unit))
        scores.score(report.saves, run.assembly.labels, curve)
        if metric and curve.restarts:
            doubt_earlier_jobs_saves(report.saves, metric.unit, sources)
    if metric and (best := points.best(metric.goal)):
        at, value = best
        reading.best = Best(value, at, _holder(at, value, metric, series.streams, report) if report.saves else None)
    if reading.divergence and reading.divergence.unit != report.unit:
        # Nothing then says which of them are from before it.
        for save in report.saves:
            save.at = None


def _gone_back_to(sources: Sources, unit: str) -> Position | None:
    """Where the log is now, if that lies before all its other rows. Sorting the rows hides that."""
    tables = sources.records[sources.main.path].tables.values() if sources.main else ()
    logged = [table.columns[table.axis.column] for table in tables if table.axis.unit == unit]
    last = max((positions[-1] for positions in logged), default=None)
    return last if last is not None and all(last < positions[0] for positions in logged) else None


def _doubt_other_logs_rows(run: RunFolder, sources: Sources, report: TrainerReport) -> None:
    """With several trainings in the folder, only the last log file's own rows are known to be the last one's."""
    tables = sources.records[sources.main.path].tables.values() if sources.main else ()
    first = min((lowest(t.columns[t.axis.column]) for t in tables if t.axis.unit == report.unit), default=math.inf)
    for save in report.saves:
        if save.at is not None and save.at < first and save.path in run.assembly.labels:
            run.assembly.labels[save.path].doubt = "the log's rows there may be of another training"


def _why_unscored(metric: Metric, points: Points, run: RunFolder) -> str | None:
    if metric.unit == stated.AXIS.unit or run.log.streams[metric.stream].axis.column != AFTER_STEP:
        return None
    # Evaluations that fall between the logged rows would come at uneven distances from the start.
    is_even = len(points) > 1 and bool(points[0][0]) and all(at % points[0][0] == 0 for at, _ in points[:-1])
    is_known = is_even and any(layout.evaluates_after_row for layout in run.assembly.layouts)
    return None if is_known else "the metric's lines name no step"


def _why_one_off(metric: Metric, run: RunFolder, sources: Sources) -> str | None:
    """Only the user or a known layout can say whether such a validation is of the save with its own number."""
    how = misplaced(metric.name, sources.facts.notes)
    # An offset of 0 may have been set for the saves' numbers alone.
    is_declared = run.layout.checkpoint_unit and (run.layout.checkpoint_offset or how != "surely")
    is_known = is_declared or any(label.offset is not None for label in run.assembly.labels.values())
    if is_known or metric.unit != "epoch" or not is_held_out(metric.name):
        return None
    if how:
        return "the log validates before an epoch's training, or after the next one's"
    validated = run.log.points(metric.stream, metric.column).points.positions
    for stream, column in run.log.columns:
        is_training = is_loss(column) and not is_held_out(f"{stream}.{column}")
        if is_training and run.log.streams[stream].axis.unit == "epoch":
            trained = run.log.points(stream, column).points.positions
            shifts = {validated[end] - trained[end] for end in (0, -1)}
            if shifts in ({1}, {-1}) and len(validated) > 1:
                return "the validation and the training count their epochs differently"
    return None


def _is_unscorable(run: RunFolder, read_settings: ReadSettings, report: TrainerReport) -> bool:
    """Whether it logs only training losses, and nobody ranks by one."""
    names = [".".join(pair) for pair in run.log.columns]
    measured = [name for name in names if is_measurement(name)]
    is_ranked = read_settings.metric or report.metric or any(label.scores for label in run.assembly.labels.values())
    # An earlier attempt may have been validated.
    logged = run.log.positions.get(report.unit or "", [])
    places = [save.at for save in report.saves if save.role == "numbered"]
    is_whole = (
        not run.log.series.restarts
        and run.log.ends_with_latest
        and all(at is None or (logged and logged[0] <= at) for at in places)
    )
    is_whole = is_whole and any(at is not None for at in places) and not run.assembly.has_several_trainings
    return (
        is_whole
        and any(is_measurement(".".join(pair)) and not is_gleaned(run.log.streams, pair) for pair in run.log.columns)
        and all(map(is_loss, measured))
        and not any(map(is_held_out, names))
        and not is_ranked
    )


def _in_unit(diverged: Divergence, unit: str, streams: Streams) -> Divergence:
    """The same place along the checkpoints' axis, if the stream logs both."""
    stream = next(
        (s for name, s in streams.items() if diverged.metric.startswith(name + ".") and unit in s.columns),
        None,
    )
    other: Mapping[Position, float] = stream.points(unit).by_position() if stream else {}
    if diverged.at not in other:
        return diverged
    return Divergence(diverged.metric, diverged.value, unit, other[diverged.at], None)


def _holder(at: Position, value: float, metric: Metric, streams: Streams, report: TrainerReport) -> str | None:
    whole = [save for save in report.saves if save.whole.holds]
    exact = [s for s in whole if s.at == at and s.score.value == value and s.role != "temporary"]
    if exact:
        return min(exact, key=lambda s: (s.path != report.holds_best, s.role != "numbered", s.path)).path
    own = metrics.choose_metric(streams, None, None, report.metric, report.goal) if report.metric else None
    is_own = own is not None and (own.name, own.goal) == (metric.name, metric.goal)
    return next((s.path for s in whole if s.path == report.holds_best and s.at is None and is_own), None)
