"""A closing evaluation that names an early position, as a script's test of its best model may. It is no restart."""

from bisect import bisect_right
from typing import NamedTuple

from msgspec.structs import replace

from collectord.series.columns import Cells, part_of
from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import Records, Row, Table
from collectord.series.scans import is_finite, last_finite_row
from collectord.series.streams import Position

# A longer tail is of several checkpoints, or of a new attempt.
_MOST_ROWS = 40


class _Trained(NamedTuple):
    """The last row with a training loss: its place among all rows, and its position in each unit that it names."""

    order: int
    at: dict[str, Position]


def with_closing_evaluation(records: Records) -> Records:
    """Its values become results. A new attempt shows itself by a training loss, and the rows are then its first."""
    sure = {name: table for name, table in records.tables.items() if not table.axis.is_last_resort}
    trained = _last_trained(sure)
    if trained is None or trained.order == records.count - 1 or any(m.order > trained.order for m in records.marks):
        return records
    cuts = {name: cut for name, table in sure.items() if (cut := _first_behind(name, table, trained)) is not None}
    # An evaluation that counts for itself is always behind the training, and never goes back.
    if not any(cut and _positions(sure[name])[cut] < _positions(sure[name])[cut - 1] for name, cut in cuts.items()):
        return records
    tables = dict(records.tables)
    results: Row = {}
    for name, cut in cuts.items():
        table = sure[name]
        results |= _last_values(table, cut)
        columns = {column: part_of(cells, 0, cut) for column, cells in table.columns.items()}
        columns = {column: cells for column, cells in columns.items() if any(cell is not None for cell in cells)}
        tables[name] = Table(table.axis, columns, part_of(table.order, 0, cut))
    tables = {name: table for name, table in tables.items() if len(table.order)}
    return replace(records, tables=tables, facts=replace(records.facts, results={**records.facts.results, **results}))


def _positions(table: Table) -> Cells:
    return table.columns[table.axis.column]


def _training_losses(name: str, table: Table) -> list[Cells]:
    return [cells for one, cells in table.columns.items() if is_loss(one) and not is_held_out(f"{name}.{one}")]


def _last_trained(tables: dict[str, Table]) -> _Trained | None:
    rows = [
        (table.order[row], row, name)
        for name, table in tables.items()
        for cells in _training_losses(name, table)
        if (row := last_finite_row(cells)) is not None
    ]
    if not rows:
        return None
    order, row, name = max(rows)
    table = tables[name]
    epoch = table.columns["epoch"][row] if "epoch" in table.columns else None
    return _Trained(order, ({"epoch": epoch} if is_finite(epoch) else {}) | {table.axis.unit: _positions(table)[row]})


def _first_behind(name: str, table: Table, trained: _Trained) -> int | None:
    """The first of its last rows, if those came after the training's, and lie at one position before that."""
    positions, count = _positions(table), len(table.order)
    if table.order[-1] <= trained.order or table.axis.inner or table.axis.outer:
        return None
    if positions[-1] >= trained.at.get(table.axis.unit, 0):
        return None
    first = max(count - _MOST_ROWS, 0)
    after = first + bisect_right(table.order[first:], trained.order)
    cut = next(row for row in range(after, count) if set(positions[row:]) == {positions[-1]})
    return None if any(cell is not None for cells in _training_losses(name, table) for cell in cells[cut:]) else cut


def _last_values(table: Table, cut: int) -> Row:
    return {
        f"final_{column}": cell
        for column in filter(is_measurement, table.columns)
        for cell in table.columns[column][cut:]
        if cell is not None
    }
