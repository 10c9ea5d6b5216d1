"""The lines of settings that would close the gaps in a run's reading."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from collectord.checkpoints.advice import advised_patterns, advised_unit
from collectord.documents.values import NUMBER
from collectord.reading.explaining import Files
from collectord.retention.claims import over
from collectord.retention.saves import Save, by_series
from collectord.runs.run import Run, RunRef
from collectord.series.metrics import numeric_columns
from collectord.series.streams import Streams
from collectord.text.secrets import masked
from collectord.text.units import format_position
from collectord.views.choices import metric_mends
from collectord.views.trials import Mend, Try, as_toml

_NUMBER = re.compile(rf"(?<![\w.@])(?:{NUMBER})")
_NAME = re.compile(r"[A-Za-z][\w@/-]*(?=\W*$)")
_CLOCK = re.compile(r"\d+[-/:]\d+[-/:]\d+(?:[.,]\d+)?")
# The last number in a file's name.
_COUNTER = re.compile(r"\d+(?=[^\d/]*$)")
_MAX_PATTERNS = 4


def mends(run: Run, ref: RunRef, files: Files, streams: Streams, saves: Sequence[Save], attempt: Try) -> Iterator[Mend]:
    """Values are filled in where the run's files show them. What is advised for the saves has been tried."""
    yield from metric_mends(run, [".".join(pair) for pair in numeric_columns(streams)], saves, attempt)
    yield from _logs(ref, files, has_metric=bool(run.reading.metric))
    yield from _placing(run, streams, saves, attempt)
    yield from _checkpoints(ref, files, saves, attempt)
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
            yield Mend(gap, "sweep.layout", '# done_text = "Training complete"')


def _placing(run: Run, streams: Streams, saves: Sequence[Save], attempt: Try) -> Iterator[Mend]:
    """A wrong offset would give up the best checkpoint, so it is left as a comment."""
    metric, numbered = run.reading.metric, [save for save in saves if save.role == "numbered"]
    unit = next(filter(None, (advised_unit(save.score.setting) for save in numbered)), None)
    if not metric or metric.guess or not unit:
        return
    unscored = {save.path for save in numbered if not save.score.holds}
    likeliest = _likeliest_offset(run, streams, numbered, unit)
    for offset in dict.fromkeys((likeliest, 0, 1, -1)):
        trial = attempt(checkpoint_unit=unit, checkpoint_offset=offset)
        if placed := [save for save in trial.scored if save.path in unscored and save.at is not None]:
            save = placed[-1]
            # A run's console may count from 1, and its table from 0.
            log = (run.reading.log_file or "the log").rpartition("/")[2]
            gap = (
                f"if the values at {metric.unit} {format_position(save.at or 0)} of {log} are those of {save.name}, "
                f"so that its {metric.name} was {save.score.value:.6g}, and only then, take the # off both lines"
            )
            yield Mend(gap, "sweep.layout", f"# checkpoint_unit = {as_toml(unit)}\n# checkpoint_offset = {offset}")
            if offset == likeliest:
                return


def _likeliest_offset(run: Run, streams: Streams, numbered: Sequence[Save], unit: str) -> int:
    reading, numbers = run.reading, [save.number for save in numbered]
    ends = dict(sorted((stream.axis.unit, stream.positions[-1]) for stream in streams.values()))
    # An event file has only steps, even where they count epochs.
    if unit == "step" and "epoch" in ends and abs(shift := ends["step"] - ends["epoch"]) <= 1:
        return int(shift)
    is_one_ahead = reading.progress.done == max(numbers) == (reading.latest_at or 0) + 1
    if is_one_ahead and run.state == "done" and reading.metric and unit == reading.metric.unit == "epoch":
        return -1
    first = min((stream.positions[0] for stream in streams.values() if stream.axis.unit == unit), default=0)
    return 1 if min(numbers) == 0 and (first == 1 or max(numbers) + 1 == reading.progress.done) else 0


def _checkpoints(ref: RunRef, files: Files, saves: Sequence[Save], attempt: Try) -> Iterator[Mend]:
    """Naming them is the user's word that they are versions of one model, so it is left as a comment."""
    inside = f"{ref.folder}/" if ref.folder else ""
    paths = (file.path.removeprefix(inside) for file in files.passed if file.may_be_save)
    counts = Counter(_COUNTER.sub("*", glob.escape(path), 1) for path in paths)
    counts.update(pattern for save in saves for pattern in advised_patterns(save.series.setting))
    patterns = [pattern for pattern, count in counts.most_common(_MAX_PATTERNS) if count > 1]
    if patterns and _surplus(attempt(checkpoints=tuple(patterns)).saves) > _surplus(saves):
        gap = "if your script wrote all of these, and each * counts epochs or steps, take the # off"
        yield Mend(
            gap + ". No other checkpoint is then looked for", "sweep.layout", f"# checkpoints = {as_toml(patterns)}"
        )


def _surplus(saves: Sequence[Save]) -> int:
    """How many saves another of their series could displace."""
    return sum(len(series) - 1 for series in by_series(list(saves)))


def _logs(ref: RunRef, files: Files, has_metric: bool) -> Iterator[Mend]:
    inside = f"{ref.folder}/" if ref.folder else ""
    if missed := [file.path for file in files.passed if file.has_rows]:
        read = [log.path for log in files.logs if log.rows and log.path.startswith(inside)]
        paths = [path.removeprefix(inside) for path in (*read, *missed[:8])]
        yield Mend("to read the files that have rows and were passed over", "sweep.layout", f"logs = {as_toml(paths)}")
    examples = [example.text for log in files.logs for example in log.unread.examples if not (has_metric and log.rows)]
    if patterns := list(dict.fromkeys(filter(None, map(pattern_for, examples)))):
        gap = "to read the lines that gave no row; only lines that match are then read, along their first number"
        yield Mend(gap, "sweep.layout", f"regex = {as_toml(patterns)}")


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
