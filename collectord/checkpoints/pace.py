"""Whether saves were written in step with the log, as only the training itself writes them.

This proves a series whose names would otherwise be taken for those of separate models.
"""

from collections.abc import Sequence
from itertools import pairwise

from collectord.checkpoints.log import LoggedSeries
from collectord.series.streams import Position

# A save's number, and when it was written.
Write = tuple[Position, float]

# The last saves of three trainings may well be evenly spaced by chance.
ENOUGH = 4
# The share by which one training's pace may vary.
_JITTER = 0.25
# Files that are closer in time than this may be a copy's.
_LEAST_GAP = 2.0


def steady_end(writes: Sequence[Write]) -> Sequence[Write]:
    """The last of these, as far back as numbers and times rise together at one pace."""
    paces: list[float] = []
    for (number, time), (earlier_number, earlier_time) in pairwise(reversed(writes)):
        if number <= earlier_number or time - earlier_time < _LEAST_GAP:
            break
        pace = (time - earlier_time) / (number - earlier_number)
        slowest, fastest = (max(paces[-1], paces[0], pace), min(paces[-1], paces[0], pace)) if paces else (pace, pace)
        if slowest > (1 + _JITTER) * fastest:
            break
        paces.append(pace)
    return writes[-len(paces) - 1 :]


def units_in_step(writes: Sequence[Write], log: LoggedSeries, unit: str | None, was_series: bool) -> list[str]:
    """The log's units, or else `unit` alone, in which these keep one pace that leads on to the log's last row.

    Pruning leaves few of a series that was shown to be one, and those few must still fit.
    """
    if not writes or len(steady_end(writes)) < len(writes):
        return []
    if not was_series:
        # A copy of a log is born after its last write, which says nothing.
        is_younger = len(writes) > 1 and writes[1][1] < log.began <= log.written
        if len(writes) < ENOUGH or log.fresh_starts + 1 >= len(writes) or is_younger:
            return []
    return [own for own, logged in log.positions.items() if unit in (None, own) and _leads(writes, logged, log.written)]


def _leads(writes: Sequence[Write], logged: Sequence[Position], written: float) -> bool:
    """Whether the log has gone on since the newest by as much as the time allows."""
    (first, began), (newest, ended) = writes[0], writes[-1]
    ahead, row = logged[-1] - newest, max(logged[-1] - logged[-2], 1) if len(logged) > 1 else 1
    if ahead < -row or len(writes) == 1:
        return ahead >= -row
    period = min(later[0] - earlier[0] for earlier, later in pairwise(writes))
    due = (written - ended) * (newest - first) / (ended - began)
    return ahead - _JITTER * (abs(ahead) + period) - row <= due <= ahead + _JITTER * abs(ahead) + period + row
