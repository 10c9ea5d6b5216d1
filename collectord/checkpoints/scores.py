"""Giving each checkpoint its score, or the reason it has none."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from collectord.core.metrics import Metric, Points, badness
from collectord.core.runs import Checkpoint
from collectord.core.series import Position

_MTIME_SLACK = 2.0


def score(
    checkpoints: Sequence[Checkpoint],
    metric: Metric | None,
    points: Points,
    first_row: Position | None,
    restarts: Sequence[Position],
    lines_lost: bool,
) -> None:
    """Set `score`, `doubt` and `abandoned`. Checkpoints must be tied in the metric's unit, or not at all."""
    if metric is None or not points:
        for checkpoint in checkpoints:
            checkpoint.doubt = "the run has not logged the metric"
        return
    scores = dict(points)
    positions = list(scores)
    cadence = None
    for checkpoint in checkpoints:
        if checkpoint.at is None:
            checkpoint.doubt = "its number is not known to match a position in the log"
        elif checkpoint.abandoned:
            continue
        elif checkpoint.at in scores:
            checkpoint.score = scores[checkpoint.at]
        else:
            cadence = cadence or _cadence(positions)
            checkpoint.doubt = _doubt(checkpoint.at, positions, cadence, first_row, lines_lost)
    if restarts:
        _drop_scores_of_abandoned(checkpoints, restarts, metric)
    if all(checkpoint.score is None for checkpoint in checkpoints):
        for checkpoint in checkpoints:
            checkpoint.doubt = checkpoint.doubt or "none of the run's checkpoints lies at an evaluation"


def _cadence(positions: list[Position]) -> Position | None:
    """The usual distance between evaluations. The last one often comes early, at the end of training."""
    gaps = [later - earlier for earlier, later in pairwise(positions)]
    counts = Counter(gaps[:-1] or gaps)
    return min(counts, key=lambda gap: (-counts[gap], gap), default=None)


def _doubt(
    at: Position,
    positions: list[Position],
    cadence: Position | None,
    first_row: Position | None,
    lines_lost: bool,
) -> str | None:
    following = bisect_left(positions, at)
    if following == len(positions):
        return "it lies after the last score, so its own may still come"
    if first_row is None or at < first_row:
        return "it lies before the log's first row"
    if lines_lost:
        return "its score may have been in a line that could not be read"
    if cadence is None:
        return "one score is too few to tell whether an evaluation was due"
    periods = (positions[following] - at) / cadence
    is_gap = following == 0 or positions[following] - positions[following - 1] > 1.5 * cadence
    if is_gap and round(periods) >= 1 and abs(periods - round(periods)) < 0.05:
        return "an evaluation was due there, and is missing"
    return None


def _drop_scores_of_abandoned(checkpoints: Sequence[Checkpoint], restarts: Sequence[Position], metric: Metric) -> None:
    """In a stretch that was run twice, a file older than one before it is from the earlier attempt."""
    newest: dict[str, float] = {}
    suspects = []
    for checkpoint in sorted(checkpoints, key=lambda checkpoint: checkpoint.number):
        if checkpoint.at is not None and checkpoint.at >= min(restarts) and checkpoint.role == "numbered":
            latest = newest[checkpoint.family] = max(checkpoint.mtime, newest.get(checkpoint.family, 0))
            if checkpoint.score is not None and checkpoint.mtime < latest - _MTIME_SLACK:
                suspects.append((checkpoint, badness(checkpoint.score, metric.goal)))
                checkpoint.score, checkpoint.abandoned = None, True
    best = min((badness(c.score, metric.goal) for c in checkpoints if c.score is not None), default=math.inf)
    for checkpoint, logged in suspects:
        # Copying a folder scrambles times too, so time alone never gives up the best.
        if logged <= best:
            checkpoint.doubt = "it would be the best, but by its time it is from an abandoned attempt"
