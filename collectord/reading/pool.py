"""Worker processes that can die, hang or be orphaned without harm.

The standard pool loses every task when one worker is killed and cannot stop a hung one, and the
libraries that can still wait for a worker that is stuck on a dead mount.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

from collectord.reading.worker import BATCH_SECONDS, Lost, Result, Task, receive, send, serve

_MAX_BATCH = 64


class Executor(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Lost]]:
        """Each task with its result, in any order. Tasks are drawn only as workers become free."""


@dataclass(eq=False)
class _Worker:
    pid: int
    channel: socket.socket
    lifeline: int
    process: "subprocess.Popen[bytes] | None"
    tasks: deque[Any] = field(default_factory=deque)
    assigned: float = 0.0
    heard: float = 0.0

    def assign(self, function: Callable[[Any], Any], batch: list[Any]) -> None:
        self.tasks = deque(batch)
        self.assigned = self.heard = time.monotonic()
        # If it has died, that shows when its reply is awaited.
        with suppress(OSError):
            send(self.channel, (function, batch))

    def fileno(self) -> int:
        return self.channel.fileno()

    def is_gone(self) -> bool:
        if self.process:
            return self.process.poll() is not None
        try:
            return os.waitpid(self.pid, os.WNOHANG)[0] != 0
        except ChildProcessError:
            return True


class Pool:
    """Shared by all sweeps. Each always gets one worker, so a sweep on a hung mount cannot starve the rest."""

    def __init__(self, size: int, timeout: float, fork: bool = False) -> None:
        """`fork` starts workers faster, but is only safe in a process with no busy threads."""
        self.size, self.timeout, self._fork = size, timeout, fork
        self._lock = threading.Lock()
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._dying: list[_Worker] = []

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[tuple[Task, Result | Lost]]:
        fresh, suspects = iter(tasks), deque[Task]()
        busy: list[_Worker] = []
        batch: list[Task] = []
        answered: list[tuple[Task, Result | Lost]] = []
        batch_size = 1
        try:
            while True:
                while batch := batch or ([suspects.popleft()] if suspects else list(islice(fresh, batch_size))):
                    worker = self._borrow(needed=not busy)
                    if worker is None:
                        break
                    busy.append(worker)
                    worker.assign(function, batch)
                    batch = []
                # The workers are busy again before the caller deals with their results.
                yield from answered
                answered = []
                if not busy:
                    return
                for worker, reply in self._replies(busy):
                    if isinstance(reply, Lost):
                        busy.remove(worker)
                        self._stop(worker)
                        # Any task of a batch may be the one, so they are tried again one by one.
                        if len(worker.tasks) == 1:
                            answered.append((worker.tasks[0], reply))
                        else:
                            suspects += worker.tasks
                        continue
                    answered += [(worker.tasks.popleft(), result) for result in reply]
                    worker.heard = time.monotonic()
                    if not worker.tasks:
                        is_quick = worker.heard - worker.assigned < BATCH_SECONDS
                        batch_size = min(2 * batch_size, _MAX_BATCH) if is_quick else max(batch_size // 2, 1)
                        busy.remove(worker)
                        self._give_back(worker)
        finally:
            for worker in busy:
                self._stop(worker)

    def _replies(self, busy: list[_Worker]) -> list[tuple[_Worker, list[Any] | Lost]]:
        poller = select.poll()
        for worker in busy:
            poller.register(worker, select.POLLIN)
        patience = min(worker.heard for worker in busy) + self.timeout - time.monotonic()
        ready = {descriptor for descriptor, _ in poller.poll(1000 * max(patience, 0))}
        replies: list[tuple[_Worker, list[Any] | Lost]] = []
        for worker in busy:
            if worker.fileno() in ready:
                try:
                    replies.append((worker, receive(worker.channel)))
                except (EOFError, OSError):
                    replies.append((worker, Lost("the worker died")))
            elif time.monotonic() - worker.heard >= self.timeout:
                replies.append((worker, Lost(f"the worker made no progress for {self.timeout:g} s")))
        return replies

    def _borrow(self, needed: bool) -> _Worker | None:
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if not worker.is_gone():
                    return worker
                self._forget(worker)
            if len(self._workers) >= self.size and not needed:
                return None
            worker = self._start()
            self._workers.add(worker)
            return worker

    def _give_back(self, worker: _Worker) -> None:
        with self._lock:
            self._idle.append(worker)

    def _start(self) -> _Worker:
        ours, theirs = socket.socketpair()
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        lifeline, held = os.pipe()
        process = None
        if self._fork:
            pid = os.fork()
            if pid == 0:
                try:
                    for descriptor in (
                        held,
                        ours.detach(),
                        *(fd for w in self._workers for fd in (w.lifeline, w.channel.detach())),
                    ):
                        os.close(descriptor)
                    serve(theirs.detach(), lifeline)
                finally:
                    os._exit(0)
        else:
            code = f"from {serve.__module__} import serve; serve({theirs.fileno()}, {lifeline})"
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                pass_fds=(theirs.fileno(), lifeline),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                cwd="/",
                process_group=0,
            )
            pid = process.pid
        theirs.close()
        os.close(lifeline)
        ours.settimeout(max(self.timeout, 10))
        return _Worker(pid, ours, held, process)

    def _forget(self, worker: _Worker) -> None:
        self._workers.discard(worker)
        worker.channel.close()
        os.close(worker.lifeline)

    def _stop(self, worker: _Worker) -> None:
        """Never waits: a worker that is stuck on a mount may not die for a long time."""
        with self._lock:
            if worker in self._workers:
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, signal.SIGKILL)
                self._forget(worker)
                self._dying.append(worker)

    def pids(self) -> list[int]:
        with self._lock:
            return [worker.pid for worker in self._workers]

    def retire(self, idle_for: float = 0.0) -> None:
        """Stop the workers that have had nothing to do for this long."""
        with self._lock:
            resting = [worker for worker in self._idle if time.monotonic() - worker.heard >= idle_for]
            self._idle = [worker for worker in self._idle if worker not in resting]
            self._dying = [worker for worker in self._dying if not worker.is_gone()]
        for worker in resting:
            self._stop(worker)

    def close(self) -> None:
        for worker in list(self._workers):
            self._stop(worker)
        deadline = time.monotonic() + 0.5
        self._idle = []
        while self._dying and time.monotonic() < deadline:
            time.sleep(0.002)
            self.retire()
