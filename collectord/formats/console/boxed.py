"""One row printed as a box with a name and a value on each line, as Stable Baselines and its relatives do."""

import re
from typing import ClassVar

from msgspec import field

from collectord.documents.values import number
from collectord.formats.console.places import PlacingState
from collectord.formats.console.placing import ROUNDED
from collectord.formats.console.unsure import BY_ROW, add_unsure
from collectord.formats.rows import add_row, shape_of
from collectord.series.names import DEFAULT_STREAM, measures_in, phase_of
from collectord.series.records import MAX_COLUMNS, TOO_WIDE, ParserState, Recorder, Row
from collectord.series.scans import is_finite

_RULE = re.compile(r"-{8,}+(?P<second>  -++)?\s*")
# Between two rules with a gap, as rlkit and garage print them, there are no bars.
_BARE_ENTRY = re.compile(r"(?P<indent>)(?P<name>[^\W\d](?: ?[\w./@()-]){0,99}+)  ++(?P<value>\S++)\s*")
_ENTRY = re.compile(r"\|(?P<indent> +)(?P<name>[^\W\d](?: ?[\w./@-]){0,99}+) *\| *+(?P<value>[^\s|]*) *\|\s*")


class Box(ParserState):
    """The lines since the last rule. It is in the memo only until a line that is no part of a box."""

    key: ClassVar[str] = "box"
    values: dict[str, str] = field(default_factory=dict)
    # The last heading, such as `train/`, which the indented names are under.
    group: str = ""
    is_bare: bool = False


class BoxSteps(ParserState):
    """The last two exact steps. Some loggers print three digits of a step, and log at even distances."""

    key: ClassVar[str] = "box_steps"
    last: tuple[int, ...] = ()

    def next_if_it_rounds_to(self, text: str) -> int | None:
        """The step that is due, if that is what a text such as `1.01e+03` shows."""
        due = 2 * self.last[1] - self.last[0] if len(self.last) == 2 and self.last[0] < self.last[1] else None
        return due if due and due < 1e15 and float(f"{due:.3g}") == float(text) else None


def add_boxed(recorder: Recorder, line: str, axis: str | None) -> bool:
    """Gather a box's lines into one row.

    False if the line is no part of a box. A box counts once the rule below it is there.
    """
    if rule := _RULE.fullmatch(line):
        _close(recorder, recorder.state(Box).values, axis)
        recorder.remember(Box(is_bare=bool(rule["second"])))
        return True
    entry = None
    if Box.key in recorder.memo:
        entry = (_BARE_ENTRY if recorder.state(Box).is_bare else _ENTRY).fullmatch(line)
    if entry is None:
        recorder.forget(Box)
        return False
    box, name, value = recorder.state(Box), entry["name"].replace(" ", "_"), entry["value"]
    if name.endswith("/") and not value:
        box.group = name
    elif len(box.values) > MAX_COLUMNS:
        recorder.forget(Box)
        recorder.skip(TOO_WIDE)
    else:
        box.values[box.group + name if len(entry["indent"]) > 1 else name] = value
    return True


def _close(recorder: Recorder, box: dict[str, str], axis: str | None) -> None:
    row = {name: value for name, text in box.items() if (value := number(text)) is not None}
    shape = shape_of(tuple(row), axis)
    if shape.is_config or not shape.has_measurement:
        return
    row |= _more_exact(recorder, row)
    if shape.axis is None:
        add_unsure(recorder, DEFAULT_STREAM, BY_ROW, row)
        return
    steps, column = recorder.state(BoxSteps), shape.axis.column
    step = int(row[column]) if box[column].isdigit() else steps.next_if_it_rounds_to(box[column])
    steps.last = () if step is None else (*steps.last[-1:], step)
    if step is not None:
        add_row(recorder, {**row, column: step}, shape)
    else:
        recorder.skip(ROUNDED)
        add_unsure(recorder, DEFAULT_STREAM, BY_ROW, {name: row[name] for name in row if name != column})


def _more_exact(recorder: Recorder, row: Row) -> Row:
    """A box may show three digits of a value that the line before it has printed in full."""
    _, rows, printed = recorder.state(PlacingState).last_loose or (None, None, {})
    return {
        name: exact
        for said, exact in (printed.items() if rows == recorder.records.count else ())
        for name, value in row.items()
        if measures_in(said) and (measures_in(name), phase_of(name)) == (measures_in(said), phase_of(said))
        if is_finite(exact) and float(f"{exact:.3g}") == value
    }
