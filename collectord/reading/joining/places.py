"""The folders that a piece may belong to, found by a path, a name or an id."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from collectord.reading.joining.same_rows import SameRows
from collectord.reading.joining.traces import Traces
from collectord.runs.name_params import name_params, setting_marks
from collectord.runs.pieces import Piece, Pieces
from collectord.runs.run import RunRef
from collectord.text.paths import lineage

# A job's id in a folder's name. A shorter number, or a date, is as likely something else.
_ID = re.compile(r"(?<![\d.])(?!20[1-3]\d[01]\d[0-3]\d(?!\d))([1-9]\d{3,9})(?:_(\d{1,6}))?(?![\d.])")
_WORD = re.compile(r"[A-Za-z\d]{8,}")
_MAX_LISTED = 256


class PathIndex:
    """Which of some paths in the sweep a spelled path is, or lies in."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._root = root
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(posixpath.basename(path), []).append(path)

    def find(self, spelled: str, piece: Piece) -> tuple[str, str] | None:
        """The innermost such path, and the rest of the spelled one below it."""
        spelled = posixpath.normpath(os.path.expanduser(spelled) if spelled.startswith("~/") else spelled)
        for part in lineage(spelled):
            alike = self._by_name.get(posixpath.basename(part))
            if alike and (found := self._meant(part, alike, piece)):
                return found, spelled[len(part) :].strip("/")
        return None

    def _meant(self, spelled: str, alike: Sequence[str], piece: Piece) -> str | None:
        root = self._root
        # A job mostly runs where its output is, or above that.
        starts = [*filter(None, [piece.workdir]), *lineage(f"{root}/{piece.holder}".rstrip("/"))]
        places = dict.fromkeys(posixpath.normpath(posixpath.join(start, spelled)) for start in starts)
        own = {f"{root}/{path}": path for path in alike}
        if found := next((own[place] for place in places if place in own), None):
            return found
        if not spelled.startswith("/") or "\0" in spelled:
            return None
        if os.path.exists(spelled):
            real = os.path.realpath(spelled)
            return next((path for place, path in own.items() if os.path.realpath(place) == real), None)
        # The sweep has been moved since, or the compute nodes mount it elsewhere.
        return max((path for path in alike if spelled.endswith(f"/{path}")), key=len, default=None)


class Places:
    """A sweep's runs, and its folders that would be runs if they had a log. Each goes by its run's name."""

    def __init__(self, root: str, refs: Sequence[RunRef], pieces: Pieces) -> None:
        self.refs, self.unlogged, self._empty = {ref.name: ref for ref in refs}, set(pieces.unlogged), set(pieces.empty)
        self._owners = {path: ref.name for ref in refs for path in _paths_of(ref)}
        self._paths = PathIndex(root, self._owners)
        self._by_name: dict[str, set[str]] = {}
        self._by_id: dict[str, set[str]] = {}
        self.traces = Traces(root)
        unwritten = self.unlogged | self._empty
        self.logged = {ref.name: ref.folder for ref in refs if ref.name not in unwritten and not ref.launches}
        self.same_rows = SameRows(root, pieces, self.logged, self.traces)
        for ref in refs:
            for path in _paths_of(ref):
                for name in _names_of(path):
                    self._by_name.setdefault(name, set()).add(ref.name)
            for id in (*ref.ids, *_ids_in(ref.own_path)):
                self._by_id.setdefault(id, set()).add(ref.name)

    def may_take(self, place: str, piece: Piece) -> bool:
        """The folder that a piece lies in says nothing. A folder of logs can only be of a run that has none."""
        return place != piece.host and (piece.holder != piece.name or place in self.unlogged)

    def at(self, spelled: str, piece: Piece) -> tuple[str, str] | None:
        """The place that a path lies in, and the rest of the path."""
        found = self._paths.find(spelled, piece)
        return found and (self._owners[found[0]], found[1])

    def named(self, name: str) -> set[str]:
        """The places whose paths end in this name."""
        return self._by_name.get(posixpath.normpath(name).lstrip("/"), set())

    def with_id(self, id: str) -> set[str]:
        """The places that are named for a job or for a tracker's run."""
        return self._by_id.get(id, set())

    def with_settings(self, settings: Iterable[tuple[int, int]]) -> list[str]:
        """The places without a log whose names spell parameters: at least half among these, and none against them."""
        own = dict(settings)
        alike = {place: marks for pair in own.items() for place, marks in self._by_setting.get(pair, ())}
        return [
            place
            for place, marks in alike.items()
            if all(own.get(name, value) == value for name, value in marks.items())
            and 2 * sum(name in own for name in marks) >= len(marks)
        ]

    def with_save(self, name: str) -> dict[str, float]:
        """The places without a log that have a checkpoint of this name, each with the time of its writing."""
        return self._by_save.get(name, {})

    @cached_property
    def _by_save(self) -> dict[str, dict[str, float]]:
        index: dict[str, dict[str, float]] = {}
        for place in sorted(self.unlogged) if len(self.unlogged) <= _MAX_LISTED else ():
            for name, written in self.traces.saves_by_name(place).items():
                index.setdefault(name, {})[place] = written
        return index

    @cached_property
    def _by_setting(self) -> dict[tuple[int, int], list[tuple[str, dict[int, int]]]]:
        index: dict[tuple[int, int], list[tuple[str, dict[int, int]]]] = {}
        for place in sorted(self.unlogged | self._empty):
            marks = setting_marks(name_params(place))
            for pair in marks.items():
                index.setdefault(pair, []).append((place, marks))
        return index


def _paths_of(ref: RunRef) -> tuple[str, ...]:
    return tuple(filter(None, ref.launches or (ref.folder, ref.saves_folder)))


def _names_of(path: str) -> Iterator[str]:
    steps = path.split("/")
    return ("/".join(steps[start:]) for start in range(len(steps)))


def _ids_in(path: str) -> Iterator[str]:
    for job, task in _ID.findall(path):
        yield from (job, f"{job}_{task}") if task else (job,)
    yield from (word for word in _WORD.findall(path) if not word.isdigit())
