"""Logs such as `val.log`, whose lines look like the training's and do not say that they are of other data."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from collectord.series.names import DEFAULT_STREAM, is_measurement, is_unnamed, words
from collectord.series.pairing import agree
from collectord.series.scans import first_floats
from collectord.series.streams import Series, Stream

_PHASE = re.compile(r"(?i)(?<![a-z])(?:val|valid|validation|dev|eval|test)(?![a-z])")
_FIRST_FEW = 3


def set_apart(sources: Sequence[tuple[str, Series]]) -> dict[str, Series]:
    """By their paths, those that would be lost beside the others, with their rows in a stream named for their phase.

    An `eval.log` may as well be a probe's training, so such a stream is a guess.
    """
    phases = {path: phase for path, _ in sources if (phase := _phase_of(path))}
    apart = {}
    for path, series in sources:
        own, phase = series.streams.get(DEFAULT_STREAM), phases.get(path)
        if not own or not phase or phase in series.streams:
            continue
        # A test gives way to a validation too.
        plainer = (one for other, one in sources if other not in phases or phases[other] != phase == "test")
        others = [stream for one in plainer for stream in one.streams.values()]
        if _would_be_lost(own, others):
            streams = {name: stream for name, stream in series.streams.items() if stream is not own}
            streams[phase] = Stream(replace(own.axis, is_guess=True), own.columns)
            apart[path] = replace(series, streams=streams)
    return apart


def _phase_of(path: str) -> str | None:
    name = path.rpartition("/")[2].lower()
    return found[0] if "train" not in name and (found := _PHASE.search(name)) else None


def _would_be_lost(own: Stream, others: Sequence[Stream]) -> bool:
    """As a last resort beside sure rows, or for other values under the same name."""
    measures = [name for name in own.columns if is_measurement(name) or is_unnamed(name)]
    if differs := list(_differences(own, others, measures)):
        return any(differs)
    return bool(measures) and own.axis.is_last_resort and any(not other.axis.is_last_resort for other in others)


def _differences(own: Stream, others: Sequence[Stream], measures: Sequence[str]) -> Iterator[bool]:
    for other in others:
        twins = {words(name) - {"train"}: cells for name, cells in other.columns.items()}
        for name in (name for name in measures if words(name) in twins and other.axis.unit == own.axis.unit):
            both = own.columns[name], twins[words(name)]
            pairs = zip(*(first_floats(cells, _FIRST_FEW) for cells in both), strict=False)
            # A file that takes up where the other ends is a part of the same training.
            yield own.positions[0] < other.positions[-1] and not all(agree(*pair) for pair in pairs)
