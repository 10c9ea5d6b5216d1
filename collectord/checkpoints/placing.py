"""Where in the log each save lies. A number that may be one off is no position."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from collectord.checkpoints.advice import offset_setting
from collectord.checkpoints.layouts.layout import SaveLabel
from collectord.checkpoints.log import LoggedSeries, agrees
from collectord.checkpoints.marks import offsets_by_records
from collectord.checkpoints.pace import ENOUGH
from collectord.checkpoints.words import words_in
from collectord.config.settings import LayoutSettings
from collectord.retention.saves import Save, by_series
from collectord.runs.progress import counts_from_zero
from collectord.runs.run import Progress
from collectord.series.columns import part_of
from collectord.series.metrics import Metric
from collectord.series.scans import contains, gap_counts, row_of
from collectord.series.streams import Position, unit_of

_OFFSETS = (0, -1, 1)
# Within this many seconds, a save and a log line were written together.
_WRITE_LAG = 2.0
# Saves and evaluations that are this many positions apart do not meet by chance.
_RARE_GAP = 8
# A line that comes within this many seconds of a save may only announce it.
_ANNOUNCING_LAG = 60.0


class PlacementContext(NamedTuple):
    """What the saves of one run are placed by."""

    log: LoggedSeries
    metric: Metric | None
    progress: Progress
    declared: LayoutSettings
    # By series, the offsets that saves which have since been removed proved. None where they ruled out 0.
    offsets: Mapping[str, int | None]
    # The series that have lost their first saves to pruning.
    pruned: Collection[str] = ()


def place(
    saves: list[Save], labels: Mapping[str, SaveLabel], context: PlacementContext
) -> tuple[str | None, dict[str, int | None]]:
    """Set each save's `at`, or say on its label why not. Returns the unit of those, and each placed series' offset."""
    log, metric = context.log, context.metric
    target = metric.unit if metric else None
    offsets: dict[str, int | None] = {}
    for series in by_series(saves):
        named = [labels[save.path] for save in series]
        unit = _unit(series, named, context)
        offset = _offset(series, named, unit, context) if unit and not all(label.doubt for label in named) else None
        if unit is None or offset is None:
            if unit and named[0].counters.get(unit) == 0 < log.positions.get(unit, [0])[0]:
                offsets[series[0].series.key] = None
            setting = _placing_setting(series, named, context)
            for label in named:
                label.is_unplaced, label.setting = True, "" if label.doubt else setting
            continue
        offsets[series[0].series.key] = offset
        is_by_ends = unit == "epoch" and bool(log.epoch_ends) and (target == "step" or unit not in _axes(log))
        own_unit = "step" if is_by_ends else unit
        target = target if target in (None, own_unit) or any(save.at is not None for save in saves) else own_unit
        target = target or own_unit
        setting = _placing_setting(series, named, context) if metric and own_unit != metric.unit else ""
        for save, label in zip(series, named, strict=True):
            number = label.counters.get(unit, save.number) + offset
            if own_unit == target and not label.doubt:
                save.at = log.epoch_ends.get(number) if is_by_ends else number
            if metric and own_unit != metric.unit:
                label.setting = "" if label.doubt else setting
                label.doubt = f"it is numbered by {own_unit}, and the metric by {metric.unit}"
            elif save.at is None:
                label.is_unplaced = True
    return target, offsets


def _placing_setting(series: Sequence[Save], labels: Sequence[SaveLabel], context: PlacementContext) -> str:
    """Only a unit in which some offset would put a save on an evaluation."""
    log, metric, said = context.log, context.metric, labels[-1].counters
    if metric is None or metric.unit not in log.positions:
        return ""
    unit, condition = metric.unit, ""
    evaluations = _evaluations(unit, context)
    if unit == "step" and "step" not in said and "epoch" in said and log.epoch_ends:
        unit, evaluations = (
            "epoch",
            [epoch for epoch, end in sorted(log.epoch_ends.items()) if contains(evaluations, end)],
        )
    elif said and unit not in said:
        # An event file has only steps, even where they count epochs.
        own = next(iter(said))
        reach = log.positions[own][-1] + 1 if own in log.positions else 2 * said[own] + 1
        if not evaluations or not said[own] - 1 <= evaluations[-1] <= reach:
            return ""
        condition = f"the {unit}s of {metric.name} count {own}s"
    numbers = (label.counters.get(unit, save.number) for save, label in zip(series, labels, strict=True))
    is_near = any(contains(evaluations, number + offset) for number in numbers for offset in _OFFSETS)
    return offset_setting(unit, condition) if is_near else ""


def _axes(log: LoggedSeries) -> set[str]:
    return {stream.axis.unit for stream in log.streams.values()}


def _unit(series: Sequence[Save], labels: Sequence[SaveLabel], context: PlacementContext) -> str | None:
    if context.declared.checkpoint_unit:
        return unit_of(context.declared.checkpoint_unit)
    units = [unit for unit in labels[-1].counters if unit in context.log.positions]
    if context.metric and context.metric.unit in units:
        return context.metric.unit
    is_bare = not labels[-1].counters and len(context.log.positions) == 1 and bool(context.declared.checkpoints)
    return units[0] if units else next(iter(context.log.positions)) if is_bare else None


def _offset(series: Sequence[Save], labels: Sequence[SaveLabel], unit: str, context: PlacementContext) -> int | None:
    """What to add to the numbers. Any two sources that disagree void the series' scores."""
    log = context.log
    numbers = [label.counters.get(unit, save.number) for save, label in zip(series, labels, strict=True)]
    # A save from a stretch that was run twice may hold a score that the log no longer has.
    redone = min(log.series.restarts.get(unit) or [0 if log.series.restarts else math.inf])
    checks = {offset: _checks(numbers, labels, unit, offset, log) for offset in _OFFSETS}
    offset = context.declared.checkpoint_offset if context.declared.checkpoint_unit else labels[-1].offset
    if offset is None:
        borne_out = [offset for offset, found in checks.items() if found and all(found.values())]
        offset = borne_out[0] if len(borne_out) == 1 else context.offsets.get(series[0].series.key)
    if offset is None and series[0].series.key not in context.offsets and "best" in words_in(series[0].name):
        by_records = offsets_by_records(numbers, log, unit) if len(numbers) >= ENOUGH else set()
        offset = min(by_records) if len(by_records) == 1 else None
    if offset is None and series[0].series.key not in context.offsets:
        offset = (_step_offset if unit == "step" else _epoch_offset)(series, numbers, unit, context)
        # A count of saves starts as the epochs do, and then falls behind them.
        is_dense = numbers[-1] <= len(numbers) or any(b - a == 1 for a, b in pairwise(numbers))
        offset = None if labels[-1].is_bare and is_dense and numbers[-1] < log.positions[unit][-1] else offset
    if offset is None:
        return None
    found = checks[offset] if offset in checks else _checks(numbers, labels, unit, offset, log)
    wrong = [place for place, is_right in found.items() if not is_right]
    is_void = any(numbers[place] + offset < redone for place in wrong) or 0 < len(wrong) == len(found)
    for place in range(len(labels)) if is_void else wrong:
        labels[place].doubt = f"the score that {series[wrong[0]].name} states is not the log's"
        labels[place].scores = {}
    return None if is_void else offset


def _checks(
    numbers: list[Position], labels: Sequence[SaveLabel], unit: str, offset: int, log: LoggedSeries
) -> dict[int, bool]:
    """For each save that states a score which the log has at its place too, whether the two agree."""
    found: dict[int, bool] = {}
    for place, (number, label) in enumerate(zip(numbers, labels, strict=True)):
        for name, text in label.scores.items() if not label.doubt else ():
            if values := list(log.values(name, unit, number + offset)):
                found[place] = found.get(place, True) and any(agrees(text, value) for value in values)
    return found


def _evaluations(unit: str, context: PlacementContext) -> Sequence[Position]:
    metric = context.metric
    return context.log.points(metric.stream, metric.column).points.positions if metric and metric.unit == unit else []


def _aligned(numbers: list[Position], evaluations: Sequence[Position]) -> int | None:
    """Where saves and evaluations are rare, only one offset puts the one on the other."""
    inner = part_of(evaluations, 1, len(evaluations) - 1) if len(evaluations) > 2 else evaluations
    gap = min((*gap_counts(inner), *(b - a for a, b in pairwise(numbers[:-1]))), default=0)
    if gap <= 2:
        return None
    hits = {offset: {n + offset for n in numbers if contains(evaluations, n + offset)} for offset in _OFFSETS}
    offsets = [offset for offset in _OFFSETS if hits[offset]]
    if len(offsets) != 1:
        return None
    # Where they are only a few apart, two different rhythms meet by chance.
    end = row_of(evaluations, numbers[-1] + 1) + contains(evaluations, numbers[-1] + 1)
    within = max(end - row_of(evaluations, numbers[0] - 1), 0)
    is_one_rhythm = len(hits[offsets[0]]) == max(within, len(set(numbers)) - 1) > 1
    return offsets[0] if gap >= _RARE_GAP or is_one_rhythm else None


def _step_offset(series: Sequence[Save], numbers: list[Position], unit: str, context: PlacementContext) -> int | None:
    log = context.log
    logged = log.positions[unit]
    gaps = [later - earlier for earlier, later in pairwise(sorted(set(numbers)))]
    period = max([*gaps[-1:], logged[-1] - logged[-2] if len(logged) > 1 else logged[-1], 1])
    # Names may count other steps than the log does, such as batches and not updates.
    if numbers[-1] > logged[-1] + 1.5 * period and not log.series.restarts:
        return None
    is_fresh = len(gaps) > 1 and len(set(gaps)) == 1 and 0 <= log.written - series[-1].written < _pace(series) * gaps[0]
    if is_fresh and logged[-1] > numbers[-1] + 2 * period:
        return None
    evaluations = _evaluations(unit, context) or logged
    if (aligned := _aligned(numbers, evaluations)) is not None:
        return aligned
    if min(gaps, default=2) == 1 and gap_counts(evaluations).keys() <= {1}:
        # With a save and a score at every step, steps are as easily one off as epochs.
        return _epoch_offset(series, numbers, unit, context)
    return 0


def _pace(series: Sequence[Save]) -> float:
    """Seconds per number, or 0."""
    first, last = series[0], series[-1]
    return max(last.written - first.written, 0) / (last.number - first.number) if last.number > first.number else 0


def _epoch_offset(series: Sequence[Save], numbers: list[Position], unit: str, context: PlacementContext) -> int | None:
    """Scripts count from 0 in one place and from 1 in another, so only what rules that out counts."""
    log, progress = context.log, context.progress
    first, last = log.positions[unit][0], log.positions[unit][-1]
    evaluations, newest = _evaluations(unit, context), numbers[-1]
    last_evaluation = evaluations[-1] if evaluations else last
    if (aligned := _aligned(numbers, evaluations)) is not None:
        # No script counts the names of its saves from -1 or from 2. Two rhythms may be one apart all the same.
        start = 0 if counts_from_zero(log.streams, unit) else first
        return None if unit == "epoch" and start in (0, 1) and start - aligned not in (0, 1) else aligned
    if first == 1 and numbers[0] > 0 and progress.unit == unit and newest == progress.total:
        return 0
    # By how many epochs the log's last write follows the newest save.
    delay, pace = log.written - series[-1].written, _pace(series)
    lag = delay / pace if pace else None
    is_timed = lag is not None and abs(lag - (last - newest)) < 0.25
    if lag is not None and not is_timed and abs(lag - round(lag)) < 0.25 and last_evaluation == last and lag < 2:
        return None
    is_intact = series[0].series.key not in context.pruned
    # The last save of a series that could not be placed proves no more once it is alone.
    is_level = newest == last and (abs(lag) < 0.5 if lag is not None else is_intact and abs(delay) <= _WRITE_LAG)
    if first != 1:
        # A log that begins later may count from either.
        return 0 if (first == numbers[0] == 0 and newest <= last) or (is_level and delay <= 0) else None
    # Saves at 4, 9 and 14 are of the epochs 5, 10 and 15 as often as not. An exit may add one out of rhythm.
    if numbers[0] == 0 or (len(numbers) > 1 and math.gcd(*(int(number) + 1 for number in numbers[:3])) > 1):
        return None
    starts_alike = is_intact and numbers[:2] == [1, 2] and newest >= last_evaluation - is_timed
    # Counted from 0, a save every other epoch and a last one are 1 and 2 too.
    starts_alike = starts_alike and (len(numbers) > 2 or is_timed or not evaluations or evaluations[0] == 1)
    # With one save there is no pace. A log that was written just after it has not gone on by an epoch.
    is_alone = is_intact and len(numbers) == 1 and last - newest == 1
    has_gone_on = is_timed if lag is not None else is_alone and (delay == 0 or delay > _ANNOUNCING_LAG)
    is_periodic = has_gone_on and last != progress.total and 0 < last - newest < math.gcd(*map(int, numbers))
    return 0 if starts_alike or is_level or is_periodic or newest == last + 1 else None
