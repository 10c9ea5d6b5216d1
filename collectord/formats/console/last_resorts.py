"""Which of the unsure rows stay, once the whole log shows what better ones it has."""

from itertools import pairwise
from typing import ClassVar

from msgspec.structs import replace

from collectord.formats.console import unsure
from collectord.formats.console.first_evaluation import join_first_evaluations
from collectord.formats.console.places import PlacingState
from collectord.formats.console.running import running_means
from collectord.formats.console.unsure import UnsureRows, phase_of_column, plain_name
from collectord.series.candidates import OF_A_SET
from collectord.series.columns import Cells
from collectord.series.names import (
    DEFAULT_STREAM,
    is_bookkeeping,
    is_held_out,
    is_loss,
    is_measurement,
    is_unnamed,
    measures_in,
    words,
)
from collectord.series.points import Points
from collectord.series.records import ParserState, Records, Row, Table
from collectord.series.scans import count_of, first_floats, is_finite, is_rising
from collectord.series.streams import Stream

# The streams of a progress bar: a row for each step of its first pass, and a row for each pass.
BAR_STEPS, BAR_PASSES = "bar_steps", "bar"

# What begins the names of the streams of lines such as `Val: [3/20]`, in case they count epochs.
COUNTED = "counted_"
# And those of the streams of values under unknown names, which count only in a log with no known held-out measure.
UNKNOWN = "unknown_"
# And those of lines and bars in which no name is known. The name of a line's count follows.
NAMELESS = "nameless_"
# And those of lines that have no names at all. Their shape follows.
NUMBERS = f"{NAMELESS}numbers_"
# The stream of the new best values that lines announce without a position.
IMPROVEMENTS = "improvements"

MAX_IN_CONFIG = 20
_FEW_ROWS, _FEW_NUMBERS = 3, 8
# Fewer match a count by chance, and the output of more would not have fitted a buffer.
_FEW_PASSES, _MOST_PASSES = 4, 1000

Tables = dict[str, Table]


class Kept(ParserState):
    """The streams of unsure rows that stayed, by the names that they had. Only revised records have it."""

    key: ClassVar[str] = "kept_unsure"
    streams: tuple[str, ...] = ()


def as_results(label: str | None, values: Row) -> Row:
    """A test's values under names that say so."""
    return {name if "test" in words(name) else f"{label}_{name}": value for name, value in values.items()}


def with_last_resorts(records: Records) -> Records:
    """An unsure column stays only if no sure one measures the same thing in the same phase."""
    if UnsureRows.key not in records.memo:
        return records
    tables = {name: table for name, table in records.tables.items() if not table.axis.is_last_resort}
    spare = {name: table for name, table in records.tables.items() if table.axis.is_last_resort}
    last_spare = max((table.order[-1] for table in spare.values()), default=0)
    # One closing summary is no better source for a whole series.
    series = {name: t for name, t in tables.items() if t.order[0] < last_spare or _has_moved(t)}
    covered = _covered(series)
    beyond_batches = _covered({name: t for name, t in series.items() if not _is_of_batches(name, t)})
    kept = join_first_evaluations(tables, spare)
    first_row = min((table.order[0] for table in tables.values()), default=0)
    # A few lines before the training are of its config, unless all that follows is a closing summary.
    is_summary = not any(map(_has_moved, tables.values()))
    spare = {
        name: table
        for name, table in spare.items()
        if table.order[-1] > first_row
        or len(table.order) > MAX_IN_CONFIG
        or (is_summary and _is_evaluated(name, table))
    }
    planned, sure = dict(records.facts.planned), list(tables.values())
    offered = _spread_over_passes(_without_second_view(_without_improvements(spare, tables)))
    # The first to come takes the plain name.
    names = sorted((name for name in offered if name not in kept), key=lambda name: _is_guess(name, offered[name]))
    offered = {name: _without_batches(records, name, offered[name]) for name in names}
    useful = {
        name: found
        for name, table in offered.items()
        if (found := _useful(plain_name(name), table, beyond_batches if _sums_up_epochs(table) else covered))
    }
    if not covered and not useful:
        useful = _at_one_position(offered) or ({} if tables else _nameless(offered))
    elif stuck := _at_one_position({name: t for name, t in offered.items() if name not in useful and _is_of_a_set(t)}):
        useful |= {name: found for name, t in stuck.items() if (found := _useful(plain_name(name), t, covered))}
    for name, table in useful.items():
        if plain_name(name).startswith((COUNTED, IMPROVEMENTS)):
            table = Table(replace(table.axis, is_guess=True), table.columns, table.order)
        tables[free_name(plain_name(name), table, tables)] = table
        kept.append(name)
        if plain_name(name) == BAR_STEPS and not any(other.axis.unit == "step" for other in sure):
            # It may count batches, of which each step of the plan has several.
            planned.pop("step", None)
        if total := records.state(UnsureRows).planned.get(table.axis.unit):
            planned.setdefault(table.axis.unit, total)
    memo = {**records.memo, Kept.key: Kept(tuple(kept))}
    results = _closing_test(records, {name: t for name, t in spare.items() if name not in kept}) | records.facts.results
    return replace(records, tables=tables, memo=memo, facts=replace(records.facts, planned=planned, results=results))


def _is_evaluated(name: str, table: Table) -> bool:
    measures = (cells for column, cells in table.columns.items() if is_measurement(column))
    return is_held_out(plain_name(name)) and any(map(_has_changed, measures))


def _is_guess(name: str, table: Table) -> bool:
    return table.axis.is_guess or plain_name(name).startswith(UNKNOWN)


def _closing_test(records: Records, spare: Tables) -> Row:
    """One test after all other rows is no series, and is a result."""
    return {
        name: value
        for stream, table in spare.items()
        if plain_name(stream) == "test" and len(table.order) == 1 and table.order[0] == records.count - 1 > 0
        for name, value in as_results("test", {name: cells[0] for name, cells in table.columns.items()}).items()
        if is_measurement(name)
    }


def _covered(tables: Tables) -> dict[str, set[str]]:
    """What these measure in each phase. Scripts say `test` for validation too."""
    covered: dict[str, set[str]] = {}
    for name, table in tables.items():
        for column in filter(is_measurement, table.columns):
            phase = phase_of_column(name, column)
            for same in ("val", "test") if phase == "test" else (phase,):
                covered.setdefault(same, set()).update(measures_in(column))
    return covered


def _is_of_a_set(table: Table) -> bool:
    return any(measures_in(column).intersection(OF_A_SET) for column in table.columns)


def _is_of_batches(name: str, table: Table) -> bool:
    is_training = not any(is_held_out(f"{name}.{column}") for column in table.columns)
    return is_training and bool(table.axis.inner or table.axis.outer)


def _sums_up_epochs(table: Table) -> bool:
    return table.axis == unsure.IN_EPOCH and is_rising(table.columns["epoch"][:_FEW_PASSES])


def _without_batches(records: Records, name: str, table: Table) -> Table:
    """Of an evaluation's last batch only the running means count."""
    if plain_name(name).startswith(COUNTED):
        epochs = table.columns["epoch"]
        counts_epochs = not records.state(PlacingState).counts_batches and is_rising(epochs)
        return table if counts_epochs else Table(table.axis, {"epoch": epochs}, table.order)
    if not plain_name(name).startswith(unsure.LAST_BATCH):
        return table
    kept = {table.axis.column, *running_means(records, plain_name(name))}
    return Table(table.axis, {column: cells for column, cells in table.columns.items() if column in kept}, table.order)


def _without_improvements(spare: Tables, sure: Tables) -> Tables:
    """They leave out every value that was no better, so they count only in a log that has no other held-out measure."""
    others = {name: table for name, table in spare.items() if plain_name(name) != IMPROVEMENTS}
    is_wanted = not sure or "val" in _covered({name: table for name, table in spare.items() if name not in others})
    return spare if is_wanted and "val" not in _covered(sure | others) else others


def _without_second_view(spare: Tables) -> Tables:
    """A bar that has been through several passes counts by its passes, and any other by its steps."""
    passes = [name for name in spare if plain_name(name) == BAR_PASSES]
    dropped = BAR_STEPS if any(_has_moved(spare[name]) for name in passes) else BAR_PASSES
    return {name: table for name, table in spare.items() if plain_name(name) != dropped}


def _spread_over_passes(spare: Tables) -> Tables:
    """Buffered output may follow all the bars, which are not buffered. It then has one value for each pass."""
    passes = next((table for name, table in spare.items() if plain_name(name) == BAR_PASSES), None)
    if passes is None or not _FEW_PASSES <= len(passes.order) <= _MOST_PASSES:
        return spare
    epochs, spread = sorted(set(passes.columns["epoch"])), {}
    for name, table in spare.items():
        if table.axis == unsure.IN_EPOCH and not _has_moved(table) and len(table.order) <= 10 * _MOST_PASSES:
            columns = {key: [cell for cell in cells if cell is not None] for key, cells in table.columns.items()}
            if columns := {
                key: cells for key, cells in columns.items() if len(cells) == len(epochs) and key != "epoch"
            }:
                spread[name] = Table(table.axis, {"epoch": epochs, **columns}, table.order[-len(epochs) :])
    return spare | spread


def _has_moved(table: Table) -> bool:
    positions = table.columns[table.axis.column]
    return bool(positions[0] != positions[-1])


def _is_covered(name: str, column: str, covered: dict[str, set[str]]) -> bool:
    """A bar's values may be those of one batch, so any sure measure of their phase is better."""
    measures = covered.get(phase_of_column(name, column))
    return measures is not None and (name in (BAR_STEPS, BAR_PASSES) or not measures.isdisjoint(measures_in(column)))


def _useful(name: str, table: Table, covered: dict[str, set[str]]) -> Table | None:
    """The table less its covered columns. None if no series is left: one stray value is none, unless a display's."""
    columns = {
        column: values
        for column, values in table.columns.items()
        if not is_measurement(column) or not _is_covered(name, column, covered)
    }
    stream = Stream(table.axis, columns)
    is_wanted = name.startswith(UNKNOWN) and "val" not in covered
    for column in columns.keys() - {table.axis.column} if is_wanted else filter(_may_be_score, columns):
        points = stream.points(column)
        is_series = points and points.positions[0] != points.positions[-1] and not _is_setting(name, column, points)
        if is_series or (points and table.axis.repeats == "replace"):
            return Table(table.axis, columns, table.order)
    return None


def _may_be_score(column: str) -> bool:
    return is_measurement(column) or column.lower() in ("val", "valid", "validation", "dev", "test")


def _is_setting(stream: str, column: str, points: Points) -> bool:
    """A config that is printed again gives the same number each time. So may a model that learns nothing."""
    first, name = points.values[0], f"{stream}.{column}"
    may_be = type(first) is int or stream == IMPROVEMENTS or not (is_held_out(name) or is_loss(name))
    return may_be and is_finite(first) and first != 0 and count_of(points.values, first) == len(points)


def _has_changed(cells: Cells) -> bool:
    """Whether it has several values with fractions, and not all the same."""
    first = first_floats(cells, MAX_IN_CONFIG)
    return len(first) >= _FEW_ROWS and len(set(first)) > 1


def _at_one_position(spare: Tables) -> Tables:
    """In a log that never gets past its first epoch or step, the rows are counted."""
    return {
        name: Table(unsure.BY_ROW, {**table.columns, "row": [*range(1, len(table.order) + 1)]}, table.order)
        for name, table in spare.items()
        if table.axis.repeats == "keep" and not _has_moved(table)
        if any(is_measurement(column) and _has_changed(cells) for column, cells in table.columns.items())
    }


def _nameless(spare: Tables) -> Tables:
    """In a log with no known measure, the longest series of changing values. A line's own count must rise."""
    series = [
        name
        for name, table in spare.items()
        if _has_moved(table) and (plain_name(name).startswith(NAMELESS) or table.axis != unsure.BY_ROW)
        if (count := table.columns.get(plain_name(name).removeprefix(NAMELESS))) is None or _mostly_rises(count)
        if any(_has_changed(cells) and not is_bookkeeping(column) for column, cells in table.columns.items())
    ]
    named = [name for name in series if not plain_name(name).startswith(NUMBERS)]
    series = named or [name for name in series if _is_a_curve(spare[name])]
    return {name: spare[name] for name in sorted(series, key=lambda name: len(spare[name].order))[-1:]}


def _is_a_curve(table: Table) -> bool:
    """Unlike in a dump of data, the first of its numbers that changes stays mostly to one side of where it began."""
    first = next((cells for name, cells in table.columns.items() if is_unnamed(name) and cells[0] != cells[-1]), ())
    if len(first) < _FEW_NUMBERS:
        return False
    later = [first[at] for at in range(len(first) - 1, 0, -(len(first) // MAX_IN_CONFIG + 1))]
    return 5 * max(sum(value > first[0] for value in later), sum(value < first[0] for value in later)) >= 4 * len(later)


def _mostly_rises(counts: Cells) -> bool:
    first = [count for count in counts[:MAX_IN_CONFIG] if count is not None]
    return 4 * sum(later > earlier for earlier, later in pairwise(first)) >= 3 * (len(first) - 1) > 0


def free_name(name: str, table: Table, taken: Tables) -> str:
    """The name that a stream takes beside these."""
    is_unnamed = name in (BAR_STEPS, BAR_PASSES) or name.startswith(NAMELESS)
    name = DEFAULT_STREAM if is_unnamed else name.removeprefix(unsure.LAST_BATCH)
    name = name.removeprefix(COUNTED).removeprefix(UNKNOWN)
    while name in taken:
        name = f"{name}_{table.axis.column}"
    return name
