"""Validations whose place among the training's rows leaves it open which epoch's weights they are of."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import islice
from typing import Any, Literal

from msgspec.structs import replace

from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import Records, Table
from collectord.series.scans import is_finite
from collectord.series.streams import Position

# So many of the first validations must all be so.
_FEW, _MOST = 2, 4
# Where validations share a stream with batches, they are looked for in so many rows, and a loss in so many beside each.
_MAX_ROWS, _NEAR = 4000, 20
_NOTE = "misplaced "

# Before an epoch's one line of training it may only have been printed first.
Misplaced = Literal["surely", "perhaps"]


def with_misplaced_noted(records: Records) -> Records:
    """The records, with a note of such columns."""
    sure = {name: t for name, t in records.tables.items() if "epoch" in t.columns and not t.axis.is_last_resort}
    measures = [(name, column) for name, table in sure.items() for column in filter(is_measurement, table.columns)]
    held_out = [pair for pair in measures if is_held_out(".".join(pair))]
    losses = [(sure[name], column) for name, column in measures if is_loss(column) and (name, column) not in held_out]
    found = {
        f"{_NOTE}{name}.{column}": how
        for name, column in (held_out if losses else ())
        if sure[name].axis.column == "epoch" and (how := _how_misplaced(sure[name], column, losses[:_NEAR]))
    }
    return replace(records, facts=replace(records.facts, notes=records.facts.notes | found)) if found else records


def misplaced(name: str, notes: Mapping[str, Any]) -> Misplaced | None:
    """Whether `STREAM.COLUMN` is such a one."""
    return notes.get(_NOTE + name)


def _how_misplaced(table: Table, column: str, losses: list[tuple[Table, str]]) -> Misplaced | None:
    """It comes before all the training of its epoch, or after the training has named a later one."""
    filled = (row for row, cell in enumerate(islice(table.columns[column], _MAX_ROWS)) if cell is not None)
    rows = list(islice(filled, _MOST))
    epochs = [table.columns["epoch"][row] for row in rows]
    if len(set(epochs)) < _FEW:
        return None
    pairs = list(zip(epochs, (_epochs_around(losses, table.order[row]) for row in rows), strict=True))
    # The training of the last may not have been logged yet.
    is_early = all(before < epoch and after in (epoch, -1) for epoch, (before, after) in pairs) and pairs[0][1][1] >= 0
    # Epochs with fractions say how much is done.
    is_late = all(before == epoch + 1 and type(before) is int for epoch, (before, _) in pairs)
    has_batches = any(training.axis.inner or training.axis.outer for training, _ in losses)
    return "surely" if is_late or (is_early and has_batches) else "perhaps" if is_early else None


def _epochs_around(losses: list[tuple[Table, str]], place: int) -> tuple[Position, Position]:
    """Those of the training's last row up to this place, and of its next. -1 stands for none."""
    before: list[tuple[int, Position]] = []
    after: list[tuple[int, Position]] = []
    for table, column in losses:
        cut, cells, epochs = bisect_left(table.order, place + 1), table.columns[column], table.columns["epoch"]
        for found, rows in (before, range(cut - 1, -1, -1)), (after, range(cut, len(cells))):
            row = next((row for row in rows[:_NEAR] if cells[row] is not None and is_finite(epochs[row])), None)
            found += [] if row is None else [(table.order[row], epochs[row])]
    return max(before, default=(0, -1))[1], min(after, default=(0, -1))[1]
