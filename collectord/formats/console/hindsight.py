"""Taking back the placings that only the rest of the log could show to be wrong, or needless."""

from msgspec.structs import replace

from collectord.formats.console import unsure
from collectord.formats.console.first_evaluation import join_counted
from collectord.formats.console.going_back import with_closing_evaluation
from collectord.formats.console.last_resorts import MAX_IN_CONFIG, Kept, as_results, free_name, with_last_resorts
from collectord.formats.console.misplaced import with_misplaced_noted
from collectord.formats.console.places import BORROWED_EPOCH, BORROWED_STEP, PlacingState
from collectord.formats.console.templates import STARRED
from collectord.series.names import (
    is_held_out,
    is_measurement,
    words,
)
from collectord.series.records import Records, Table
from collectord.series.scans import is_rising
from collectord.series.streams import Stream, unit_of


def in_hindsight(records: Records) -> Records:
    """The records as they count now. The given ones stay as they are."""
    # A closing test must not count as the better source of a whole series. One among the last resorts shows only later.
    records = _with_closing_results(_without_steps_of_epochs(with_closing_evaluation(_with_starred_training(records))))
    return with_misplaced_noted(_with_last_evaluation(_with_closing_results(with_last_resorts(records))))


def kept_unsure(records: Records) -> tuple[str, ...]:
    """Which streams of unsure rows count."""
    return (records if Kept.key in records.memo else in_hindsight(records)).state(Kept).streams


def _with_starred_training(records: Records) -> Records:
    if STARRED not in records.tables or not records.state(PlacingState).stars_training:
        return records
    tables = dict(records.tables)
    starred = tables.pop(STARRED)
    return replace(records, tables={**tables, free_name("train", starred, tables): starred})


def _without_steps_of_epochs(records: Records) -> Records:
    """In a log that goes on to name epochs, the last step before an evaluation may be one within an epoch."""
    axes = [table.axis for table in records.tables.values()]
    if BORROWED_STEP not in axes or not any(
        "epoch" in (axis.unit, unit_of(axis.outer or "")) for axis in axes if not axis.is_last_resort
    ):
        return records
    tables = {name: table for name, table in records.tables.items() if table.axis != BORROWED_STEP}
    for early in (table for table in records.tables.values() if table.axis == BORROWED_STEP):
        join_counted(tables, early)
    return replace(records, tables=tables)


def _with_closing_results(records: Records) -> Records:
    """A test that follows only the last of several epochs may be of the best model, so it is a result and no row."""
    epochs = [epoch for table in records.tables.values() for epoch in table.columns.get("epoch", ())[:1]]
    last_epoch = records.state(PlacingState).epoch
    tables, results = dict(records.tables), {}
    for name, table in records.tables.items():
        if table.axis not in (BORROWED_EPOCH, unsure.REDRAWN_IN_EPOCH):
            continue
        stream = Stream(table.axis, table.columns)
        closing = {
            column: points[-1][1]
            for column in table.columns
            if column != "epoch" and "test" in words(f"{name}.{column}") and (points := stream.points(column))
            if points[0][0] == last_epoch and any(first not in (None, points[0][0]) for first in epochs)
        }
        if closing:
            results.update(as_results(name, closing))
            rest = {column: values for column, values in table.columns.items() if column not in closing}
            tables[name] = Table(table.axis, rest, table.order)
            if len(rest) == 1:
                del tables[name]
    facts = replace(records.facts, results={**records.facts.results, **results})
    return replace(records, tables=tables, facts=facts) if results else records


def _with_last_evaluation(records: Records) -> Records:
    """One evaluation more below the last epoch than below those before may be of the best model, so it is a result."""
    tables, results = dict(records.tables), {}
    for name, table in records.tables.items():
        if table.axis != BORROWED_EPOCH:
            continue
        stream, columns = Stream(table.axis, table.columns), dict(table.columns)
        for column in filter(is_measurement, table.columns):
            points = stream.points(column)
            epochs = list(points.positions[-4:])
            if is_held_out(f"{name}.{column}") and len(epochs) == 4 and epochs[0] < epochs[1] < epochs[2] == epochs[3]:
                if not is_rising(list(points.positions[:-1][:MAX_IN_CONFIG])):
                    # Then it is a habit.
                    continue
                results[f"final_{column}"] = points.values[-1]
                cells = columns[column] = list(columns[column])
                cells[max(row for row, cell in enumerate(cells) if cell is not None)] = None
                tables[name] = Table(table.axis, columns, table.order)
    facts = replace(records.facts, results={**records.facts.results, **results})
    return replace(records, tables=tables, facts=facts) if results else records
