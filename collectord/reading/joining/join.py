"""From a search's pieces to the sweep's runs."""

import posixpath
from collections.abc import Collection, Sequence, Set

from msgspec.structs import replace

from collectord.checkpoints.search import STORE
from collectord.reading.joining.evidence import Fit
from collectord.reading.joining.gathering import is_kind
from collectord.reading.joining.groups import Group, Member, groups_of
from collectord.reading.joining.places import Places
from collectord.reading.joining.readers import fresh_trainings, is_evaluation, trains
from collectord.reading.joining.sharing import owners_of
from collectord.reading.joining.timing import ended_with
from collectord.reading.joining.traces import Traces
from collectord.runs.pieces import Host, Pieces
from collectord.runs.run import RunRef
from collectord.text.paths import is_within, lineage, natural_key
from collectord.text.problems import Problem

_MAX_LISTED = 3
_MAX_WEIGHED = 8
_ADRIFT = "it does not name the folder of its checkpoints. To join them, have the job print `Saving to FOLDER`"


def joined(root: str, pieces: Pieces) -> tuple[list[RunRef], Pieces]:
    """The runs, in the order of their names, and the pieces with what to watch. Each ends up in one run at most."""
    refs = {ref.name: ref for ref in pieces.refs}
    unborn = [RunRef(path, path) for path in (*pieces.bare, *pieces.empty) if path not in refs]
    places = Places(root, [*(ref for ref in pieces.refs if not ref.detached), *unborn], pieces)
    groups = groups_of(root, pieces, places)
    homes = _homes(groups, pieces)
    _keep_shared_stores_apart(groups, homes)
    hosted: dict[str, list[Group]] = {}
    for group in groups:
        for name in {piece.host for piece in group.pieces if piece.host}:
            hosted.setdefault(name, []).append(group)
    gone = {name for name, its in hosted.items() if _dissolves(refs[name], pieces.hosts[name], its, homes)}
    claimed = set(homes.values())
    unclaimed = [path for path in pieces.unlogged if path not in claimed and not is_kind(posixpath.basename(path))]
    gone |= {
        name for name, its in hosted.items() if _hides_trainings(pieces.hosts[name], its, unclaimed, places.traces)
    }
    staying = pieces.hosts.keys() - gone
    timed = _by_timing(groups, claimed | staying, staying, places)
    homes |= timed
    rivals: dict[str, list[Group]] = {}
    for group in groups:
        if host := next((piece.host for piece in group.pieces if piece.host in staying), None):
            refs[host] = _with(refs[host], group.members)
        elif group in homes:
            rivals.setdefault(homes[group], []).append(group)
    taken = {group for group in groups if any(piece.host in staying for piece in group.pieces)}
    for place, competing in rivals.items():
        owners = owners_of(place, competing, places)
        if owners.groups:
            ref = _with(refs.get(place) or places.refs[place], [m for group in owners.groups for m in group.members])
            is_alone = place in places.unlogged and all(group.is_guess for group in owners.groups)
            doubt = _guessed(owners.doubt, is_alone) if owners.doubt else None
            refs[place] = replace(ref, doubt=doubt, has_only_guesses=is_alone)
            taken.update(owners.groups)
    for name in gone:
        # What it had in its subfolders stays in sight.
        inside = [path for path in pieces.bare if not refs[name].detached and _lies_in(path, refs[name].folder)]
        refs |= {path: RunRef(path, path) for path in inside if path not in refs}
        del refs[name]
    # Where outputs are joined by their rows or their times, one that is left over may still be of a run that is shown.
    named = (group for group in taken if group not in timed and group.strengths_at(homes.get(group, "")) != {"rows"})
    busy = {piece.holder for group in named for piece in group.pieces if piece.is_output and piece.host not in staying}
    _note_adrift([group for group in groups if unclaimed and group not in taken], places.traces)
    for group in groups:
        _say_why(group, refs, staying)
        if group not in taken and _is_a_run(group, busy, places.traces):
            ref = _alone(group, refs)
            refs[ref.name] = ref
    traces, rows_found = places.traces, places.same_rows.found
    pieces = replace(pieces, watched=traces.watched, expires=traces.expires, rows_found=rows_found)
    return [refs[name] for name in sorted(refs)], pieces


def _lies_in(path: str, folder: str) -> bool:
    return not folder or is_within(path, folder)


def _homes(groups: list[Group], pieces: Pieces) -> dict[Group, str]:
    """The one place that each group fits, if there is one. A folder of logs that it also writes to goes with it."""
    log_folders = {piece.name: group for group in groups for piece in group.pieces if piece.name == piece.holder}
    empty, homes = set(pieces.empty), {}
    for group in groups:
        fits = group.fits
        real = fits - log_folders.keys() - empty
        best = real or fits - empty or fits
        if len(best) > 1 and group.is_guess:
            continue
        if len(best) > 1:
            listed = sorted(best, key=natural_key)
            names = ", ".join(listed[:_MAX_LISTED]) + ", …" * (len(listed) > _MAX_LISTED)
            group.refusals.append(f"it fits {len(best)} folders ({names}), so it is joined to none")
        elif best:
            (homes[group],) = best
            for name in fits & log_folders.keys() if real and not group.is_guess else ():
                if not (folder := log_folders[name]).fits:
                    folder.members[0].tie = f"is written by the same job, as {group.members[0].label} says"
                    homes[folder] = homes[group]
    # What fits a folder of logs goes where that goes.
    return {group: homes.get(log_folders.get(home, group), home) for group, home in homes.items()}


def _by_timing(groups: Sequence[Group], claimed: Set[str], staying: Set[str], places: Places) -> dict[Group, str]:
    """For the jobs that fit nothing, among the folders that nothing fits."""
    adrift = [
        group
        for group in groups
        if group.job and not (group.fits or group.has_records or group.refusals)
        if not any(piece.host in staying or piece.holder == piece.name for piece in group.pieces)
    ]
    inner = {place for place in places.unlogged if not staying.isdisjoint(lineage(place))}
    free = sorted((places.unlogged | places.logged.keys()) - claimed - inner)
    homes = ended_with(adrift, free, places)
    for group, place in homes.items():
        group.members[0].fit = Fit(frozenset([place]), "ended when the writing to its folder did", "guess")
    return homes


def _keep_shared_stores_apart(groups: Sequence[Group], homes: dict[Group, str]) -> None:
    """An array's tasks run one script. If one names `checkpoints/` and the others no folder, it is theirs too."""
    homeless = {group.job.partition("_")[0] for group in groups if "_" in group.job and not group.fits}
    for group, place in list(homes.items()):
        if "_" in group.job and group.job.partition("_")[0] in homeless and all(map(is_kind, place.split("/"))):
            group.refusals.append(f"the other tasks of its array may write to {place} too, so none is joined to it")
            del homes[group]


def _dissolves(ref: RunRef, host: Host, groups: Sequence[Group], homes: dict[Group, str]) -> bool:
    """Whether its pieces show that it is no run of its own."""
    places = {homes[group] for group in groups if group in homes} - {ref.name}
    named = {place for place in places if not STORE.match(posixpath.basename(place))}
    tracked = sum(group.has_records for group in groups)
    if ref.detached:
        return bool(places or tracked)
    if len(named) > 1 or (tracked > 1 and (host.is_project or not host.has_saves)):
        return True
    is_outside = any(not _lies_in(place, ref.folder) for place in places)
    return (is_outside and not host.has_saves) or (bool(named) and host.is_project)


def _hides_trainings(host: Host, groups: Sequence[Group], unclaimed: Sequence[str], traces: Traces) -> bool:
    """Several jobs that each begin a training, beside several folders of saves, are not the attempts of one run."""
    if not host.is_project or host.has_saves:
        return False
    return (
        sum(map(traces.has_saves, unclaimed[:_MAX_WEIGHED])) > 1 and fresh_trainings(groups[:_MAX_WEIGHED], traces) > 1
    )


def _note_adrift(groups: Sequence[Group], traces: Traces) -> None:
    """Where saves have no log, jobs that train and name no folder are likely theirs. A few speak for all of them."""
    adrift = [group for group in groups if group.job and not (group.fits or group.has_records or group.refusals)]
    if any(trains(group, traces) for group in adrift[:_MAX_WEIGHED]):
        for group in (group for group in adrift if not is_evaluation(group, traces)):
            group.refusals.append(_ADRIFT)


def _with(ref: RunRef, members: Sequence[Member]) -> RunRef:
    members = sorted(members, key=lambda member: (member.piece.started, natural_key(member.piece.name)))
    outside = [member for member in members if member.piece.host != ref.name]
    said = [
        f"{member.label} {evidence}"
        for member in outside
        if (evidence := member.fit.evidence if member.fit and ref.name in member.fit.places else member.tie)
    ]
    return replace(
        ref,
        outputs=tuple(dict.fromkeys((*ref.outputs, *(path for member in outside for path in member.piece.logs)))),
        tracked=(*ref.tracked, *(record for member in members for record in member.piece.records)),
        job=max((ref.job, *(member.piece.job for member in members)), key=natural_key),
        joins=(*ref.joins, *said),
    )


def _guessed(why: str, has_only_guesses: bool) -> Problem:
    so = "no checkpoint is removed by its rows" if has_only_guesses else "no checkpoint is removed"
    return Problem("guessed_join", "", f"its pieces are joined on a guess, so {so}: {why}")


def _say_why(group: Group, refs: dict[str, RunRef], staying: Collection[str]) -> None:
    """On the runs that it might have been a part of."""
    hosts = {piece.host for piece in group.pieces if piece.host and piece.host in staying}
    for name in (group.fits | hosts) & refs.keys() if group.refusals else ():
        refs[name] = replace(refs[name], problems=(*refs[name].problems, *_problems(group))[:_MAX_LISTED])


def _problems(group: Group) -> list[Problem]:
    return [Problem("unjoined", "", f"{group.members[0].label}: {why}") for why in group.refusals]


def _is_a_run(group: Group, busy: Collection[str], traces: Traces) -> bool:
    """A stray output may be a launcher's. It is a run where it lies among the outputs of runs, or fits a folder."""
    is_job = any(piece.host or (piece.job and (group.refusals or piece.holder in busy)) for piece in group.pieces)
    return group.has_records or (is_job and (bool(group.refusals) or not is_evaluation(group, traces)))


def _alone(group: Group, taken: Collection[str]) -> RunRef:
    """Named after its tracker's record, or else after its output."""
    first = min(group.pieces, key=lambda piece: (not piece.names, not piece.records, piece.started))
    folder = next((piece.folder for piece in group.pieces if piece.folder is not None), None)
    name = first.name
    while name in taken:
        name += "-" + (first.ids[0][:8] if first.records and first.ids else "2")
    ref = RunRef(name, first.holder if folder is None else folder, detached=folder is None)
    return replace(_with(ref, group.members), problems=tuple(_problems(group)))
