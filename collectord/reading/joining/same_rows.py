"""The folders whose own logs hold the rows that a job has printed."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from collectord.logs.curves import Curve, curves_of_stretch, ending_of, ends_in, format_for, last_curves
from collectord.logs.outputs import job_of
from collectord.logs.sniffing import part_folder
from collectord.logs.subfolders import events_in_runs, log_folders, logs_in
from collectord.reading.joining.traces import LAG, SKEW, Traces, stamps_of
from collectord.runs.pieces import Piece, Pieces, RowsFound
from collectord.system.disk import Disk
from collectord.trainers import all_signatures

_MAX_LOGS = 8
# In bytes: an output that has only just begun, and what is searched of one log and of all for an earlier attempt.
_SHORT = 1 << 14
_LOG_BYTES = 1 << 22
_ALL_BYTES = 1 << 25
_STRETCH = 1 << 13
_MAX_HITS = 50
_MAX_STRETCHES = 4


class SameRows:
    """An output is compared once, and while it grows every few minutes. `found` is for the next join."""

    def __init__(self, root: str, pieces: Pieces, folders: Mapping[str, str], traces: Traces) -> None:
        """`folders` are those of the runs that have logs, by their names."""
        self._disk, self._folders, self._traces, self._known = Disk(root), folders, traces, pieces.rows_found
        # Of several logs in a folder, each may be another run's.
        counts = Counter(piece.host for piece in pieces.loose)
        loose = (piece for piece in pieces.loose if piece.host is None or counts[piece.host] > 1)
        self._loose = {path for piece in loose for path in piece.logs}
        self._logs: dict[str, dict[str, float]] = {}
        self._curves: dict[str, list[Curve]] = {}
        self._texts: dict[str, bytes] = {}
        self._budget = _ALL_BYTES
        self.found: dict[str, RowsFound] = {}

    def place_of(self, piece: Piece) -> str | None:
        """The run that has logged this output's last rows, if only one has."""
        is_apart = bool(piece.job) or not self._loose.isdisjoint(piece.logs) or piece.host not in self._folders
        if not (piece.is_output and is_apart and self._folders):
            return None
        if piece.name not in self.found:
            self.found[piece.name] = self._current(piece)
        return self.found[piece.name].place

    def _current(self, piece: Piece) -> RowsFound:
        stamps, now = stamps_of(self._disk.root, piece.logs), time.time()
        size = sum(size for size, _ in stamps.values())
        written = max((at / 1e9 for _, at in stamps.values()), default=0)
        found = self._known.get(piece.name)
        if found is None or not self._holds(found, size, written, now):
            found = RowsFound(self._compare(piece, written), size, written, now)
        is_settled = _is_settled(found, size, written)
        if not is_settled:
            self._traces.look_again_at(found.checked + LAG)
        if is_settled or (size < _SHORT and not found.place):
            self._traces.watched |= stamps
        return found

    def _holds(self, found: RowsFound, size: int, written: float, now: float) -> bool:
        if found.place and found.place not in self._folders:
            return False
        is_young = size < _SHORT and not found.place
        return _is_settled(found, size, written) or (not is_young and size >= found.size and now < found.checked + LAG)

    def _compare(self, piece: Piece, written: float) -> str | None:
        curves = [curve for path in piece.logs for curve in last_curves(self._disk, path)]
        if not curves:
            return None
        # A training that was over before this job began may have had the same seed.
        began = self._traces.began(piece)
        since = began - SKEW if began else written - LAG
        logs = [
            (place, path, at >= written - LAG)
            for place in self._folders
            if place != piece.host
            for path, at in self._logs_of(place).items()
            if at >= since
        ]
        places = {place for place, path, may_lag in logs if ends_in(curves, self._last_curves(path), may_lag)}
        places = places or self._earlier_in(curves, [(place, path) for place, path, is_late in logs if is_late])
        return min(places) if len(places) == 1 else None

    def _logs_of(self, place: str) -> dict[str, float]:
        """The latest few, each with the time of its last write."""
        if place not in self._logs:
            folder = self._disk.folder(self._folders[place])
            paths = logs_in(log_folders(folder, part_folder(all_signatures())))
            paths = [path for path in paths if path not in self._loose and not job_of(path.rpartition("/")[2])]
            stamps = stamps_of(self._disk.root, sorted(paths + events_in_runs(folder, paths))[-_MAX_HITS:])
            latest = sorted(stamps, key=lambda path: stamps[path][1])[-_MAX_LOGS:]
            self._logs[place] = {path: stamps[path][1] / 1e9 for path in latest}
        return self._logs[place]

    def _last_curves(self, path: str) -> list[Curve]:
        if path not in self._curves:
            self._curves[path] = last_curves(self._disk, path)
        return self._curves[path]

    def _earlier_in(self, curves: Sequence[Curve], logs: Sequence[tuple[str, str]]) -> set[str]:
        """A later attempt has appended to the log. Parsing is slow, so the numbers are first sought as text."""
        curve = min(curves, key=lambda curve: (curve.precision, -len(set(ending_of(curve)))))
        numbers = [repr(value).encode() for value in ending_of(curve)[-4:]]
        hits = [(place, path, end) for place, path in logs if (end := _end_of(numbers, self._text(path)))]
        return {
            place
            for place, path, end in (hits if len(hits) <= _MAX_STRETCHES else ())
            if (format := format_for(self._disk, path)) and format.framing == "lines"
            for stretch in [(b"\n" + self._text(path))[max(end - 2 * _STRETCH, 0) : end + _STRETCH]]
            if ends_in(curves, curves_of_stretch(self._disk, path, format, stretch))
        }

    def _text(self, path: str) -> bytes:
        if path not in self._texts:
            self._texts[path] = self._disk.head(path, min(_LOG_BYTES, self._budget)) or b""
            self._budget -= len(self._texts[path])
        return self._texts[path]


def _is_settled(found: RowsFound, size: int, written: float) -> bool:
    """The folder's log may be flushed after the output, so the last look is some time after the last write."""
    return (found.size, found.written) == (size, written) and found.checked >= written + LAG


def _end_of(numbers: Sequence[bytes], text: bytes) -> int:
    """Where a text has these close together and in their order, or 0."""
    end = len(text)
    for _ in range(_MAX_HITS):
        at = end = text.rfind(numbers[-1], 0, end)
        if end < 0:
            break
        for number in numbers[-2::-1]:
            at = text.rfind(number, max(end - 2 * _STRETCH, 0), max(at, 0))
        if at >= 0:
            return end
    return 0
