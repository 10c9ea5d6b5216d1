"""The lines of settings that would close the gaps in a run's reading."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from collectord.checkpoints.names import numbers_in
from collectord.checkpoints.scores import REGEX_SETTING
from collectord.documents.values import NUMBER
from collectord.reading.explaining import Files
from collectord.retention.claims import over
from collectord.retention.saves import Save
from collectord.runs.run import Run, RunRef
from collectord.series.candidates import may_name_a_score
from collectord.series.names import goal_of, is_measurement, phase_of
from collectord.series.streams import unit_of
from collectord.text.printable import encodable
from collectord.text.secrets import masked
from collectord.text.units import format_position

_NUMBER = re.compile(rf"(?<![\w.@])(?:{NUMBER})")
_NAME = re.compile(r"[A-Za-z][\w@/-]*(?=\W*$)")
_CLOCK = re.compile(r"\d+[-/:]\d+[-/:]\d+(?:[.,]\d+)?")
# The last number in a file's name.
_COUNTER = re.compile(r"\d+(?=[^\d/]*$)")
_MAX_RIVALS = 4


class Mend(NamedTuple):
    """A gap, and the line for a table of sweep.toml that would close it."""

    gap: str
    table: str
    setting: str


def _toml(value: str | list[str]) -> str:
    """A JSON string or list is a TOML one."""
    return orjson.dumps(encodable(value) if isinstance(value, str) else list(map(encodable, value))).decode()


def mends(run: Run, ref: RunRef, files: Files, columns: Sequence[str], saves: Sequence[Save]) -> Iterator[Mend]:
    """Values are filled in where the run's files show them."""
    yield from _metric(run, columns, has_saves=bool(saves))
    yield from _logs(ref, files, has_metric=bool(run.reading.metric))
    yield from _placing(run, columns, saves)
    yield from _checkpoints(ref, files, saves)
    if run.state == "done" and saves and not (claim := over(run)).holds and claim.setting:
        gap = "its resume point stays until it is known to be over; if your script leaves a file at its end, name it"
        yield Mend(gap, "sweep.layout", '# done_file = "DONE"')
    progress = run.reading.progress
    if run.reading.has_rows and run.state in ("running", "stalled") and not run.reading.has_own_sign:
        if progress.total is None and progress.unit != "row":
            # With the length so far as its plan, a killed run would give up its resume point.
            setting = f"# total = {max(int(progress.done), 1)}"
            yield Mend(f"no plan was found; put the number of {progress.unit}s here", "sweep.layout", setting)
        if run.state == "stalled":
            gap = "if it has finished: put here what a line says at the end, and only then"
            yield Mend(gap, "sweep.layout", 'done_text = "Training complete"')


def _metric(run: Run, columns: Sequence[str], has_saves: bool) -> Iterator[Mend]:
    """Checkpoints go by it. A training loss would keep the most overfitted, so it is then left as a comment."""
    metric = run.reading.metric
    if not columns or (metric and not metric.guess):
        return
    name = metric.rival or metric.name if metric else next(filter(is_measurement, columns), columns[-1])
    gap = "the metric is a guess" if metric else "name the column to rank by"
    is_risky = has_saves and not phase_of(name) and not (metric and metric.is_of_a_field)
    if is_risky:
        gap += ". This one may be of the training data, and the best save by it is then not the best model"
    elif others := [other for other in columns if other != name and may_be_held_out_score(other)]:
        gap += f". Check that your script chooses by this one, and not by {' or '.join(others[:_MAX_RIVALS])}"
    yield Mend(gap, "sweep", f"{'# ' * is_risky}metric = {_toml(name)}")
    if goal_of(name) is None:
        gap = 'its name does not say which way is better: "min" or "max"'
        # The metric's goal says nothing of its rival's.
        is_risky = is_risky or bool(metric and metric.rival)
        yield Mend(gap, "sweep", f'{"# " * is_risky}goal = "{metric.goal if metric else "min"}"')


def may_be_held_out_score(name: str) -> bool:
    """Whether a `STREAM.COLUMN` may be what a script chooses its best model by."""
    return bool(phase_of(name)) and may_name_a_score(name.partition(".")[2])


def _placing(run: Run, columns: Sequence[str], saves: Sequence[Save]) -> Iterator[Mend]:
    """A wrong offset would give up the best checkpoint, so it is left as a comment."""
    reading, numbered = run.reading, [save for save in saves if save.role == "numbered"]
    if any(save.score.setting == REGEX_SETTING for save in numbered):
        gap = "no save is scored by a position that is only inferred. If the metric's lines name theirs, describe them"
        yield Mend(gap, "sweep.layout", r"# regex = '(?P<step>\d+) loss=(?P<val_loss>\S+)'")
    if not reading.metric or not any("checkpoint_offset" in save.score.setting for save in numbered):
        return
    newest = max(numbered, key=lambda save: save.number)
    said = (number.label for number in numbers_in(newest.name) if number.meaning == "counter")
    # An event file has only steps, even where they count epochs.
    logged = {unit_of(name.partition(".")[2]) for name in columns}
    unit = next((unit for unit in said if unit in logged), reading.metric.unit)
    offset = 1 if min(save.number for save in numbered) == 0 and newest.number + 1 == reading.progress.done else 0
    is_one_ahead = reading.progress.done == newest.number == (reading.latest_at or 0) + 1
    if is_one_ahead and run.state == "done" and unit == reading.metric.unit == "epoch":
        offset = -1
    # A run's console may count from 1, and its table from 0.
    where = f"{unit} {format_position(newest.number + offset)} of {(reading.log_file or 'the log').rpartition('/')[2]}"
    setting = f"# checkpoint_unit = {_toml(unit)}\n# checkpoint_offset = {offset}"
    yield Mend(
        f"if the values at {where} are those of {newest.name}, and only then, take the # off both lines",
        "sweep.layout",
        setting,
    )


def _checkpoints(ref: RunRef, files: Files, saves: Sequence[Save]) -> Iterator[Mend]:
    """Naming them is the user's word that they are versions of one model, so it is left as a comment."""
    paths = [file.path for file in files.passed if file.may_be_save]
    paths += [part.path for save in saves if "checkpoints" in save.series.setting for part in save.parts[:1]]
    inside = f"{ref.folder}/" if ref.folder else ""
    patterns = Counter(_COUNTER.sub("*", glob.escape(path.removeprefix(inside)), 1) for path in paths)
    if series := [pattern for pattern, count in patterns.most_common(_MAX_RIVALS) if count > 1]:
        gap = "if these are the checkpoints, and each * counts epochs or steps, take the # off"
        yield Mend(gap, "sweep.layout", f"# checkpoints = {_toml(series)}")


def _logs(ref: RunRef, files: Files, has_metric: bool) -> Iterator[Mend]:
    inside = f"{ref.folder}/" if ref.folder else ""
    if missed := [file.path for file in files.passed if file.has_rows]:
        read = [log.path for log in files.logs if log.rows and log.path.startswith(inside)]
        paths = [path.removeprefix(inside) for path in (*read, *missed[:8])]
        yield Mend("to read the files that have rows and were passed over", "sweep.layout", f"logs = {_toml(paths)}")
    examples = [example.text for log in files.logs for example in log.unread.examples if not (has_metric and log.rows)]
    if patterns := list(dict.fromkeys(filter(None, map(pattern_for, examples)))):
        gap = "to read the lines that gave no row; only lines that match are then read, along their first number"
        yield Mend(gap, "sweep.layout", f"regex = {_toml(patterns)}")


def pattern_for(text: str) -> str | None:
    """A regular expression for lines like this one. None unless a whole number comes first, for a position."""
    clocks = [found.end() for found in _CLOCK.finditer(text)]
    text = text[max((end for end in clocks if end < len(text) / 2), default=0) :]
    numbers = list(_NUMBER.finditer(text))
    if len(numbers) < 2 or not numbers[0][0].isdigit() or masked(text) != text:
        return None
    parts: list[str] = []
    names: list[str] = []
    done = 0
    for found in numbers:
        before = text[done : found.start()]
        word = _NAME.search(re.sub(r"\b(?:is|of|was|INFO|DEBUG)\b", "", before))
        name = re.sub(r"\W", "_", word[0]) if word else "" if names else "step"
        value = r"[-+.\w]+?" if found is not numbers[-1] else r"[-+]?(?:[\d.]*\d(?:e[-+]?\d+)?|nan|inf)"
        parts += [r"\s*".join(map(re.escape, re.split(r"\s+", before if done else before.lstrip())))]
        parts += [f"(?P<{name}>{value})" if name and name not in names else value]
        names.append(name)
        done = found.end()
    return "".join(parts)
