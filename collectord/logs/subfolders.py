"""The subfolders in which a run keeps logs of its own."""

import re
from collections.abc import Iterator

from collectord.checkpoints import words
from collectord.checkpoints.names import is_checkpoint_file, is_numbered_save, suffix_of
from collectord.checkpoints.search import STORE, holds_only_media
from collectord.logs.curves import begin_alike, first_curves
from collectord.logs.outputs import OUTPUT_FOLDER
from collectord.logs.sniffing import LAUNCH_FOLDER, is_surely_log, may_be_log
from collectord.system.disk import Folder
from collectord.trackers.tensorboard import event_files, is_event_file, opened_at

# As in `logs_2031-03-04-10-00` or `tb-20310304T1000`.
DATE = re.compile(r"[-_.]?20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_.:T]?\d\d){0,3}")

# How long a writer may hold rows back, or a script go on after its last, in seconds.
_LAG = 600.0
_MAX_COMPARED = 4


def log_folders(folder: Folder, is_part: re.Pattern[str], depth: int = 3) -> list[Folder]:
    """A run's folder, and those in it that are named for logs or for one launch."""
    names = [
        n for n in folder.folders if is_part.match(n) or LAUNCH_FOLDER.match(n) or OUTPUT_FOLDER.match(n) or n == "runs"
    ]
    inner = subfolders(folder, names + dated_log_folders(folder, is_part) if depth else [])
    return [folder, *(part for child in inner for part in log_folders(child, is_part, depth - 1))]


def subfolders(folder: Folder, names: list[str]) -> Iterator[Folder]:
    """Those of these that are no datasets."""
    return (folder.child(name) for name in sorted(names) if not holds_only_media(folder, name))


def logs_in(folders: list[Folder]) -> list[str]:
    """The paths of the files there that are, or may be, logs."""
    return [
        folder / name
        for folder in folders
        for name in folder.files
        if is_surely_log(name.removesuffix(".rank1")) or may_be_log(name)
    ]


def dated_log_folders(folder: Folder, is_part: re.Pattern[str]) -> list[str]:
    """A script may make `logs_DATE/` at each start, and save beside it. With saves of their own, they are runs."""
    names = [name for name in folder.folders if DATE.search(name) and is_part.match(DATE.sub("", name))]
    saves = _saves_in(folder) if names else []
    if not saves or (len(names) > 1 and len(set(map(_model_of, filter(is_numbered_save, saves)))) > 1):
        return []
    inner = [folder.child(name) for name in names]
    return [] if any(_saves_in(one) or any(map(STORE.match, one.folders)) for one in inner) else names


def _saves_in(folder: Folder) -> list[str]:
    places = [folder, *(folder.child(name) for name in folder.folders if STORE.match(name))]
    files = [name for one in places for name in one.files if is_checkpoint_file(name)]
    return files + [name for one in places for name in one.folders if is_numbered_save(name)]


def series_of(save: str) -> str:
    """A checkpoint's name or path, less its position and what follows that."""
    return re.sub(r"(?i)((?:epoch|step|iter|ep)\D{0,6}?)\d.*|\d+(?=\D*$)", r"\1", save)


def _model_of(save: str) -> tuple[frozenset[str], tuple[str, ...]]:
    """What tells the saves of two trainings apart, and not the parts of one save."""
    name = DATE.sub("", save.removesuffix(suffix_of(save)))
    return words.words_in(name) - words.USUAL, tuple(re.findall(r"\d+", series_of(name)))


def events_in_runs(folder: Folder, logs: list[str]) -> list[str]:
    """The event files of `runs/NAME/`, if it is the only such folder and of the same training as the run's logs."""
    runs = folder.child("runs")
    if len(runs.folders) != 1 or any(map(is_event_file, logs)):
        return []
    disk, only = folder.disk, runs.child(min(runs.folders))
    paths = event_files([only])
    if not paths or _saves_in(only) or any(is_surely_log(name) and not is_event_file(name) for name in only.files):
        return []
    last_line, last_event = (max((disk.modified(path) or 0 for path in some), default=0) for some in (logs, paths))
    if (opened_at(disk, paths[0]) or last_event) - _LAG <= last_line <= last_event + _LAG:
        return paths
    events = [first_curves(disk, path) for path in paths[-_MAX_COMPARED:]]
    own = (first_curves(disk, path) for path in sorted(logs)[:_MAX_COMPARED])
    return paths if any(begin_alike(curves, other) for curves in own for other in events) else []
