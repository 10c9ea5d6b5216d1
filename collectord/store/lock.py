"""A lock that holds across hosts, needs no free space, and recovers from a dead holder.

A lock is a folder with one empty file in it, whose name is `free` or its holder's. Taking the lock is
renaming that file, which is atomic on every shared filesystem; flock may be local to a node.
"""

import os
import re
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count
from typing import NamedTuple

HEARTBEAT = 10.0
# A holder on another host is dead when it has missed this many seconds of heartbeats.
SILENCE = 60.0

_FREE = "free"
_TOKEN = re.compile(r"(.+)@(\d+)@(\d+)@(\d+)@\d+")
_serial = count()


class Holder(NamedTuple):
    host: str
    pid: int

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


@cache
def _namespace() -> int:
    """Containers can share a host name without sharing process ids."""
    with suppress(OSError):
        return os.stat("/proc/self/ns/pid").st_ino
    return 0


def _start_time(pid: int) -> int | None:
    """In clock ticks since boot, which unlike a date stays the same when the clock is set. None if it is dead."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if fields[0] == b"Z" else int(fields[19])


class Lock:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        host = re.sub(r"[^\w.-]", "_", socket.gethostname())[:100]
        self._host = host
        self._token = f"{host}@{_namespace()}@{os.getpid()}@{_start_time(os.getpid())}@{next(_serial)}"
        self._released = threading.Event()

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _tokens(self) -> list[str]:
        if os.path.islink(self._folder):
            os.unlink(self._folder)
        try:
            return [name for name in os.listdir(self._folder) if name == _FREE or _TOKEN.fullmatch(name)]
        except FileNotFoundError:
            return []

    def _live_holder(self, token: str) -> Holder | None:
        found = _TOKEN.fullmatch(token)
        if found is None:
            return None
        holder = Holder(found[1], int(found[3]))
        if (holder.host, int(found[2])) == (self._host, _namespace()):
            return holder if _start_time(holder.pid) == int(found[4]) else None
        try:
            # Opening it makes NFS ask the server and not its cache.
            descriptor = os.open(self._path(token), os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return holder
        silent_for = time.time() - os.fstat(descriptor).st_mtime
        os.close(descriptor)
        return holder if silent_for < SILENCE else None

    def holder(self) -> Holder | None:
        return next(filter(None, map(self._live_holder, self._tokens())), None)

    def try_acquire(self) -> Holder | None:
        """None if the lock is now ours; otherwise who has it."""
        holder = None
        for _ in range(5):
            tokens = self._tokens()
            if not tokens:
                self._create()
            elif tokens[0] != self._token and (holder := self._live_holder(tokens[0])):
                return holder
            else:
                with suppress(FileNotFoundError):
                    # Touch it first, or another host would take it for a dead holder's.
                    os.utime(self._path(tokens[0]), follow_symlinks=False)
                    os.rename(self._path(tokens[0]), self._path(self._token))
                    self._released = threading.Event()
                    threading.Thread(target=self._beat, args=(self._released,), daemon=True).start()
                    return None
        return holder or Holder("an unknown host", 0)

    def _create(self) -> None:
        """A folder can be renamed only onto nothing or an empty folder, so there is never a second token."""
        draft = f"{self._folder}.{self._token}"
        os.mkdir(draft, 0o700)
        try:
            os.close(os.open(os.path.join(draft, _FREE), os.O_CREAT | os.O_WRONLY, 0o600))
            with suppress(OSError):
                os.rename(draft, self._folder)
        finally:
            with suppress(OSError):
                os.unlink(os.path.join(draft, _FREE))
            with suppress(OSError):
                os.rmdir(draft)

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._path(self._token))

    def is_held(self) -> bool:
        """False if this process was frozen for so long that another host took over."""
        try:
            os.utime(self._path(self._token))
        except FileNotFoundError:
            return False
        return True

    def release(self) -> None:
        self._released.set()
        with suppress(OSError):
            os.rename(self._path(self._token), self._path(_FREE))
