"""Two streams side by side along their positions, a stretch at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

from collectord.series.chunks import EMPTY, Span, key_of
from collectord.series.columns import Cells, Columns, LongColumn, column_of, spans_of, store_of, stored
from collectord.series.scans import first_cells, is_rising, row_of
from collectord.series.streams import Axis, Position, Stream

# The last stretches change with every new row, so their results are not stored.
_GROWING = 2
_AT = Axis("at")

T = TypeVar("T")


def _side_by_side(own: Cells, other: Cells) -> Iterator[tuple[range, range, bool]]:
    """The rows of two sorted columns in each range of positions, and whether that is one of the last."""
    cuts = first_cells(other)[1:]
    if type(own) is LongColumn:
        cuts = [*first_cells(own), *(at for at in cuts if at < own[0] or at > own[-1])]
    rows = [(0, 0), *((row_of(own, at), row_of(other, at)) for at in sorted(set(cuts))), (len(own), len(other))]
    for number, ((start, other_start), (stop, other_stop)) in enumerate(pairwise(rows), 1):
        yield range(start, stop), range(other_start, other_stop), number >= len(rows) - _GROWING


def _rows(stream: Stream, rows: range) -> Stream:
    return Stream(stream.axis, {name: values[rows.start : rows.stop] for name, values in stream.columns.items()})


def _key(stream: Stream, rows: range) -> object:
    return stream.axis, {name: spans_of(values, rows.start, rows.stop) for name, values in stream.columns.items()}


def compared(compare: Callable[[Stream, Stream], T], own: Stream, other: Stream) -> Iterator[T]:
    """What a module's own function finds in each stretch that both streams have rows in. It is called once for each."""
    store = store_of([*own.columns.values(), *other.columns.values()])
    if store is None:
        yield compare(own, other)
        return
    for rows, other_rows, _ in _side_by_side(own.positions, other.positions):
        if rows and other_rows:

            def call(rows: range = rows, other_rows: range = other_rows) -> T:
                return compare(_rows(own, rows), _rows(other, other_rows))

            yield store.fact(key_of(compare.__qualname__, _key(own, rows), _key(other, other_rows)), call)


def written_into(own: Stream, other: Stream) -> Stream:
    """A stream with another's values written into it, in new rows and columns where need be.

    Neither has a position twice. An empty cell of the other replaces nothing.
    """
    store = store_of([*own.columns.values(), *other.columns.values()])
    if store is None:
        return Stream(own.axis, _written(own, other))
    spans: dict[str, list[Span]] = {
        name: [] for name in (*own.columns, *other.columns) if name in own.columns or name != other.axis.column
    }
    for rows, other_rows, is_growing in _side_by_side(own.positions, other.positions):

        def write(
            rows: range = rows, other_rows: range = other_rows, is_growing: bool = is_growing
        ) -> dict[str, list[Span]]:
            columns = _written(_rows(own, rows), _rows(other, other_rows))
            return {name: stored(store, cells, is_growing) for name, cells in columns.items()}

        if other_rows:
            new = (
                write()
                if is_growing
                else store.columns(key_of("written", _key(own, rows), _key(other, other_rows)), write)
            )
        else:
            new = {name: spans_of(values, rows.start, rows.stop) for name, values in own.columns.items()}
        for name, some in spans.items():
            some += new.get(name, [Span(EMPTY, 0, len(rows))])
    return Stream(own.axis, {name: column_of(store, some) for name, some in spans.items()})


def united(positions: Cells, others: Cells) -> Cells:
    """The positions of two sorted columns, each once. The first has none twice."""
    if store_of((positions, others)) is None:
        return sorted({*positions, *others})
    if not positions and is_rising(others):
        return others
    if len(others) > len(positions) and is_rising(others):
        positions, others = others, positions
    return written_into(Stream(_AT, {_AT.column: positions}), Stream(_AT, {_AT.column: others})).positions


def _written(own: Stream, other: Stream) -> Columns:
    added = sorted(set(other.positions).difference(own.positions))
    positions: list[Position] = [*own.positions, *added]
    columns: dict[str, list[Any]] = {name: [*values, *[None] * len(added)] for name, values in own.columns.items()}
    columns[own.axis.column] = positions
    for name, values in other.columns.items():
        if name != other.axis.column:
            offered = {at: value for at, value in zip(other.positions, values, strict=True) if value is not None}
            columns[name] = list(map(offered.get, positions, columns.get(name) or [None] * len(positions)))
    if not added or not own.positions or added[0] > own.positions[-1]:
        return dict(columns)
    order = sorted(range(len(positions)), key=positions.__getitem__)
    return {name: list(map(values.__getitem__, order)) for name, values in columns.items()}


def agree(first: Any, second: Any) -> bool:
    """Equal but for float32, or for the digits that the shorter one was printed with."""
    if first == second or str(first) == str(second):
        return True
    if type(first) not in (int, float) or type(second) not in (int, float):
        return False
    if not (math.isfinite(first) and math.isfinite(second)):
        return False
    mantissa, _, exponent = min(repr(float(first)), repr(float(second)), key=len).partition("e")
    last_digit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=0.51 * last_digit)
