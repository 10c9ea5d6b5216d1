"""Where a line of text belongs, when that depends on the lines before it."""

from collections.abc import Callable

from collectord.documents.limits import TORN
from collectord.formats.console.batches import place_batch, place_item, place_last_batch, place_unmarked_batch
from collectord.formats.console.caveats import note_best_of, note_qualifiers
from collectord.formats.console.closing import note_closing
from collectord.formats.console.counters import OUTER_COUNTERS
from collectord.formats.console.epilogue import note_first_measure
from collectord.formats.console.fractions import note_fraction
from collectord.formats.console.last_resorts import IMPROVEMENTS, as_results
from collectord.formats.console.loose import (
    note_caption,
    place_bare,
    place_counted,
    place_gauge,
    place_loose,
    place_numbers,
    place_unknown,
    place_unknown_score,
)
from collectord.formats.console.places import (
    BORROWED_EPOCH,
    EpochHeading,
    PhaseHeading,
    PlacingState,
    StepHeading,
    epoch_heading,
    phase_heading,
    within_epoch,
)
from collectord.formats.console.repeats import is_below_best_title, is_of_a_reloaded_model
from collectord.formats.console.resuming import Reloaded, add_inference
from collectord.formats.console.settings import note_settings, note_stated_plan
from collectord.formats.console.subjects import contradicts_last_row, set_apart
from collectord.formats.console.templates import NO_POSITION, ONE_BATCH, Kind, Line, Template
from collectord.formats.console.templating import REASONS
from collectord.formats.console.unread import note_unread
from collectord.formats.console.unsure import (
    AT_STEP,
    BY_ROW,
    IN_EPOCH,
    add_unsure,
    has_only,
    inferred_axis,
    plain_name,
    sure_rows,
)
from collectord.formats.rows import axis_along, note_plan
from collectord.series.names import is_held_out, is_loss, is_measurement, phase_of
from collectord.series.records import Recorder
from collectord.series.streams import Axis, unit_of

ROUNDED = "its position is rounded, as in 12K"
# While the memo has one of these, every line needs `place`.
CONTEXTS = frozenset({EpochHeading.key, PhaseHeading.key, Reloaded.key})

_BOTH = {"val", "test"}
_MAX_LEAD = 200
_REDRAWN = Axis("epoch", repeats="replace")


def is_self_contained(template: Template) -> bool:
    """Whether such a line is simply a row, unless one of the `CONTEXTS` holds."""
    has_more = any(count.total or unit_of(count.name) == "epoch" or count.name == "batch" for count in template.counts)
    return (
        template.kind == "row" and not has_more and not (template.after_torn or template.subject or template.qualifiers)
    )


def place(recorder: Recorder, line: Line) -> bool:
    """Record a line's values where the lines before it put them. False if the line may have more to tell."""
    if line.template.qualifiers:
        note_qualifiers(recorder, line.template)
    return _PLACERS[line.template.kind](recorder, line)


def _row(recorder: Recorder, line: Line) -> bool:
    _, template, row, totals = line
    state, axis, memo = recorder.state(PlacingState), template.axis, recorder.memo
    assert axis is not None
    if Reloaded.key in memo and add_inference(recorder, line):
        return True
    if PhaseHeading.key in memo and place_unmarked_batch(recorder, line):
        return True
    # An episode that only encloses steps gives the lines after it no position.
    is_enclosing = bool(template.counts[1:]) and template.counts[0].name == axis.outer and axis.outer in OUTER_COUNTERS
    if (epoch := axis.outer or (axis.unit == "epoch" and axis.column)) and not is_enclosing:
        state.epoch, state.is_within_epoch = row[epoch], bool(axis.outer or axis.inner)
        state.batch = row[axis.inner] if axis.inner else 0
    elif axis.unit == "step":
        if _counts_an_evaluation(recorder, line, axis):
            return False
        if (total := totals.get(axis.column)) and not is_held_out(template.stream):
            state.step, state.total_steps = row[axis.column], total
        axis = within_epoch(recorder, axis, row)
    stream = template.stream
    if PhaseHeading.key in memo:
        stream = _phase_of_row(recorder, line, axis) or stream
        recorder.forget(PhaseHeading)
    for name, total in totals.items():
        note_plan(recorder, axis if name == axis.column else axis_along(name), total)
    if "/" in line.text and not is_held_out(stream):
        state.last_fractions = line.text[:_MAX_LEAD]
    if template.after_torn:
        recorder.skip(TORN)
    is_plain = not template.subject or stream != template.stream
    recorder.add(stream, axis, row if is_plain else set_apart(recorder, line, axis))
    return True


def _phase_of_row(recorder: Recorder, line: Line, axis: Axis) -> str | None:
    """A script may print its evaluation just as it does a step. Below a heading, that is no restart."""
    template, phase = line.template, recorder.state(PhaseHeading)
    if template.label or phase.is_of_a_batch or any(map(is_held_out, line.row)):
        return None
    # Any number of training rows may share an epoch.
    may_repeat = axis.unit != "step" and not phase.is_title
    is_other = not may_repeat and contradicts_last_row(recorder, template.stream, axis, line.row)
    return template.stream_for(phase.label) if is_other else None


def _counts_an_evaluation(recorder: Recorder, line: Line, axis: Axis) -> bool:
    """An evaluation counts its own batches, unless its total is the run's. The last may be the result."""
    template, total = line.template, line.totals.get(axis.column)
    training_total = recorder.state(PlacingState).total_steps
    if template.label:
        if is_held_out(template.label) and (axis.column == "batch" or total not in (None, training_total)):
            note_unread(recorder, line, ONE_BATCH)
            return True
        return False
    phase = phase_heading(recorder)
    if phase is None or not training_total or total in (None, training_total):
        return False
    if template.is_mean and line.row[axis.column] == total:
        # Such a display keeps running means of all but the loss.
        means = {field.name: line.row[field.name] for field in template.fields if field.name in line.row}
        place_last_batch(recorder, line, phase.label, {name: v for name, v in means.items() if not is_loss(name)})
    else:
        note_unread(recorder, line, ONE_BATCH)
    return True


def _heading(recorder: Recorder, line: Line) -> bool:
    state, ((name, position),) = recorder.state(PlacingState), line.row.items()
    total = line.totals.get(name, 0)
    if unit_of(name) != "epoch":
        is_entry = " = " in line.text and state.rows_at_entry == recorder.records.count
        state.are_steps_entries |= is_entry and state.step_heading is None
        state.step_heading = StepHeading(name, position, total, sure_rows(recorder))
        return True
    heading = epoch_heading(recorder) or EpochHeading(first_epoch=position, steps_lead=sure_rows(recorder) > 0)
    recorder.remember(heading)
    recorder.forget(PhaseHeading)
    heading.epoch = state.epoch = position
    heading.opens |= not line.template.is_outcome
    heading.names, heading.batches, state.is_within_epoch = (), 0, False
    # From `Epoch 0/24` to `Epoch 24/24` there are 25.
    note_plan(recorder, BORROWED_EPOCH, total + (heading.first_epoch == 0 and 0 < position == total))
    return True


def _phase(recorder: Recorder, line: Line) -> bool:
    template, state = line.template, recorder.state(PlacingState)
    if state.are_steps_entries:
        state.step_heading = None
    if not is_held_out(template.stream):
        recorder.forget(PhaseHeading)
        return False
    if not line.text.rstrip(". ").endswith("ing"):
        note_caption(recorder, template.stream)
    epoch = next((at for name, at in line.row.items() if unit_of(name) == "epoch"), None)
    recorder.remember(PhaseHeading(template.stream, template.is_outcome, epoch))
    if epoch is not None:
        _name_epoch(recorder, epoch)
    return False


def _other_phase(recorder: Recorder, line: Line) -> bool:
    if (heading := phase_heading(recorder)) and {phase_of(heading.label), phase_of(line.template.stream)} == _BOTH:
        recorder.forget(PhaseHeading)
    return False


def _caption(recorder: Recorder, line: Line) -> bool:
    note_caption(recorder, line.template.subject)
    return False


def _mention(recorder: Recorder, line: Line) -> bool:
    _name_epoch(recorder, *line.row.values())
    return False


def _name_epoch(recorder: Recorder, epoch: float) -> None:
    state = recorder.state(PlacingState)
    if state.epoch != epoch:
        state.epoch, state.is_within_epoch = epoch, False


def _redrawn(recorder: Recorder, line: Line) -> bool:
    heading = epoch_heading(recorder)
    if heading is None or line.row.pop("batch") != line.totals["batch"]:
        return note_unread(recorder, line, "it is an unfinished progress bar" if heading else NO_POSITION)
    batches, is_validated = line.totals["batch"], any(map(is_held_out, line.row))
    if heading.batches and not is_validated and (heading.is_validated or batches != heading.batches):
        # `evaluate` draws the same line as `fit`, with no heading of its own.
        recorder.facts.results.update(as_results("test", line.row))
        return True
    heading.batches, heading.is_validated = batches, is_validated
    recorder.add(line.template.stream, _REDRAWN, {"epoch": heading.epoch, **line.row})
    return True


def _rounded(recorder: Recorder, line: Line) -> bool:
    recorder.skip(ROUNDED)
    note_unread(recorder, line, ROUNDED)
    return True


def _evaluation(recorder: Recorder, line: Line) -> bool:
    name, step = line.template.counts[0].name, recorder.state(PlacingState).step
    if step is None or line.row[name] != line.totals.get(name, line.row[name]):
        return note_unread(recorder, line, ONE_BATCH)
    recorder.add(line.template.stream, axis_along(name), {**line.row, name: step})
    return True


def _aside(recorder: Recorder, line: Line) -> bool:
    name = line.template.counts[0].name
    axis, at = IN_EPOCH if unit_of(name) == "epoch" else AT_STEP, line.row.pop(name)
    add_unsure(recorder, line.template.stream, axis, {axis.column: at, **line.row})
    return True


def _gleaned(recorder: Recorder, line: Line) -> bool:
    name = line.template.counts[0].name
    if line.template.names_epoch:
        _name_epoch(recorder, line.row[name])
    axis = inferred_axis(name)
    kept = add_unsure(recorder, line.template.stream, axis, {axis.column: line.row.pop(name), **line.row})
    note_fraction(recorder, line.text)
    if any(map(is_measurement, line.row)):
        note_unread(recorder, line, "it is not clear which number is the value", unless_kept=kept)
    note_closing(recorder, line.text)
    return False


def _improvement(recorder: Recorder, line: Line) -> bool:
    name = add_unsure(recorder, IMPROVEMENTS, BY_ROW, line.row)
    return note_unread(recorder, line, REASONS["RECORD"], unless_kept=name)


def _announced(recorder: Recorder, line: Line) -> bool:
    """A quiet script may give its values, or those of its validation, nowhere else."""
    is_alone = bool(line.template.counts) and has_only(recorder, IMPROVEMENTS)
    if not is_alone and (not any(map(is_held_out, line.row)) or _is_validated(recorder)):
        return _refused(recorder, line)
    kept = add_unsure(recorder, IMPROVEMENTS, BY_ROW, line.row)
    note_closing(recorder, line.text)
    return _refused(recorder, line, unless_kept=kept)


def _is_validated(recorder: Recorder) -> bool:
    state = recorder.state(PlacingState)
    if not state.is_validated:
        recorder.flush()
        tables = ((name, t) for name, t in recorder.records.tables.items() if plain_name(name) != IMPROVEMENTS)
        names = (f"{name}.{column}" for name, table in tables for column in table.columns)
        state.is_validated = any(is_held_out(name) and is_measurement(name) for name in names)
    return state.is_validated


def _refused(recorder: Recorder, line: Line, unless_kept: str | None = None) -> bool:
    template = line.template
    if template.fields and template.reason and "best" in line.text.lower():
        note_best_of(recorder, template.first_name)
    return note_unread(recorder, line, template.reason, unless_kept)


def _loose(recorder: Recorder, line: Line) -> bool:
    """A script may print a line again, to mark it as the best. With no position, it would count twice."""
    state, says_best = recorder.state(PlacingState), "best" in line.text.lower()
    if says_best and state.last_loose == (state.epoch, recorder.records.count, line.row):
        return note_unread(recorder, line, REASONS["RECORD"])
    if is_below_best_title(recorder, line):
        return note_unread(recorder, line, REASONS["RECORD"])
    if is_of_a_reloaded_model(recorder, line):
        recorder.facts.results.update({f"final_{name}": v for name, v in line.row.items() if is_measurement(name)})
        return False
    note_first_measure(recorder, line.text, f"{line.template.label}.{line.template.first_name}")
    is_placed = place_loose(recorder, line)
    state.rows_at_entry = recorder.records.count if " = " in line.text and line.template.has_phase else None
    state.last_loose = None if says_best else (state.epoch, recorder.records.count, line.row)
    return is_placed


_PLACERS: dict[Kind, Callable[[Recorder, Line], bool]] = {
    "row": _row,
    "heading": _heading,
    "phase": _phase,
    "other phase": _other_phase,
    "mention": _mention,
    "loose": _loose,
    "redrawn": _redrawn,
    "rounded": _rounded,
    "evaluation": _evaluation,
    "batch": place_batch,
    "item": place_item,
    "aside": _aside,
    "improvement": _improvement,
    "announced": _announced,
    "gauge": place_gauge,
    "unknown": place_unknown,
    "unknown score": place_unknown_score,
    "gleaned": _gleaned,
    "counted": place_counted,
    "caption": _caption,
    "bare": place_bare,
    "numbers": place_numbers,
    "settings": note_settings,
    "plan": note_stated_plan,
    "refused": _refused,
}
