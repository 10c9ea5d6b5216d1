"""A printed table with a column for each phase and a line for each measure, as AllenNLP's."""

import re
from typing import ClassVar

from collectord.documents.values import number
from collectord.formats.console import unsure
from collectord.formats.console.places import PlacingState
from collectord.formats.console.unsure import add_unsure
from collectord.formats.console.vocabulary import classes_of
from collectord.series.names import DEFAULT_STREAM, is_held_out
from collectord.series.records import ParserState, Recorder

SIGNS = ("rain |", "raining |", "rain  ", "raining  ")

_BETWEEN = re.compile(r"[\s|│]+")
_RULE = re.compile(r"[-=+|:─┼ ]+$")
_NAME = re.compile(r"[^\W\d][\w/@.-]*:?")
_MAX_LINE = 300


class PhaseColumns(ParserState):
    """The phases of such a table. It is in the memo only until a line that is no row of it."""

    key: ClassVar[str] = "phase_columns"
    phases: tuple[str, ...] = ()


def add_transposed(recorder: Recorder, line: str) -> bool:
    """Record a line below such a header, as a last resort. False if it is none."""
    if len(line) > _MAX_LINE:
        return False
    if PhaseColumns.key in recorder.memo and not _RULE.match(line):
        if _add_row(recorder, _cells(line), recorder.state(PhaseColumns).phases):
            return True
        recorder.forget(PhaseColumns)
    if line.rstrip(" |│")[-1:].isalpha() and "|" in line:
        cells = _cells(line.lower())
        phases = cells[next((at + 1 for at in range(len(cells))[::-1] if "PHASE" not in classes_of(cells[at])), 0) :]
        if len(set(phases)) == len(phases) > 1 and not is_held_out(phases[0]):
            recorder.remember(PhaseColumns(tuple(phases)))
    return False


def _cells(line: str) -> list[str]:
    return _BETWEEN.split(line.strip(" \t|│"))


def _add_row(recorder: Recorder, cells: list[str], phases: tuple[str, ...]) -> bool:
    name, *values = cells[-len(phases) - 1 :]
    if len(values) < len(phases) or not _NAME.fullmatch(name):
        return False
    numbers = zip(phases, (number(value.rstrip("%")) for value in values), strict=True)
    row = {f"{phase}_{name.rstrip(':')}": value for phase, value in numbers if value is not None}
    if row:
        epoch = recorder.state(PlacingState).epoch
        axis = unsure.BY_ROW if epoch is None else unsure.IN_EPOCH
        add_unsure(recorder, DEFAULT_STREAM, axis, {axis.column: epoch, **row})
    return bool(row)
