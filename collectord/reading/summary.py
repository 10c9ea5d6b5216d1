"""From a run's series and its trainer's report to the small reading that everything else works with."""

import math
import stat
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from collectord.config.settings import ReadSettings
from collectord.formats.console.caveats import may_be_of_other_data, remarks_in
from collectord.plugins.run_folder import RunFolder
from collectord.plugins.trainer import TrainerReport
from collectord.reading.completion import end_of, later_training
from collectord.reading.end_signs import guess_end
from collectord.reading.endings import last_ending
from collectord.reading.resuming import find_resume_point
from collectord.reading.scoring import score_saves
from collectord.reading.sources import Sources
from collectord.retention.saves import Save
from collectord.runs.params import named_paths
from collectord.runs.progress import pace_of, progress_of, row_spacing
from collectord.runs.run import Reading
from collectord.series import metrics
from collectord.series.columns import derive
from collectord.series.points import Points
from collectord.series.streams import Position, Series, Streams
from collectord.store.state import DRAFT
from collectord.text.messages import suggestion
from collectord.text.problems import Problem

_MAX_PROBLEMS = 20


def summarise(
    trainer: str, run: RunFolder, read_settings: ReadSettings, sources: Sources, series: Series, report: TrainerReport
) -> tuple[Reading, dict[str, int | None]]:
    """Make a run's reading, placing and scoring its saves. Also returns each placed series' offset from the log."""
    disk, streams, facts = run.disk, series.streams, sources.facts
    reading = Reading(trainer, has_rows=bool(streams), has_own_sign=report.finished is not None)
    reading.progress = progress = report.progress or progress_of(
        run.log.streams, report.planned or facts.planned, report.params
    )
    reading.started = (
        report.started if report.started is not None else bool(sources.has_content or streams or report.saves)
    )
    is_planned = progress.is_complete and not progress.guessed_from
    reading.finished = bool(report.finished) if reading.has_own_sign else is_planned or bool(report.end.reason)
    # Kept rows are from before the log began again, so they alone finish nothing.
    reading.finished &= bool(sources.series.streams) or not run.log.streams
    restarts = max(map(len, series.restarts.values()), default=0)
    reading.attempts = max(report.attempts, facts.launches, restarts + 1) if reading.started else 0
    reading.job, reading.later_jobs = report.job or sources.job or run.ref.job or None, report.later_jobs
    points = _measure(reading, read_settings, streams, report, disk.problems, facts.notes)
    offsets = score_saves(reading, points, series, run, read_settings, report, sources)
    reading.end = end_of(reading, report, run)
    if reading.finished and reading.end.may_go_on and not reading.end.sign and not reading.has_own_sign:
        # One fold may be all that this job was to do. A live job or an error says that it was not.
        reading.finished, reading.end = False, replace(reading.end, is_guess=True, needs_silence=True)
    find_resume_point(reading, run, report)
    # An output that is named for its job holds only that job's attempt.
    tails = [
        (sources.tails[log.path], 1 if log.job else reading.attempts)
        for log in sources.logs
        if log.path in sources.tails
    ]
    reading.ending = report.ending or last_ending(tails, sources.last_progress, reading.finished)
    if not (reading.finished or reading.has_own_sign or reading.end.is_guess):
        guess_end(reading, run, sources, report.params)
    if not reading.finished:
        _time(reading, streams, report, sources)
    reading.references = named_paths(report.params) if report.references is None else report.references
    reading.link_targets = _link_targets(run, report.saves)
    reading.drafts = (
        tuple(f / name for f in disk.listed() for name in f.files if name.startswith(DRAFT)) if report.saves else ()
    )
    reading.checkpoint_bytes = sum(
        {(c.device, c.identity.inode): c.size for save in report.saves for c in save.parts if not c.is_link}.values()
    )
    main = sources.main or next(iter(sources.logs), None)
    reading.log_file = main.path if main else None
    reading.err_file = err_file(sources)
    reading.last_write, reading.read_bits, reading.group = disk.last_write, disk.read_bits, disk.group
    reading.unreadable = next(iter(disk.errors + run.plugin_failures), sources.cut_short or run.ref.doubt)
    reading.logs_unreadable = sources.unreadable is not None or (bool(disk.errors) and not sources.logs)
    warning = reading.metric and reading.metric.warning
    doubtful_goal = Problem("doubtful_goal", "", warning) if warning else None
    later = later_training(report.saves, run)
    outdated = Problem("unjoined", "", f"its state may be out of date: {later}") if later else None
    foremost = [reading.cannot_resume, doubtful_goal, run.ref.doubt, outdated, *run.ref.problems]
    problems = dict.fromkeys([*filter(None, foremost), *run.plugin_failures, *disk.errors, *disk.problems])
    reading.problems = tuple(problem.shortened() for problem in list(problems)[:_MAX_PROBLEMS])
    return reading, offsets


def err_file(sources: Sources) -> str | None:
    """The file to show for errors: stderr or, where the output is not split, the one that has the error."""
    stderrs = [log.path for log in sources.logs if log.is_stderr and log.path in sources.tails]
    return stderrs[-1] if stderrs else next((path for path, tail in sources.tails.items() if tail.ending), None)


def _measure(
    reading: Reading,
    read_settings: ReadSettings,
    streams: Streams,
    report: TrainerReport,
    problems: list[Problem],
    notes: Mapping[str, Any],
) -> Points:
    """Set the metric and the divergence, and return the metric's points."""
    metric = metrics.choose_metric(
        streams, read_settings.metric, read_settings.goal, report.metric, report.goal, remarks_in(notes)
    )
    if metric and metric.basis == "held out" and not metric.guess and may_be_of_other_data(metric.name, notes):
        metric = replace(metric, guess=f"the log also evaluates on other data than {metric.name}'s; set `metric`")
    reading.metric = metric
    losses = metrics.loss_columns(streams) if report.losses is None else report.losses
    chosen = [(metric.stream, metric.column)] if metric else []
    losses = metrics.without_unused(streams, losses)
    found = [
        item
        for item in (
            metrics.divergence(streams, [*losses, *(chosen if metric and metric.shows_divergence else [])]),
            report.divergence,
        )
        if item
    ]
    reading.divergence = min(
        (item for item in found if item.unit == found[0].unit), key=lambda item: item.at, default=None
    )
    reading.exploded = metrics.explosion(streams, losses)
    if metric is None:
        if read_settings.metric and streams:
            problems.append(_no_such_metric(read_settings.metric, streams))
        return Points()
    points = streams[metric.stream].points(metric.column)
    if report.divergence and chosen[0] in losses:
        # A trainer that hides a NaN loss logs some other number in its place.
        points = Points(
            points.positions, derive(_with_nan, [points.positions, points.values], report.divergence.at)["values"]
        )
    reading.spark = tuple(map(float, metrics.spark(points)))
    reading.latest_at = points[-1][0] if points else None
    reading.starts_late = points[0][0] if points and _lacks_its_start(streams, metric.unit) else None
    return points


def _lacks_its_start(streams: Streams, unit: str) -> bool:
    """Whether every stream along a unit begins further on than two of its own rows lie apart."""
    along = [stream.positions for stream in streams.values() if stream.axis.unit == unit and len(stream) > 1]
    return bool(along) and all(at[0] > 2 * max(at[1] - at[0], (at[-1] - at[0]) / (len(at) - 1), 1) for at in along)


def _with_nan(positions: list[Position], values: list[float], _: int, since: Position) -> dict[str, list[float]]:
    return {
        "values": [
            math.nan if at >= since and not value else value for at, value in zip(positions, values, strict=True)
        ]
    }


def _no_such_metric(wanted: str, streams: Streams) -> Problem:
    meant = [".".join(pair) for pair in metrics.matching_columns(streams, wanted)]
    if meant:
        return Problem("ambiguous_metric", "", f"the metric {wanted!r} is ambiguous: write {' or '.join(meant)}")
    columns = metrics.numeric_columns(streams)
    names = [".".join(pair) for pair in columns] if "." in wanted else [column for _, column in columns]
    return Problem(
        "no_metric", "", f"the metric {wanted!r} is not in this run's logs.", suggestion(wanted, names).strip()
    )


def _time(reading: Reading, streams: Streams, report: TrainerReport, sources: Sources) -> None:
    unit = reading.progress.unit
    written = {
        s.at: s.written for s in report.saves if s.at is not None and s.role == "numbered" and report.unit == unit
    }
    per_step = sources.facts.notes.get("seconds_per_step")
    reading.pace = pace_of(streams, written, unit) or (per_step if unit == "step" else None)
    rhythms = [tail.pause for tail in sources.tails.values()]
    for pace, spacing in (
        (reading.pace, row_spacing(streams, unit)),
        (per_step, row_spacing(streams, "step")),
    ):
        rhythms.append(pace * (spacing or 1) if pace else None)
    reading.rhythm = max(filter(None, rhythms), default=None)


def _link_targets(run: RunFolder, saves: Sequence[Save]) -> tuple[str, ...]:
    """What the links that are not checkpoints themselves point to, such as `best -> checkpoint-16`."""
    links = {folder / name for folder in run.disk.listed() for name in folder.links}
    links -= {part.path for save in saves for part in save.parts}
    for path, files in run.inspector.contents.items():
        links.update(f"{path}/{name}" for name, status in files.items() if stat.S_ISLNK(status.st_mode))
    return tuple(sorted(run.disk.real_path(link) for link in links))
