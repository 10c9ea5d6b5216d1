"""From a run's series and its trainer's account to the small reading that everything else works with."""

import os
from collections.abc import Sequence

from collectord.checkpoints import scores, stated
from collectord.checkpoints.placing import Bearings, place
from collectord.checkpoints.pointers import follow_pointers
from collectord.config.settings import Recipe
from collectord.core import metrics
from collectord.core.metrics import Divergence, Metric, Points
from collectord.core.names import is_held_out, is_loss, is_measurement
from collectord.core.params import named_paths
from collectord.core.progress import pace_of, progress_of, row_spacing
from collectord.core.runs import Best, Reading
from collectord.core.series import AFTER_STEP, Position, Series, Streams
from collectord.core.text import excerpt, suggestion
from collectord.reading.completion import end_of
from collectord.reading.endings import last_ending
from collectord.reading.sources import Sources
from collectord.retention.saves import Save
from collectord.trainers.kit.site import Site
from collectord.trainers.kit.trainer import Account

_MAX_PROBLEMS = 20
# A rolling checkpoint this much older than a numbered one is left over from something else.
_ROLLING_LAG = 600.0


def summarise(
    trainer: str, site: Site, recipe: Recipe, sources: Sources, series: Series, account: Account
) -> tuple[Reading, dict[str, int | None]]:
    """Also places and scores the saves, and returns each placed series' offset from the log."""
    disk, streams, facts = site.disk, series.streams, sources.facts
    reading = Reading(trainer, has_rows=bool(streams), has_own_sign=account.finished is not None)
    reading.progress = progress = account.progress or progress_of(
        site.log.streams, account.planned or facts.planned, account.params
    )
    reading.started = (
        account.started if account.started is not None else bool(sources.has_content or streams or account.saves)
    )
    is_planned = bool(progress.total and progress.done >= progress.total)
    reading.finished = bool(account.finished) if reading.has_own_sign else is_planned or bool(account.end.reason)
    # Kept rows are from before the log began again, so they alone finish nothing.
    reading.finished &= bool(sources.series.streams) or not site.log.streams
    restarts = max(map(len, series.restarts.values()), default=0)
    reading.attempts = max(account.attempts, facts.launches, restarts + 1) if reading.started else 0
    reading.job = account.job or sources.job
    points = _measure(reading, recipe, streams, account, disk.problems)
    offsets: dict[str, int | None] = {}
    if reading.metric and reading.metric.unit == stated.AXIS.unit:
        account.unit = stated.AXIS.unit
        for save in account.saves:
            save.at = save.number if save.role == "numbered" else None
    elif site.assembly.labels:
        bearings = Bearings(site.log, reading.metric, progress, site.layout, site.proofs.offsets, site.proofs.series)
        account.unit, offsets = place(account.saves, site.assembly.labels, bearings)
    _score(reading, points, series, site, account, sources)
    if account.saves:
        logs = {log.path for log in sources.logs}
        follow_pointers(account.saves, disk, site.ref.folder, logs, site.assembly.layouts)
        reading.has_rivals, reading.is_unscorable = site.assembly.has_rivals, _is_unscorable(site, recipe, account)
    reading.end = end_of(reading, account, site)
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
    reading.link_targets = _link_targets(site, account.saves)
    reading.checkpoint_bytes = sum(
        {(c.device, c.identity.inode): c.size for save in account.saves for c in save.parts if not c.is_link}.values()
    )
    main = sources.main or next(iter(sources.logs), None)
    reading.log_file = main.path if main else None
    reading.err_file = err_file(sources)
    reading.last_write, reading.audience, reading.group = disk.last_write, disk.audience, disk.group
    reading.unreadable = next(map(excerpt, disk.errors), sources.cut_short and excerpt(sources.cut_short))
    reading.blind = sources.unreadable is not None or (bool(disk.errors) and not sources.logs)
    warning = reading.metric.warning if reading.metric else None
    problems = dict.fromkeys([*filter(None, [reading.cannot_resume, warning]), *disk.errors, *disk.problems])
    reading.problems = tuple(excerpt(problem, 500) for problem in list(problems)[:_MAX_PROBLEMS])
    return reading, offsets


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


def _score(reading: Reading, points: Points, series: Series, site: Site, account: Account, sources: Sources) -> None:
    metric = reading.metric
    if reading.divergence and account.unit and reading.divergence.unit != account.unit:
        reading.divergence = _in_unit(reading.divergence, account.unit, series.streams)
    if account.saves:
        curve = scores.Curve(metric, points)
        if metric:
            along = [stream.positions for stream in series.streams.values() if stream.axis.unit == metric.unit]
            # Between kept rows and where the log took up again, rows may be missing.
            logged = [s.positions for s in sources.series.streams.values() if s.axis.unit == metric.unit]
            curve = curve._replace(
                first_row=min(positions[0] for positions in logged or along),
                last_row=max(positions[-1] for positions in along),
                restarts=series.restarts.get(metric.unit, []),
                lines_lost=sources.lines_lost,
                doubt=_why_unscored(metric, points, site, account.unit)
                if not site.assembly.labels or sources.is_in_order()
                else "its logs may be of several trainings",
            )
        scores.score(account.saves, site.assembly.labels, curve)
    if metric and (best := metrics.best_point(points, metric.goal)):
        reading.best = Best(best[1], best[0], _holder(best, metric, series.streams, account))
    if reading.divergence and reading.divergence.unit != account.unit:
        # Nothing then says which of them are from before it.
        for save in account.saves:
            save.at = None


def _why_unscored(metric: Metric, points: Points, site: Site, checkpoint_unit: str | None) -> str | None:
    if checkpoint_unit and metric.unit != checkpoint_unit:
        return f"it is numbered by {checkpoint_unit}, and the metric by {metric.unit}"
    if metric.unit == stated.AXIS.unit or site.log.streams[metric.stream].axis.column != AFTER_STEP:
        return None
    # Evaluations that fall between the logged rows would come at uneven distances from the start.
    is_even = len(points) > 1 and bool(points[0][0]) and all(at % points[0][0] == 0 for at, _ in points[:-1])
    is_known = is_even and any(layout.evaluates_after_row for layout in site.assembly.layouts)
    return None if is_known else "the metric's lines name no step"


def _is_unscorable(site: Site, recipe: Recipe, account: Account) -> bool:
    """Whether it logs only training losses, and nobody ranks by one."""
    names = [".".join(pair) for pair in site.log.columns]
    measured = [name for name in names if is_measurement(name)]
    is_ranked = recipe.metric or account.metric or any(label.scores for label in site.assembly.labels.values())
    # An earlier attempt may have been validated.
    logged = site.log.positions.get(account.unit or "", [])
    places = [save.at for save in account.saves if save.role == "numbered"]
    is_whole = (
        not site.log.series.restarts
        and site.log.ends_with_latest
        and all(at is None or (logged and logged[0] <= at) for at in places)
    )
    is_whole = is_whole and any(at is not None for at in places) and not site.assembly.has_rivals
    return (
        is_whole
        and bool(measured)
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
    other = dict(stream.points(unit)) if stream else {}
    if diverged.at not in other:
        return diverged
    return Divergence(diverged.metric, diverged.value, unit, other[diverged.at], None)


def _holder(best: tuple[Position, float], metric: Metric, streams: Streams, account: Account) -> str | None:
    whole = [save for save in account.saves if save.whole.holds]
    exact = [s for s in whole if s.at == best[0] and s.score.value == best[1] and s.role != "temporary"]
    if exact:
        return min(exact, key=lambda s: (s.path != account.holds_best, s.role != "numbered", s.path)).path
    own = metrics.choose_metric(streams, None, None, account.metric, account.goal) if account.metric else None
    return next((s.path for s in whole if s.path == account.holds_best and s.at is None and own == metric), None)


def _find_resume_point(reading: Reading, site: Site, account: Account) -> None:
    saves = account.saves
    if not saves:
        return
    usable = [save for save in saves if save.whole.holds and save.resumable]
    numbered = _latest([save for save in usable if save.role == "numbered"]) or _latest(
        [save for save in usable if save.role == "other"]
    )
    rolling = max((save for save in usable if save.role == "trainer"), key=lambda save: save.written, default=None)
    chosen = rolling if rolling and (not numbered or rolling.written > numbered.written - _ROLLING_LAG) else numbered
    reading.resume_from = account.resume_from or (chosen.path if chosen else None)
    latest = _latest([save for save in saves if save.role == "numbered"])
    if latest:
        site.inspector.watch(latest)
    rolling_any = next((s for s in saves if s.role == "trainer" and s.resumable and not s.whole.holds), None)
    picked = account.trainer_resumes or rolling_any or latest
    if picked is None or reading.finished:
        return
    instead = f"the newest good one is {reading.resume_from}" if reading.resume_from else "there is no good one"
    if picked.is_broken or picked.whole.health == "short" or picked.role == "temporary":
        flaw = "temporary" if picked.whole.holds else picked.whole.note
        reading.cannot_resume = f"the trainer would resume from {picked.path}, which is broken ({flaw}); {instead}"
    elif picked.whole.holds and not picked.resumable and picked.role == "numbered" and account.trainer_resumes:
        site.disk.problems.append(
            f"the trainer would resume from {picked.path}, which has no optimizer state; {instead}"
        )


def _latest(saves: list[Save]) -> Save | None:
    """The highest of the series that was written last."""
    last = max(saves, key=lambda save: (save.written, save.number), default=None)
    series = [save for save in saves if last and save.series.key == last.series.key]
    return max(series, key=lambda save: (save.number, save.written, save.path), default=None)


def _time(reading: Reading, streams: Streams, account: Account, sources: Sources) -> None:
    unit = reading.progress.unit
    written = {
        s.at: s.written for s in account.saves if s.at is not None and s.role == "numbered" and account.unit == unit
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


def _link_targets(site: Site, saves: Sequence[Save]) -> tuple[str, ...]:
    """What the links that are not checkpoints themselves point to, such as `best -> checkpoint-16`."""
    links = {folder / name for folder in site.disk.listed() for name in folder.links}
    links -= {part.path for save in saves for part in save.parts}
    for path, files in site.inspector.contents.items():
        links.update(f"{path}/{name}" for name, status in files.items() if status.st_mode & 0o170000 == 0o120000)
    return tuple(sorted(os.path.realpath(site.disk.absolute(link)) for link in links))
