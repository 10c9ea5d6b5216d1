"""An evaluation that comes before any epoch or step is named. It joins the later ones that are like it."""

from itertools import product

from collectord.formats.console import unsure
from collectord.formats.console.places import BORROWED_STEP
from collectord.formats.console.unsure import phase_of_column, plain_name
from collectord.series.columns import stacked
from collectord.series.names import is_held_out
from collectord.series.records import Table
from collectord.series.streams import Position

# No column of a log has this name.
_ORDER = "\0"


def join_first_evaluations(sure: dict[str, Table], spare: dict[str, Table]) -> list[str]:
    """Put each at the start of its series, be that sure or a last resort. Returns the streams that had them."""
    return _join_sure(sure, spare) + _join_unsure(spare)


def join_counted(tables: dict[str, Table], early: Table) -> None:
    """Put those that came before the first epoch's summary at the start of the later ones, which are only counted."""
    values = {name: cells for name, cells in early.columns.items() if name != early.axis.column}
    for name, later in tables.items():
        is_alike = later.axis == unsure.BY_ROW and later.columns.keys() - {"row"} == values.keys()
        if is_alike and early.order[-1] < later.order[0]:
            first = Table(later.axis, values, early.order)
            joined = _with_first(later, first, 0)
            count = len(early.order)
            rows = [*range(1, count + 1), *(row + count for row in later.columns["row"])]
            tables[name] = Table(later.axis, {**joined.columns, "row": rows}, joined.order)
            return


def _join_sure(sure: dict[str, Table], spare: dict[str, Table]) -> list[str]:
    """It goes at step 0, unless the log takes up an earlier one."""
    steps = next((table for table in sure.values() if table.axis.unit == "step"), None)
    first, second = [*steps.columns[steps.axis.column][:2], 0][:2] if steps else (0, 0)
    if steps is None or (first > 1 and 2 * first > second):
        return []
    joined = []
    for name, early in spare.items():
        if early.axis != unsure.BY_ROW or len(early.order) > 1 or early.order[0] > steps.order[0]:
            continue
        for other, later in sure.items():
            names = early.columns.keys() - {"row"}
            is_alike = all(c in later.columns and phase_of_column(other, c) == phase_of_column(name, c) for c in names)
            if later.axis == BORROWED_STEP and is_alike:
                sure[other] = _with_first(later, early, 0)
                joined.append(name)
    return joined


def _join_unsure(spare: dict[str, Table]) -> list[str]:
    joined = []
    for (name, early), axis in product(spare.items(), (unsure.PAST_STEP, unsure.IN_EPOCH)):
        later = spare.get(other := unsure.stream_name(plain_name(name), axis))
        if not later or early.axis != unsure.BY_ROW or early.columns["row"][-1] > 1 or name in joined:
            continue
        at = later.columns["epoch"][0] - 1 if axis is unsure.IN_EPOCH else 0
        is_alike = early.columns.keys() - later.columns.keys() == {"row"} and is_held_out(plain_name(name))
        if is_alike and early.order[-1] < later.order[0] and at in (0, 1):
            spare[other] = _with_first(later, early, at)
            joined.append(name)
    return joined


def _with_first(later: Table, early: Table, at: Position) -> Table:
    values = {column: cells for column, cells in early.columns.items() if column != "row"}
    first = {later.axis.column: [at] * len(early.order), **values, _ORDER: early.order}
    columns = stacked([(first, len(early.order)), ({**later.columns, _ORDER: later.order}, len(later.order))])
    return Table(later.axis, columns, columns.pop(_ORDER))
