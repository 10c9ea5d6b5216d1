"""The only code that removes, replaces or restores a checkpoint.

Every step is one rename, announced in the journal beforehand, so a crash leaves each checkpoint in its
place or in the trash. Folders are opened without following links, so a planted link redirects nothing.
"""

import errno
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from collectord.checkpoints.folders import contents, identify, identity_of
from collectord.core.errors import CollectordError
from collectord.retention.guards import is_within
from collectord.retention.plan import Storage
from collectord.retention.saves import Checkpoint, Identity
from collectord.store.atomic import NO_SPACE, WriteError
from collectord.store.journal import TRASH, Journal, Record
from collectord.store.state import StateFolder

BESIDE = ".collectord-trash"
# A folder gets this ending before it is taken apart, so that half of one is never restored.
_GONE = ".gone"
_FOLDER_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class Changed(CollectordError):
    """What is on disk is not what the plan was made for."""


@contextmanager
def _opened(folder: str, create: bool = False) -> Iterator[int]:
    """A real path, entered one name at a time."""
    descriptor = os.open("/", _FOLDER_FLAGS)
    try:
        for name in filter(None, folder.split("/")):
            try:
                inner = os.open(name, _FOLDER_FLAGS, dir_fd=descriptor)
            except FileNotFoundError:
                if not create:
                    raise
                os.mkdir(name, 0o700, dir_fd=descriptor)
                inner = os.open(name, _FOLDER_FLAGS, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def storage_at(path: str) -> Storage:
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode):
        return Storage(
            status.st_dev,
            status.st_ino,
            0 if stat.S_ISLNK(status.st_mode) else status.st_size,
            status.st_nlink,
        )
    files = contents(path)
    shared = sum(file.st_size for file in files.values() if file.st_nlink > 1)
    return Storage(status.st_dev, status.st_ino, identity_of(status, files).size, 1, shared)


def _freed_by_removing(path: str) -> int:
    storage = storage_at(path)
    return storage.size - storage.shared if storage.names == 1 else 0


class Trash:
    def __init__(self, state: StateFolder, allow: Sequence[str] = ()) -> None:
        self.journal = Journal(state)
        self._root, self._places = state.root, (state.root, *allow)
        self._own = os.path.join(os.path.realpath(state.path), TRASH)
        self._batch = self._next_id = self.journal.next_id

    def _folder_of(self, record: Record) -> str:
        return record.folder or os.path.normpath(os.path.join(self._root, os.path.dirname(record.path)))

    def _trash_of(self, record: Record) -> str:
        return os.path.join(self._folder_of(record), BESIDE) if record.beside else self._own

    def path_of(self, record: Record) -> str:
        return os.path.join(self._trash_of(record), record.name)

    def items(self) -> list[Record]:
        """What is in the trash now, oldest first."""
        closed = {record.id for record in self.journal.records if record.op in ("purge", "delete")}
        moved = {
            record.id: record
            for record in self.journal.records
            if record.op in ("trash", "slim") and record.id not in closed
        }
        names = {folder: self._names(folder) for folder in set(map(self._trash_of, moved.values()))}
        return [record for record in moved.values() if record.name in names[self._trash_of(record)]]

    @staticmethod
    def _names(folder: str) -> set[str]:
        return set(os.listdir(folder)) if os.path.isdir(folder) and not os.path.islink(folder) else set()

    def strays(self) -> list[str]:
        """Files in the trash that the journal does not know. They are never touched."""
        known = {record.name for record in self.journal.records}
        return sorted(name for name in self._names(self._own) - known if not name.endswith(_GONE))

    def announce(self, run: str, path: str, size: int, reason: str, for_good: bool = False) -> Record:
        """The record for a removal, not yet written."""
        lexical = os.path.normpath(os.path.join(self._root, os.path.dirname(path)))
        folder = os.path.realpath(os.path.join(self._root, os.path.dirname(path)))
        if not any(is_within(folder, place) for place in self._places):
            raise Changed("it now lies outside the sweep")
        identifier, self._next_id = self._next_id, self._next_id + 1
        return Record(
            "delete" if for_good else "trash",
            identifier,
            time.time(),
            run,
            path,
            size,
            reason,
            self._batch,
            name=f"{identifier}-{secrets.token_hex(3)}-{os.path.basename(path)[-48:]}",
            folder="" if folder == lexical else folder,
            beside=os.stat(folder).st_dev != os.stat(os.path.dirname(self._own)).st_dev,
        )

    def write(self, records: Sequence[Record]) -> bool:
        """False if the journal is full and these records may wait, because their removals will free space."""
        try:
            self.journal.append(records)
        except WriteError as error:
            if not error.no_space or any(record.op not in ("delete", "purge") for record in records):
                raise
            return False
        return True

    def check(self, checkpoint: Checkpoint) -> None:
        try:
            is_same = identify(os.path.join(self._root, checkpoint.path)) == checkpoint.identity
        except FileNotFoundError:
            raise Changed(f"{checkpoint.path} has vanished") from None
        if not is_same:
            raise Changed(f"{checkpoint.path} has changed since it was read")

    def remove(self, record: Record, identity: Identity) -> int:
        """Carry out a record that has been written. Returns the bytes that are freed now."""
        folder, name = self._folder_of(record), os.path.basename(record.path)
        with _opened(folder) as source:
            status = os.lstat(name, dir_fd=source)
            if status.st_ino != identity.inode or identify(os.path.join(folder, name)) != identity:
                raise Changed(f"{record.path} has changed since it was read")
            if record.op == "trash":
                self._move_in(record, source, name)
                return 0
            freed = _freed_by_removing(os.path.join(folder, name))
            if not stat.S_ISDIR(status.st_mode):
                os.unlink(name, dir_fd=source)
                return freed
            try:
                with _opened(self._own, create=True) as trash:
                    os.rename(name, record.name + _GONE, src_dir_fd=source, dst_dir_fd=trash)
                place, gone = self._own, record.name + _GONE
            except OSError:
                place, gone = folder, f".{record.name}{_GONE}"
                os.rename(name, gone, src_dir_fd=source, dst_dir_fd=source)
        with _opened(place) as holder:
            shutil.rmtree(gone, dir_fd=holder)
        return freed

    def _move_in(self, record: Record, source: int, name: str) -> None:
        try:
            with _opened(self._trash_of(record), create=True) as trash:
                os.rename(name, record.name, src_dir_fd=source, dst_dir_fd=trash)
        except OSError as error:
            # A bind mount or a project quota divides one device. A checkpoint is never copied.
            if error.errno != errno.EXDEV or record.beside:
                raise
            record = msgspec.structs.replace(record, beside=True)
            self.journal.append([record])
            self._move_in(record, source, name)

    def purge(self, record: Record, reason: str) -> int:
        """Empty one item from the trash. Returns the bytes that are freed."""
        freed = _freed_by_removing(self.path_of(record))
        with _opened(self._trash_of(record)) as trash:
            if stat.S_ISDIR(os.lstat(record.name, dir_fd=trash).st_mode):
                os.rename(record.name, record.name + _GONE, src_dir_fd=trash, dst_dir_fd=trash)
                shutil.rmtree(record.name + _GONE, dir_fd=trash)
            else:
                os.unlink(record.name, dir_fd=trash)
        self.write([Record("purge", record.id, time.time(), record.run, record.path, record.size, reason)])
        return freed

    def tidy(self) -> None:
        """Finish what a busy folder or a crash left half removed, and set the journal's space aside again."""
        for folder in {
            self._own,
            *(self._trash_of(record) for record in self.journal.records if record.beside),
        }:
            for name in self._names(folder):
                if name.endswith(_GONE):
                    with suppress(OSError), _opened(folder) as trash:
                        shutil.rmtree(name, dir_fd=trash)
        with suppress(WriteError):
            self.journal.reserve(self.items())

    def swap_in(self, run: str, checkpoint: Checkpoint, draft: str) -> None:
        """Put a slimmed file, which lies beside the original, in its place, and the original in the trash."""
        record = self.announce(run, checkpoint.path, checkpoint.size, "slimmed")
        name = os.path.basename(checkpoint.path)
        with _opened(self._folder_of(record)) as folder:
            status = os.lstat(draft, dir_fd=folder)
            record = msgspec.structs.replace(record, op="slim", replacement=(status.st_size, status.st_mtime_ns))
            self.journal.append([record])
            self.check(checkpoint)
            try:
                # With a second name for the original, the checkpoint's own name is never missing.
                with _opened(self._trash_of(record), create=True) as trash:
                    os.link(name, record.name, src_dir_fd=folder, dst_dir_fd=trash, follow_symlinks=False)
            except OSError as error:
                if error.errno in NO_SPACE:
                    raise
                self._move_in(record, folder, name)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    def discard_draft(self, checkpoint: Checkpoint, draft: str) -> None:
        with (
            suppress(OSError),
            _opened(os.path.realpath(os.path.join(self._root, os.path.dirname(checkpoint.path)))) as folder,
        ):
            os.unlink(draft, dir_fd=folder)

    def restore(self, record: Record) -> None:
        """Overwrites nothing, except the slimmed file that took this one's place."""
        name = os.path.basename(record.path)
        with (
            _opened(self._trash_of(record)) as trash,
            _opened(self._folder_of(record), create=True) as folder,
        ):
            own = os.lstat(record.name, dir_fd=trash)
            try:
                present = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                present = None
            is_back = present is not None and os.path.samestat(present, own)
            if present and not is_back and (present.st_size, present.st_mtime_ns) != record.replacement:
                raise Changed(f"something else is at {record.path} now; move it away first")
            # The trash itself says whether this happened, so a full journal does not stand in the way.
            with suppress(WriteError):
                self.journal.append([Record("restore", record.id, time.time(), record.run, record.path, record.size)])
            if is_back or (present is None and _linked(record.name, trash, name, folder)):
                os.unlink(record.name, dir_fd=trash)
            else:
                os.rename(record.name, name, src_dir_fd=trash, dst_dir_fd=folder)


def _linked(source: str, source_folder: int, name: str, folder: int) -> bool:
    """Unlike a rename, a link fails if the name has just been taken. False for a folder, or without hard links."""
    try:
        os.link(source, name, src_dir_fd=source_folder, dst_dir_fd=folder, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        return False
    return True
