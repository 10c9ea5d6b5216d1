"""Streams: equally long columns, sorted along an axis."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from collectord.series.columns import Columns, derive, part_of
from collectord.series.points import Points, points_of
from collectord.series.points import Position as Position
from collectord.series.scans import has_value, may_be_nonfinite

Nonfinite = dict[str, dict[str, Sequence[int]]]

# The axis of values that name no step. It holds the last step that was logged before them.
AFTER_STEP = "after_step"

_STEP_WORDS = ("step", "iter", "update", "batch")


@lru_cache(maxsize=256)
def unit_of(column: str) -> str:
    """What an axis column counts: `epoch`, `step`, or else whatever it is called."""
    name = column.lower()
    if "epoch" in name or name == "ep":
        return "epoch"
    return "step" if name == "it" or any(word in name for word in _STEP_WORDS) else column


class Axis(Struct, frozen=True, array_like=True):
    """Which columns give a row its position, and what a second row at the same position means."""

    column: str
    # Orders the rows within one position, such as the iteration within an epoch.
    inner: str | None = None
    # An epoch column. If `column` turns out to start again in each epoch, this becomes the axis.
    outer: str | None = None
    # What to do with the next row at the same position, where that proves no restart: a progress display
    # redraws its row, and any number of lines can take their position from one heading.
    repeats: Literal["replace", "keep"] | None = None
    # Whether its positions are only inferred or counted, as a progress bar's are. Such rows count only for want of
    # better ones, and score no checkpoint.
    is_last_resort: bool = False
    # Whether it is also a guess that its values are the series of a measure. They are then never a sure metric.
    is_guess: bool = False

    @property
    def unit(self) -> str:
        """What its positions count. Only positions with the same unit can be compared."""
        return unit_of(self.column)


class Stream(Struct, array_like=True):
    """Equally long columns, sorted along the axis. A value that a row lacks is None."""

    axis: Axis
    columns: Columns

    @property
    def positions(self) -> Sequence[Position]:
        """The axis's column itself, and no copy. A position may repeat."""
        return self.columns[self.axis.column]

    def points(self, column: str) -> Points:
        """The positions at which a column has a number, NaN included."""
        return points_of(self.positions, self.columns[column])

    def part(self, start: int, stop: int) -> "Stream":
        """A new stream of the rows from `start` to `stop`, with all its columns."""
        return Stream(self.axis, {name: part_of(values, start, stop) for name, values in self.columns.items()})

    def rows(self, indexes: Sequence[int]) -> "Stream":
        """A new stream of these rows in this order, less the columns that are empty in them."""
        columns: Columns = {name: [values[index] for index in indexes] for name, values in self.columns.items()}
        return Stream(self.axis, without_empty(columns, self.axis))

    def __len__(self) -> int:
        return len(self.positions)


Streams = dict[str, Stream]


class Series(Struct):
    """A run's streams, with what replaying its logs showed about restarts."""

    streams: Streams = {}
    restarts: dict[str, list[Position]] = {}
    # The lowest position of each unit that these logs speak for.
    starts: dict[str, Position] = {}


def without_empty(columns: Columns, axis: Axis) -> Columns:
    """The columns that have any value, and always the axis's."""
    return {name: values for name, values in columns.items() if name == axis.column or has_value(values)}


def nonfinite_cells(name: str, stream: Stream) -> Nonfinite:
    """For each `STREAM.COLUMN` that has any, the rows that hold nan, inf and -inf."""
    found = {
        column: derive(_nonfinite_rows, [values])
        for column, values in stream.columns.items()
        if may_be_nonfinite(values)
    }
    rows = {column: {spelling: rows for spelling, rows in some.items() if rows} for column, some in found.items()}
    return {
        f"{name}.{column}": dict(sorted(some.items(), key=lambda item: item[1][0]))
        for column, some in rows.items()
        if some
    }


def _nonfinite_rows(cells: list[Any], first_row: int) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, value in enumerate(cells, first_row):
        if type(value) is float and not math.isfinite(value):
            rows.setdefault(str(value), []).append(row)
    return rows


def streams_of(entry: Mapping[str, Any]) -> Streams:
    """The streams of one sweep.json entry, with NaN and infinities back in their places."""
    nonfinite: Nonfinite = entry["run"]["nonfinite"]
    streams = {}
    for name, axis in entry["run"]["axes"].items():
        columns = dict(entry[name])
        for column, values in entry[name].items():
            for spelling, rows in nonfinite.get(f"{name}.{column}", {}).items():
                columns[column] = values = list(values)
                for row in rows:
                    values[row] = float(spelling)
        streams[name] = Stream(Axis(axis), columns)
    return streams
