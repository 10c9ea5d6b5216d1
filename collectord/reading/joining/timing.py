"""A guess for a job that names nothing: the folder in which the writing stopped when the job did."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from collectord.reading.joining.evidence import SCORE
from collectord.reading.joining.groups import Group
from collectord.reading.joining.places import Places
from collectord.reading.joining.readers import is_evaluation, trains
from collectord.reading.joining.traces import LAG, SKEW, Traces

# Among more, too many would end together, and looking at all their saves would be a burden.
_MAX_FOLDERS = 64
# In seconds: between a script's last write and its last line, and between the files of one save.
_EXIT = 60.0
_TOGETHER = 10.0
_RECENT = 5


class _Stop(NamedTuple):
    """The last write to a folder before a pause, or before its end."""

    place: str
    at: float
    # Whether that was with the job's last line, and not merely within the usual time between saves.
    is_close: bool


def ended_with(groups: Sequence[Group], free: Sequence[str], all_places: Places) -> dict[Group, str]:
    """For jobs that have ended. Each must fit one stop only, and be the only one that fits it."""
    if not groups or len(free) > _MAX_FOLDERS:
        return {}
    traces = all_places.traces
    places = [place for place in free if _is_worth_a_guess(place, all_places)]
    for piece in (piece for group in groups for piece in group.pieces if places):
        traces.wait_for_end(piece)
    stops = {group: [stop for place in places for stop in _stops(group, place, traces)] for group in groups}
    close = _unique({group: [stop for stop in its if stop.is_close] for group, its in stops.items()})
    taken = {stop[:2] for its in stops.values() for stop in its if stop.is_close}
    rest = {
        group: [stop for stop in its if stop[:2] not in taken]
        for group, its in stops.items()
        if not any(stop.is_close for stop in its)
    }
    homes = {
        group: place
        for group, place in (close | _unique(rest)).items()
        if time.time() >= group.modified + LAG
        and (trains(group, traces) if traces.has_saves(place) else _is_silent(group, traces))
    }
    # Without the job that wrote there last, a folder would show the state of an attempt that is past.
    current = {place for group, place in homes.items() if _times(place, traces)[-1] <= group.modified + _EXIT}
    return {group: place for group, place in homes.items() if place in current}


def _times(place: str, traces: Traces) -> list[float]:
    return traces.save_times(place) if traces.has_saves(place) else traces.event_times(place)


def _is_worth_a_guess(place: str, places: Places) -> bool:
    """A guess must not stop pruning by scores, so the folder must have none, or no checkpoint."""
    if place in places.logged:
        return bool(places.traces.event_times(place)) and not places.traces.has_saves(place)
    return places.traces.has_saves(place) and not any(map(SCORE.search, places.traces.saves_by_name(place)))


def _unique(stops: dict[Group, list[_Stop]]) -> dict[Group, str]:
    counts = Counter(stop[:2] for its in stops.values() for stop in its)
    return {group: its[0].place for group, its in stops.items() if len(its) == 1 and counts[its[0][:2]] == 1}


def _stops(group: Group, place: str, traces: Traces) -> Iterator[_Stop]:
    ended, has_saves = group.modified, traces.has_saves(place)
    times = _times(place, traces)
    before = [at for at in times if at <= ended + _EXIT]
    if not before or before[-1] < max(map(traces.began, group.pieces)) - SKEW:
        return
    last, gaps = before[-1], [b - a for a, b in pairwise(before) if b - a > _TOGETHER]
    if has_saves and not gaps:
        # Files that were all written at once are a copy.
        return
    rhythm = median(gaps[-_RECENT:]) if has_saves else 0.0
    goes_on = len(before) < len(times) and times[len(before)] <= last + 2 * rhythm
    if ended - last <= 1.5 * rhythm + _EXIT and not goes_on:
        yield _Stop(place, last, any(abs(ended - at) <= SKEW for at in before[-_RECENT:]))


def _is_silent(group: Group, traces: Traces) -> bool:
    """Rows that a folder's events do not have are another training's."""
    logs = (path for piece in group.pieces for path in piece.logs)
    return not traces.opening(logs).starts and not is_evaluation(group, traces)
