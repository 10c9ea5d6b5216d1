"""Replaying rows one by one, where positions repeat or go back: what a restart undoes, and what merges."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress, count, islice, repeat
from operator import is_not, lt, not_
from typing import Any, NamedTuple

from collectord.series.columns import without_empty_rows
from collectord.series.names import is_bookkeeping
from collectord.series.records import Mark, Table
from collectord.series.streams import Axis, Position

# A row's position, and its place within that along the inner axis, or 0.
Key = tuple[Position, Position]
# The raw rows that merge into one row of the stream.
Group = list[int]

# A table with this many columns is sparse if its rows have no more than so many cells each.
_WIDE, _SPARSE = 200, 10
# No job is resumed so often from just its last row. Rounded epochs repeat so, and episodes that end in one step.
_MANY_REPEATS = 10
_is_filled = partial(is_not, None)


class Crowding(NamedTuple):
    """How often a table has several differing rows at one position. The counts of its parts add up."""

    visits: int
    crowded: int = 0
    repeats: int = 0

    def is_habit(self, axis: Axis) -> bool:
        """Whether the log writes such rows as a matter of course, so that they prove no restart."""
        if axis.repeats:
            return axis.repeats == "keep"
        is_usual = self.crowded >= 2 and self.crowded * 2 > self.visits
        return is_usual or self.repeats >= (2 if self.visits <= 2 else _MANY_REPEATS)


def keys_of(positions: Sequence[Position], inner: Sequence[Position | None] | None = None) -> list[Key]:
    """Where each row is."""
    return list(zip(positions, [step or 0 for step in inner] if inner else repeat(0), strict=False))


def _keys(table: Table) -> list[Key]:
    return keys_of(table.columns[table.axis.column], table.columns[table.axis.inner] if table.axis.inner else None)


class OutOfOrder(Exception):
    """A position goes back, or two rows at one position differ in a metric."""


def merged_in_order(table: Table) -> Iterator[tuple[str, Sequence[Any]]]:
    """The usual case, at C speed: the rows at one position simply merge. Gives each column, or raises OutOfOrder."""
    keys: Sequence[Any] = _keys(table) if table.axis.inner else table.columns[table.axis.column][:]
    if all(map(lt, keys, islice(keys, 1, None))):
        yield from table.columns.items()
        return
    is_first = [True, *map(lt, keys, islice(keys, 1, None))]
    later = list(compress(range(len(keys)), map(not_, is_first)))
    if any(keys[row] != keys[row - 1] for row in later):
        raise OutOfOrder
    # Each later row of a position, with the number of the merged row that it joins.
    joiners = [(row, row - joined) for joined, row in enumerate(later, 1)]
    for name, column in table.columns.items():
        if rest := without_empty_rows(column, later):
            yield name, rest
            continue
        values = column[:]
        merged = list(compress(values, is_first))
        for row, target in joiners:
            if merged[target] is None:
                merged[target] = values[row]
            elif values[row] is not None and values[row] != merged[target] and _is_metric(table.axis, name):
                raise OutOfOrder
        yield name, merged


def crowding_of(table: Table, marks: Sequence[Mark]) -> Crowding:
    """Rows on either side of a mark are of different attempts, and do not count."""
    stream, launches = _StreamReplay(table, False), [mark.order for mark in marks]
    keys, order = stream.raw_keys, table.order
    visits, crowded, repeats, counted = 1, 0, 0, False
    # The rows at the current position that agree.
    group = [0]
    for row in range(1, len(keys)):
        if keys[row] != keys[row - 1]:
            visits, group, counted = visits + 1, [row], False
        elif bisect_right(launches, order[row - 1]) != bisect_right(launches, order[row]):
            group = [row]
        elif _conflicts(stream.values(group), stream.values([row])):
            crowded, repeats, counted = crowded + (not counted), repeats + 1, True
        else:
            group.append(row)
    return Crowding(visits if keys else 0, crowded, repeats)


def _is_metric(axis: Axis, column: str) -> bool:
    return column not in (axis.column, axis.inner, axis.outer) and not is_bookkeeping(column)


class _StreamReplay:
    """One stream while it is being replayed. It holds row numbers; values move only at the end."""

    def __init__(self, table: Table, repeats_by_habit: bool) -> None:
        self.table, self.repeats_by_habit = table, repeats_by_habit
        self.raw_keys = _keys(table)
        self.keys: list[Key] = []
        self.groups: dict[Key, list[Group]] = {}
        self.previous: Key | None = None
        self.metrics = [values for name, values in table.columns.items() if _is_metric(table.axis, name)]
        # The last group of several rows that was asked about, how long it was then, and its values.
        self._merged: tuple[Group, int, dict[int, Any]] = [], 0, {}

    def values(self, group: Group) -> dict[int, Any]:
        """The metrics that these raw rows hold, by column number. A group only ever grows."""
        if len(group) == 1:
            return self._values_of(group[0])
        _, known, found = self._merged if self._merged[0] is group else (group, 0, {})
        for row in group[known:]:
            found.update(self._values_of(row))
        self._merged = group, len(group), found
        return found

    def _values_of(self, row: int) -> dict[int, Any]:
        if self._sparse_rows is not None:
            return self._sparse_rows.get(row, {})
        cells = (values[row] for values in self.metrics)
        return {column: cell for column, cell in enumerate(cells) if cell is not None and type(cell) is not str}

    @cached_property
    def _sparse_rows(self) -> dict[int, dict[int, Any]] | None:
        """Where a log has a new name in each row, going through all columns for each would take its square."""
        if len(self.metrics) < _WIDE:
            return None
        rows: dict[int, dict[int, Any]] = {}
        room = _SPARSE * len(self.raw_keys)
        for column, values in enumerate(self.metrics):
            for row in compress(count(), map(_is_filled, values)):
                if (room := room - 1) < 0:
                    return None
                if type(values[row]) is not str:
                    rows.setdefault(row, {})[column] = values[row]
        return rows

    def insert(self, key: Key, row: int) -> None:
        self.groups[key] = [[row]]
        if not self.keys or key > self.keys[-1]:
            self.keys.append(key)
        else:
            insort(self.keys, key)

    def drop_from(self, key: Key, keep_it: bool = False) -> bool:
        cut = bisect_right(self.keys, key) if keep_it else bisect_left(self.keys, key)
        dropped = self.keys[cut:]
        for old in dropped:
            del self.groups[old]
        del self.keys[cut:]
        return bool(dropped)

    def result(self) -> Iterator[tuple[str, list[Any]]]:
        groups = [group for key in self.keys for group in self.groups[key]]
        firsts = [group[0] for group in groups]
        merged = [(index, group) for index, group in enumerate(groups) if len(group) > 1]
        for name, cells in self.table.columns.items():
            values = list(cells)
            column = list(map(values.__getitem__, firsts))
            for index, group in merged:
                if column[index] is None:
                    column[index] = next(filter(_is_filled, map(values.__getitem__, group)), None)
            yield name, column


def _conflicts(old: dict[int, Any], new: dict[int, Any]) -> list[int]:
    """The columns that both have, with different values. NaN equals NaN."""
    return [
        column
        for column, value in new.items()
        if column in old and old[column] != value and (value == value or old[column] == old[column])
    ]


class Timeline:
    """Replays the tables of one unit together, because a restart in one cuts them all.

    `leader` is the one that logs most often, and `relaunched` whether its first row since a launch is still to come.
    """

    def __init__(
        self, tables: Mapping[str, Table], marks: Sequence[Mark], habits: Collection[str], leader: str, relaunched: bool
    ) -> None:
        self._by_name = {name: _StreamReplay(table, name in habits) for name, table in tables.items()}
        self.streams, self.leader = list(self._by_name.values()), self._by_name[leader]
        self.marks, self.relaunched = marks, relaunched
        self.restarts: list[Position] = []
        self.position: Position | None = None

    def result(self, name: str) -> Iterator[tuple[str, list[Any]]]:
        """Each column of a table, once it has been played."""
        return self._by_name[name].result()

    def play(self) -> None:
        """Go through the rows and marks in the order they were written."""
        # A mark sorts before the row that shares its place.
        events = [(mark.order, -1, number) for number, mark in enumerate(self.marks)]
        for number, stream in enumerate(self.streams):
            events += zip(stream.table.order, repeat(number), range(len(stream.raw_keys)), strict=False)
        events.sort()
        for _, number, row in events:
            if number < 0:
                self._mark(self.marks[row])
                continue
            stream = self.streams[number]
            key = stream.raw_keys[row]
            if self.relaunched and stream is self.leader:
                self._first_row_of_attempt(stream, key, row)
            if key in stream.groups:
                self._revisit(stream, key, row)
            else:
                stream.insert(key, row)
            stream.previous, self.position = key, key[0]

    def _mark(self, mark: Mark) -> None:
        self.relaunched = mark.at is None
        self.position = None
        for stream in self.streams:
            stream.previous = None
        if mark.at is not None:
            for stream in self.streams:
                stream.drop_from((mark.at, float("-inf")))
            self.restarts.append(mark.at)

    def _first_row_of_attempt(self, stream: _StreamReplay, key: Key, row: int) -> None:
        new = stream.values([row]).keys()
        later = islice(stream.keys, bisect_left(stream.keys, key), None)
        if any(new & stream.values(group).keys() for old in later for group in stream.groups[old]):
            self._restart(stream, key, 0)
            self.relaunched = False
        elif not stream.keys or key > stream.keys[-1]:
            self.relaunched = False

    def _revisit(self, stream: _StreamReplay, key: Key, row: int) -> None:
        groups = stream.groups[key]
        new = stream.values([row])
        old = stream.values(groups[-1])
        conflicts = _conflicts(old, new)
        if not conflicts:
            if new.keys() - old.keys():
                groups[-1].append(row)
        elif stream.table.axis.repeats == "replace" and stream.previous == key:
            groups[-1] = [row]
        elif stream.previous == key and (stream.repeats_by_habit or _are_different_kinds(old, new)):
            groups.append([row])
        elif all(_conflicts(stream.values(group), new) for group in groups[:-1]):
            self._restart(stream, key, min(conflicts))
            if key in stream.groups:
                stream.groups[key][-1].append(row)
            else:
                stream.insert(key, row)

    def _restart(self, trigger: _StreamReplay, key: Key, column: int) -> None:
        """Drop all rows from `key` on.

        When the log was already at this position, whatever it writes earlier in a position than the
        repeated column has just been logged by the new attempt, and stays.
        """
        arrived = self.position == key[0]
        earlier = arrived
        for stream in self.streams:
            if stream is trigger:
                earlier = False
                self._restart_stream(stream, key, column if arrived else 0)
            elif earlier:
                stream.drop_from((key[0], float("inf")))
            else:
                stream.drop_from(
                    key if stream.table.axis.inner == trigger.table.axis.inner else (key[0], float("-inf"))
                )
        self.restarts.append(key[0])

    @staticmethod
    def _restart_stream(stream: _StreamReplay, key: Key, column: int) -> None:
        group = stream.groups[key][-1] if key in stream.groups else []
        # A row that was written in one piece goes in one piece.
        survivors = [row for row in group if max(stream.values([row]), default=column) < column]
        stream.drop_from(key, keep_it=bool(survivors))
        if survivors:
            stream.groups[key] = [survivors]


def _are_different_kinds(old: dict[int, Any], new: dict[int, Any]) -> bool:
    """A training and a validation row can both have `loss`; each also has something of its own."""
    return bool(old.keys() - new.keys()) and bool(new.keys() - old.keys())
