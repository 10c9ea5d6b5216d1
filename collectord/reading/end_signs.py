"""Signs that a run has finished which are enough to show it as done, and prove nothing."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from collectord.formats.console.closing import EndLine, end_lines, new_last_words, was_stopped
from collectord.formats.console.end_lines import HINTS, Weight
from collectord.formats.console.fractions import counted_out, full_fractions
from collectord.formats.console.places import PlacingState
from collectord.formats.console.plan_lines import mentioned_plans
from collectord.plugins.run_folder import RunFolder
from collectord.reading.endings import Tail
from collectord.reading.other_configs import lengths_in_configs
from collectord.reading.sources import Sources
from collectord.runs.plans import plans_in
from collectord.runs.progress import has_logged_all, progress_of, row_spacing
from collectord.runs.run import Ending, Progress, Reading
from collectord.series.names import is_held_out, is_measurement, words
from collectord.series.records import Records
from collectord.series.scans import count_of, finite_ranges, is_finite, last_finite_row
from collectord.series.streams import Streams
from collectord.text.messages import excerpt
from collectord.text.printable import printable
from collectord.text.secrets import masked

_UNPROVEN = "nothing shows that it reached its plan or stopped early"
# Files are flushed one after another as a script exits.
_FLUSH_LAG = 5.0
# The time of the whole training, which Hugging Face's Trainer and all that is built on it log once, at the end.
_RUNTIMES = ("train_runtime", "train/train_runtime")
# A run this short matches too many things by chance.
_FEW = 3
# After so many rows, a script has printed what it prints as it goes along.
_HABIT = 10
_TIMES_LEFT = ("eta_seconds", "eta")


class _Evidence(NamedTuple):
    """What the signs are looked for in."""

    reading: Reading
    run: RunFolder
    streams: Streams
    params: Mapping[str, Any]
    # The last attempt's consoles, unless another log has grown since, and their end lines that are enough.
    consoles: list[tuple[Records, Tail]]
    lines: list[tuple[EndLine, Tail]]


def guess_end(reading: Reading, run: RunFolder, sources: Sources, params: Mapping[str, Any]) -> None:
    """Note in its `end` why a run that is not known to have finished looks so, if it does."""
    streams = sources.series.streams
    consoles = [
        (records, tail)
        for path, tail in sources.tails.items()
        if (records := sources.records.get(path)) and tail.mtime >= sources.last_progress - _FLUSH_LAG
    ]
    lines = [
        (line, tail)
        for records, tail in consoles
        for line in end_lines(records)
        if _is_enough(line, bool(records.tables), reading, streams)
    ]
    evidence = _Evidence(reading, run, streams, params, consoles, lines)
    sign, reason = next(
        ((sign, reason) for sign in (*_SIGNS, *_WEAK_SIGNS) if (reason := sign(evidence))), (None, None)
    )
    if reason is None or any(was_stopped(records) for records, _ in consoles):
        return
    # A script may print its last words whatever has happened, so only those before an error outweigh it.
    reading.finished = bool(streams) and any(
        line.weight == "statement" and _comes_before(line, reading.ending, tail) for line, tail in lines
    )
    doubt = reading.end.doubt or _UNPROVEN
    reading.end = replace(reading.end, reason=reason, doubt=doubt, is_guess=True, needs_silence=sign in _WEAK_SIGNS)


def _printed(evidence: _Evidence, *weights: Weight) -> str | None:
    said = (line.text for weight in weights for line, _ in evidence.lines if line.weight == weight)
    return next((f"it printed `{excerpt(masked(printable(text)), 100)}`" for text in said), None)


def _end_line(evidence: _Evidence) -> str | None:
    return _printed(evidence, "statement", "report", "status", "exit")


def _hint(evidence: _Evidence) -> str | None:
    return _printed(evidence, *HINTS)


def _new_last_words(evidence: _Evidence) -> str | None:
    """In a young run, any line may be the first of its kind."""
    reading, streams = evidence.reading, evidence.streams
    is_young = max(map(len, streams.values()), default=0) < _HABIT
    if is_young or (reading.progress.unit == "epoch" and reading.progress.done <= _FEW) or _is_short(reading, streams):
        return None
    lines = [
        (EndLine(line.text, "hint"), tail)
        for records, tail in evidence.consoles
        for line in new_last_words(records)
        # Along steps, a first validation may come after any number of rows.
        if not line.is_measure or (reading.progress.unit == "epoch" and reading.progress.done >= _HABIT)
    ]
    said = _printed(evidence._replace(lines=lines), "hint")
    return said and f"{said} after its last row, and nothing like it before"


def _report_alone(evidence: _Evidence) -> str | None:
    """Where no row could be read, nothing shows what a script prints as it goes along, but for a repeat."""
    lines = [(line, tail) for records, tail in evidence.consoles for line in end_lines(records)]
    return None if evidence.streams else _printed(evidence._replace(lines=lines), "report")


def _closing_record(evidence: _Evidence) -> str | None:
    is_logged = _has_closing_record(evidence.streams) and not _is_short(evidence.reading, evidence.streams)
    return "it logged train_runtime" if is_logged else None


def _guessed_plan(evidence: _Evidence) -> str | None:
    """All its parameters count here, even those that only its command line or its folder's name gives."""
    progress = evidence.reading.progress
    if progress.total is None:
        progress = _progress_by(evidence.params, evidence.streams)
    return _reached(progress) if evidence.streams and progress.guessed_from and progress.is_complete else None


def _mentioned_plan(evidence: _Evidence) -> str | None:
    streams = evidence.streams
    if evidence.reading.progress.total is not None or not streams:
        return None
    lengths = {name: length for records, _ in evidence.consoles for name, length in mentioned_plans(records).items()}
    # What is logged with each row, as `total_timesteps` may be, is a count so far.
    logged = {words(column.rpartition("/")[2]) for stream in streams.values() for column in stream.columns}
    lengths = {name: length for name, length in lengths.items() if words(name) not in logged}
    lengths = lengths or lengths_in_configs(evidence.run)
    progress = _progress_by(lengths, streams)
    if progress.total is None and progress.done > _FEW:
        # Scripts call their epochs iterations, and the other way round.
        keys = (plan.key for plan in plans_in({**evidence.params, **lengths}).values() if plan.length == progress.done)
        return next((_reached(replace(progress, guessed_from=key)) for key in keys), None)
    return _reached(progress) if progress.is_complete or has_logged_all(progress, streams) else None


def _progress_by(params: Mapping[str, Any], streams: Streams) -> Progress:
    if not streams or not (plans := plans_in(params)):
        return Progress()
    progress = progress_of(streams, {}, params)
    return replace(progress, guessed_from=plans[progress.unit].key) if progress.total else progress


def _reached(progress: Progress) -> str:
    return f"it reached its parameter {excerpt(printable(progress.guessed_from or ''), 60)}, which may be its plan"


def _no_room_left(evidence: _Evidence) -> str | None:
    is_full = has_logged_all(evidence.reading.progress, evidence.streams)
    return "it logged the last row that its plan has room for" if is_full else None


def _last_epoch_from_zero(evidence: _Evidence) -> str | None:
    """A log that takes up an earlier one does not show whether its epochs count from 0."""
    progress = evidence.reading.progress
    firsts = [stream.positions[0] for stream in evidence.streams.values() if stream.axis.unit == "epoch"]
    is_last = progress.unit == "epoch" and progress.total == progress.done + 1 and len(firsts) == len(evidence.streams)
    is_resumed = bool(firsts) and 1 < min(firsts) < progress.done - _FEW
    return "it logged the last epoch of its plan, if it counts from 0" if is_last and is_resumed else None


def _no_time_left(evidence: _Evidence) -> str | None:
    for stream in evidence.streams.values() if evidence.reading.progress.total is None else ():
        # A time left that is each epoch's own has been 0 before.
        for left in (stream.columns[name] for name in _TIMES_LEFT if name in stream.columns and not stream.axis.outer):
            row = last_finite_row(left)
            if row and row >= len(left) - 2 and left[row] == 0 and count_of(left, 0) == 1:
                return "its own estimate of the time left came down to 0"
    return None


def _full_bar(evidence: _Evidence) -> str | None:
    progress = evidence.reading.progress
    for _, tail in evidence.consoles if progress.total is None else ():
        if (total := tail.full_bar) and total > _FEW and progress.done <= total:
            by_bar = replace(progress, total=total)
            if by_bar.is_complete or (progress.unit == "step" and has_logged_all(by_bar, evidence.streams)):
                return f"its last progress bar is full, and as long as the run: {total} {progress.unit}s"
    return None


def _counted_out(evidence: _Evidence) -> str | None:
    """Where a log names its epochs, a fraction without a name counts something within one."""
    axes = [stream.axis for stream in evidence.streams.values()]
    is_open = evidence.reading.progress.total is None and all(axis.unit == "row" or axis.is_guess for axis in axes)
    totals = (counted_out(records) for records, _ in evidence.consoles if axes and is_open)
    return next((f"its lines have counted up to {total}/{total}" for total in totals if total), None)


def _last_row_is_full(evidence: _Evidence) -> str | None:
    """Its first fraction must be the run's own: that of its epochs, or of steps that have run on through several."""
    progress, streams = evidence.reading.progress, evidence.streams.values()
    for records, _ in evidence.consoles:
        if fractions := full_fractions(records):
            (at, total), epoch = fractions[0], records.state(PlacingState).epoch
            runs_on = progress.unit == "step" and any(s.axis.outer and s.positions[-1] == at for s in streams)
            is_last_epoch = at == total == epoch == progress.total and len(fractions) > 1
            if is_last_epoch or (runs_on and (epoch or 0) > 1 and not progress.total):
                return f"its last row has counted up to {at}/{total}"
    return None


def _a_value_for_each_epoch(evidence: _Evidence) -> str | None:
    """Event files and trackers have only steps. What is measured least often is measured once in each epoch."""
    plan, progress = plans_in(evidence.params).get("epoch"), evidence.reading.progress
    if plan is None or plan.length <= _FEW or progress.total is not None or progress.unit == "epoch":
        return None
    counts = (count for count, _ in _measured(evidence.streams) if count > 1)
    if min(counts, default=0) == plan.length:
        return f"it has one value for each of the {plan.length} epochs that {excerpt(printable(plan.key), 60)} plans"
    return None


def _only_test(evidence: _Evidence) -> str | None:
    """A test that a script runs as it goes along has been run before."""
    reading, streams = evidence.reading, evidence.streams
    if reading.progress.done <= _FEW or (_is_short(reading, streams) and not _has_peaked(reading)):
        return None
    if all(stream.positions[0] == stream.positions[-1] for stream in streams.values()):
        return None
    tests = set(_measured(streams, "test"))
    is_result = any(
        records.state(PlacingState).epoch is not None and any("test" in words(name) for name in records.facts.results)
        for records, _ in evidence.consoles
    )
    return "its only test follows its last row" if tests == {(1, True)} or (is_result and not tests) else None


def _has_peaked(reading: Reading) -> bool:
    """Keras, Lightning and many scripts then stop early without a word."""
    return bool(reading.best and reading.latest_at is not None and reading.best.at + _FEW <= reading.latest_at)


def _measured(streams: Streams, word: str | None = None) -> Iterator[tuple[int, bool]]:
    """Each measurement with this word in its name: how many values it has, and whether the last ends the run."""
    for name, stream in streams.items():
        end = max(other.positions[-1] for other in streams.values() if other.axis.unit == stream.axis.unit)
        for column, values in stream.columns.items():
            is_wanted = (word is None or word in words(f"{name}.{column}")) and is_measurement(f"{name}.{column}")
            if is_wanted and (row := last_finite_row(values)) is not None:
                yield sum(count for _, _, count in finite_ranges(values)), stream.positions[row] >= end


_Sign = Callable[[_Evidence], str | None]
_SIGNS: tuple[_Sign, ...] = (_end_line, _closing_record, _guessed_plan)
# These may hold for a moment while a run trains.
_WEAK_SIGNS: tuple[_Sign, ...] = (
    _no_room_left,
    _last_epoch_from_zero,
    _no_time_left,
    _mentioned_plan,
    _a_value_for_each_epoch,
    _full_bar,
    _counted_out,
    _last_row_is_full,
    _only_test,
    _hint,
    _new_last_words,
    _report_alone,
)


def _is_enough(line: EndLine, is_among_rows: bool, reading: Reading, streams: Streams) -> bool:
    """Until a run has passed a few positions, nothing shows which lines it prints at each."""
    if line.weight == "statement":
        return not (reading.progress.unit == "epoch" and reading.progress.done <= 1 and _is_short(reading, streams, 0))
    has_habits = any(stream.positions[0] < stream.positions[-1] for stream in streams.values())
    if not has_habits or (reading.progress.unit == "epoch" and reading.progress.done <= 1):
        return False
    if line.weight == "hint" and is_among_rows and reading.metric and reading.metric.unit == "epoch":
        return not _is_short(reading, streams) or (is_held_out(reading.metric.name) and _has_peaked(reading))
    return line.weight in ("report", "stop") or (
        (is_among_rows or line.weight == "status") and not _is_short(reading, streams)
    )


def _is_short(reading: Reading, streams: Streams, rows: int = 1) -> bool:
    """Whether more of its plan is left than lies between so many of its rows."""
    progress = reading.progress
    if progress.total is None or progress.guessed_from:
        return False
    return progress.total - progress.done > rows * (row_spacing(streams, progress.unit) or 1)


def _comes_before(line: EndLine, ending: Ending | None, tail: Tail) -> bool:
    if ending is None or ending.state != "failed" or ending not in (tail.ending, tail.last):
        return False
    before, said, after = tail.text.partition(line.text.strip())
    return bool(said) and ending.line[:30] in after and ending.line[:30] not in before


def _has_closing_record(streams: Streams) -> bool:
    return any(
        stream.positions[-1] >= max(s.positions[-1] for s in streams.values() if s.axis.unit == stream.axis.unit)
        for stream in streams.values()
        for name in _RUNTIMES
        if name in stream.columns and is_finite(stream.columns[name][-1])
    )
