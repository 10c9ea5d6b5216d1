"""Values that are only in progress bars. They are a last resort: the last drawing of each step, or of each pass."""

from typing import ClassVar

from msgspec import Struct

from collectord.formats.console import unsure
from collectord.formats.console.aligned import add_drawn, note_header
from collectord.formats.console.batches import add_batch
from collectord.formats.console.last_resorts import BAR_PASSES, BAR_STEPS, NAMELESS
from collectord.formats.console.lines import Bar
from collectord.formats.console.pairs import read_bar_text
from collectord.formats.console.places import PlacingState, epoch_heading
from collectord.formats.console.templates import ONE_BATCH, Line
from collectord.formats.console.unread import note_unread
from collectord.formats.console.unsure import UnsureRows, add_unsure, sure_rows
from collectord.series.names import is_held_out, is_measurement
from collectord.series.records import ParserState, Recorder, Row
from collectord.series.scans import is_finite
from collectord.series.streams import Position, unit_of


class Drawing(Struct, array_like=True):
    """The last drawing of the bar that carries the training's values."""

    bar: Bar
    epoch: Position | None
    # The name of its first value, which tells it from another bar.
    name: str
    # Whether a row has its values for the pass.
    is_recorded: bool = False
    # Whether such a bar has since been drawn empty.
    has_restarted: bool = False
    # Whether its pass has been drawn before it was full. W&B's copy of the console keeps only each bar's last drawing.
    was_under_way: bool = False


class BarState(ParserState):
    """It is in the memo once a bar has carried a measurement."""

    key: ClassVar[str] = "bar"
    last: Drawing | None = None
    passes: int = 0
    # 1 if the script sets a step's values before it counts the step.
    lead: int = 0


class NamelessBar(ParserState):
    """The last values of a bar that carries no known measure."""

    key: ClassVar[str] = "nameless_bar"
    shown: str = ""


def add_bar(recorder: Recorder, bar: Bar, axis_name: str | None) -> None:
    """Take what one drawing tells: a table's header or row, the epoch, or values."""
    if not bar.done and BarState.key in recorder.memo and (last := recorder.state(BarState).last):
        last.has_restarted |= last.is_recorded and bar.total == last.bar.total
    if not (bar.description or bar.values) or (BarState.key in recorder.memo and _only_moves_on(recorder, bar)):
        return
    if "  " in bar.description and (add_drawn(recorder, bar) or note_header(recorder, bar.description)):
        return
    if line := _read(bar, axis_name):
        epoch, values = _note_epoch(recorder, line), _values_of(line)
        if values and (label := _evaluation_in(recorder, line, bar, epoch)):
            passes = recorder.state(BarState).passes + 1 if BarState.key in recorder.memo else None
            kept = add_batch(recorder, label, bar.done, values, bar.done == bar.total, passes)
            if bar.done == bar.total:
                note_unread(recorder, line, ONE_BATCH, unless_kept=kept)
        elif values and (bar.done or _leads(recorder, values)):
            _follow(recorder, Drawing(bar, epoch, next(iter(values))), values, axis_name)
        elif not values and bar.done and BarState.key not in recorder.memo and not sure_rows(recorder):
            _add_nameless(recorder, {field.name: line.row[field.name] for field in line.template.fields})


def _add_nameless(recorder: Recorder, values: Row) -> None:
    """Values of unknown names are counted as they change."""
    if any(type(value) is float for value in values.values()):
        state = recorder.state(NamelessBar)
        if (shown := repr(values)) != state.shown:
            state.shown = shown
            add_unsure(recorder, NAMELESS, unsure.BY_ROW, values)


def _leads(recorder: Recorder, values: Row) -> bool:
    """Whether a first bar that has counted nothing yet shows real values, and not 0 or NaN in their place."""
    is_real = all(is_finite(value) and value % 1 for name, value in values.items() if is_measurement(name))
    if is_first := is_real and not (BarState.key in recorder.memo and recorder.state(BarState).last):
        recorder.state(BarState).lead = 1
    return is_first


def _evaluation_in(recorder: Recorder, line: Line, bar: Bar, epoch: Position | None) -> str | None:
    """The held-out phase that a bar goes through: by its words, or as it follows the training's and is shorter."""
    if is_held_out(line.template.stream):
        return line.template.stream
    last = recorder.state(BarState).last if BarState.key in recorder.memo else None
    if last is None or line.template.has_phase or line.template.label or last.epoch != epoch:
        return None
    is_shorter = 2 * (bar.total or 0) <= (last.bar.total or 0) <= 2 * last.bar.done and bar.total
    is_alike = last.name in line.row and not any(map(is_held_out, line.row))
    return "eval" if is_shorter and is_alike else None


def _only_moves_on(recorder: Recorder, bar: Bar) -> bool:
    """Most drawings are only kept in case they prove to be the last of their pass, and need not be read yet."""
    state = recorder.state(BarState)
    if (last := state.last) is None or not (state.passes or sure_rows(recorder)) or not bar.values:
        return False
    is_same = (bar.description, bar.total) == (last.bar.description, last.bar.total)
    if is_same and last.bar.done <= bar.done != bar.total and not last.is_recorded:
        last.bar = bar
        return True
    return False


def _read(bar: Bar, axis_name: str | None) -> Line | None:
    return read_bar_text(f"{bar.description} , {bar.values}", axis_name)


def _values_of(line: Line | None) -> Row:
    values = {field.name: line.row[field.name] for field in line.template.fields} if line else {}
    return values if any(map(is_measurement, values)) else {}


def _note_epoch(recorder: Recorder, line: Line) -> Position | None:
    name = next((count.name for count in line.template.counts if unit_of(count.name) == "epoch"), None)
    if name is None:
        heading = epoch_heading(recorder)
        return heading.epoch if heading else None
    epoch: Position = line.row[name]
    recorder.state(PlacingState).bar_epoch = epoch
    if name in line.totals:
        recorder.state(UnsureRows).planned["epoch"] = line.totals[name]
    return epoch


def _follow(recorder: Recorder, drawing: Drawing, values: Row, axis_name: str | None) -> None:
    state, bar = recorder.state(BarState), drawing.bar
    last = state.last
    if last and last.bar.total != bar.total and last.name != drawing.name and not last.is_recorded:
        # A second bar, drawn in turn with the one that is followed.
        return
    is_full_again = last is not None and bar.done == bar.total == last.bar.done
    # A step is first drawn with the values of the step before.
    is_new = last is None or (last.bar.description, last.bar.values) != (bar.description, bar.values)
    is_another = last and (drawing.epoch != last.epoch or (drawing.epoch is None and is_new and not last.was_under_way))
    is_next = last and (last.has_restarted or (is_full_again and is_another))
    drawing.was_under_way = bar.done != bar.total or bool(last and last.was_under_way and not is_next)
    if last and (bar.done < last.bar.done or is_next):
        # A bar that is cleared at its end is seldom drawn full.
        _add_pass(recorder, state, last, _values_of(_read(last.bar, axis_name)))
        state.passes += 1
    if is_new and not state.passes and not sure_rows(recorder):
        _add_step(recorder, drawing, values)
    state.last = drawing
    if bar.done == bar.total:
        _add_pass(recorder, state, drawing, values)


def _add_step(recorder: Recorder, drawing: Drawing, values: Row) -> None:
    bar = drawing.bar
    counts_epochs = bar.description.lower().split()[-1:] in (["epoch"], ["epochs"])
    axis = unsure.REDRAWN_IN_EPOCH if counts_epochs else unsure.REDRAWN_AT_STEP
    at = bar.done + (bar.done != bar.total and recorder.state(BarState).lead)
    add_unsure(recorder, BAR_STEPS, axis, {**values, axis.column: at})
    if bar.total and drawing.epoch is None:
        recorder.state(UnsureRows).planned[axis.unit] = bar.total


def _add_pass(recorder: Recorder, state: BarState, drawing: Drawing, values: Row) -> None:
    if values and not drawing.is_recorded:
        drawing.is_recorded = True
        epoch = state.passes + 1 if drawing.epoch is None else drawing.epoch
        add_unsure(recorder, BAR_PASSES, unsure.REDRAWN_IN_EPOCH, {**values, "epoch": epoch})
