"""Of several trainings that fit one folder, which of them it is the run of."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from collectord.logs.subfolders import DATE
from collectord.reading.joining.groups import Group
from collectord.reading.joining.places import Places
from collectord.reading.joining.readers import is_evaluation, only_reads, opening_of, trains
from collectord.reading.joining.traces import LAG, SKEW, Traces
from collectord.text.paths import natural_key


class Owners(NamedTuple):
    """The attempts of the run in a folder, and why they may not be the only ones that wrote its checkpoints."""

    groups: Sequence[Group]
    doubt: str | None = None


def owners_of(place: str, rivals: Sequence[Group], places: Places) -> Owners:
    """Trainings in one folder are separate runs unless one resumes the other. Each that is left out is told why."""
    traces, guesses = places.traces, [group for group in rivals if group.is_guess]
    rivals = [group for group in rivals if not group.is_guess] or rivals
    by_chance = [group for group in rivals if group.strengths_at(place) - {"guess"} == {"chance"}]
    rivals = _writers(place, [group for group in rivals if group not in by_chance] or rivals, places)
    if not rivals:
        return Owners(())
    fresh = [group for group in rivals if not group.loads_from(place)]
    may_be_twins = rivals[0] in by_chance or any("rows" in group.strengths_at(place) for group in fresh)
    if _are_side_by_side(place, fresh, places) or (may_be_twins and _overlap(fresh, traces)):
        for group in rivals:
            group.refusals.append(f"{len(fresh)} trainings write to {place}, so none is joined to it")
        return Owners(())
    tracked = [group for group in rivals if group.has_records]
    while len(tracked) > 1 and _has_yet_to_take_over(place, tracked[-1], tracked[-2], traces):
        rivals.remove(tracked.pop())
    first = len(tracked) - 1
    while first > 0 and _continues(place, tracked[first], tracked[first - 1]):
        first -= 1
    earlier, doubt = tracked[: max(first, 0)], None
    for group in earlier:
        group.refusals.append(f"a later training has taken over {place}")
        if not 0 < group.modified <= tracked[first].started:
            doubt = f"{group.members[0].label} may have written there at the same time"
    owners = [group for group in rivals if group not in earlier]
    if owners[0].is_guess:
        return Owners(owners, _guess_of(owners[0]))
    doubt = doubt or _may_still_part(place, owners)
    before = [group for group in guesses if _came_before(group, owners[0], place, traces)]
    scoring = (_guess_of(group) for group in before if _could_score(group, owners[0], place, traces))
    return Owners([*before, *owners], doubt or next(scoring, None))


def _may_still_part(place: str, owners: Sequence[Group]) -> str | None:
    """Two jobs with one seed have the same rows at first. Without birth times, only waiting shows that both run."""
    live = [group for group in owners if time.time() < group.modified + LAG]
    twins = [group.members[0].label for group in live if len(live) > 1 and "rows" in group.strengths_at(place)]
    return f"{twins[0]} has its rows, and another of its jobs may be running too" if twins else None


def _guess_of(group: Group) -> str:
    return next(f"{member.label} {member.fit.evidence}" for member in group.members if member.fit)


def _came_before(group: Group, first: Group, place: str, traces: Traces) -> bool:
    """Whether a job that only names the folder may be an attempt before the first one that is sure."""
    array, _, task = group.job.partition("_")
    if group.has_records or group.fits != {place} or not group.job or (task and first.job.startswith(f"{array}_")):
        return False
    began = min(filter(None, map(traces.began, first.pieces)), default=first.modified)
    is_earlier = natural_key(group.job) < natural_key(first.job) and group.modified <= began + SKEW
    is_same_model = not group.series_in(place) or not group.series_in(place).isdisjoint(first.series_in(place))
    return is_earlier and is_same_model and not is_evaluation(group, traces)


def _could_score(group: Group, first: Group, place: str, traces: Traces) -> bool:
    """Its rows count for nothing if the next attempt began anew, and every save is from then on."""
    own = opening_of(group, traces)
    is_undone = opening_of(first, traces).starts_as(own) and not traces.has_saved(place, 0, group.modified + SKEW)
    return bool(own.starts) and not is_undone


def _writers(place: str, rivals: Sequence[Group], places: Places) -> list[Group]:
    """In the order in which they began. One that is sure of the folder may be the first, whenever it came."""
    writers: list[Group] = []
    for group in sorted(
        rivals, key=lambda group: (group.is_doubtful_at(place), natural_key(group.job), group.modified)
    ):
        if not only_reads(place, group, writers, places.traces) or _trained_earlier(place, group, writers, places):
            writers.append(group)
    return sorted(writers, key=lambda group: (group.started or group.modified, natural_key(group.job)))


def _trained_earlier(place: str, group: Group, writers: Sequence[Group], places: Places) -> bool:
    """A later job with rows in the folder's log may still be a probe that logs where it loads from."""
    is_first = all(natural_key(group.job) < natural_key(other.job) for other in writers)
    is_loading = any(member.named.loads_save_in(place) for member in group.members)
    return is_first and not is_loading and _is_in_its_log(place, group, places) and trains(group, places.traces)


def _is_in_its_log(place: str, group: Group, places: Places) -> bool:
    return any(places.same_rows.place_of(piece) == place for piece in group.pieces)


def _has_yet_to_take_over(place: str, later: Group, earlier: Group, traces: Traces) -> bool:
    """Until another training saves there, the checkpoints are the earlier one's."""
    is_other = bool(later.started) and not _continues(place, later, earlier)
    return is_other and traces.has_saves(place) and not traces.has_saved(place, later.started - SKEW)


def _overlap(groups: Sequence[Group], traces: Traces) -> bool:
    """Whether any two ran at the same time."""
    spans = sorted((max(map(traces.began, one.pieces)), min(map(traces.last_write, one.pieces))) for one in groups)
    return any(0 < began < ended - SKEW < math.inf for (_, ended), (began, _) in pairwise(spans))


def _are_side_by_side(place: str, groups: Sequence[Group], places: Places) -> bool:
    """The tasks of one array are, and so are trainings that give their checkpoints other names."""
    arrays = Counter(job.partition("_")[0] for job in {group.job for group in groups} if "_" in job)
    series = {frozenset(names) for group in groups if (names := group.series_in(place))}
    if _any_disjoint(series) and place in places.logged and not _overlap(groups, places.traces):
        # Each start may put its date into the names. Without a log in common, so may each of several trainings.
        undated = {frozenset(DATE.sub("", name) for name in names) for names in series}
        series = undated if all(_is_in_its_log(place, group, places) for group in groups) else series
    return any(count > 1 for count in arrays.values()) or _any_disjoint(series)


def _any_disjoint(series: set[frozenset[str]]) -> bool:
    return any(a.isdisjoint(b) for a, b in combinations(series, 2))


def _continues(place: str, later: Group, earlier: Group) -> bool:
    """A folder that is named for a run is that run's, however often it is started."""
    names = [{name for piece in group.pieces if piece.records for name in piece.names} for group in (later, earlier)]
    is_namesake = any(f"/{place}".endswith(f"/{name}") for name in names[0] & names[1])
    is_same_job = bool(later.job) and later.job == earlier.job
    return later.loads_from(place) or is_namesake or is_same_job or later.repeats(earlier)
