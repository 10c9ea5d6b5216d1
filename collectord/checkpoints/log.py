"""A run's series, as the checkpoints ask about them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from collectord.series.columns import Cells, scan
from collectord.series.metrics import numeric_columns
from collectord.series.names import is_held_out, is_measurement, words
from collectord.series.pairing import united
from collectord.series.points import ValuesByPosition
from collectord.series.scans import is_finite, is_number
from collectord.series.streams import AFTER_STEP, Position, Series, Streams
from collectord.series.tracked import CALLS
from collectord.system.origin import origin_of

# Units that only count the rows.
_NO_PLACES = ("row", CALLS.unit)


@dataclass
class LoggedSeries:
    """A run's merged series with the times of its log. Answers are cached, so the series must not change."""

    series: Series
    # When it last grew, or 0, and the absolute path of its main file, if it has one.
    written: float = 0.0
    path: str = ""
    # Whether its rows are those of the file that grew last.
    ends_with_latest: bool = True
    _points: dict[tuple[str, str], ValuesByPosition] = field(default_factory=dict)

    @property
    def streams(self) -> Streams:
        """The series' streams by name, each sorted along its axis."""
        return self.series.streams

    @cached_property
    def began(self) -> float:
        """When its file was made, or 0."""
        return origin_of(self.path)[1] / 1e9 if self.path else 0.0

    @cached_property
    def positions(self) -> dict[str, Sequence[Position]]:
        """All that were logged in each unit, in order. A log along steps may name its epochs too."""
        logged: dict[str, Sequence[Position]] = {}
        for stream in self.streams.values():
            if (unit := stream.axis.unit) not in _NO_PLACES:
                logged[unit] = united(logged.get(unit, []), stream.positions)
        if "epoch" not in logged and self.epoch_ends:
            logged["epoch"] = sorted(self.epoch_ends)
        return logged

    @cached_property
    def epoch_ends(self) -> dict[Position, Position]:
        """The last step of each epoch, where streams along steps log whole epochs."""
        ends: dict[Position, Position] = {}
        for stream in self.streams.values():
            column = stream.axis.outer or "epoch"
            if stream.axis.unit == "step" and column in stream.columns:
                for found in scan(_epoch_ends, stream.positions, stream.columns[column]):
                    if found is None:
                        return {}
                    for epoch, step in found:
                        ends[epoch] = max(step, ends.get(epoch, step))
        return ends

    @cached_property
    def fresh_starts(self) -> int:
        """How often it began again from its first position, as it does for another training."""
        starts = self.series.starts
        counts = [sum(at <= starts.get(unit, 0) for at in ats) for unit, ats in self.series.restarts.items()]
        return max(counts, default=0)

    @cached_property
    def columns(self) -> list[tuple[str, str]]:
        """The stream and the name of each column that holds a number and is no axis."""
        return numeric_columns(self.streams)

    def points(self, stream: str, column: str) -> ValuesByPosition:
        """One column's numbers by position. Of several at one position, the last counts."""
        if (stream, column) not in self._points:
            self._points[stream, column] = self.streams[stream].points(column).by_position()
        return self._points[stream, column]

    def values(self, name: str, unit: str, at: Position) -> Iterator[float]:
        """What it holds at a position for every metric that `name` may mean. Without a name, for all."""
        wanted = words(name)
        for stream, column in self.columns:
            full, axis = f"{stream}.{column}", self.streams[stream].axis
            is_exact = axis.column != AFTER_STEP and not axis.is_last_resort
            if is_exact and (wanted <= words(full) if wanted else is_measurement(full)):
                place = at if axis.unit == unit else self.epoch_ends.get(at) if unit == "epoch" else None
                if place is not None and (value := self.points(stream, column).get(place)) is not None:
                    yield value

    def holds(self, name: str, text: str, near: Position) -> bool:
        """Whether it has the value that `text` spells, within one position of `near` in any unit.

        A name that fits no column means any metric.
        """
        name = name if any(words(name) <= words(".".join(pair)) for pair in self.columns) else ""
        places = [(unit, near + offset) for unit in self.positions for offset in (0, -1, 1)]
        return any(agrees(text, value) for unit, at in places for value in self.values(name, unit, at))

    def lists(self, name: str, text: str, near: Position) -> bool:
        """Whether a column of this name, in rows that name no position, has that value in about the row `near`."""
        return any(
            agrees(text, value)
            for stream, column in self.columns
            if self.streams[stream].axis.unit == "row" and words(column) == words(name)
            for offset in (0, -1, 1)
            if (value := self.points(stream, column).get(near + offset)) is not None
        )

    def is_evaluated_at_end(self) -> bool:
        """Whether a validation or test metric has a finite value at the last position of its unit."""
        ends = {name: (stream.axis.unit, stream.positions[-1]) for name, stream in self.streams.items()}
        last = dict(sorted(end for end in ends.values() if end[0] not in _NO_PLACES))
        return any(
            is_finite(stream.columns[column][-1])
            for name, stream in self.streams.items()
            if ends[name] in last.items()
            for column in _evaluations(name, tuple(stream.columns))
        )


@lru_cache(maxsize=64)
def _evaluations(stream: str, columns: tuple[str, ...]) -> tuple[str, ...]:
    """The validation and test metrics among a stream's columns, which a sweep's runs have in common."""
    return tuple(name for name in columns if is_held_out(f"{stream}.{name}") and is_measurement(f"{stream}.{name}"))


def _epoch_ends(steps: Cells, epochs: Cells) -> list[tuple[Position, Position]] | None:
    """None unless the epochs are whole numbers."""
    ends = {epoch: step for step, epoch in zip(steps, epochs, strict=True) if is_number(epoch)}
    return list(ends.items()) if all(float(epoch).is_integer() for epoch in ends) else None


def agrees(text: str, logged: float) -> bool:
    """Equal but for rounding on either side, a percentage, or a dash that may be a sign."""
    stated = abs(float(text))
    if not (math.isfinite(stated) and math.isfinite(logged)):
        return not math.isfinite(stated) and not math.isfinite(logged)
    return any(
        abs(stated - abs(logged) * scale) <= 0.51 * (_last_digit(text) + _logged_digit(logged) * scale) + 1e-6 * stated
        for scale in (1, 100, 0.01)
        if scale == 1 or max(stated, abs(logged)) > 1 >= min(stated, abs(logged))
    )


def _last_digit(text: str) -> float:
    mantissa, _, exponent = text.partition("e")
    return 10.0 ** min(int(exponent or 0) - len(mantissa.partition(".")[2]), 300)


def _logged_digit(value: float) -> float:
    """A logged 2.5 was most likely printed as 2.50 or longer."""
    return min(_last_digit(repr(float(value))), 0.01 if abs(value) < 10 else 0.1)
