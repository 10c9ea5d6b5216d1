"""Jobs that only read a run's checkpoints, such as evaluations. Their rows must never be taken for the run's."""

from collections.abc import Sequence

from collectord.reading.joining.groups import Group
from collectord.reading.joining.traces import SKEW, Opening, Traces


def only_reads(place: str, group: Group, earlier: Sequence[Group], traces: Traces) -> bool:
    """For one that names a place without saying that it writes or resumes there. `earlier` have trained in it."""
    if not group.is_doubtful_at(place):
        return False
    is_repeat = any(map(group.repeats, earlier))
    if group.has_records and is_repeat:
        return False
    if group.has_records or not earlier:
        has_owner = bool(earlier) or traces.has_log(place)
        began = min(filter(None, map(traces.began, group.pieces)), default=0.0) if has_owner else 0.0
        return bool(began) and traces.has_saves(place) and not traces.has_saved(place, began - SKEW)
    own, first = opening_of(group, traces), opening_of(earlier[0], traces)
    if own.starts_as(first) and group.loads_from(place):
        return True
    if is_repeat and not own.starts:
        return False
    # Where neither prints a training metric, they differ only in how they speak of the folder.
    return not own.trains and (first.trains or not earlier[0].is_doubtful_at(place))


def is_evaluation(group: Group, traces: Traces) -> bool:
    """Whether it reads some run's checkpoints and trains nothing."""
    reads = any(member.named.reads_saves() for member in group.members)
    return reads and not group.has_records and not opening_of(group, traces).trains


def fresh_trainings(groups: Sequence[Group], traces: Traces) -> int:
    """How many of these jobs train from the first position that any of them has."""
    trained = [opening_of(group, traces) for group in groups if group.job and trains(group, traces)]
    first = min(trained, key=lambda opening: sorted(opening.starts.items()), default=None)
    return sum(opening.starts_as(first) for opening in trained) if first else 0


def trains(group: Group, traces: Traces) -> bool:
    """Whether it has rows of a training."""
    opening = opening_of(group, traces)
    return bool(opening.starts) and opening.trains


def opening_of(group: Group, traces: Traces) -> Opening:
    """How its outputs' rows begin."""
    return traces.opening(path for piece in group.pieces for path in piece.logs)
