"""One run's place on disk, and the looking at its checkpoints."""

import os
import stat
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from collectord.checkpoints.folders import Contents, contents, identity_of, inspect_folder
from collectord.checkpoints.structure import Finding, broken, inspect_file
from collectord.config.settings import Layout
from collectord.core.runs import Checkpoint, Role, RunRef
from collectord.core.series import Position
from collectord.system.disk import Disk, Folder

_SNIFF_BYTES = 1 << 16


class Site:
    def __init__(self, disk: Disk, ref: RunRef, layout: Layout, known: Mapping[str, Checkpoint]) -> None:
        """`known` holds the last reading's checkpoints, which are not opened again while they are unchanged."""
        self.disk, self.ref, self.layout = disk, ref, layout
        self.statuses: dict[str, os.stat_result] = {}
        self.contents: dict[str, Contents] = {}
        # What a trainer found while listing logs, and needs again to describe the run.
        self.noted: dict[str, Any] = {}
        # What a trainer wants back at the next reading, to save itself work. Plain values only.
        self.remembered: dict[str, Any] = {}
        self._known = known
        self._real_folders: dict[str, str] = {"": disk.root}
        self._heads: dict[str, bytes] = {}

    @cached_property
    def folder(self) -> Folder:
        return Folder(self.disk, self.ref.folder) if self.ref.detached else self.disk.folder(self.ref.folder)

    def head(self, path: str) -> bytes:
        """The start of a log, to tell who wrote it."""
        if path not in self._heads:
            self._heads[path] = sniff(self.disk, path, _SNIFF_BYTES)
        return self._heads[path]

    def checkpoint(
        self,
        path: str,
        role: Role,
        family: str = "",
        number: Position = 0,
        at: Position | None = None,
        resumable: bool = True,
        required: Sequence[str] = (),
    ) -> list[Checkpoint]:
        """The checkpoint at a path, if there is one. `required` names what is written last into a folder."""
        absolute = self.disk.absolute(path)
        try:
            own = os.lstat(absolute)
            checkpoint = Checkpoint(path, role, identity_of(own), family, number, at, device=own.st_dev)
            finding = self._look(checkpoint, absolute, own, required)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.disk.fail(path, error)
            return []
        checkpoint.health, checkpoint.flaw, checkpoint.slimmed = finding
        checkpoint.resumable = resumable and not finding.slimmed
        self.disk.last_write = max(self.disk.last_write, checkpoint.mtime)
        if finding.health != "whole" or role != "numbered":
            self.watch(checkpoint)
        return [checkpoint]

    def watch(self, checkpoint: Checkpoint) -> None:
        """Make a checkpoint a witness. Only those that may be rewritten in place are worth a `stat` each pass."""
        self.disk.witness(checkpoint.path, self.statuses.get(checkpoint.path))
        if checkpoint.health != "whole":
            for name, status in list(self.contents.get(checkpoint.path, {}).items())[:32]:
                self.disk.witness(f"{checkpoint.path}/{name}", status)

    def _look(self, checkpoint: Checkpoint, absolute: str, own: os.stat_result, required: Sequence[str]) -> Finding:
        parent, _, name = checkpoint.path.rpartition("/")
        checkpoint.is_link = stat.S_ISLNK(own.st_mode)
        real = os.path.realpath(absolute) if checkpoint.is_link else f"{self._real_folder(parent)}/{name}"
        checkpoint.real = None if real == absolute else real
        if checkpoint.is_link and not os.path.exists(absolute):
            return broken("it is a link to nothing")
        status = self.statuses[checkpoint.path] = os.stat(absolute) if checkpoint.is_link else own
        files = None
        if stat.S_ISDIR(status.st_mode):
            files = self.contents[checkpoint.path] = contents(absolute)
        if files is not None and not checkpoint.is_link:
            checkpoint.is_folder, checkpoint.identity = True, identity_of(own, files)
            checkpoint.shared_bytes = sum(file.st_size for file in files.values() if file.st_nlink > 1)
        elif files is None:
            checkpoint.hard_links = own.st_nlink
        known = self._known.get(checkpoint.path)
        if known and known.identity == checkpoint.identity and known.health == "whole" and not checkpoint.is_link:
            return Finding(slimmed=known.slimmed)
        try:
            return inspect_file(absolute) if files is None else inspect_folder(absolute, files, required)
        except FileNotFoundError:
            return broken("a part of it has vanished")
        except OSError as error:
            self.disk.fail(checkpoint.path, error)
            return Finding("unreadable", error.strerror)

    def _real_folder(self, path: str) -> str:
        if path not in self._real_folders:
            parent, _, name = path.rpartition("/")
            joined = f"{self._real_folder(parent)}/{name}"
            self._real_folders[path] = os.path.realpath(joined) if name == ".." or os.path.islink(joined) else joined
        return self._real_folders[path]


def sniff(disk: Disk, path: str, size: int) -> bytes:
    """The start of a file as UTF-8, even if it is gzipped or UTF-16."""
    head = disk.head(path, size) or b""
    if head.startswith(b"\x1f\x8b"):
        import zlib

        try:
            head = zlib.decompressobj(wbits=31).decompress(head, size)
        except zlib.error:
            return b""
    return head.decode("utf-16", "replace").encode() if head[:2] in (b"\xff\xfe", b"\xfe\xff") else head
