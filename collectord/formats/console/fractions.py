"""Fractions that are no plan, as in `[12/100] loss 0.4`, since they may count batches. A full one may mark the end."""

import re
from typing import ClassVar

from msgspec import field

from collectord.formats.console.places import PlacingState
from collectord.series.records import ParserState, Recorder, Records

_FRACTION = re.compile(r"(?<![\d./])(\d{1,12}) ?/ ?(\d{1,12})(?![\d./])")
_ALONE = re.compile(r"\W{0,40}\d{1,12} ?/ ?\d{1,12}\W{0,40}")
_MAX_TOTALS = 4
_FEW = 3
# In a count as short as this, one less than the total is as likely one to go.
_FEW_FROM_ZERO = 9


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


def note_lone_fraction(recorder: Recorder, line: str) -> None:
    """Follow one that is a line by itself."""
    if "/" in line and _ALONE.fullmatch(line):
        note_fraction(recorder, line)


def full_fractions(records: Records) -> list[tuple[int, int]]:
    """Those of the training's last row, if each is at its total, or one short as a count from 0 ends."""
    found = [(int(at), int(total)) for at, total in _FRACTION.findall(records.state(PlacingState).last_fractions)]
    return found if all(at == total or (_FEW_FROM_ZERO < at == total - 1) for at, total in found) else []


def counted_out(records: Records) -> int | None:
    """The total that the lines have counted up to, once and to its end."""
    state = records.state(Fractions)
    for total, (first, last, seen) in state.counts.items():
        if total in state.latest and seen > _FEW and last + (first == 0) >= int(total) >= last:
            return int(total)
    return None
