"""A tracker's series beside a run's own. They add to those, and never rename, repeat or contradict them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from collectord.series.columns import derive, rows_with_values
from collectord.series.metrics import Column, numeric_columns
from collectord.series.names import is_bookkeeping, is_held_out, is_measurement, words
from collectord.series.pairing import agree, compared, written_into
from collectord.series.scans import first_floats, is_rising, lowest
from collectord.series.streams import AFTER_STEP, Axis, Position, Series, Stream, Streams

# A tracker's own count of the calls to it. It is neither the step nor the epoch, so it places no checkpoint.
CALLS = Axis("call")

_VALUE = "value"
_ALONG = Axis("\0")
_FIRST_FEW = 12
# Fewer values than this are alike by chance.
_ENOUGH = 3


class _Match(NamedTuple):
    """At how many positions two columns agree, and at how many they do not."""

    same: int
    different: int


def united(logs: Iterable[Series]) -> Series:
    """The logs of one record, which may each hold a column or a stretch of the same stream. The first wins."""
    whole = Series()
    for series in logs:
        for name, stream in series.streams.items():
            _adopt(whole.streams, name, stream)
        for unit, start in series.starts.items():
            whole.starts[unit] = min(start, whole.starts.get(unit, start))
        for unit, restarts in series.restarts.items():
            whole.restarts[unit] = max(whole.restarts.get(unit, []), restarts, key=len)
    return whole


def _adopt(streams: Streams, name: str, stream: Stream) -> None:
    present = streams.get(name)
    if present is None:
        streams[name] = stream
    elif _is_same(present.axis, stream.axis) and is_rising(present.positions) and is_rising(stream.positions):
        both = written_into(present, stream)
        shared = present.columns.keys() & stream.columns.keys() - {present.axis.column}
        own = {column: present.columns[column] for column in (present.axis.column, *sorted(shared))}
        streams[name] = written_into(both, Stream(present.axis, own)) if shared else both
    else:
        _adopt(streams, f"{name}_{stream.axis.column}", stream)


def _is_same(first: Axis, second: Axis) -> bool:
    return (first.column, first.is_last_resort) == (second.column, second.is_last_resort)


def is_sure(series: Series) -> bool:
    """Whether it has rows, and not only such as count for want of better ones."""
    return any(not stream.axis.is_last_resort for stream in series.streams.values())


def with_additions(own: Series, other: Series, refines: bool) -> Series:
    """A series with the columns that only another has. Neither argument is changed.

    With `refines`, the other's values also take the place of those that are the same but for rounding.
    """
    if not is_sure(own) or not is_sure(other):
        return other if is_sure(other) or (other.streams and not own.streams) else own
    namesakes: dict[frozenset[str], list[Column]] = {}
    for pair in _values_in(own.streams):
        namesakes.setdefault(_meaning(pair), []).append(pair)
    openings = [first_floats(own.streams[name].columns[column], _FIRST_FEW) for name, column in _values_in(own.streams)]
    offered = _aligned(own.streams, other.streams, namesakes)
    streams, added = dict(own.streams), {name: list[str]() for name in offered}
    for name, column in _values_in(offered):
        stream, alike = offered[name], namesakes.get(_meaning((name, column)), [])
        twins = [pair for pair in alike if own.streams[pair[0]].axis.unit == stream.axis.unit]
        for twin_name, twin in twins if refines else ():
            match = _match(streams[twin_name], twin, stream, column)
            if match.same and not match.different:
                streams[twin_name] = written_into(streams[twin_name], _filled(stream, column, twin))
        opening = first_floats(stream.columns[column], _FIRST_FEW)
        is_copy = any(_repeats(own.streams, pair, stream, column, 0.5) for pair in alike) or (
            len(set(opening)) >= _ENOUGH and any(_starts_alike(opening, one, _ENOUGH) for one in openings)
        )
        if not twins and not is_copy and _is_worth_adding(name, stream, column):
            added[name].append(column)
    for name, columns in added.items():
        if columns:
            _adopt(streams, name, _only(offered[name], columns))
    return Series(streams, other.restarts | own.restarts, other.starts | own.starts)


def with_printed(recorded: Series, printed: Series) -> Series:
    """A tracker's rows, with those of the output that it has copied only where the script has told it less."""
    scores = [pair for pair in _values_in(recorded.streams) if _is_score(pair)]
    if not scores:
        return with_additions(recorded, printed, refines=False)
    # The lines may name the epochs that the calls do not.
    are_placed_better = all(
        recorded.streams[name].axis.unit == CALLS.unit
        and any(
            _repeats(printed.streams, pair, recorded.streams[name], column, 1)
            for pair in _values_in(printed.streams)
            if _meaning(pair) == _meaning((name, column))
        )
        for name, column in scores
    )
    return with_additions(printed, recorded, refines=False) if are_placed_better else recorded


def _is_score(pair: Column) -> bool:
    return is_held_out(name := ".".join(pair)) and is_measurement(name)


def _repeats(streams: Streams, pair: Column, other: Stream, column: str, share: float) -> bool:
    """Whether a column starts as another does, along whatever axis, and has at least this share of its values."""
    own, offered = streams[pair[0]].points(pair[1]), other.points(column)
    return len(own) >= share * len(offered) and _starts_alike(own.values[:_FIRST_FEW], offered.values[:_FIRST_FEW], 1)


def _values_in(streams: Streams) -> Iterator[Column]:
    return (pair for pair in numeric_columns(streams) if pair[1] not in (streams[pair[0]].axis.outer, "epoch"))


def _meaning(pair: Column) -> frozenset[str]:
    """A second stream of one name is told from the first by its axis, which is no part of what a column means."""
    return words(".".join(pair)) - {"train", CALLS.column} - (words(pair[0]) & {"step", "epoch"})


def _is_worth_adding(name: str, stream: Stream, column: str) -> bool:
    """A lone number that measures no model is a closing total, such as the operations that were done."""
    return is_measurement(f"{name}.{column}") or (not is_bookkeeping(column) and len(stream.points(column)) > 1)


def _only(stream: Stream, columns: Sequence[str]) -> Stream:
    places = (stream.axis.column, stream.axis.inner, stream.axis.outer, "epoch")
    kept = {name: values for name, values in stream.columns.items() if name in places or name in columns}
    filled = derive(_any_value, [stream.columns[column] for column in columns])[_VALUE]
    return Stream(stream.axis, rows_with_values(filled, kept))


def _any_value(*given: Any) -> dict[str, list[Any]]:
    *columns, _ = given
    return {_VALUE: [next((cell for cell in row if cell is not None), None) for row in zip(*columns, strict=True)]}


def _aligned(own: Streams, other: Streams, namesakes: dict[frozenset[str], list[Column]]) -> Streams:
    """A script may print `epoch + 1` and log `epoch`. Where the values prove that, the other's positions are moved."""
    shifts: dict[str, int] = {}
    for name, column in _values_in(other):
        stream = other[name]
        for twin_name, twin in namesakes.get(_meaning((name, column)), []):
            if own[twin_name].axis.unit == stream.axis.unit and stream.axis.unit not in shifts:
                matches = {by: _match(own[twin_name], twin, _shifted(stream, by), column) for by in (0, 1, -1)}
                if fitting := [by for by, match in matches.items() if match.same and not match.different]:
                    shifts[stream.axis.unit] = fitting[0]
    moved = {name: _shifted(stream, shifts.get(stream.axis.unit, 0)) for name, stream in other.items()}
    if {_first_epoch(own), _first_epoch(other)} != {0, 1}:
        return moved
    return {name: _apart(stream, "epoch" in shifts) for name, stream in moved.items()}


def _first_epoch(streams: Streams) -> float | None:
    columns = (one.positions if one.axis.unit == "epoch" else one.columns.get("epoch", []) for one in streams.values())
    return min((low for low in map(lowest, columns) if low is not None), default=None)


def _apart(stream: Stream, is_proven: bool) -> Stream:
    """Where one log counts epochs from 0 and the other from 1, an epoch that was not aligned places no checkpoint."""
    if stream.axis.unit != "epoch":
        return Stream(stream.axis, {name: cells for name, cells in stream.columns.items() if name != "epoch"})
    return stream if is_proven else Stream(replace(stream.axis, is_last_resort=True), stream.columns)


def _shifted(stream: Stream, by: int) -> Stream:
    if not by:
        return stream
    return Stream(stream.axis, {**stream.columns, stream.axis.column: derive(_plus, [stream.positions], by)[_VALUE]})


def _plus(positions: list[Position], _: int, by: int) -> dict[str, list[Position]]:
    return {_VALUE: [at + by for at in positions]}


def _filled(stream: Stream, column: str, name: str = _VALUE) -> Stream:
    values = stream.columns[column]
    return Stream(_ALONG, rows_with_values(values, {_ALONG.column: stream.positions, name: values}))


def _match(first: Stream, first_column: str, second: Stream, second_column: str) -> _Match:
    """Nothing is known of a column with several values at one position."""
    known, offered = _filled(first, first_column), _filled(second, second_column)
    is_inferred = any(one.axis.column == AFTER_STEP or one.axis.is_last_resort for one in (first, second))
    if is_inferred or not (is_rising(first.positions) and is_rising(offered.positions)):
        return _Match(0, 0)
    counts = list(compared(_count_matches, known, offered))
    return _Match(sum(same for same, _ in counts), sum(different for _, different in counts))


def _count_matches(known: Stream, offered: Stream) -> tuple[int, int]:
    values = dict(zip(known.positions, known.columns[_VALUE], strict=True))
    pairs = zip(offered.positions, offered.columns[_VALUE], strict=True)
    found = [agree(values[at], value) for at, value in pairs if at in values]
    return sum(found), len(found) - sum(found)


def _starts_alike(first: Sequence[float], second: Sequence[float], least: int) -> bool:
    return min(len(first), len(second)) >= least and all(map(agree, first, second))


def with_epochs(series: Series, planned: Position) -> Series | None:
    """The series of a training that has reached its end, with its counter as the epoch. None unless that is proven:
    it must have validated at each count, counted as many as the epochs that were planned, and logged nothing else.
    """
    streams = series.streams
    if planned < 2 or any("epoch" in stream.columns or stream.axis.unit == "epoch" for stream in streams.values()):
        return None
    first = min((stream.positions[0] for stream in streams.values()), default=None)
    if first not in (0, 1) or any(len(stream) > planned for stream in streams.values()):
        return None
    is_within = all(
        stream.positions[-1] < first + planned and is_rising(stream.positions) for stream in streams.values()
    )
    is_validated = any(
        _is_score(pair) and len(streams[pair[0]].points(pair[1])) == planned for pair in numeric_columns(streams)
    )
    if not (is_within and is_validated and {stream.axis.column for stream in streams.values()} in ({"step"}, {"call"})):
        return None
    restarts = {"epoch" if unit == CALLS.unit else unit: places for unit, places in series.restarts.items()}
    starts = {"epoch" if unit == CALLS.unit else unit: start for unit, start in series.starts.items()}
    return Series({name: _counting_epochs(stream) for name, stream in streams.items()}, restarts, starts)


def _counting_epochs(stream: Stream) -> Stream:
    if stream.axis.column == "step":
        return Stream(Axis("step", outer="epoch"), {**stream.columns, "epoch": stream.positions})
    return Stream(
        Axis("epoch"), {"epoch" if name == CALLS.column else name: cells for name, cells in stream.columns.items()}
    )
