"""The Score claim: each save's value of the run's metric, or the reason that it has none."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from collectord.checkpoints.advice import offset_setting
from collectord.checkpoints.layouts.layout import SaveLabel
from collectord.retention.claims import METRIC_SETTING, ScoreClaim
from collectord.retention.saves import Save, by_series
from collectord.series.columns import part_of
from collectord.series.metrics import Metric, badness
from collectord.series.names import goal_of, words
from collectord.series.points import Points
from collectord.series.scans import gap_counts, row_of
from collectord.series.streams import Position
from collectord.series.tracked import CALLS

_MTIME_SLACK = 2.0
_UNPLACED = "its number is not known to match a position in the log"
_NONE_DUE = ScoreClaim(True, "it lies between evaluations")
_ABANDONED = ScoreClaim(True, "it was left by an abandoned attempt")


class Curve(NamedTuple):
    """The metric's points, with what is known of the log that they are from."""

    metric: Metric | None
    points: Points
    first_row: Position | None = None
    restarts: Sequence[Position] = ()
    last_row: Position | None = None
    written: float = 0.0
    lines_lost: bool = False
    # Why no position in it can be given to a save, and the setting that would mend that.
    doubt: str | None = None
    setting: str = ""


def score(saves: list[Save], labels: Mapping[str, SaveLabel], curve: Curve) -> None:
    """Set `score` and `abandoned`. Saves must be placed in the metric's unit, or not at all."""
    metric = curve.metric
    if metric is None or not curve.points:
        for save in saves:
            save.score = ScoreClaim(False, "the run has not logged the metric", METRIC_SETTING)
        return
    values = curve.points.by_position()
    positions = values.points.positions
    cadence = _cadence(positions)
    for save in saves:
        label = labels.get(save.path)
        if save.abandoned:
            save.score = _ABANDONED
        elif save.at is None or curve.doubt or (label and (label.doubt or label.is_unplaced)):
            save.score = (label and _stated(label, metric)) or _without_position(label, curve)
        elif save.at in values:
            save.score = ScoreClaim(True, "the log has it at its position", value=values[save.at])
        else:
            doubt = _why_missing(save.at, positions, cadence, curve)
            save.score = ScoreClaim(False, doubt) if doubt else _NONE_DUE
    for series in by_series(saves):
        _doubt_what_the_log_has_forgotten(series, curve, cadence or positions[0])
        if curve.restarts:
            _drop_scores_of_earlier_attempts(series, curve, metric)
        if all(save.score.value is None for save in series):
            for save in (save for save in series if save.score.holds):
                save.score = ScoreClaim(False, "no save of its series lies at an evaluation")
    for save in saves if metric.guess else ():
        save.score = _by_a_guess(save.score, metric)


def _by_a_guess(claim: ScoreClaim, metric: Metric) -> ScoreClaim:
    """Naming the metric supplies only a score that lacks nothing else."""
    if claim.holds or claim.setting or metric.rival:
        further = f"; and then {claim.setting}" if claim.setting else ""
        return ScoreClaim(False, metric.guess or "", METRIC_SETTING + further, claim.value)
    return ScoreClaim(False, f"{claim.note}; and {metric.name} is only a guess at the metric")


def _without_position(label: SaveLabel | None, curve: Curve) -> ScoreClaim:
    """Why the log's scores are not a save's. Its own reasons come before the log's."""
    # No offset helps where the log's own positions are in doubt.
    is_hopeless = bool(curve.doubt) and not curve.setting
    if label and label.is_unplaced and curve.metric and curve.metric.unit == CALLS.unit:
        setting = offset_setting(CALLS.unit, "its number counts the calls too")
        return ScoreClaim(False, "the tracker's rows name no step or epoch", setting)
    if label and label.doubt:
        return ScoreClaim(False, label.doubt, "" if is_hopeless else label.setting)
    if is_hopeless or (curve.doubt and not (label and label.is_unplaced)):
        return ScoreClaim(False, curve.doubt or "", curve.setting)
    return ScoreClaim(False, _UNPLACED, label.setting if label else "")


def _stated(label: SaveLabel, metric: Metric) -> ScoreClaim | None:
    for name, text in label.scores.items():
        if name and words(name) == words(metric.name) and not (text.startswith("-") and goal_of(name) == "min"):
            return ScoreClaim(True, "it states it itself", value=float(text))
    return None


def _cadence(positions: Sequence[Position]) -> Position | None:
    """The usual distance between evaluations. The last one often comes early, at the end of training."""
    counts = gap_counts(part_of(positions, 0, len(positions) - 1) if len(positions) > 2 else positions)
    return min(counts, key=lambda gap: (-counts[gap], gap), default=None)


def _why_missing(at: Position, positions: Sequence[Position], cadence: Position | None, curve: Curve) -> str | None:
    following = row_of(positions, at)
    if following == len(positions):
        return "it lies after the last score, so its own may still come"
    if curve.first_row is None or at < curve.first_row:
        return "it lies before the log's first row"
    if curve.lines_lost:
        return "its score may have been in a line that could not be read"
    if cadence is None:
        return "one score is too few to tell whether an evaluation was due"
    if cadence > 3 and min(abs(position - at) for position in positions[max(following - 1, 0) : following + 1]) <= 1:
        return "it lies next to an evaluation, which may be its own"
    periods = (positions[following] - at) / cadence
    is_gap = following == 0 or positions[following] - positions[following - 1] > 1.5 * cadence
    if is_gap and round(periods) >= 1 and abs(periods - round(periods)) < 0.05:
        return "an evaluation was due there, and is missing"
    return None


def _doubt_what_the_log_has_forgotten(series: Sequence[Save], curve: Curve, cadence: Position) -> None:
    """A log that was written after a save, and lacks rows that were due before it, has been begun again since."""
    reach = math.inf if curve.last_row is None else curve.last_row + cadence
    placed = max((save.number for save in series if save.at is not None), default=math.inf)
    # An epoch that the log has not reached has no step, and so its save has no place.
    beyond = [save for save in series if save.at is None and save.number > placed][1:] if curve.restarts else []
    beyond += [save for save in series if save.at is not None and save.at > reach]
    ahead = max((save.written for save in beyond), default=math.inf)
    redone_from = min(curve.restarts, default=-math.inf)
    # A copy gives all files about the same time, and then only a restart shows it.
    is_copy = bool(curve.restarts) and all(abs(save.written - curve.written) <= _MTIME_SLACK for save in series)
    for save in series if ahead < curve.written - _MTIME_SLACK or (is_copy and beyond) else ():
        if save.score.holds and save.at is not None and save.at >= redone_from and (is_copy or save.written <= ahead):
            save.score = ScoreClaim(False, "it may be from before the run was restarted")


def _drop_scores_of_earlier_attempts(series: Sequence[Save], curve: Curve, metric: Metric) -> None:
    """In a stretch that was run twice, the rows are the later attempt's, and a save may be the earlier one's."""
    redone = [save for save in series if save.at is not None and save.at >= min(curve.restarts)]
    last_written = {save.number: save.written for save in redone}
    latest, suspects = 0.0, []
    for save in redone:
        latest = max(latest, save.written)
        is_replaced = save.written < last_written[save.number]
        if save.score.value is None:
            continue
        if save.written < latest - _MTIME_SLACK or is_replaced:
            suspects.append((save, badness(save.score.value, metric.goal), is_replaced))
            save.score, save.abandoned = _ABANDONED, True
    best = min((badness(s.score.value, metric.goal) for s in series if s.score.value is not None), default=math.inf)
    for save, logged, is_replaced in suspects:
        # Copying a folder scrambles times too, so time alone never gives up the best.
        if logged <= best and not is_replaced:
            save.score = ScoreClaim(False, "it would be the best, but by its time it is from an abandoned attempt")
