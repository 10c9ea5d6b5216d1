"""Lines that say that a checkpoint is loaded: to resume from it, or only to evaluate it."""

import re
from typing import ClassVar

from collectord.formats.console.closing import forget_closing
from collectord.formats.console.places import PlacingState, forget_place
from collectord.formats.console.templates import ONE_BATCH, Line
from collectord.formats.console.unread import note_unread
from collectord.formats.console.unsure import latest_sure, sure_rows
from collectord.formats.rows import axis_along
from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import ParserState, Recorder
from collectord.series.streams import Position

# The stream of what was measured on saved checkpoints after the training.
INFERENCE = "inference"

_RESUMED = re.compile(r"\bresum(?:ed|ing)\b(?! data)")
_LOADED = re.compile(r"\bload(?:ed|ing) checkpoint|\brestoring states")
_MAY_EVALUATE = re.compile(r"\b(?:(?:re)?load|restor)\w*\b.{0,80}(?:model|checkpoint|ckpt|weights|epoch)|\binfer")


class ResumeState(ParserState):
    """How many rows there were at the last resume, so that one resume counts one attempt."""

    key: ClassVar[str] = "resume"
    rows: int = 0


class Reloaded(ParserState):
    """Where the training was when a model was loaded. It is in the memo until a training loss is logged again."""

    key: ClassVar[str] = "reloaded"
    unit: str = ""
    at: Position = 0
    epoch: Position | None = None
    # Whether a row has gone to `INFERENCE` since.
    has_gone_back: bool = False


class InferenceRows(ParserState):
    """How many rows `INFERENCE` has. They are numbered, since a checkpoint may be evaluated any number of times."""

    key: ClassVar[str] = "inference"
    rows: int = 0


def note_loading(recorder: Recorder, line: str) -> bool:
    """Mark a resume or a load. A checkpoint is also loaded for a final evaluation, so only `resume` is an attempt."""
    text = line.lower()
    if "resum" in text and _RESUMED.search(text):
        rows, state = sure_rows(recorder), recorder.state(ResumeState)
        if rows > state.rows:
            state.rows = rows
            recorder.facts.launches = max(recorder.facts.launches, 1) + 1
        forget_closing(recorder)
        recorder.forget(Reloaded)
    elif "load" in text or "restor" in text or "infer" in text:
        if _MAY_EVALUATE.search(text):
            _expect_inference(recorder)
        if not _LOADED.search(text):
            return False
    else:
        return False
    recorder.resume()
    forget_place(recorder)
    return True


def _is_training_loss(name: str) -> bool:
    return is_loss(name) and not is_held_out(name)


def _expect_inference(recorder: Recorder) -> None:
    """Only in a log with a training loss does a row's lack of one say anything."""
    if Reloaded.key not in recorder.memo and (latest := latest_sure(recorder)):
        recorder.flush()
        tables = recorder.records.tables.items()
        if any(_is_training_loss(f"{name}.{column}") for name, table in tables for column in table.columns):
            recorder.remember(Reloaded(latest.axis.unit, latest.at, recorder.state(PlacingState).epoch))


def add_inference(recorder: Recorder, line: Line) -> bool:
    """Set apart a row that goes back and has no training loss. It would otherwise pass for a restart."""
    template, state = line.template, recorder.state(Reloaded)
    assert template.axis is not None
    if any(_is_training_loss(f"{template.stream}.{name}") for name in line.row):
        recorder.forget(Reloaded)
        return False
    is_back = template.axis.unit == state.unit and line.row[template.axis.column] < state.at
    if (epoch := template.axis.outer) and state.epoch is not None:
        is_back = line.row[epoch] < state.epoch
    if not (is_back or state.has_gone_back) or not any(map(is_measurement, line.row)):
        return False
    state.has_gone_back, numbered = True, recorder.state(InferenceRows)
    if template.axis.inner or template.axis.column.startswith("batch"):
        return not note_unread(recorder, line, ONE_BATCH)
    numbered.rows += 1
    recorder.add(INFERENCE, axis_along("row"), {"row": numbered.rows, **line.row})
    return True
