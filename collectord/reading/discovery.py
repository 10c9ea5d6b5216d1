"""Finding a sweep's runs, without reading datasets or walking a copied repository."""

import os
import re
from collections.abc import Callable, Sized
from typing import TypeVar

import msgspec

from collectord.checkpoints import names
from collectord.checkpoints.pointers import noted_paths
from collectord.checkpoints.search import DATASET_AFTER, MEDIA, REPOSITORY, STORE
from collectord.config.settings import ReadSettings
from collectord.errors import CollectordError, SettingsError
from collectord.logs.outputs import CONSOLE_NAME, OUTPUT_FOLDER, console_files
from collectord.logs.sniffing import has_logs, has_rows, is_surely_log, may_be_log
from collectord.plugin_loading import PluginError
from collectord.plugins.trainer import Trainer
from collectord.reading.joining.clues import current_clues
from collectord.reading.joining.gathering import Finds, pieces_of
from collectord.reading.joining.join import joined
from collectord.reading.last_search import unusual_runs
from collectord.reading.loose_logs import file_run, separate_runs, with_strays
from collectord.reading.parts import (
    are_its_copies,
    are_its_pieces,
    are_its_stores,
    holds_checkpoints,
    is_part_name,
    is_save_folder,
    other_runs,
)
from collectord.reading.recognising import load_failures, trainers_and_launchers
from collectord.runs.pieces import Host
from collectord.runs.run import RunRef
from collectord.store.archive_marks import is_archive
from collectord.store.cache import RunList
from collectord.system.disk import Disk, Folder
from collectord.text.messages import suggestion
from collectord.text.paths import is_within, lineage
from collectord.trackers import all_trackers, records_in

T = TypeVar("T")

MAX_DEPTH = 8
_MAX_PROBED = 8

_NEVER_RUNS = re.compile(
    r"\.|(?:__pycache__|node_modules|site-packages|datasets?|data|cache|venv|lost\+found|plots?|figures?"
    r"|figs|images|samples|configs?|cfgs|scripts|notebooks|docs|src|code|tmp|analysis|reports?)$"
)
_CODE_FOLDERS = frozenset({"code", "src", "scripts", "notebooks"})
_SCRIPT = re.compile(r"\.(?:py|sh|sbatch|slurm)$")
_CONFIG = re.compile(r"\.(?:ya?ml|json|sh|toml)$")
# Among the notes on a dataset, whose others are the paths of its empty folders.
_HAS_MEDIA = ""

NOTHING_FOUND = """no {what} found in {root}. Looked, up to {depth} folders deep, for:
{looked_for}
If the runs are there, describe them in a sweep.toml:

  [sweep]
  path = "{root}"

  [sweep.layout]
  runs = "runs/*"                 # one folder or one log file per run
  logs = "train.log"              # from here on, relative to the run
  regex = 'step (?P<step>\\d+) loss (?P<loss>\\S+)'
  axis = "step"
  total = 1000
  checkpoints = "model_*.pt"
  done_file = "DONE"
"""


def check_trainer(name: str) -> None:
    """Raise SettingsError unless the `trainer` setting may have this value."""
    known = ["auto", *trainers_and_launchers()]
    if name not in known:
        said = f"sweep.trainer must be one of {', '.join(known)}, not {name!r}.{suggestion(name, known)}"
        raise SettingsError("\n".join([said, *map(str, load_failures())]))


def nothing_found(root: str, what: str = "runs") -> str:
    """The message that says what was looked for, and how to describe runs that were missed."""
    lines = [f"  {writer.name}: {writer.looks_for}" for writer in trainers_and_launchers().values()]
    return NOTHING_FOUND.format(what=what, root=root, depth=MAX_DEPTH, looked_for="\n".join(lines))


def discover(root: str, read_settings: ReadSettings, last: RunList | None = None) -> RunList:
    """Search a sweep for its runs. The list holds for as long as its fingerprint is unchanged.

    `last` is from a search with the same settings, whose datasets are not listed again unless they have changed.
    """
    check_trainer(read_settings.trainer)
    walk = _Walk(Disk(root), read_settings)
    walk.disk.known_datasets = last.datasets if last else {}
    top = walk.disk.folder("")
    if walk.disk.errors:
        raise CollectordError(f"{root}: {walk.disk.errors[0].text}")
    refs = walk.named_in_settings(top) if read_settings.layout.runs else walk.runs_in(top, 0) or walk.runs_in_code(top)
    refs = with_strays(walk.with_pending(refs), walk.finds.strays)
    refs = _named(root, _with_plugin_failures(refs, walk.plugin_failures))
    if pieces := pieces_of(refs, walk.finds):
        known = last.pieces if last and last.pieces else pieces
        clues = current_clues(root, pieces, known.clues)
        jobs = {path: job for path, job in known.jobs.items() if path in clues}
        pieces = msgspec.structs.replace(pieces, clues=clues, jobs=jobs, rows_found=known.rows_found)
        refs, pieces = joined(root, pieces)
    if not (refs or read_settings.layout.runs or walk.disk.errors or walk.plugin_failures or load_failures()):
        refs = _named(root, walk.unusual_runs(top)) if read_settings.trainer in ("auto", "generic") else []
    # One line for each failure, however many folders it happened in.
    failures = {str(error): error.problem(path or ".") for path, error in reversed(walk.plugin_failures)}
    failures |= {str(error): error.problem(".") for error in load_failures()}
    if failures and not refs:
        raise CollectordError(f"no runs found in {root}, and {next(iter(failures))}")
    walk.disk.errors += failures.values()
    return RunList(
        refs,
        walk.disk.fingerprint(),
        tuple(walk.link_targets),
        tuple(walk.disk.errors),
        # A plug-in can be mended without a change to the folders that it was not asked about.
        {} if load_failures() else walk.disk.datasets,
        pieces,
    )


def _named(root: str, refs: list[RunRef]) -> list[RunRef]:
    """One of each name, in their order. The sweep's own folder gives its name to a run that is all of it."""
    named = [ref if ref.name else msgspec.structs.replace(ref, name=os.path.basename(root)) for ref in refs]
    unique = {ref.name: ref for ref in named}
    return [unique[name] for name in sorted(unique)]


def joined_folders(root: str) -> set[str]:
    """The folders of the runs that have pieces elsewhere. Only a folder that shows such pieces is searched."""
    top = Disk(root).folder("")
    if top.disk.errors or not (_outputs_of(top) or records_in(top)):
        return set()
    return {ref.own_path for ref in discover(root, ReadSettings()).refs if ref.joins}


def _with_plugin_failures(refs: list[RunRef], failures: list[tuple[str, PluginError]]) -> list[RunRef]:
    """A run may really be a plug-in's, if that failed on the run's folder, on one above it or on one inside it."""
    if not failures:
        return refs
    at = {path: error.problem() for path, error in failures}
    inside = {folder: problem for path, problem in at.items() for folder in (*lineage(path), "")}
    marked = []
    for ref in refs:
        above = (at[folder] for folder in (*lineage(ref.folder), "") if folder in at)
        marked.append(msgspec.structs.replace(ref, plugin_failure=next(above, inside.get(ref.folder))))
    return marked


class _Walk:
    """One search of a sweep, and what it has come across beside runs."""

    def __init__(self, disk: Disk, read_settings: ReadSettings) -> None:
        self.disk, self.layout = disk, read_settings.layout
        self.writers = [w for w in trainers_and_launchers().values() if read_settings.trainer in ("auto", w.name)]
        self.link_targets: list[str] = []
        self.finds = Finds()
        self._own_folders = {name for tracker in all_trackers() for name in tracker.own_folders}
        # Each with the folder that the plug-in was asked about.
        self.plugin_failures: list[tuple[str, PluginError]] = []
        self._followed: set[str] = set()
        # The linked folders and the possible runs that it has weighed.
        self._other_finds = 0

    def named_in_settings(self, top: Folder) -> list[RunRef]:
        refs, seen = [], set()
        paths = {path for pattern in self.layout.runs for path in top.glob(pattern)}
        for path in sorted(paths, key=lambda path: (os.path.islink(self.disk.absolute(path)), path)):
            real = self.disk.real_path(path)
            if real not in seen:
                seen.add(real)
                parent = self.disk.folder(path.rpartition("/")[0])
                is_file = path.rpartition("/")[2] in parent.files
                refs.append(file_run(parent, [path]) if is_file else RunRef(path, path))
        return refs

    def runs_in(self, folder: Folder, depth: int) -> list[RunRef]:
        if is_archive(self.disk.absolute(folder.path), folder.files):
            return []
        refs = self._claimed(folder)
        if refs is None:
            return self._unclaimed(folder, depth)
        if depth == 0 and [ref.folder for ref in refs if not ref.detached] == [""]:
            # One stray file must not make a run of a folder that is full of runs.
            others = other_runs(folder, self._runs_below(folder, depth), True)
            own = [ref.saves_folder for ref in refs if ref.saves_folder]
            apart = [other for other in others if not any(is_within(other.folder, saves) for saves in own)]
            refs = others if len(apart) > 1 else refs
        if depth == 0 or any(ref.launches for ref in refs):
            self._note_project(folder, refs)
        return refs

    def runs_in_code(self, top: Folder) -> list[RunRef]:
        """A script that is started from its own folder writes there. Beside other runs, that is a copy of the code."""
        if is_archive(self.disk.root, top.files):
            return []
        names = sorted(_CODE_FOLDERS & top.folders - top.links)
        return [ref for name in names for ref in self.runs_in(top.child(name), 1)]

    def unusual_runs(self, top: Folder) -> list[RunRef]:
        """A folder that cannot be read is no error here, since it is one that nobody asked about."""
        refs = unusual_runs(top, MAX_DEPTH, self._own_folders)
        self.disk.errors.clear()
        return refs

    def _claimed(self, folder: Folder) -> list[RunRef] | None:
        """The runs of a folder that a trainer or a launcher knows by its layout."""
        for writer in self.writers:
            if isinstance(writer, Trainer) and (refs := self._ask(writer.find, folder)) is not None:
                if any(ref.folder != folder.path or ref.detached for ref in refs):
                    for container in (folder, *map(folder.child, filter(OUTPUT_FOLDER.match, folder.folders))):
                        self._note_container(container)
                return refs
            if self._ask(writer.holds_run, folder):
                return [self._run(folder, is_sure=True)]
        return None

    def _ask(self, question: Callable[[Folder], T] | None, folder: Folder) -> T | None:
        """A plug-in that raises has said no, so that the search goes on."""
        try:
            return question(folder) if question else None
        except PluginError as error:
            self.plugin_failures.append((folder.path, error))
            return None

    def _note_project(self, folder: Folder, refs: list[RunRef]) -> None:
        """A folder that a trainer has claimed may also be where its jobs were submitted from."""
        is_shared = any(ref.launches for ref in refs)
        if is_shared or not any(ref.trainer or ref.folder == folder.path for ref in refs):
            self.finds.records += [(folder.path, record) for record in records_in(folder)]
            self.finds.strays += _outputs_of(folder)
        elif [ref.folder for ref in refs] == [folder.path] and refs[0].ids:
            self.finds.strays += [path for path in _outputs_of(folder) if os.path.dirname(path) != folder.path]

    def _unclaimed(self, folder: Folder, depth: int) -> list[RunRef]:
        is_logged = any(map(is_surely_log, folder.files)) or any(map(folder.glob, self.layout.logs))
        if depth and not is_logged and not REPOSITORY.isdisjoint(folder.files | folder.folders):
            self.disk.forget(folder.path)
            return []
        saves = holds_checkpoints(folder)
        if depth and saves and is_logged:
            return [self._run(folder, is_sure=True)]
        records = records_in(folder)
        if depth and any(record.folder == folder.path for record in records):
            return [self._run(folder, is_sure=True)]
        first_record, first_bare = len(self.finds.records), len(self.finds.bare)
        self.finds.records += [(folder.path, record) for record in records]
        below = self._runs_below(folder, depth)
        is_logged = is_logged or (not below and (bool(records) or has_logs(folder)))
        stores = saves or any(map(STORE.match, folder.folders))
        others = other_runs(folder, below, is_logged or stores)
        if depth and not is_logged and are_its_stores(folder, below, self.finds.unlogged, self.finds.bare[first_bare:]):
            return self._gathered(folder, first_bare, is_run=bool(below))
        if depth and not is_logged and are_its_copies(folder, below, self.finds.unlogged, self.finds.bare[first_bare:]):
            return self._gathered(folder, first_bare, is_run=bool(below))
        if others and not are_its_pieces(folder, others):
            self._note_container(folder)
            if not ((depth or stores) and has_rows(folder)):
                return below
            return [*below, RunRef(folder.path, folder.path)]
        if not below and not stores and (files := separate_runs(folder)):
            return files
        bare = self.finds.bare[first_bare:]
        has_saves = saves or any(os.path.dirname(p) == folder.path and STORE.match(os.path.basename(p)) for p in bare)
        if below or is_logged:
            host = Host(has_saves, is_project=not depth and any(map(_SCRIPT.search, folder.files)))
            if self._is_host(folder, below, host, self.finds.records[first_record:], len(bare) > has_saves - saves):
                return [RunRef(folder.path, folder.path)]
            del self.finds.records[first_record:]
            return [self._run(folder, is_sure=stores)]
        if saves and any(map(names.is_numbered_save, folder.files | folder.folders)):
            self.finds.unlogged.add(folder.path)
            return [self._run(folder, is_sure=stores)]
        self._note_container(folder)
        if depth and has_saves and len(bare) == has_saves - saves:
            self.finds.bare[first_bare:] = [folder.path]
        elif depth and not folder.folders - {"checkpoints"} and all(map(_CONFIG.search, folder.files)):
            self.finds.empty.append(folder.path)
        return []

    def _gathered(self, folder: Folder, first_bare: int, is_run: bool) -> list[RunRef]:
        """A folder in place of its subfolders of saves. It is a run without a log if one of them was."""
        self.finds.bare[first_bare:] = [] if is_run else [folder.path]
        if is_run:
            self.finds.unlogged.add(folder.path)
        self._note_container(folder)
        return [RunRef(folder.path, folder.path)] if is_run else []

    def _is_host(self, folder: Folder, parts: list[RunRef], host: Host, records: Sized, has_bare: bool) -> bool:
        """Note a run whose logs may be the pieces of others. True if it must stay watched for more of them."""
        logs = [folder / name for name in folder.files if is_surely_log(name) or may_be_log(name)]
        outputs = _outputs_of(folder)
        is_shared = is_part_name(folder.name) or OUTPUT_FOLDER.match(folder.name) or not folder.path or has_bare
        # A store that is still empty may be about to get a subfolder for each job.
        is_awaited = not host.has_saves and any(map(STORE.match, folder.folders))
        if (records or (outputs and (is_shared or is_awaited))) and not self._has_own_rows(folder, parts, outputs):
            self.finds.hosts[folder.path] = host, outputs
            return True
        if not folder.folders and len(logs) == len(folder.files):
            self.finds.log_folders[folder.path] = sorted(logs)
        return False

    def _has_own_rows(self, folder: Folder, parts: list[RunRef], outputs: list[str]) -> bool:
        """In a log that is no console, or in its only console if that is no job's."""
        disk = Disk(self.disk.root)
        places = [disk.folder(path) for path in (folder.path, *(ref.folder for ref in parts))]
        return any(
            has_rows(place, lambda name: (is_surely_log(name) or may_be_log(name)) and not CONSOLE_NAME.search(name))
            for place in places
        ) or (len(outputs) == 1 and has_rows(places[0]))

    def _run(self, folder: Folder, is_sure: bool) -> RunRef:
        """From here on the run has a fingerprint of its own. One that may yet turn out to hold runs stays watched."""
        if folder.path:
            self.disk.forget(folder.path, but_folders=not is_sure)
        return RunRef(folder.path, folder.path)

    def _runs_below(self, folder: Folder, depth: int) -> list[RunRef]:
        refs: list[RunRef] = []
        outputs, barren = [], 0
        for name in sorted(folder.folders) if depth < MAX_DEPTH else ():
            if _NEVER_RUNS.match(name) or self._is_trackers(folder, name) or not self._is_new(folder, name):
                continue
            if (notes := self.disk.recall("runs", folder / name, track=True)) is not None:
                self.finds.empty += filter(None, notes)
                barren += _HAS_MEDIA in notes
                if barren >= DATASET_AFTER and not refs:
                    break
                continue
            errors = len(self.disk.errors)
            child = folder.child(name)
            if len(self.disk.errors) > errors:
                # It may be a run, and then it should show as one that cannot be read.
                self.finds.empty.append(child.path)
            elif OUTPUT_FOLDER.match(name) and not child.folders:
                outputs.append(child)
            elif STORE.match(name) or is_save_folder(name):
                refs += self._runs_in_store(child, depth + 1)
            else:
                found, has_media = self._search(child, depth + 1)
                refs += found
                barren += has_media
                if barren >= DATASET_AFTER and not refs:
                    break
        for child in outputs:
            if refs:
                self._note_container(child)
            else:
                refs += self.runs_in(child, depth + 1)
        return refs

    def _is_trackers(self, folder: Folder, name: str) -> bool:
        """A sweep may be named after the tracker that it uses. Its runs then have that tracker's folder, or saves."""
        if name not in self._own_folders:
            return False
        inner = Disk(self.disk.root).folder(folder / name)
        children = map(inner.child, sorted(inner.folders - inner.links)[:_MAX_PROBED])
        if not any(name in one.folders or _is_training(one) for one in children):
            return True
        return any(is_within(record.run.path, inner.path) for record in records_in(folder))

    def _runs_in_store(self, store: Folder, depth: int) -> list[RunRef]:
        first_bare, refs = len(self.finds.bare), []
        for ref in self.runs_in(store, depth):
            if self._is_more_than_weights(ref, store):
                refs.append(ref)
            else:
                self.finds.bare.append(ref.folder)
        if is_save_folder(store.name):
            del self.finds.bare[first_bare:]
        return refs

    def _search(self, folder: Folder, depth: int) -> tuple[list[RunRef], bool]:
        """A folder's runs, and whether it has media files instead. If it gave nothing, the disk may remember so."""
        before, empty = self._count_finds(), len(self.finds.empty)
        with self.disk.searching("runs", folder.path) as search:
            refs = self.runs_in(self.disk.folder(folder.path), depth)
            has_media = not refs and any(map(MEDIA.search, folder.files))
            if not refs and self._count_finds() == before:
                search.notes = self.finds.empty[empty:] + [_HAS_MEDIA] * has_media
        return refs, has_media

    def _count_finds(self) -> int:
        """Of all that a later search would miss if it passed over the folder."""
        return self._other_finds + self.finds.count() + len(self.link_targets) + len(self.plugin_failures)

    def _is_more_than_weights(self, ref: RunRef, store: Folder) -> bool:
        """Below models/ or checkpoints/ there may be whole runs, and not only the weights of one."""
        self._other_finds += 1
        folder = Disk(self.disk.root).folder(ref.folder)
        is_inner = folder.path != store.path and not is_save_folder(folder.name)
        is_claimed = is_inner and any(self._ask(writer.holds_run, folder) for writer in self.writers)
        return bool(ref.trainer) or is_claimed or has_logs(folder) or bool(records_in(folder))

    def _is_new(self, folder: Folder, name: str) -> bool:
        """A link is followed only out of the sweep, and only once, so no run counts twice."""
        if name not in folder.links:
            return True
        self._other_finds += 1
        real, root = self.disk.real_path(folder / name), self.disk.root
        if any(os.path.commonpath([real, seen]) in (real, seen) for seen in (root, *self._followed)):
            return False
        self._followed.add(real)
        return True

    def _note_container(self, folder: Folder) -> None:
        self.finds.strays += [folder / name for name in folder.files if CONSOLE_NAME.search(name)]
        self.link_targets += [self.disk.real_path(folder / name) for name in sorted(folder.links)]
        self.link_targets += noted_paths(folder)

    def with_pending(self, refs: list[RunRef]) -> list[RunRef]:
        """An empty folder is a run that has not started, if it lies where the runs do."""
        if not self.finds.empty:
            return refs
        folders = {ref.folder for ref in refs if not ref.detached}
        places = {
            (path.count("/"), part)
            for path in folders
            for part in ("/" + path.rpartition("/")[0], path.rpartition("/")[2])
        }
        pending = [
            RunRef(path, path)
            for path in self.finds.empty
            for parent, _, name in [path.rpartition("/")]
            if {(path.count("/"), "/" + parent), (path.count("/"), name)} & places
            and "" not in folders
            and parent not in folders
            and not (is_part_name(name) or STORE.match(name) or name in ("results", "outputs", "output"))
        ]
        return refs + pending


def _is_training(folder: Folder) -> bool:
    return (holds_checkpoints(folder) or any(map(STORE.match, folder.folders))) and has_rows(folder)


def _outputs_of(folder: Folder) -> list[str]:
    """The console output in a folder, and in its subfolders for that."""
    logs = folder.child("logs" if "logs" in folder.folders else "log")
    return sorted([*console_files(folder), *(console_files(logs) if logs.files or logs.folders else ())])
