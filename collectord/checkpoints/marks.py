"""`best` or `final` in a numbered name: a copy that someone wanted, unless the script names all its saves so."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

from collectord.checkpoints import words
from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.name_groups import NameGroup
from collectord.checkpoints.pace import units_in_step
from collectord.series.metrics import badness
from collectord.series.names import Goal, goal_of, is_held_out, is_measurement
from collectord.series.points import Points
from collectord.series.streams import Position

# Up to here, 1, 2, 3 and so on may as well be folds, seeds or ranks among the best.
_MOST_FOLDS = 10


def marked_by_the_script(groups: Sequence[NameGroup], log: LoggedSeries, pruned: Collection[str]) -> list[NameGroup]:
    """The marked groups, if they are whole, in step with the log, and the run has nothing that they could be copies of.

    Renaming a save, or `cp -p`, keeps its time, so the times alone would not do.
    """
    own = [group for group in groups if group.words & words.KEPT <= words.SCRIPTS_MARKS]
    marks = own[0].name_words & words.KEPT if own else None
    if not marks or not set(pruned) <= {group.template for group in own}:
        return []
    are_alike = all(group.words & words.KEPT == group.name_words & words.KEPT == marks for group in own)
    return own if are_alike and all(_is_series(group, log, group.template in pruned) for group in own) else []


def _is_series(group: NameGroup, log: LoggedSeries, was_series: bool) -> bool:
    numbers = list(group.times)
    if len({(member.number, member.piece) for member in group.members}) < len(group.members):
        return False
    units = units_in_step(list(group.times.items()), log, group.unit, was_series)
    if was_series:
        return bool(units)
    if group.unit != "epoch" and numbers[-1] <= min(len(numbers), _MOST_FOLDS):
        return False
    return any(
        _is_periodic(numbers, log.positions[unit][-1]) or offsets_by_records(numbers, log, unit) for unit in units
    )


def _is_periodic(numbers: Sequence[Position], end: Position) -> bool:
    """One in every period, from the training's start to its end."""
    gaps = {later - earlier for earlier, later in pairwise(numbers)}
    return len(gaps) == 1 and max(numbers[0], end - numbers[-1]) <= min(gaps)


def offsets_by_records(numbers: Sequence[Position], log: LoggedSeries, unit: str) -> set[int]:
    """What may be added to the numbers to have one at each new best of a held-out measure, and no other."""
    offsets = set()
    for stream, column in log.columns:
        name = f"{stream}.{column}"
        if (
            log.streams[stream].axis.unit == unit
            and is_held_out(name)
            and is_measurement(name)
            and (goal := goal_of(name))
        ):
            sure, possible = _records(log.points(stream, column).points, goal)
            offsets |= {offset for offset in (0, -1, 1) if sure <= {n + offset for n in numbers} <= possible}
    return offsets


def _records(points: Points, goal: Goal) -> tuple[set[Position], set[Position]]:
    """Where it was better than ever, and where it may have been: rounding makes a tie of some."""
    best, sure, possible = math.inf, set(), set()
    for at, value in points:
        if math.isfinite(value) and (bad := badness(value, goal)) <= best:
            possible.add(at)
            if bad < best:
                sure.add(at)
            best = bad
    return sure, possible
