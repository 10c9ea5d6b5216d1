"""The batches and samples of an evaluation. None is its result, unless the last shows means over all of them."""

from collectord.documents.values import number
from collectord.formats.console import unsure
from collectord.formats.console.last_resorts import COUNTED
from collectord.formats.console.loose import last_step, phase_of_all
from collectord.formats.console.places import PhaseHeading, PlacingState, phase_heading
from collectord.formats.console.running import note_batch
from collectord.formats.console.templates import ONE_BATCH, ONE_ITEM, Line
from collectord.formats.console.tokens import cut_at_numbers
from collectord.formats.console.unread import note_unread
from collectord.formats.console.unsure import add_unsure, latest_sure, sure_rows
from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import Recorder, Row
from collectord.series.streams import Position


def place_batch(recorder: Recorder, line: Line) -> bool:
    """Record a line such as `Test: [3/20] Loss 0.4 (0.5)`."""
    template, batch, total = line.template, line.row.pop("iter"), line.totals["iter"]
    recorder.remember(PhaseHeading(template.stream, is_of_a_batch=True))
    # Counted from 0, the last is one short of the total.
    is_last = batch >= total - 1
    if template.is_mean and is_last:
        place_last_batch(recorder, line, template.stream, line.row)
        return False
    kept = None if template.is_mean else _add_bare(recorder, line, batch, is_last)
    return note_unread(recorder, line, ONE_BATCH, unless_kept=kept)


def _add_bare(recorder: Recorder, line: Line, batch: Position, is_last: bool) -> str | None:
    """With no means beside them, the values may be means themselves, or the fraction may count epochs."""
    state, stream = recorder.state(PlacingState), line.template.stream
    state.counts_batches |= state.rows_at_batch == recorder.records.count
    kept = add_batch(recorder, stream, batch, line.row, may_be_last=is_last and state.counts_batches)
    if not state.counts_batches:
        kept = add_unsure(recorder, COUNTED + stream, unsure.IN_EPOCH, {"epoch": batch, **line.row})
    state.rows_at_batch = recorder.records.count
    return kept


def place_last_batch(recorder: Recorder, line: Line, stream: str, means: Row) -> None:
    """Record the result of an evaluation that prints none but in its display."""
    if (epoch := recorder.state(PlacingState).epoch) is None:
        note_unread(recorder, line, ONE_BATCH)
    elif means:
        name = add_unsure(recorder, stream, unsure.REDRAWN_IN_EPOCH, {"epoch": epoch, **means})
        note_unread(recorder, line, ONE_BATCH, unless_kept=name)


def place_unmarked_batch(recorder: Recorder, line: Line) -> bool:
    """Below a held-out phase, a row that goes back within the same epoch is one of that evaluation's batches."""
    template, phase = line.template, recorder.state(PhaseHeading)
    if template.batches is None or template.label or template.axis is None or not template.axis.inner:
        return False
    epoch, batch, latest = line.row[template.axis.column], line.row[template.axis.inner], latest_sure(recorder)
    if latest is None or (latest.axis, latest.at) != (template.axis, epoch) or batch <= phase.batch:
        return False
    if phase.batch < 0 and batch >= recorder.state(PlacingState).batch:
        return False
    phase.batch, numbers = batch, [number(text) for text in cut_at_numbers(line.text)[1::2]]
    means = {f.name: numbers[f.mean] for f in template.fields if f.mean is not None and is_measurement(f.name)}
    if means and batch >= (numbers[template.batches] or 0) - 1:
        place_last_batch(recorder, line, phase.label, means)
    else:
        note_unread(recorder, line, ONE_BATCH)
    return True


def place_item(recorder: Recorder, line: Line) -> bool:
    """Of an evaluation's samples only the last can count, and only if its values prove to be running means."""
    phase, item = phase_heading(recorder), line.row.pop("item")
    label = line.template.label or (phase.label if phase else phase_of_all(tuple(line.row)))
    if not is_held_out(label):
        # A training may count its samples.
        is_training = any(map(is_loss, line.row)) and not sure_rows(recorder)
        axis = unsure.inferred_axis("sample")
        kept = add_unsure(recorder, label, axis, {axis.column: item, **line.row}) if is_training else None
        return note_unread(recorder, line, ONE_ITEM, unless_kept=kept)
    return note_unread(recorder, line, ONE_ITEM, unless_kept=add_batch(recorder, label, item, line.row))


def add_batch(
    recorder: Recorder,
    label: str,
    batch: Position,
    values: Row,
    may_be_last: bool = True,
    after_pass: int | None = None,
) -> str | None:
    """Follow one batch of an evaluation that shows no result. Returns the stream that has its row, if any.

    `after_pass` numbers the training bar's pass, for a log that names neither epochs nor steps.
    """
    state, stream = recorder.state(PlacingState), unsure.LAST_BATCH + label
    note_batch(recorder, stream, batch, values)
    epoch = state.bar_epoch if state.epoch is None else state.epoch
    step = last_step(recorder)
    epoch = after_pass if epoch is None and step is None else epoch
    axis, at = (unsure.REDRAWN_PAST_STEP, step) if epoch is None else (unsure.REDRAWN_IN_EPOCH, epoch)
    return add_unsure(recorder, stream, axis, {axis.column: at, **values}) if may_be_last and at is not None else None
