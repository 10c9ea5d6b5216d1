"""Validations whose place among the training's rows belies their epoch. They stay, and score no checkpoint."""

from bisect import bisect_left

from msgspec.structs import replace

from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import Records, Table
from collectord.series.scans import is_finite
from collectord.series.streams import Position

# So many of the first validations must all be so.
_FEW, _MOST = 2, 4


def without_misplaced(records: Records) -> Records:
    """The records, with such streams made last resorts."""
    if len(records.tables) < 2:
        return records
    sure = {name: t for name, t in records.tables.items() if "epoch" in t.columns and not t.axis.is_last_resort}
    training = [table for name, table in sure.items() if _phases(name, table) == {False} and _has_loss(table)]
    misplaced = {
        name: Table(replace(table.axis, is_last_resort=True, is_guess=True), table.columns, table.order)
        for name, table in sure.items()
        if table.axis.column == "epoch" and _phases(name, table) == {True}
        if any(_is_misplaced(table, other) for other in training)
    }
    return replace(records, tables=records.tables | misplaced) if misplaced else records


def _phases(name: str, table: Table) -> set[bool]:
    return {is_held_out(f"{name}.{column}") for column in table.columns if is_measurement(column)}


def _has_loss(table: Table) -> bool:
    return any(map(is_loss, table.columns))


def _is_misplaced(validation: Table, training: Table) -> bool:
    """It comes before all the batches of its epoch, or after the training has named a later one."""
    epochs, order = validation.columns["epoch"][:_MOST], validation.order[:_MOST]
    around = [_epochs_around(training, place) for place in order]
    if len(set(epochs)) < _FEW:
        return False
    has_batches = bool(training.axis.inner or training.axis.outer)
    pairs = list(zip(epochs, around, strict=True))
    is_early = has_batches and all(before < epoch == after for epoch, (before, after) in pairs)
    # Epochs with fractions say how much is done.
    return is_early or all(before == epoch + 1 and type(before) is int for epoch, (before, _) in pairs)


def _epochs_around(training: Table, place: int) -> tuple[Position, Position]:
    """Those of the rows just before and just after this place. -1 stands for none."""
    row, epochs = bisect_left(training.order, place), training.columns["epoch"]
    before, after = (epochs[at] if 0 <= at < len(epochs) else -1 for at in (row - 1, row))
    return before if is_finite(before) else -1, after if is_finite(after) else -1
