"""From a run's series and its trainer's account to the small reading that everything else works with."""

import os
from collections.abc import Sequence

from collectord.checkpoints import scores
from collectord.config.settings import Recipe
from collectord.core import metrics
from collectord.core.metrics import Divergence, Metric, Points
from collectord.core.params import named_paths
from collectord.core.progress import pace_of, progress_of, row_spacing
from collectord.core.runs import Best, Checkpoint, Reading
from collectord.core.series import AFTER_STEP, Position, Series, Streams
from collectord.core.text import excerpt, suggestion
from collectord.reading.endings import last_ending
from collectord.reading.sources import Sources
from collectord.trainers.kit.site import Site
from collectord.trainers.kit.trainer import Account

_MAX_PROBLEMS = 20
# A rolling checkpoint this much older than a numbered one is left over from something else.
_ROLLING_LAG = 600.0


def summarise(trainer: str, site: Site, recipe: Recipe, sources: Sources, series: Series, account: Account) -> Reading:
    disk, streams, facts = site.disk, series.streams, sources.facts
    reading = Reading(trainer, has_rows=bool(streams), has_own_sign=account.finished is not None)
    reading.progress = progress = account.progress or progress_of(
        streams, account.planned or facts.planned, account.params
    )
    reading.started = (
        account.started if account.started is not None else bool(sources.has_content or streams or account.checkpoints)
    )
    reading.finished = (
        bool(account.finished) if reading.has_own_sign else bool(progress.total and progress.done >= progress.total)
    )
    restarts = max(map(len, series.restarts.values()), default=0)
    reading.attempts = max(account.attempts, facts.launches, restarts + 1) if reading.started else 0
    reading.job = account.job or sources.job
    points = _measure(reading, recipe, streams, account, disk.problems)
    _score(reading, points, series, account, sources.lines_lost)
    _find_resume_point(reading, site, account)
    # An output that is named for its job holds only that job's attempt.
    tails = [
        (sources.tails[log.path], 1 if log.job else reading.attempts)
        for log in sources.logs
        if log.path in sources.tails
    ]
    reading.ending = account.ending or last_ending(tails, sources.last_progress, reading.finished)
    if not reading.finished:
        _time(reading, streams, account, sources)
    reading.references = named_paths(account.params) if account.references is None else account.references
    reading.link_targets = _link_targets(site, account.checkpoints)
    reading.checkpoint_bytes = sum(
        {(c.device, c.identity.inode): c.size for c in account.checkpoints if not c.is_link}.values()
    )
    with_rows = [log for log in sources.logs if log.path in sources.records and sources.records[log.path].tables]
    main = next(
        (log for log in reversed(with_rows) if log.source == with_rows[0].source),
        sources.logs[0] if sources.logs else None,
    )
    reading.log_file = main.path if main else None
    reading.err_file = err_file(sources)
    reading.last_write, reading.audience, reading.group = disk.last_write, disk.audience, disk.group
    reading.unreadable = next(map(excerpt, disk.errors), sources.cut_short and excerpt(sources.cut_short))
    reading.blind = sources.unreadable is not None or (bool(disk.errors) and not sources.logs)
    problems = dict.fromkeys([*filter(None, [reading.cannot_resume]), *disk.errors, *disk.problems])
    reading.problems = tuple(excerpt(problem, 500) for problem in list(problems)[:_MAX_PROBLEMS])
    return reading


def err_file(sources: Sources) -> str | None:
    """stderr; or, where the output is not split, the file that has the error."""
    stderrs = [log.path for log in sources.logs if log.is_stderr and log.path in sources.tails]
    return stderrs[-1] if stderrs else next((path for path, tail in sources.tails.items() if tail.ending), None)


def _measure(reading: Reading, recipe: Recipe, streams: Streams, account: Account, problems: list[str]) -> Points:
    """Set the metric and the divergence, and return the metric's points."""
    metric = reading.metric = metrics.choose_metric(streams, recipe.metric, recipe.goal, account.metric, account.goal)
    losses = metrics.loss_columns(streams) if account.losses is None else account.losses
    chosen = [(metric.stream, metric.column)] if metric else []
    found = [item for item in (metrics.divergence(streams, [*losses, *chosen]), account.divergence) if item]
    reading.divergence = min(
        (item for item in found if item.unit == found[0].unit), key=lambda item: item.at, default=None
    )
    if metric is None:
        if recipe.metric and streams:
            problems.append(_no_such_metric(recipe.metric, streams))
        return []
    points = streams[metric.stream].points(metric.column)
    if account.divergence and chosen[0] in losses:
        # A trainer that hides a NaN loss logs some other number in its place.
        points = [(at, float("nan") if at >= account.divergence.at and not value else value) for at, value in points]
    reading.spark = tuple(map(float, metrics.spark(points)))
    reading.latest_at = points[-1][0] if points else None
    return points


def _no_such_metric(wanted: str, streams: Streams) -> str:
    meant = [".".join(pair) for pair in metrics.matching_columns(streams, wanted)]
    if meant:
        return f"the metric {wanted!r} is ambiguous: write {' or '.join(meant)}"
    columns = metrics.numeric_columns(streams)
    names = [".".join(pair) for pair in columns] if "." in wanted else [column for _, column in columns]
    return f"the metric {wanted!r} is not in this run's logs.{suggestion(wanted, names)}"


def _score(reading: Reading, points: Points, series: Series, account: Account, lines_lost: bool) -> None:
    metric, checkpoints = reading.metric, account.checkpoints
    unit = metric.unit if metric else None
    if reading.divergence and account.unit and reading.divergence.unit != account.unit:
        reading.divergence = _in_unit(reading.divergence, account.unit, series.streams)
    if checkpoints:
        first_row = min((s.positions[0] for s in series.streams.values() if s.axis.unit == unit), default=None)
        if doubt := metric and _why_unscored(metric, series.streams, account.unit):
            for checkpoint in checkpoints:
                checkpoint.doubt = doubt
        else:
            scores.score(checkpoints, metric, points, first_row, series.restarts.get(unit or "", []), lines_lost)
    if metric and (best := metrics.best_point(points, metric.goal)):
        reading.best = Best(best[1], best[0], _holder(best, metric, series.streams, account))


def _why_unscored(metric: Metric, streams: Streams, checkpoint_unit: str | None) -> str | None:
    if checkpoint_unit and metric.unit != checkpoint_unit:
        return f"it is numbered by {checkpoint_unit}, and the metric by {metric.unit}"
    if streams[metric.stream].axis.column == AFTER_STEP:
        return "the metric's lines name no step"
    return None


def _in_unit(diverged: Divergence, unit: str, streams: Streams) -> Divergence:
    """The same place along the checkpoints' axis, if the stream logs both."""
    stream = next(
        (s for name, s in streams.items() if diverged.metric.startswith(name + ".") and unit in s.columns),
        None,
    )
    other = dict(stream.points(unit)) if stream else {}
    if diverged.at not in other:
        return diverged
    return Divergence(diverged.metric, diverged.value, unit, other[diverged.at], None)


def _holder(best: tuple[Position, float], metric: Metric, streams: Streams, account: Account) -> str | None:
    whole = [checkpoint for checkpoint in account.checkpoints if checkpoint.health == "whole"]
    exact = [c for c in whole if c.at == best[0] and c.score == best[1] and c.role != "temporary"]
    if exact:
        return min(
            exact,
            key=lambda c: (c.path != account.holds_best, c.role != "numbered", "optim" in c.path, c.path),
        ).path
    own = metrics.choose_metric(streams, None, None, account.metric, account.goal) if account.metric else None
    return next((c.path for c in whole if c.path == account.holds_best and c.at is None and own == metric), None)


def _find_resume_point(reading: Reading, site: Site, account: Account) -> None:
    checkpoints = account.checkpoints
    if not checkpoints:
        return
    usable = [c for c in checkpoints if c.health == "whole" and c.resumable]
    numbered = max((c for c in usable if c.role == "numbered"), key=_recency, default=None) or max(
        (c for c in usable if c.role == "other"), key=_recency, default=None
    )
    rolling = max((c for c in usable if c.role == "trainer"), key=lambda c: c.mtime, default=None)
    chosen = rolling if rolling and (not numbered or rolling.mtime > numbered.mtime - _ROLLING_LAG) else numbered
    reading.resume_from = account.resume_from or (chosen.path if chosen else None)
    latest = max((c for c in checkpoints if c.role == "numbered"), key=_recency, default=None)
    if latest:
        site.watch(latest)
    rolling_any = next((c for c in checkpoints if c.role == "trainer" and c.resumable and c.health != "whole"), None)
    picked = account.trainer_resumes or rolling_any or latest
    if picked is None or reading.finished:
        return
    instead = f"the newest good one is {reading.resume_from}" if reading.resume_from else "there is no good one"
    if picked.health == "broken" or picked.role == "temporary":
        reading.cannot_resume = (
            f"the trainer would resume from {picked.path}, which is broken ({picked.flaw or 'temporary'}); {instead}"
        )
    elif picked.health == "whole" and not picked.resumable and picked.role == "numbered" and account.trainer_resumes:
        site.disk.problems.append(
            f"the trainer would resume from {picked.path}, which has no optimizer state; {instead}"
        )


def _recency(checkpoint: Checkpoint) -> tuple[float, bool, int, str]:
    return checkpoint.number, "optim" not in checkpoint.family, checkpoint.identity.mtime_ns, checkpoint.path


def _time(reading: Reading, streams: Streams, account: Account, sources: Sources) -> None:
    unit = reading.progress.unit
    per_step = sources.facts.notes.get("seconds_per_step")
    reading.pace = pace_of(streams, account.checkpoints, unit, account.unit) or (per_step if unit == "step" else None)
    rhythms = [tail.pause for tail in sources.tails.values()]
    for pace, spacing in (
        (reading.pace, row_spacing(streams, unit)),
        (per_step, row_spacing(streams, "step")),
    ):
        rhythms.append(pace * (spacing or 1) if pace else None)
    reading.rhythm = max(filter(None, rhythms), default=None)


def _link_targets(site: Site, checkpoints: Sequence[Checkpoint]) -> tuple[str, ...]:
    """What the links that are not checkpoints themselves point to, such as `best -> checkpoint-16`."""
    links = {folder / name for folder in site.disk.listed() for name in folder.links}
    links -= {checkpoint.path for checkpoint in checkpoints}
    for path, files in site.contents.items():
        links.update(f"{path}/{name}" for name, status in files.items() if status.st_mode & 0o170000 == 0o120000)
    return tuple(sorted(os.path.realpath(site.disk.absolute(link)) for link in links))
