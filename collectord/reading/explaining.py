"""Which of a run's files were read, and which were passed over and why."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from collectord.checkpoints.names import is_checkpoint_file, numbers_in
from collectord.checkpoints.search import MEDIA
from collectord.formats.console.reader import console
from collectord.formats.console.unread import UnreadLines, unread_lines
from collectord.formats.table import table
from collectord.logs.sniffing import dict_rules, first_records, is_surely_log, may_be_log
from collectord.logs.source import LogSource
from collectord.reading.run import sources_of
from collectord.reading.task import ReadTask
from collectord.series.records import Records
from collectord.system.disk import Disk, Folder, sniff
from collectord.text.paths import lineage, natural_key
from collectord.trackers import all_trackers, tracker_of

_MAX_DEPTH = 3
_MAX_FOLDERS = 200
_MAX_OPENED = 100
# A zip file, and a pickle.
_OF_TORCH = (b"PK\3\4", b"\x80\2")
_HEAD = 1 << 15
_CODE = re.compile(r"\.(?:py|pyc|ipynb|sh|sbatch|slurm|md|rst|html|pdf|svg|gif|lock)$")


class ReadFile(NamedTuple):
    """A log, with the number of rows that it gave to each stream."""

    path: str
    rows: dict[str, int]
    # False for one that is only searched for errors and for the signs of an end.
    is_read_for_rows: bool
    unread: UnreadLines


class PassedFile(NamedTuple):
    """A file in the run's folder that gave nothing."""

    path: str
    reason: str
    # Whether it would give rows if `logs` named it.
    has_rows: bool = False
    # Whether it may be a checkpoint that `checkpoints` could name.
    may_be_save: bool = False


class Files(NamedTuple):
    """All that a reading did with a run's files, but for its checkpoints."""

    logs: list[ReadFile]
    # Those that were read for parameters, a job's id or the like.
    others: list[str]
    passed: list[PassedFile]


def explain_files(task: ReadTask, looked_at: Collection[str], checkpoints: Collection[str]) -> Files:
    """`looked_at` are the paths that the last reading rests on."""
    with sources_of(task) as sources:
        logs = [_read_file(log, sources.records.get(log.path)) for log in sources.logs]
    disk, read, saves = Disk(task.root), {log.path for log in logs}, set(checkpoints)
    folders = [] if task.ref.detached else [task.ref.folder]
    paths = [path for folder in folders for path in _files_below(disk.folder(folder), saves, _MAX_DEPTH)]
    paths = sorted(set(paths) - read - saves, key=natural_key)
    others = [path for path in paths if path in looked_at and not may_be_log(_name(path))]
    rest = [path for path in paths if path not in others and not MEDIA.search(path) and not _CODE.search(path)]
    passed = [_passed(disk, path) for path in rest[:_MAX_OPENED]]
    return Files(logs, others, passed + [PassedFile(path, "it was not looked into") for path in rest[_MAX_OPENED:]])


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _read_file(log: LogSource, records: Records | None) -> ReadFile:
    if records is None:
        return ReadFile(log.path, {}, False, UnreadLines())
    rows = {name: len(stream.order) for name, stream in records.tables.items()}
    return ReadFile(log.path, rows, True, unread_lines(records))


def _files_below(folder: Folder, saves: Collection[str], depth: int) -> Iterator[str]:
    yield from (folder / name for name in folder.files if name[0] != "." and name != "sweep.json")
    own_folders = {name for tracker in all_trackers() for name in tracker.own_folders}
    for name in sorted(folder.folders - folder.links - own_folders) if depth else ():
        is_save = any(path in saves for path in lineage(folder / name))
        if name[0] != "." and not is_save and folder.disk.listings < _MAX_FOLDERS:
            yield from _files_below(folder.child(name), saves, depth - 1)


def _passed(disk: Disk, path: str) -> PassedFile:
    if tracker := tracker_of(path):
        return PassedFile(path, f"it is {tracker.name}'s, in a folder that is not taken for a part of this run")
    head = sniff(disk, path, _HEAD)
    if b"\0" in head and numbers_in(_name(path)) and (is_checkpoint_file(_name(path)) or head.startswith(_OF_TORCH)):
        return PassedFile(path, "it may be a checkpoint, but is not looked for there or by that name", may_be_save=True)
    if not head or b"\0" in head:
        return PassedFile(path, "it is not text, and no checkpoint that is known" if head else "it is empty")
    format = table() if path.endswith((".csv", ".tsv")) else console(rules=dict_rules())
    records = first_records(format, head)
    if any(not stream.axis.is_last_resort for stream in records.tables.values()):
        is_named = is_surely_log(_name(path)) or may_be_log(_name(path))
        why = "logs are not looked for there" if is_named else "its name is not a log's"
        return PassedFile(path, f"it has rows, but {why}", has_rows=True)
    return PassedFile(path, "no row with a step or an epoch was found at its start")
