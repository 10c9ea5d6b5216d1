"""Choosing a run's metric, and reading its best value and its divergence from the series."""

import math
import re
from collections.abc import Hashable, Iterable
from typing import Literal, get_args

from msgspec import Struct

from collectord.series.candidates import Column as Column
from collectord.series.default_metric import NO_REMARKS, DefaultBasis, Remarks, default_metric
from collectord.series.names import (
    DEFAULT_STREAM,
    Goal,
    goal_of,
    hint_in,
    is_held_out,
    is_loss,
    is_main_loss,
    phase_of,
    words,
)
from collectord.series.points import Point, Points
from collectord.series.research_fields import FieldName
from collectord.series.scans import has_number, is_finite, last_finite_row, may_be_nonfinite
from collectord.series.streams import Position, Streams

Basis = Literal["setting", "trainer", DefaultBasis]

_REASONS: dict[Basis, str] = {
    "setting": "`metric` names it",
    "trainer": "the trainer ranks by it",
    "held out": "it is the likeliest measure of validation or test data",
    "announced": "the script announces its best values",
    "training": "nothing is known to be of validation or test data, and it is the likeliest of the other measures",
    "hint": "no column is known as a measure of a model, and its name suggests one",
    "only series": "no column is known as a measure of a model, and it is the only one that changes as one does",
    "first series": "the log names none of its numbers, and it is the first that changes as a measure does",
    "one batch": "the run logs nothing better than the values of single training steps",
}
# The streams of rows whose log gives them no name.
_UNNAMED = re.compile(rf"^(?:{DEFAULT_STREAM}(?:_\w+)?|epoch_end|checkpoints)\.")

SPARK_POINTS = 12
_TREND_POINTS = 9
_EXPLODED_TIMES, _EXPLODED_AT = 1000, 1e15


class Metric(Struct, frozen=True, array_like=True):
    """The column that a run is ranked by, with the unit of its positions and the direction that is better."""

    stream: str
    column: str
    unit: str
    goal: Goal
    # Why this choice is too weak to remove checkpoints by; None when it is sound.
    guess: str | None = None
    # The settings' `goal` is the opposite of the direction that this metric is known to have.
    is_reversed: bool = False
    basis: Basis = "setting"
    # For a guess, the `STREAM.COLUMN` that the script seems to choose its best model by, if that is another.
    rival: str | None = None

    @property
    def name(self) -> str:
        """`STREAM.COLUMN`, as the settings and sweep.json spell it."""
        return f"{self.stream}.{self.column}"

    @property
    def reason(self) -> str:
        """How it was chosen, as a clause: "it is what detection ranks by"."""
        return _REASONS.get(self.basis) or f"it is what {self.basis} ranks by"

    @property
    def meaning(self) -> Hashable:
        """Equal for those metrics of one sweep's runs whose values can be compared, however their streams are named.

        A bare `metric = "loss"` may find one run's training loss and another's validation loss, and those cannot.
        """
        return phase_of(self.name) if self.basis == "setting" else _sense(self.name), self.goal

    @property
    def is_of_a_field(self) -> bool:
        """Whether it was chosen as what the run's field ranks by."""
        return self.basis in get_args(FieldName)

    @property
    def shows_divergence(self) -> bool:
        """Whether its NaN means that training has failed. A field's measure is NaN where there was nothing to score."""
        return not self.guess or not (self.is_of_a_field or self.basis in ("hint", "only series", "first series"))

    @property
    def warning(self) -> str | None:
        """What to tell the user if `goal` goes against the metric's known direction, and else None."""
        if not self.is_reversed:
            return None
        better, wins = ("higher", "lowest") if self.goal == "min" else ("lower", "highest")
        return f'goal = "{self.goal}", but {better} is better for {self.name}: the {wins} value wins and is kept'


class Divergence(Struct, frozen=True, array_like=True):
    """A metric that has been NaN or infinite from `at` to its last row. `value` spells the last of those."""

    metric: str
    value: str
    unit: str
    at: Position
    last_finite: Position | None


def _sense(name: str) -> frozenset[str]:
    return words(_UNNAMED.sub("", name)) - {"train"}


def numeric_columns(streams: Streams) -> list[Column]:
    """Each column that holds at least one number and is not its stream's axis."""
    return [
        (name, column)
        for name, stream in streams.items()
        for column, values in stream.columns.items()
        if column not in (stream.axis.column, stream.axis.inner) and has_number(values)
    ]


def matching_columns(streams: Streams, wanted: str) -> list[Column]:
    """What `STREAM.METRIC`, a bare `METRIC` or another spelling such as `val/loss` can mean."""
    for name, stream in streams.items():
        if wanted.startswith(name + ".") and wanted[len(name) + 1 :] in stream.columns:
            return [(name, wanted[len(name) + 1 :])]
    columns = numeric_columns(streams)
    return (
        [pair for pair in columns if pair[1] == wanted]
        or [pair for pair in columns if words(".".join(pair)) == words(wanted)]
        or [pair for pair in columns if is_held_out(wanted) and _sense(".".join(pair)) == _sense(wanted)]
    )


def choose_metric(
    streams: Streams,
    wanted: str | None,
    goal: Goal | None,
    own: str | None,
    own_goal: Goal | None,
    remarks: Remarks = NO_REMARKS,
) -> Metric | None:
    """The user's metric, else the trainer's own, else the likeliest."""
    own_columns = matching_columns(streams, own) if own else []
    columns = matching_columns(streams, wanted) if wanted else own_columns
    basis: Basis = "setting" if wanted else "trainer"
    guess = rival = None
    if not wanted and not own and (default := default_metric(streams, numeric_columns(streams), remarks)):
        columns, basis = [default.column], default.basis
        guess = None if default.is_sure else f"{'.'.join(default.column)} is only a guess at the metric; set `metric`"
        if rival := default.rival and ".".join(default.rival):
            guess = f"the script's own best model is the best by {rival}; set `metric`"
    if len(columns) != 1:
        return None
    stream, column = columns[0]
    known = (own_goal if columns == own_columns else None) or goal_of(column) or goal_of(stream)
    goal = goal or known
    if goal is None:
        guess = f"nothing says whether {stream}.{column} should fall or rise; set `goal`"
        # A `val` that overfits from the start still goes the way of the `train` beside it.
        trend = "train" if column == "val" and "train" in streams[stream].columns else column
        is_rising = basis in ("held out", "only series", "first series") and _has_risen(streams[stream].points(trend))
        hint = hint_in(column) if basis == "hint" else None
        goal = hint[1] if hint else "max" if "score" in words(column) or is_rising else "min"
    return Metric(
        stream, column, streams[stream].axis.unit, goal, guess, known not in (None, goal), basis, rival or None
    )


def _has_risen(points: Points) -> bool:
    """By most of some later values, since the last alone may be that of an overfitted model."""
    values, step = points.values, len(points) // _TREND_POINTS + 1
    later = [values[at] > values[0] for at in range(len(points) - 1, 0, -step)]
    return 2 * sum(later) > len(later)


def loss_columns(streams: Streams) -> list[Column]:
    """The losses whose NaN means divergence. An unused partial loss can be NaN in a healthy run."""
    losses = [
        (name, column)
        for name, stream in streams.items()
        for column in stream.columns
        if is_loss(column) or (is_loss(name) and column != stream.axis.column and column != "epoch")
    ]
    main = [pair for pair in losses if is_main_loss(pair[1]) or is_main_loss(".".join(pair))]
    once_finite = (
        [pair for pair in losses if last_finite_row(streams[pair[0]].columns[pair[1]]) is not None] if not main else []
    )
    return main or once_finite or losses


def without_unused(streams: Streams, losses: list[Column]) -> list[Column]:
    """A held-out loss that was never finite, beside another that is, tells of its data and not of the model."""

    def is_unused(pair: Column) -> bool:
        return is_held_out(".".join(pair)) and last_finite_row(streams[pair[0]].columns[pair[1]]) is None

    used = [pair for pair in losses if not is_unused(pair)]
    return used if any(is_held_out(".".join(pair)) for pair in used) else losses


def divergence(streams: Streams, columns: Iterable[Column]) -> Divergence | None:
    """Where the columns that now end in NaN or infinity first did so."""
    found = []
    for name, column in columns:
        stream = streams[name]
        if not may_be_nonfinite(stream.columns[column]):
            continue
        points = stream.points(column)
        if not points or math.isfinite(last := points.values[-1]):
            continue
        start = 0 if (row := last_finite_row(points.values)) is None else row + 1
        last_finite = points[start - 1][0] if start else None
        found.append(Divergence(f"{name}.{column}", str(last), stream.axis.unit, points[start][0], last_finite))
    same_unit = [item for item in found if item.unit == found[0].unit]
    return min(same_unit, key=lambda item: item.at, default=None)


def explosion(streams: Streams, losses: Iterable[Column]) -> str | None:
    """The first of these that ends at a thousand times where it began, or beyond all that any loss starts at."""
    for name, column in losses:
        cells = streams[name].columns[column]
        if (row := last_finite_row(cells)) is not None and cells[row] >= _EXPLODED_TIMES:
            first = next(filter(is_finite, cells))
            if cells[row] >= min(_EXPLODED_TIMES * max(abs(first), 1), _EXPLODED_AT):
                return f"{name}.{column}"
    return None


def badness(value: float, goal: Goal) -> float:
    """Sorts the best first, and NaN and infinities last."""
    if not math.isfinite(value):
        return math.inf
    return value if goal == "min" else -value


def spark(points: Points) -> list[float]:
    """A few evenly spaced values, ending with the latest."""
    values = points.values
    if len(values) > SPARK_POINTS:
        return [values[index * (len(values) - 1) // (SPARK_POINTS - 1)] for index in range(SPARK_POINTS)]
    return list(values)


def main_columns(streams: Streams, metric: Metric | None, most: int = 3) -> list[Column]:
    """What is worth drawing: the metric, and the losses."""
    columns = [
        *([(metric.stream, metric.column)] if metric else []),
        *loss_columns(streams),
    ] or numeric_columns(streams)
    return [pair for pair in dict.fromkeys(columns) if streams[pair[0]].points(pair[1])][:most]


def thinned(points: list[Point], buckets: int) -> list[Point]:
    """At most a few points per bucket, with the ends and every stretch's lowest and highest among them."""
    if len(points) <= 2 * buckets:
        return points
    kept = {0, len(points) - 1}
    for bucket in range(buckets):
        rows = range(bucket * len(points) // buckets, (bucket + 1) * len(points) // buckets)
        finite = [row for row in rows if math.isfinite(points[row][1])]
        kept.update(pick(finite, key=lambda row: points[row][1], default=rows[0]) for pick in (min, max))
    return [points[row] for row in sorted(kept)]
