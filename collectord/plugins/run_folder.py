"""One run's place on disk, and what has been read of it so far."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from collectord.checkpoints import known
from collectord.checkpoints.assembly import Assembly, assemble
from collectord.checkpoints.inspector import Inspector
from collectord.checkpoints.layouts.layout import LayoutContext
from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.search import among_logs, candidates
from collectord.config.settings import LayoutSettings
from collectord.formats.console.closing import ClosingLine
from collectord.formats.format import Format
from collectord.logs.outputs import as_outputs, console_files
from collectord.logs.signatures import Signatures
from collectord.logs.source import LogSource
from collectord.retention.saves import Checkpoint, Role, Save
from collectord.runs.run import RunRef
from collectord.series.records import Records
from collectord.series.streams import Series
from collectord.store.proofs import Proofs
from collectord.system.datasets import Dataset
from collectord.system.disk import Disk, Folder, sniff
from collectord.text.paths import is_within
from collectord.text.problems import Problem

_SNIFF_BYTES = 1 << 16
_DATASETS = ".datasets"


class RunFolder:
    """One run as its trainer sees it, for one reading. All access to its files goes through `disk` and `folder`."""

    def __init__(
        self, disk: Disk, ref: RunRef, layout: LayoutSettings, seen: Mapping[str, Checkpoint], signatures: Signatures
    ) -> None:
        """`seen` holds the last reading's checkpoints, and `signatures` those of all trainers."""
        self.disk, self.ref, self.layout, self.signatures = disk, ref, layout, signatures
        self.inspector = Inspector(disk, seen)
        # The parameters that the grid or a launcher gave it.
        self.launched: dict[str, Any] = dict(ref.grid)
        # What trackers have recorded of its parameters and its command line, once the logs have been read.
        self.tracked_params: dict[str, Any] = {}
        # The folders of those records in which checkpoints may be.
        self.tracked_folders: list[str] = []
        self.arguments: Sequence[str] = ref.arguments
        # With any of these the run is still read, and none of its checkpoints is removed.
        self.plugin_failures: list[Problem] = [ref.plugin_failure] if ref.plugin_failure else []
        self.proofs = Proofs()
        self.assembly = Assembly()
        # Its job's id, if the trainer had to read that in order to list the logs.
        self.job: str | None = None
        self._remembered: dict[str, Any] = {}
        # These are filled in once the logs have been read.
        self.logs: Sequence[LogSource] = ()
        self.records: Mapping[str, Records] = {}
        self.closing: Sequence[ClosingLine] = ()
        self.log = LoggedSeries(Series(), 0.0)
        self._heads: dict[str, bytes] = {}
        self._folder: Folder | None = None

    @property
    def remembered(self) -> dict[str, Any]:
        """What a trainer wants back at the next reading, to save itself work. Plain values only."""
        return self._remembered

    @remembered.setter
    def remembered(self, last: dict[str, Any]) -> None:
        self.disk.known_datasets = {key: Dataset(*fields) for key, fields in last.get(_DATASETS, {}).items()}
        self._remembered = {**last, _DATASETS: self.disk.datasets}

    @property
    def folder(self) -> Folder:
        """The listing of the run's folder; an empty one if the run is only some files in it."""
        if self._folder is None:
            ref = self.ref
            self._folder = Folder(self.disk, ref.folder) if ref.detached else self.disk.folder(ref.folder)
        return self._folder

    def head(self, path: str) -> bytes:
        """The start of a log, to tell who wrote it."""
        if path not in self._heads:
            self._heads[path] = sniff(self.disk, path, _SNIFF_BYTES)
        return self._heads[path]

    def consoles(self, format: Format | None, but: Iterable[str] = (), is_fallback: bool = False) -> list[LogSource]:
        """All console output in and for the run, less the paths in `but`. With no format, only errors are read."""
        return as_outputs({*console_files(self.folder), *self.ref.outputs} - set(but), format, is_fallback)

    def save(self, path: str, role: Role, resumable: bool = False) -> list[Save]:
        """The save at a fixed path, if there is one."""
        return known.known_save(self.inspector, path, role, resumable)

    def numbered_saves(self, folder: Folder, pattern: re.Pattern[str]) -> list[Save]:
        """The series whose names fit `pattern`, which captures the logged position, and any other saves beside it."""
        return known.known_saves(self.inspector, folder, pattern)

    def context(self, params: Mapping[str, Any]) -> LayoutContext:
        """The run as a checkpoint layout sees it, once the logs have been read."""
        return LayoutContext(self.folder, self.log, params, [line.text for line in self.closing], self.remembered)

    def assemble(self, context: LayoutContext, paths: Sequence[str] | None = None, ignoring: str = "$^") -> Assembly:
        """Make saves by the layouts and the general rules, of `paths` or of whatever the run's folder has."""
        paths = self._candidates() if paths is None else paths
        self.assembly = assemble(self.inspector, paths, context, self.layout.checkpoints, self.proofs.series, ignoring)
        return self.assembly

    def _candidates(self) -> list[str]:
        """A link in a tracker's record only marks a file to be uploaded, and is no save of its own."""
        paths = candidates(self.folder)
        for folder in (self.disk.folder(path) for path in self.tracked_folders if path != self.ref.folder):
            stored = [path for path in candidates(folder, 1) if not os.path.islink(self.disk.absolute(path))]
            paths = sorted({*(path for path in paths if not is_within(path, folder.path)), *stored})
        return sorted({*paths, *among_logs(self.folder, paths, [log.path for log in self.logs])})
