"""Lines that may announce the end of training, or a stop from outside."""

import re
from bisect import bisect_left
from itertools import pairwise
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct, field

from collectord.formats.console.caveats import note_best_model, note_data
from collectord.formats.console.clauses import wording
from collectord.formats.console.end_lines import HINTS, Weight, end_rule, heading_of, is_bare_end, is_early_stop
from collectord.formats.console.epilogue import FirstLine, first_said, note_first_words
from collectord.formats.console.fractions import note_lone_fraction
from collectord.formats.console.plan_lines import note_plans
from collectord.formats.console.rounds import goes_on
from collectord.formats.console.stop_lines import is_script, stop_cue, tells_of_stop
from collectord.series.names import is_held_out, is_loss, is_measurement
from collectord.series.records import ParserState, Recorder, Records, Table
from collectord.series.scans import is_finite


def _any_of(stems: str) -> re.Pattern[str]:
    return re.compile("|".join(stems.split(", ")))


# Most lines have none of these stems, and are not taken apart into words. The first are for the layouts too.
_HINT = _any_of(
    "stop, finish, complet, done, ended, end of, best metric, final val, start, begin, resum, "
    "fold, stage, phase, tracking run, tuning, freez, more epochs, additional, another"
)
_STOP_HINT = _any_of(
    "limit, budget, wall, of.?time, stop.?time, max.?time, mum.?time, sig, cancel, interrupt, ctrl, preempt, exiting"
)
_END_HINT = _any_of(
    "stop, finish, complet, done, end, over, conclud, succe, time, took, duration, reached, final, best, terminat, "
    "break, sav, writ, wrote, export, stored, dumped, plotting, solved, converged, "
    "patience, trained, exiting, find logs, synced, 训练, 訓練, 早停, 提前, 学習, 학습, 훈련, 조기"
)
# A line that gives a row may announce the end too, if it has one of these.
# Most lack their first letter, which may be a capital.
END_SIGNS = ("inished", "omplete", "raining done", "nd of training", "arly stop", "arly Stop", "ping early", "Final ")
_MAX_LINES = 24
# After this many more lines, whatever they say, the script has gone on to something else.
_MAX_AFTER = 60
# A run may still show as done, since a test's report and a scheduler's summary can be long.
_MAX_AFTER_END: dict[Weight, int] = {"statement": 500, "report": 150, "exit": 60, "status": 60, "hint": 30, "stop": 150}
# So many earlier lines of one wording show whether the script prints it as it goes along.
_MAX_ALIKE = 4


class NotedLine(Struct, array_like=True):
    """A line that may prove to be a closing one, with how many rows and other lines its file had by then."""

    text: str
    rows: int
    other_lines: int


class ClosingState(ParserState):
    """The latest such lines, and the count of all lines that gave no row."""

    key: ClassVar[str] = "closing"
    noted: list[NotedLine] = field(default_factory=list)
    other_lines: int = 0
    # The latest lines that announce an end, and the count of other lines at the last heading since the first.
    ends: list[NotedLine] = field(default_factory=list)
    heading: int = 0
    # The latest lines that mention a timer or a signal. Kept apart, so that no chatter pushes them out.
    stops: list[NotedLine] = field(default_factory=list)
    # The same for those that only hint at an end, of which there may be many.
    hints: list[NotedLine] = field(default_factory=list)


class EndLine(NamedTuple):
    """A line that announces the end, and that nothing in its file contradicts."""

    text: str
    weight: Weight


class ClosingLine(NamedTuple):
    """One such line that is still the latest word. `is_among_rows` if its own file shows that no progress followed."""

    text: str
    is_among_rows: bool
    # Whether it announces an end that nothing in its file contradicts.
    is_final: bool = False
    # Whether training went on after an earlier line that said it was stopping early.
    is_routine: bool = False

    @property
    def is_interruption(self) -> bool:
        """Whether it speaks of a timer or a signal. Slurm's own notices do not count."""
        return stop_cue(self.text) is not None

    @property
    def is_end(self) -> bool:
        """Whether it says that the training is over, and not only an epoch or a stage."""
        rule = end_rule(self.text)
        return self.is_final and rule is not None and (rule.weight == "statement" or is_bare_end(self.text))

    @property
    def is_early_stop(self) -> bool:
        """Whether it says that training stops early, in a log that has not said so before and gone on."""
        return self.is_final and is_early_stop(self.text) and not self.is_routine

    @property
    def is_going_on(self) -> bool:
        """Whether it announces a resume or a further stage, in the file that has the rows."""
        return self.is_among_rows and goes_on(self.text)


def note_closing(recorder: Recorder, line: str) -> None:
    """Count a line that gave no row or has one of the `END_SIGNS`, and remember what it announces."""
    state = recorder.state(ClosingState)
    state.other_lines += 1
    if len(line) >= 2000:
        return
    lower, noted = line.lower(), NotedLine(line[:300], recorder.records.count, state.other_lines)
    note_plans(recorder, line)
    note_data(recorder, lower)
    note_best_model(recorder, lower)
    note_lone_fraction(recorder, line)
    note_first_words(recorder, noted.text, lower)
    if _STOP_HINT.search(lower) and stop_cue(noted.text):
        state.stops = _with(state.stops, noted)
    elif _HINT.search(lower):
        state.noted = [*state.noted[1 - _MAX_LINES :], noted]
    if _END_HINT.search(lower) and (rule := end_rule(noted.text)) and not line.startswith("+ "):
        if rule.weight in HINTS:
            state.hints = _with(state.hints, noted)
        else:
            state.ends = _with(state.ends, noted)
    elif any(ends[-1].rows == noted.rows for ends in (state.ends, state.hints) if ends) and (
        len(line) < 120 and heading_of(line)
    ):
        state.heading = state.other_lines


def other_lines(recorder: Recorder) -> int:
    """How many lines `note_closing` has counted."""
    return recorder.state(ClosingState).other_lines


def has_just_ended(recorder: Recorder) -> bool:
    """Whether it has said that the training is over, for the first time and since its last row."""
    ends = recorder.state(ClosingState).ends
    statements = [line for line in ends if (rule := end_rule(line.text)) and rule.weight == "statement"]
    return [line.rows for line in statements] == [recorder.records.count]


def _with(lines: list[NotedLine], line: NotedLine) -> list[NotedLine]:
    """Each rank may print the same. A line that comes at every epoch must not push out the rare ones."""
    said = wording(line.text)
    alike = [old for old in lines if wording(old.text) == said]
    repeats = [old for old in alike if old.rows == line.rows and (old.rows or old.text == line.text)]
    dropped = repeats or alike[:-_MAX_ALIKE]
    return [*(old for old in lines[1 - _MAX_LINES :] if old not in dropped), line]


def forget_closing(recorder: Recorder) -> None:
    """A new attempt has begun, so what the last one said of its end no longer counts."""
    recorder.forget(ClosingState)


def closing_lines(records: Records) -> list[ClosingLine]:
    """The noted lines that no progress has overtaken, oldest first.

    A trainer that is told to stop may still log where it got to.
    """
    if ClosingState.key not in records.memo:
        return []
    state = records.state(ClosingState)
    lines = sorted(state.noted + state.stops, key=lambda line: line.other_lines)
    noted = [(line, _moves_after(records, line.rows)) for line in lines]
    is_routine = any(moves and is_early_stop(line.text) for line, moves in noted)
    final = {line.text for line in end_lines(records)}
    return [
        ClosingLine(line.text, bool(records.tables), line.text in final, is_routine)
        for line, moves in noted
        if state.other_lines - line.other_lines <= _MAX_AFTER and moves <= (line in state.stops)
    ]


def end_lines(records: Records) -> list[EndLine]:
    """The lines that announce the end, oldest first.

    One does not count before more training, or if the script prints it as it goes along.
    """
    if ClosingState.key not in records.memo:
        return []
    state = records.state(ClosingState)
    found, ends = [], sorted(state.ends + state.hints, key=lambda line: line.other_lines)
    for place, line in enumerate(ends):
        rule = end_rule(line.text)
        if rule is None or state.other_lines - line.other_lines > _MAX_AFTER_END[rule.weight]:
            continue
        if state.heading > line.other_lines or _sequel(records, line.rows):
            continue
        # Without rows, nothing tells the first of several from the last.
        others = ends[:place] + ([] if records.tables else ends[place + 1 :])
        alike = [other for other in others if wording(other.text) == wording(line.text)]
        later = (other.text for other in state.noted if other.other_lines > line.other_lines)
        is_going_on = any(goes_on(text) and not is_script(text) for text in later)
        if not is_going_on and not _is_routine(records, rule.weight, alike, line):
            found.append(EndLine(line.text, rule.weight))
    return found


def new_last_words(records: Records) -> list[FirstLine]:
    """The lines after the last row that say something which no earlier line has said."""
    noted = records.state(ClosingState).noted if ClosingState.key in records.memo else []
    return [
        line
        for line in first_said(records)
        if not _sequel(records, line.rows) and not any(one.rows >= line.rows and goes_on(one.text) for one in noted)
    ]


def was_stopped(records: Records) -> bool:
    """Whether its last attempt says that a timer or a signal has come. A script may then end as if it had finished."""
    if ClosingState.key not in records.memo:
        return False
    return any(
        tells_of_stop(line.text)
        # What comes before the first row is the script's settings, or an earlier attempt's.
        and (line.rows > 0 or not records.tables)
        and _sequel(records, line.rows) != "again"
        for line in records.state(ClosingState).stops
    )


def _is_routine(records: Records, weight: Weight, earlier: list[NotedLine], line: NotedLine) -> bool:
    """A log may hold several whole trainings, each with its statement.

    The next then began again from the start, or, once or twice, took up the last for many more epochs.
    """
    if not records.tables:
        return bool(earlier) and weight not in ("statement", "status")
    sequels = [_sequel(records, other.rows) for other in earlier]
    if weight not in ("statement", "status"):
        return "onward" in sequels or sequels.count("again") > (weight == "report")
    if "onward" not in sequels:
        return False
    epochs = [_epoch_at(records, other.rows) for other in (*earlier, line)]
    return sequels.count("onward") > 2 or any(0 <= later - before <= 2 for before, later in pairwise(epochs))


def _epoch_at(records: Records, rows: int) -> float:
    """The epoch of the last row that names one, once the log had this many rows. 0 if there is none."""
    named = [
        (table.order[cut - 1], table.columns["epoch"][cut - 1])
        for table in records.tables.values()
        if "epoch" in table.columns and (cut := bisect_left(table.order, rows))
    ]
    return max(((order, epoch) for order, epoch in named if is_finite(epoch)), default=(0, 0))[1]


def _sequel(records: Records, rows: int) -> Literal["onward", "again"] | None:
    """Whether training went on, or began again, once the log had this many rows. A last evaluation is neither."""
    reached: dict[str, float] = {}
    later = []
    for name, table in _training_tables(records).items():
        cut, positions = bisect_left(table.order, rows), table.columns[table.axis.column]
        if cut:
            reached[table.axis.unit] = max(positions[cut - 1], reached.get(table.axis.unit, 0))
        if after := positions[cut : cut + 1000]:
            filled = [
                f"{name}.{column}"
                for column, values in table.columns.items()
                if any(value is not None for value in values[cut : cut + 1000])
            ]
            is_evaluation = {is_held_out(name) for name in filled if is_measurement(name)} == {True}
            lacks_loss = any(map(is_loss, table.columns)) and not any(map(is_loss, filled))
            if not (rows and ((is_evaluation and not cut) or lacks_loss)):
                later.append((table.axis.unit, after, is_evaluation))
    moves = []
    for unit, after, is_evaluation in later:
        here = reached.get(unit, -1)
        others = [at for at in after if at != here]
        if others and not (is_evaluation and len(set(others)) == 1 and others[0] < here):
            moves.append(others[0] > here)
    return None if not moves else "onward" if any(moves) else "again"


def _training_tables(records: Records) -> dict[str, Table]:
    """Rows that are a last resort show progress only in a log that has no others."""
    return {name: table for name, table in records.tables.items() if not table.axis.is_last_resort} or records.tables


def _moves_after(records: Records, rows: int) -> int:
    """At how many other positions the log has been since it had this many rows."""
    before: dict[str, set[float]] = {}
    after: dict[str, set[float]] = {}
    for table in _training_tables(records).values():
        cut, positions = bisect_left(table.order, rows), table.columns[table.axis.column]
        before.setdefault(table.axis.unit, set()).update(positions[max(cut - 1, 0) : cut])
        after.setdefault(table.axis.unit, set()).update(positions[cut : cut + 1000])
    return max((len(after[unit] - {max(before[unit], default=None)}) for unit in after), default=0)
