"""What a training leaves on disk, for the joins that names and paths do not settle."""

import math
import os
import posixpath
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from collectord.checkpoints.search import candidates
from collectord.formats.console.reader import console
from collectord.logs.sniffing import dict_rules, first_records, has_rows, part_folder
from collectord.logs.subfolders import log_folders, logs_in
from collectord.runs.pieces import Piece
from collectord.series.names import is_held_out, is_measurement
from collectord.series.scans import is_finite
from collectord.series.streams import Position, unit_of
from collectord.system.disk import Disk, sniff
from collectord.system.origin import origin_of
from collectord.trackers.tensorboard import is_event_file
from collectord.trainers import all_signatures

# Between the clocks of two nodes, in seconds.
SKEW = 5.0
# From a job's last write to one file to its last write to another.
LAG = 600.0
_HEAD = 1 << 18

Stamps = dict[str, tuple[int, int]]


class Opening(NamedTuple):
    """How an output's rows begin."""

    # The first position in each unit. Empty if it has no rows.
    starts: dict[str, Position]
    # Whether it logs more than validation and test metrics. It may, if it is too long to tell.
    trains: bool
    # The first epoch that any row names, even one along steps.
    epoch: Position | None = None

    def starts_as(self, first: "Opening") -> bool:
        """Whether it begins where that one did. A resumed job may count its steps anew, and go on with its epochs."""
        is_later = self.epoch is not None and first.epoch is not None and self.epoch > first.epoch
        return not is_later and any(at <= first.starts.get(unit, at - 1) for unit, at in self.starts.items())


def stamps_of(root: str, paths: Iterable[str]) -> Stamps:
    """The size and time of each path that exists."""
    stamps = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(f"{root}/{path}")
            stamps[path] = status.st_size, status.st_mtime_ns
    return stamps


class Traces:
    """Looks at files only when asked. `watched` holds those whose change could give another answer."""

    def __init__(self, root: str) -> None:
        self._disk = Disk(root)
        self._saves: dict[str, Stamps] = {}
        self._openings: dict[tuple[str, ...], Opening] = {}
        self.watched: Stamps = {}
        self.expires: float | None = None

    def look_again_at(self, moment: float) -> None:
        """Have the pieces joined again then, even if nothing that is watched has changed."""
        self.expires = min(moment, self.expires or moment)

    def wait_for_end(self, piece: Piece) -> None:
        """Have them joined again once an output has gone quiet, or when a quiet one goes on."""
        quiet_from = self.last_write(piece) + LAG
        if time.time() < quiet_from < math.inf:
            self.look_again_at(quiet_from)
        else:
            self.watched |= stamps_of(self._disk.root, piece.logs)

    def has_saved(self, folder: str, since: float, until: float = math.inf) -> bool:
        """Whether a checkpoint there was written between these times."""
        saves = self._saves_in(folder)
        if any(since <= written / 1e9 <= until for _, written in saves.values()):
            return True
        self.watched |= saves | stamps_of(self._disk.root, {folder, *map(posixpath.dirname, saves)})
        return False

    def was_made(self, folder: str, since: float, until: float) -> bool:
        """Whether a folder that has no checkpoints yet last changed between these times."""
        stamps = stamps_of(self._disk.root, [folder])
        return any(since <= changed / 1e9 <= until for _, changed in stamps.values())

    def has_saves(self, folder: str) -> bool:
        """Whether there is any checkpoint."""
        return bool(self._saves_in(folder))

    def saves_by_name(self, folder: str) -> dict[str, float]:
        """When each checkpoint there was written."""
        return {posixpath.basename(path): written / 1e9 for path, (_, written) in self._saves_in(folder).items()}

    def save_times(self, folder: str) -> list[float]:
        """When its checkpoints were written, in order. The next one to appear may show that it went on."""
        saves = self._saves_in(folder)
        self.watched |= stamps_of(self._disk.root, {folder, *map(posixpath.dirname, saves)})
        return sorted(written / 1e9 for _, written in saves.values())

    def event_times(self, folder: str) -> list[float]:
        """When its event files were last written, in order. There are none if it has any other log."""
        paths = logs_in(log_folders(self._disk.folder(folder), part_folder(all_signatures())))
        stamps = stamps_of(self._disk.root, paths) if all(map(is_event_file, paths)) else {}
        return sorted(written / 1e9 for _, written in stamps.values())

    def _saves_in(self, folder: str) -> Stamps:
        if folder not in self._saves:
            self._saves[folder] = stamps_of(self._disk.root, candidates(self._disk.folder(folder)))
        return self._saves[folder]

    def has_log(self, folder: str) -> bool:
        """Whether a folder has rows of its own."""
        return has_rows(self._disk.folder(folder))

    def began(self, piece: Piece) -> float:
        """When a record or an output was begun, or 0. A file that is younger than its last write is a copy."""
        stamps = stamps_of(self._disk.root, piece.logs)
        births = [(origin_of(self._disk.absolute(path))[1], written) for path, (_, written) in stamps.items()]
        return piece.started or min((birth if birth <= written else 0 for birth, written in births), default=0) / 1e9

    def last_write(self, piece: Piece) -> float:
        """One in a database may have been written at any time."""
        folders = [self._disk.folder(record.path) for record in piece.records if not record.is_shared]
        stamps = stamps_of(self._disk.root, [*piece.logs, *(one / name for one in folders for name in one.files)])
        return max((written / 1e9 for _, written in stamps.values()), default=math.inf)

    def opening(self, logs: Iterable[str]) -> Opening:
        """Of one job's outputs. Several rules ask, and they are read once."""
        if (paths := tuple(logs)) not in self._openings:
            self._openings[paths] = self._read_opening(paths)
        return self._openings[paths]

    def _read_opening(self, logs: Iterable[str]) -> Opening:
        # By whether the rows have a training metric.
        starts: dict[bool, dict[str, Position]] = {False: {}, True: {}}
        epochs: dict[bool, list[Position]] = {False: [], True: []}
        stamps, trains = stamps_of(self._disk.root, logs), False
        for path, (size, _) in stamps.items():
            tables = first_records(console(rules=dict_rules()), sniff(self._disk, path, _HEAD)).tables
            trains |= size > _HEAD and not tables
            for stream, table in tables.items():
                if table.axis.unit != "row" and not table.axis.is_last_resort:
                    names = (f"{stream}.{column}" for column in table.columns)
                    is_training = any(is_measurement(name) and not is_held_out(name) for name in names)
                    first: Position = table.columns[table.axis.column][0]
                    starts[is_training][table.axis.unit] = min(first, starts[is_training].get(table.axis.unit, first))
                    places = filter(None, (table.axis.column, table.axis.outer))
                    firsts = (table.columns[place][0] for place in places if unit_of(place) == "epoch")
                    epochs[is_training] += filter(is_finite, firsts)
                    trains |= is_training
        if not trains:
            self.watched |= stamps
        # A last test of the best weights may call itself epoch 1.
        return Opening(starts[False] | starts[True], trains, min(epochs[True] or epochs[False], default=None))
