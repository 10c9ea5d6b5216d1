"""What one pass leaves for the next: a small index of all runs, and a pack of their bulky parts. It is disposable."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, TypeVar

from google_crc32c import value as crc32c
from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from collectord.config.settings import ReadSettings
from collectord.runs.job import Job
from collectord.runs.pieces import Pieces
from collectord.runs.run import Reading, RunRef
from collectord.store import codec
from collectord.store.inventory import Verified
from collectord.store.pack import Extent, Pack, Parts
from collectord.store.state import StateFolder
from collectord.system.atomic import replacing
from collectord.system.datasets import Dataset
from collectord.system.fingerprint import ABSENT, Fingerprint, Stamp, stamp_at, stamp_of
from collectord.system.installed import installed_plugins
from collectord.text.problems import Problem
from collectord.version import VERSION

# Raise the number whenever a change to reading would give another result for the same files.
_FORMAT = 12
_INDEX = "cursors.index"
# The runs are stored in blocks, so that neither loading nor saving holds them all twice.
_BLOCK_RUNS = 500

_T = TypeVar("_T")


class RunList(Struct, frozen=True, array_like=True):
    """What a search of the sweep's folder found. It holds while `fingerprint` is unchanged."""

    refs: list[RunRef] = []
    fingerprint: Fingerprint = Fingerprint()
    link_targets: tuple[str, ...] = ()
    # The folders that could not be listed.
    errors: tuple[Problem, ...] = ()
    # For the next search to pass over.
    datasets: dict[str, Dataset] = {}
    # What `refs` were joined from, if anything. The outputs among those may say more as they grow.
    pieces: Pieces | None = None
    # What each run's script was given, by Slurm's record. It is carried from search to search.
    arguments: dict[str, tuple[str, ...]] = {}


class Basis(Struct, frozen=True, array_like=True):
    """All that the readings depend on, other than the runs' files."""

    root: str = ""
    read_settings: ReadSettings = ReadSettings()
    grid: dict[str, list[Any]] = {}
    grid_name: str | None = None
    # A plug-in can break, or be mended, under the same version.
    broken_plugins: tuple[str, ...] = ()


class CachedRun(Struct, frozen=True, array_like=True, gc=False):
    """A run's last reading. It holds while `fingerprint` is unchanged."""

    ref: RunRef
    fingerprint: Fingerprint
    reading: Reading
    extent: Extent = field(default_factory=Extent)
    # The readings in a row that were lost, and when to try again.
    failures: int = 0
    retry_at: float = 0.0
    # The file in the state folder that its parts point into, if it is a long run.
    chunk_file: str = ""

    @property
    def has_saves(self) -> bool:
        """Whether the reading found any checkpoint."""
        return self.extent.inventory_size > 0


class Published(Struct, frozen=True, array_like=True):
    """The sweep.json that was last written, and digests of what went into it."""

    path: str = ""
    stamp: Stamp = ABSENT
    digest: int = 0
    headings: int = 0

    @property
    def size(self) -> int:
        """In bytes."""
        size, *_ = self.stamp
        return size


class WritersView(Struct, frozen=True, array_like=True):
    """What `status` needs to show a sweep as the daemon that saved the cache sees it."""

    stall_after: float = 1800.0
    notices: tuple[str, ...] = ()


class _Index(Struct, array_like=True):
    basis: Basis = Basis()
    # On disk its refs are only in the runs, which follow.
    run_list: RunList = RunList()
    run_count: int = 0
    jobs: dict[str, Job] = {}
    verified: Verified = {}
    published: Published = Published()
    view: WritersView = WritersView()
    pack: str = ""
    pack_size: int = 0


class Cache:
    """One sweep's cache. Only its methods change it, so it knows by itself when it must be saved."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._index = _Index()
        self._runs: dict[str, CachedRun] = {}
        self._pack = Pack(state)
        self._stamp: Stamp | None = None
        self._is_dirty = self._was_lost = self._is_distrusted = False

    @property
    def runs(self) -> Mapping[str, CachedRun]:
        """By name."""
        return self._runs

    @property
    def pack(self) -> Pack:
        """What the runs' extents point into."""
        return self._pack

    @property
    def run_list(self) -> RunList:
        """The last search."""
        return self._index.run_list

    @property
    def basis(self) -> Basis:
        """The settings that the runs were read with."""
        return self._index.basis

    @property
    def jobs(self) -> Mapping[str, Job]:
        """What Slurm last said, by each job's key."""
        return self._index.jobs

    @property
    def verified(self) -> Verified:
        """The checkpoints whose weights have been read."""
        return self._index.verified

    @property
    def published(self) -> Published:
        """The sweep.json that was last written."""
        return self._index.published

    @property
    def view(self) -> WritersView:
        """How the process that saved it saw the sweep."""
        return self._index.view

    @property
    def is_unsaved(self) -> bool:
        """Whether it knows more than its files do."""
        return self._is_dirty

    @property
    def was_lost(self) -> bool:
        """Whether the sweep has had passes before, of which nothing usable is left."""
        return self._was_lost

    def load(self) -> None:
        """Catch up with what another process has saved."""
        if self._stamp != stamp_at(self._state / _INDEX):
            # A reader without the lock can find that the pack has just been replaced.
            for _ in range(2):
                self._forget()
                if self._load():
                    break
            self._is_dirty, self._was_lost = False, not self._runs and self._state.has_journal
        if self._is_distrusted:
            self._forget()
            self._is_dirty, self._was_lost, self._is_distrusted = True, self._state.has_journal, False

    def distrust(self) -> None:
        """The next `load` keeps no reading, whoever has saved one by then."""
        self._is_distrusted = True

    def close(self) -> None:
        """Let go of its files."""
        self._pack.close()

    def _load(self) -> bool:
        self._stamp = stamp_at(self._state / _INDEX)
        with suppress(OSError):
            if file := self._state.open(_INDEX):
                with file:
                    self._stamp, is_ours = stamp_of(os.fstat(file.fileno())), file.read(len(_header())) == _header()
                    index, runs = _read_block(file, _Index) if is_ours else None, {}
                    while index and (block := _read_block(file, list[CachedRun])):
                        runs.update({run.ref.name: _sharing(run) for run in block})
                if index and len(runs) == index.run_count and self._pack.open(index.pack, index.pack_size):
                    run_list = replace(index.run_list, refs=[run.ref for run in runs.values()])
                    self._runs, self._index = runs, replace(index, run_list=run_list)
                    return True
        self.close()
        return False

    def _forget(self) -> None:
        self.close()
        self._index = _Index(jobs=self._index.jobs, verified=self._index.verified)
        self._runs, self._pack = {}, Pack(self._state)

    def note_search(self, run_list: RunList, basis: Basis) -> None:
        """On another basis than before, every run must be read again."""
        if basis != self.basis:
            self._runs = {
                name: replace(run, fingerprint=Fingerprint(), retry_at=0.0) for name, run in self._runs.items()
            }
        self._is_dirty |= (run_list, basis) != (self.run_list, self.basis)
        self._index.run_list, self._index.basis = run_list, basis

    def note_reading(
        self, ref: RunRef, fingerprint: Fingerprint, reading: Reading, parts: Parts, chunk_file: str
    ) -> None:
        """Store a new reading in place of the run's last."""
        if old := self._runs.get(ref.name):
            self._pack.drop(old.extent)
        self.amend(_sharing(CachedRun(ref, fingerprint, reading, self._pack.add(parts), chunk_file=chunk_file)))

    def amend(self, run: CachedRun) -> None:
        """Change what is known of a run, while its parts stay."""
        self._runs[run.ref.name], self._is_dirty = run, True

    def keep_only(self, names: Iterable[str]) -> None:
        """Drop all other runs, and put these in this order."""
        kept = {name: self._runs[name] for name in names}
        for name in self._runs.keys() - kept.keys():
            self._pack.drop(self._runs[name].extent)
        self._runs, self._is_dirty = kept, True

    def note_jobs(self, changes: Mapping[str, Job | None]) -> None:
        """None forgets a job. That Slurm has only said the same again is not worth a save."""
        if not changes:
            return
        for key, new in changes.items():
            old = self.jobs.get(key)
            self._is_dirty |= not (new and old and replace(old, as_of=new.as_of) == new)
        self._index.jobs = {key: job for key, job in {**self.jobs, **changes}.items() if job}

    def note_verified(self, verified: Verified) -> None:
        """Replace the record of verified weights."""
        self._is_dirty |= verified != self.verified
        self._index.verified = verified

    def note_published(self, published: Published) -> None:
        """Record a sweep.json that has just been written."""
        self._index.published, self._is_dirty = published, True

    def note_view(self, view: WritersView) -> None:
        """Record how this process sees the sweep."""
        self._is_dirty |= view != self.view
        self._index.view = view

    def save(self) -> None:
        """Write it, if anything has changed. The caller has the sweep's lock."""
        if not self._is_dirty:
            return
        runs, pack = list(self._runs.values()), self._pack
        pack.save([run.extent for run in runs])
        run_list = replace(self.run_list, refs=[])
        index = replace(self._index, run_list=run_list, run_count=len(runs), pack=pack.name, pack_size=pack.size)
        with replacing(self._state / _INDEX, durable=False) as file:
            file.write(_header())
            _write_block(file, index)
            for start in range(0, len(runs), _BLOCK_RUNS):
                _write_block(file, runs[start : start + _BLOCK_RUNS])
        self._stamp, self._is_dirty, self._was_lost = stamp_at(self._state / _INDEX), False, False
        pack.discard_others({run.chunk_file for run in runs})


def _write_block(file: IO[bytes], value: object) -> None:
    data = codec.encode(value)
    file.writelines((len(data).to_bytes(4), crc32c(data).to_bytes(4), data))


def _read_block(file: IO[bytes], kind: type[_T]) -> _T | None:
    """None at the end, and for one that is damaged."""
    size, checksum = int.from_bytes(file.read(4)), int.from_bytes(file.read(4))
    data = file.read(min(size, os.fstat(file.fileno()).st_size))
    return codec.decode(data, kind) if crc32c(data) == checksum else None


def _sharing(run: CachedRun) -> CachedRun:
    """The same run, holding one copy with the others of whatever a sweep's runs mostly have alike."""
    ref, reading, progress = run.ref, run.reading, run.reading.progress
    reading.trainer, reading.end, reading.metric = _shared((reading.trainer, reading.end, reading.metric))
    # 10 equals 10.0, and is written otherwise.
    reading.progress, _, _ = _shared((progress, isinstance(progress.done, int), isinstance(progress.total, int)))
    force_setattr(ref, "trainer", _shared(ref.trainer))
    if ref.params:
        force_setattr(ref, "params", tuple([_shared((_shared(key), value)) for key, value in ref.params]))
    return run


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    return value


def _header() -> bytes:
    """Names all the code that the readings were made by."""
    return f"collectord cursors {VERSION} {_FORMAT} {installed_plugins()!a}\n".encode()
