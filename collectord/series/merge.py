"""One series from several sources: events, CSV and console often hold the same values."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from collectord.series.columns import Columns, rows_with_values, stacked
from collectord.series.names import is_bookkeeping, is_held_out, is_measurement, may_mean_the_same, words
from collectord.series.pairing import agree, compared, written_into
from collectord.series.phase_logs import set_apart
from collectord.series.scans import contains, first_floats, is_rising, may_be_nonfinite, row_of
from collectord.series.streams import AFTER_STEP, Axis, Position, Series, Stream, Streams, without_empty
from collectord.text.problems import Problem

_VALUE = "value"
# No column of a log has this name.
_ALONG = Axis("\0")
_FIRST_FEW = 12


class _Twin(NamedTuple):
    """Where a more exact log has the same metric."""

    stream: str
    column: str


def merged(sources: Sequence[tuple[str, Series]]) -> tuple[Series, list[Problem]]:
    """Join named sources, given the most exact first. Also says which ones contradict a better one."""
    sources = [(label, series) for label, series in sources if series.streams or series.starts]
    apart = set_apart(sources) if len(sources) > 1 else {}
    sources = [(label, apart.get(label, series)) for label, series in sources]
    if len(sources) > 1 and any(_is_sure(series) for _, series in sources):
        sources = [(label, one) for label, one in sources if _is_sure(one) or not one.streams or label in apart]
    if len(sources) < 2:
        return (sources[0][1] if sources else Series()), []
    whole, problems, doubted = Series(), [], []
    # Of these none is more exact than another.
    are_consoles = all(label.endswith((".log", ".out", ".txt", ".err")) for label, _ in sources)
    for label, source in sources:
        _drop_abandoned(whole, source)
        better = dict(whole.streams)
        for name, stream in source.streams.items():
            own, contradicted = _absorb(whole, better, name, stream)
            if contradicted:
                other = "another log" if are_consoles else "a more exact log"
                problems.append(
                    Problem("contradicted", label, f"{contradicted} disagrees with {other}, and is left out")
                )
            if contradicted and are_consoles and is_held_out(f"{name}.{contradicted}"):
                doubted.append(_twin(better, name, stream, contradicted))
            if own is not None:
                _adopt(whole.streams, name, own)
        for unit, start in source.starts.items():
            whole.starts[unit] = min(start, whole.starts.get(unit, start))
        for unit, restarts in source.restarts.items():
            whole.restarts[unit] = max(whole.restarts.get(unit, []), restarts, key=len)
    _doubt(whole.streams, {twin.stream for twin in doubted if twin})
    return whole, problems


def doubt_unreduced(whole: Series, other_ranks: Sequence[tuple[str, Series]]) -> list[Problem]:
    """A held-out value that another rank logs differently is of one share of the data. Its stream becomes a guess."""
    differing = {
        twin.stream: Problem("contradicted", label, f"{column} is not rank 0's, so each may be of a part of the data")
        for label, other in other_ranks
        for name, stream in other.streams.items()
        for column in stream.columns
        if is_measurement(column) and is_held_out(f"{name}.{column}")
        if (twin := _twin(whole.streams, name, stream, column))
        if _first_disagreement(_filled(whole.streams[twin.stream], twin.column), _filled(stream, column)) is not None
    }
    _doubt(whole.streams, set(differing))
    return list(differing.values())


def _doubt(streams: Streams, names: set[str]) -> None:
    for name in names & streams.keys():
        streams[name] = Stream(replace(streams[name].axis, is_guess=True), streams[name].columns)


def _is_sure(series: Series) -> bool:
    return any(not stream.axis.is_last_resort for stream in series.streams.values())


def still_missing(kept: Streams, series: Series, starts: dict[str, Position] | None) -> Streams:
    """The rows of a truncated log that lie before where it took up again, and that no other log has.

    `starts` is None while the truncated log has no new rows.
    """
    missing = {}
    for name, stream in kept.items():
        current, unit = series.streams.get(name), stream.axis.unit
        if current is not None and current.axis.column != stream.axis.column:
            continue
        start = min(series.restarts.get(unit, [math.inf])) if starts is None else starts.get(unit, -math.inf)
        if (
            current is not None
            and len(current) > 1
            and 0 < start <= current.positions[1] - current.positions[0]
            and not series.restarts
        ):
            # It has begun from nothing, and only logs less often than the run before it.
            start = -math.inf if start == current.positions[0] else start
        present = set(current.positions[: row_of(current.positions, start)] if current else ())
        earlier = stream.part(0, row_of(stream.positions, start))
        if present:
            earlier = earlier.rows([row for row, at in enumerate(earlier.positions) if at not in present])
        if earlier:
            missing[name] = _tidied(earlier)
    return missing


def with_rows(missing: Streams, series: Series) -> Series:
    """The series with what `still_missing` found sorted into its streams. Neither argument is changed."""
    streams = dict(series.streams)
    for name, old in missing.items():
        new = streams.get(name)
        streams[name] = _sorted(new.axis, stacked([(old.columns, len(old)), (new.columns, len(new))])) if new else old
    return Series(streams, series.restarts, series.starts)


def _sorted(axis: Axis, columns: Columns) -> Stream:
    positions = columns[axis.column]
    if is_rising(positions):
        return Stream(axis, without_empty(columns, axis))
    columns = {name: list(values) for name, values in columns.items()}
    positions = columns[axis.column]
    return Stream(axis, columns).rows(sorted(range(len(positions)), key=positions.__getitem__))


def _drop_abandoned(whole: Series, source: Series) -> None:
    """The better source may be a snapshot from an attempt that this one has seen abandoned."""
    for unit, restarts in source.restarts.items():
        if unit in whole.restarts:
            continue
        differences = [
            at
            for name, stream in source.streams.items()
            if stream.axis.unit == unit
            for column in stream.columns
            if not _is_place(stream, column) and (twin := _twin(whole.streams, name, stream, column))
            if (at := _first_disagreement(_filled(whole.streams[twin.stream], twin.column), _filled(stream, column)))
            is not None
        ]
        cut = max((restart for restart in restarts if differences and restart <= min(differences)), default=None)
        for name, stream in list(whole.streams.items()):
            if cut is not None and stream.axis.unit == unit:
                whole.streams[name] = _tidied(stream.part(0, row_of(stream.positions, cut)))
                if not whole.streams[name].positions:
                    del whole.streams[name]


def _tidied(stream: Stream) -> Stream:
    return Stream(stream.axis, without_empty(stream.columns, stream.axis))


def _first_disagreement(known: Stream, offered: Stream) -> Position | None:
    return next((at for at in compared(_disagreement, known, offered) if at is not None), None)


def _disagreement(known: Stream, offered: Stream) -> Position | None:
    values = dict(zip(known.positions, known.columns[_VALUE], strict=True))
    others = dict(zip(offered.positions, offered.columns[_VALUE], strict=True))
    return next((at for at, value in others.items() if at in values and not agree(values[at], value)), None)


def _absorb(whole: Series, better: Streams, name: str, stream: Stream) -> tuple[Stream | None, str | None]:
    """Fold in what the better streams have too. Returns the rest, and a column that contradicts them."""
    place = [column for column in stream.columns if _is_place(stream, column)]
    own, contradicted = [], None
    for column in (column for column in stream.columns if column not in place):
        twin = _twin(better, name, stream, column)
        if twin is None:
            if not _is_copy(better, name, stream, column):
                own.append(column)
        elif _has_exact_places(stream) and _has_exact_places(whole.streams[twin.stream]):
            agrees = _extend(whole.streams, twin, stream, column)
            contradicted = contradicted if agrees or is_bookkeeping(column) else column
    if not own and better:
        return None, contradicted
    columns = {column: stream.columns[column] for column in stream.columns if column in {*place, *own}}
    return Stream(stream.axis, columns), contradicted


def _is_place(stream: Stream, column: str) -> bool:
    return column in (stream.axis.column, stream.axis.inner, stream.axis.outer, "epoch")


def _has_exact_places(stream: Stream) -> bool:
    return stream.axis.column != AFTER_STEP and not stream.axis.is_last_resort and is_rising(stream.positions)


def _twin(better: Streams, name: str, stream: Stream, column: str) -> _Twin | None:
    meaning = words(f"{name}.{column}") - {"train"}
    for other_name, other in better.items():
        if other.axis.unit == stream.axis.unit:
            for other_column in other.columns:
                if words(f"{other_name}.{other_column}") - {"train"} == meaning:
                    return _Twin(other_name, other_column)
    return None


def _is_copy(better: Streams, name: str, stream: Stream, column: str) -> bool:
    """Whether a better stream has the same metric, with the same first values, under a looser name or another axis."""
    cells = stream.columns[column]
    values = first_floats(cells, _FIRST_FEW)
    if len(set(values)) < 3:
        return False
    for other_name, other in better.items():
        for other_column, other_cells in other.columns.items():
            if not may_mean_the_same(f"{name}.{column}", f"{other_name}.{other_column}"):
                continue
            others = first_floats(other_cells, _FIRST_FEW)
            # Only the lesser log may have seen the run diverge.
            is_whole = may_be_nonfinite(other_cells) or not may_be_nonfinite(cells)
            if len(others) >= 3 and all(map(agree, others, values)) and is_whole:
                return True
    return False


def _filled(stream: Stream, column: str, sources: Mapping[str, str] | None = None) -> Stream:
    """The rows in which a column is not empty. `sources` says which columns to take, by their new names."""
    sources = sources or {_VALUE: column}
    wanted = {_ALONG.column: stream.positions, **{name: stream.columns[source] for name, source in sources.items()}}
    return Stream(_ALONG, rows_with_values(stream.columns[column], wanted))


def _extend(streams: Streams, twin: _Twin, lesser: Stream, column: str) -> bool:
    """Add what a lesser copy knows beyond the better one. False when they cannot be the same metric."""
    name, better_column = twin
    known, offered = _filled(streams[name], better_column), _filled(lesser, column)
    if not known or not offered:
        return True
    if _first_disagreement(known, offered) is not None:
        return False
    first, last = known.positions[0], known.positions[-1]
    if offered.positions[0] < first or offered.positions[-1] > last:
        # Each column of the better stream, with the lesser's that continues it.
        sources = {better_column: column}
        for place in sorted(lesser.columns.keys() & streams[name].columns.keys() - {lesser.axis.column}):
            if _is_place(lesser, place):
                sources[place] = place
        rows = _filled(lesser, column, sources)
        after = row_of(rows.positions, last) + contains(rows.positions, last)
        beyond = rows.part(0, row_of(rows.positions, first)), rows.part(after, len(rows))
        _write(streams, name, Stream(_ALONG, stacked((part.columns, len(part)) for part in beyond)))
    return True


def _write(streams: Streams, name: str, values: Stream) -> None:
    streams[name] = _tidied(written_into(streams[name], values))


def _adopt(streams: Streams, name: str, stream: Stream) -> None:
    present = streams.get(name)
    if present is None:
        streams[name] = stream
    elif present.axis.column == stream.axis.column and is_rising(present.positions) and is_rising(stream.positions):
        for column in stream.columns:
            if column not in present.columns:
                _write(streams, name, _filled(stream, column, {column: column}))
    else:
        _adopt(streams, f"{name}_{stream.axis.column}", stream)
