"""Keeping the list of a sweep's runs up to date, and never taking a lost mount for an empty sweep."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from collectord.errors import CollectordError
from collectord.runs.pieces import Pieces
from collectord.store.cache import Basis, RunList
from collectord.store.salvage import has_started_runs
from collectord.store.snapshot import Snapshot
from collectord.sweep.grid import with_grid
from collectord.sweep.sweep import Sweep
from collectord.system.fingerprint import Fingerprint
from collectord.system.installed import plugins


class NoRuns(CollectordError):
    """Nothing in the folder is a run. While `fingerprint` is unchanged, there is no use in searching again."""

    def __init__(self, message: str, fingerprint: Fingerprint | None = None) -> None:
        super().__init__(message)
        self.fingerprint = fingerprint


def emptied(sweep: Sweep) -> NoRuns:
    """The error for a sweep that had runs."""
    return NoRuns(
        f"{sweep.settings.path} suddenly reads as empty, so {sweep.output} is left as it is. "
        "Is it still mounted? If the runs are really gone, collect with --no-cache."
    )


def refuse_if_emptied(sweep: Sweep, snapshot: Snapshot) -> None:
    """The cache vanishes with a mount, so then only the old sweep.json shows that runs had started."""
    is_blank = not sweep.cache.published.path and not any(run.reading.started for run in snapshot.runs.values())
    if is_blank and not sweep.may_be_emptied and has_started_runs(sweep.output):
        raise emptied(sweep)


def search(sweep: Sweep) -> RunList:
    """The runs in the sweep's folder and in its grid. Raises NoRuns if there are none."""
    from collectord.reading.discovery import discover, nothing_found

    last = sweep.cache.run_list if sweep.cache.basis == _basis(sweep) else None
    found = discover(sweep.root, sweep.settings.read_settings, last)
    found = _with_grid(found, sweep)
    if not found.refs and found.errors:
        raise NoRuns(f"no runs could be read in {sweep.settings.path}: {found.errors[0].line()}")
    if not found.refs:
        had_runs = sweep.cache.runs or sweep.snapshot.runs
        raise emptied(sweep) if had_runs else NoRuns(nothing_found(sweep.root), found.fingerprint)
    return found


def _with_grid(found: RunList, sweep: Sweep) -> RunList:
    if not sweep.settings.jobs.grid:
        return found
    # Until the first run starts, the folder holds only the jobs' outputs.
    return replace(
        found, refs=with_grid([ref for ref in found.refs if ref.folder or ref.tracked], sweep.settings.jobs, sweep.root)
    )


def list_runs(sweep: Sweep) -> RunList:
    """The runs as last found, unless that was under other settings."""
    if sweep.first_search is None and sweep.cache.basis == _basis(sweep):
        return sweep.cache.run_list
    return _search_again(sweep)


def find_runs(sweep: Sweep) -> RunList:
    """The runs that there are now. It searches only if a folder has changed."""
    known = sweep.cache.run_list
    listed = list_runs(sweep)
    if listed is not known:
        return listed
    if not listed.fingerprint.unchanged(sweep.root):
        return _search_again(sweep)
    if listed.pieces:
        from collectord.reading.joining.clues import current_clues
        from collectord.reading.joining.traces import stamps_of

        clues = current_clues(sweep.root, listed.pieces, listed.pieces.clues)
        watched = stamps_of(sweep.root, listed.pieces.watched)
        return with_pieces(sweep, replace(listed.pieces, clues=clues, watched=watched))
    return listed


def with_pieces(sweep: Sweep, pieces: Pieces) -> RunList:
    """The last search's runs, joined again if its pieces now say more."""
    from collectord.reading.joining.join import joined

    known = sweep.cache.run_list
    found = replace(known, pieces=pieces)
    is_expired = pieces.expires is not None and time.time() >= pieces.expires
    if known.pieces is None or is_expired or pieces.evidence() != known.pieces.evidence():
        refs, pieces = joined(sweep.root, pieces)
        found = _with_grid(replace(found, refs=refs, pieces=pieces), sweep)
    sweep.cache.note_search(found, _basis(sweep))
    return found


def with_arguments(sweep: Sweep, arguments: Mapping[str, tuple[str, ...]]) -> None:
    """Note what these runs' scripts were given."""
    known = sweep.cache.run_list
    sweep.cache.note_search(replace(known, arguments={**known.arguments, **arguments}), _basis(sweep))


def _search_again(sweep: Sweep) -> RunList:
    found, sweep.first_search = sweep.first_search or search(sweep), None
    if found.errors:
        # What could not be listed has not thereby gone.
        known, failed = sweep.cache.run_list.refs, {error.path for error in found.errors}
        # Nor has a run lost its record because the tracker's database cannot be read just now.
        held = [ref for ref in known if any(record.path in failed for record in ref.tracked)]
        refs = {ref.name: ref for ref in (*known, *found.refs, *held)}
        found = replace(found, refs=[refs[name] for name in sorted(refs)])
    if arguments := sweep.cache.run_list.arguments:
        found = replace(found, arguments={ref.name: arguments[ref.name] for ref in found.refs if ref.name in arguments})
    sweep.cache.note_search(found, _basis(sweep))
    return found


def _basis(sweep: Sweep) -> Basis:
    settings = sweep.settings
    return Basis(sweep.root, settings.read_settings, settings.jobs.grid, settings.jobs.name, _broken_plugins())


def _broken_plugins() -> tuple[str, ...]:
    if not plugins():
        return ()
    from collectord.reading.recognising import load_failures

    return tuple(map(str, load_failures()))
