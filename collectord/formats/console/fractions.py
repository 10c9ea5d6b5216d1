"""Fractions in lines that are a last resort, as in `[12/100] loss 0.4`. They may count batches, so are no plan."""

import re
from typing import ClassVar

from msgspec import field

from collectord.series.records import ParserState, Recorder, Records

_FRACTION = re.compile(r"(?<![\d./])(\d{1,12}) ?/ ?(\d{1,12})(?![\d./])")
_MAX_TOTALS = 4
_FEW = 3


class Fractions(ParserState):
    """For each total: its first count, its last, and how many it has had. That is 0 once one has gone back."""

    key: ClassVar[str] = "fractions"
    counts: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    # The totals in the last few lines.
    latest: tuple[str, ...] = ()


def note_fraction(recorder: Recorder, line: str) -> None:
    """Follow the first fraction in such a line."""
    if "/" in line and (found := _FRACTION.search(line)):
        state, at, total = recorder.state(Fractions), int(found[1]), found[2]
        counts, state.latest = state.counts, (*state.latest[1 - _FEW :], total)
        if total in counts:
            first, last, seen = counts[total]
            counts[total] = first, at, seen + (at > last) if seen and at >= last else 0
        elif len(counts) < _MAX_TOTALS:
            counts[total] = at, at, 1


def counted_out(records: Records) -> int | None:
    """The total that the lines have counted up to, once and to its end."""
    state = records.state(Fractions)
    for total, (first, last, seen) in state.counts.items():
        if total in state.latest and seen > _FEW and last + (first == 0) >= int(total) >= last:
            return int(total)
    return None
