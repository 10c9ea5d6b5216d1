"""Values whose own line names no position. They borrow one if that is safe, and are otherwise only a last resort."""

from functools import lru_cache

from collectord.formats.console import unsure
from collectord.formats.console.closing import note_closing, other_lines
from collectord.formats.console.fractions import note_fraction
from collectord.formats.console.last_resorts import NAMELESS, NUMBERS, UNKNOWN, as_results
from collectord.formats.console.places import (
    BORROWED_EPOCH,
    BORROWED_STEP,
    Caption,
    PhaseHeading,
    PlacingState,
    epoch_heading,
    phase_heading,
    within_epoch,
)
from collectord.formats.console.subjects import with_subject
from collectord.formats.console.templates import NO_POSITION, ONE_BATCH, STARRED, Line, Template
from collectord.formats.console.unread import note_unread
from collectord.formats.console.unsure import add_unsure, latest_sure, sure_rows
from collectord.formats.rows import axis_along, note_plan
from collectord.series.names import DEFAULT_STREAM, is_held_out, is_measurement, unnamed_column, words
from collectord.series.records import Recorder
from collectord.series.streams import AFTER_STEP, Axis, Position

# The stream of a validation that names neither a step nor a phase for its whole line.
EVALUATION = "evaluation"

_WITHIN_EPOCH = Axis("epoch", inner="iter")
_EPOCH_END = "epoch_end"
_MAX_KINDS = 20


def place_loose(recorder: Recorder, line: Line) -> bool:
    """Record a line of values that has no position of its own."""
    if _continues_a_batch(recorder, line.template):
        return note_unread(recorder, line, ONE_BATCH)
    if line.template.is_starred:
        line = line._replace(template=_starred(recorder, line.template))
    line = with_subject(recorder, line)
    line = line._replace(template=_under_phase(recorder, line.template))
    template, state = line.template, recorder.state(PlacingState)
    if not template.is_doubtful and (
        _below_step(recorder, line) or (_after_step if state.epoch is None else _in_epoch)(recorder, line)
    ):
        return True
    if (state.epoch, state.bar_epoch, state.step_heading) == (None, None, None) and not sure_rows(recorder):
        state.leading = _with(state.leading, template.first_name)
    elif state.epoch is None and "test" in _phases(template) and sure_rows(recorder):
        recorder.facts.results.update(as_results(template.label, line.row))
    if template.is_outcome and not template.label:
        template = template._replace(label="eval")
    stream = template.stream_for(template.label or phase_of_all(tuple(line.row)))
    _add_unsure(recorder, line, stream, *_likely_place(recorder, template))
    return False


def _starred(recorder: Recorder, template: Template) -> Template:
    """Some scripts sum up the training with a star too."""
    state, phase = recorder.state(PlacingState), phase_heading(recorder)
    if phase is None:
        state.starred_epoch = state.epoch if state.is_within_epoch else None
        return template
    state.stars_training |= phase.is_of_a_batch and state.epoch is not None and state.starred_epoch == state.epoch
    return (
        template._replace(label="val" if phase.label == STARRED else phase.label) if state.stars_training else template
    )


def _continues_a_batch(recorder: Recorder, template: Template) -> bool:
    """The display of one batch may take several lines, with a running mean beside each value."""
    phase = phase_heading(recorder)
    if phase is None or not phase.is_of_a_batch or template.is_mean or template.has_phase:
        return False
    return any(field.mean is not None for field in template.fields)


@lru_cache(maxsize=1024)
def phase_of_all(names: tuple[str, ...]) -> str:
    """A stream that is named for a phase must hold no value of another."""
    said = {word for name in names for word in words(name) & {"train", "val", "test"}}
    is_first = bool(words(names[0]) & said)
    return said.pop() if is_first and said in ({"val"}, {"test"}) else DEFAULT_STREAM


def place_gauge(recorder: Recorder, line: Line) -> bool:
    """Record such a value if it is below a step, beside a measurement."""
    step = recorder.state(PlacingState).step_heading
    return step is not None and step.has_values and _below_step(recorder, line)


def place_unknown(recorder: Recorder, line: Line) -> bool:
    """Below a held-out phase that was named with its epoch, record such a value as a last resort."""
    phase = phase_heading(recorder)
    if phase and phase.epoch is not None:
        add_unsure(recorder, UNKNOWN + phase.label, unsure.IN_EPOCH, {"epoch": phase.epoch, **line.row})
    return False


def place_unknown_score(recorder: Recorder, line: Line) -> bool:
    """Record held-out values of unknown names as a last resort."""
    axis, at = _likely_place(recorder, line.template)
    add_unsure(recorder, UNKNOWN + line.template.stream, axis, {axis.column: at, **line.row})
    note_closing(recorder, line.text)
    return False


def place_counted(recorder: Recorder, line: Line) -> bool:
    """Record values of unknown names as a last resort, until the log has better ones."""
    if not sure_rows(recorder):
        add_unsure(recorder, f"{NAMELESS}{line.template.subject}", unsure.BY_ROW, line.row)
        note_closing(recorder, line.text)
    return False


def place_numbers(recorder: Recorder, line: Line) -> bool:
    """Record values with no names as a last resort, until the log has better ones. Each shape is a stream."""
    if not sure_rows(recorder):
        row = {unnamed_column(place): value for place, value in enumerate(line.row.values(), 1)}
        is_counted = type(row[unnamed_column(1)]) is int
        add_unsure(recorder, f"{NUMBERS}{len(row)}{'_counted' * is_counted}", unsure.BY_ROW, row)
        note_closing(recorder, line.text)
    return False


def note_caption(recorder: Recorder, name: str) -> None:
    """Remember a name, in case the next line is its value."""
    recorder.remember(Caption(name, (recorder.records.count, other_lines(recorder))))


def place_bare(recorder: Recorder, line: Line) -> bool:
    """Record a value alone as a last resort, if the line just before has named it."""
    caption = recorder.state(Caption) if Caption.key in recorder.memo else None
    if caption is None or caption.place != (recorder.records.count, other_lines(recorder) - 1):
        return place_numbers(recorder, line)
    if not is_measurement(caption.name):
        recorder.forget(PhaseHeading)
    fields = (line.template.fields[0]._replace(name=caption.name),)
    template = Template("loose", fields=fields, has_phase=is_held_out(caption.name), is_doubtful=True)
    return place_loose(recorder, Line(line.text, template, {caption.name: line.row["value"]}, {}))


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names else (*names[-_MAX_KINDS:], name)


def _phases(template: Template) -> frozenset[str]:
    return words(f"{template.label} {template.first_name}")


def _under_phase(recorder: Recorder, template: Template) -> Template:
    """A phase that was named alone holds for one line of each kind, since training may go on unannounced."""
    phase, heading, name = phase_heading(recorder), epoch_heading(recorder), template.first_name
    is_repeat = heading is not None and name in heading.names
    if heading:
        heading.names = _with(heading.names, name)
        if is_repeat and heading.batches:
            # In the stream of Keras's own line, a second value would replace that whole line.
            return template._replace(is_doubtful=True)
    if phase is None or (template.has_phase and is_held_out(" ".join(_phases(template)))):
        return template
    if template.has_phase or name in phase.names or template.counts:
        recorder.forget(PhaseHeading)
        return template
    if heading and not (phase.is_title or is_repeat or template.is_mean):
        return template
    phase.names = _with(phase.names, name)
    is_sure = heading is not None or phase.epoch is not None
    return template._replace(label=phase.label, has_phase=True, is_doubtful=template.is_doubtful or not is_sure)


def _below_step(recorder: Recorder, line: Line) -> bool:
    template, step = line.template, recorder.state(PlacingState).step_heading
    if not (template.is_indented and not template.counts and step and step.rows == sure_rows(recorder)):
        return False
    axis, row = axis_along(step.name), {step.name: step.at, **line.row}
    note_plan(recorder, axis, step.total)
    recorder.add(template.stream, within_epoch(recorder, axis, row), row)
    step.rows, step.has_values = step.rows + 1, True
    return True


def _in_epoch(recorder: Recorder, line: Line) -> bool:
    template, state, heading = line.template, recorder.state(PlacingState), epoch_heading(recorder)
    if not (template.has_phase or heading) or (_may_lead(state, template) and not (heading and template.has_phase)):
        return False
    if template.counts and (heading is None or heading.steps_lead):
        return False
    is_within = heading is not None and (heading.opens or not template.has_phase)
    stream = template.stream_for(template.label or (DEFAULT_STREAM if is_within else _EPOCH_END))
    recorder.add(stream, _WITHIN_EPOCH if template.counts else BORROWED_EPOCH, {"epoch": state.epoch, **line.row})
    return True


def _may_lead(state: PlacingState, template: Template) -> bool:
    """A script that prints these before the line that names their epoch would put each one epoch early."""
    return template.first_name in state.leading and not state.is_within_epoch


def _after_step(recorder: Recorder, line: Line) -> bool:
    template, phases = line.template, _phases(line.template)
    if "val" not in phases or "test" in phases or (step := last_step(recorder)) is None:
        return False
    # If an epoch is named later, that line may be its summary, and the next such values the next epoch's.
    state = recorder.state(PlacingState)
    state.leading = _with(state.leading, template.first_name)
    recorder.add(template.stream_for(template.label or EVALUATION), BORROWED_STEP, {AFTER_STEP: step, **line.row})
    return True


def last_step(recorder: Recorder) -> Position | None:
    """The step of the last sure row, unless a checkpoint has been loaded since."""
    latest = latest_sure(recorder)
    if latest is None or latest.axis.unit != "step" or sure_rows(recorder) == recorder.state(PlacingState).rows_at_load:
        return None
    return latest.at


def _likely_place(recorder: Recorder, template: Template) -> tuple[Axis, Position | None]:
    state = recorder.state(PlacingState)
    step, epoch = state.step_heading, state.bar_epoch if state.epoch is None else state.epoch
    if _may_lead(state, template) or template.counts:
        return unsure.BY_ROW, None
    if step and step.rows == sure_rows(recorder) and epoch is None:
        return unsure.AT_STEP, step.at
    if epoch is not None:
        return unsure.IN_EPOCH, epoch
    last = last_step(recorder)
    return (unsure.BY_ROW, None) if last is None else (unsure.PAST_STEP, last)


def _add_unsure(recorder: Recorder, line: Line, stream: str, axis: Axis, at: Position | None) -> None:
    name = add_unsure(recorder, stream, axis, {axis.column: at, **line.row})
    note_fraction(recorder, line.text)
    note_unread(recorder, line, NO_POSITION, unless_kept=name)
    note_closing(recorder, line.text)
