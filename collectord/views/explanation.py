"""What was understood of a run, what was not, and the settings that would mend each gap."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from collectord.checkpoints.advice import advised_key
from collectord.reading.explaining import Files, ReadFile
from collectord.retention.claims import Claim, WholeClaim, over
from collectord.retention.saves import Save
from collectord.runs.run import Run, RunRef
from collectord.series.names import is_measurement
from collectord.text.messages import counted, excerpt
from collectord.views.choices import may_be_held_out_score
from collectord.views.lines import Line, line
from collectord.views.overview import STYLES
from collectord.views.status import format_progress
from collectord.views.trials import Mend

_MAX_LISTED = 12
_MAX_ALIKE = 3
_COMMENT_WIDTH = 75


class Explanation(NamedTuple):
    """All that `explain` knows of one run. `columns` are its numeric ones, as `STREAM.COLUMN`."""

    run: Run
    ref: RunRef
    files: Files
    columns: Sequence[str]
    saves: Sequence[Save]
    # Each gap, with the setting that would close it.
    mends: Sequence[Mend]


def _metric(run: Run, columns: Sequence[str]) -> list[str]:
    metric = run.reading.metric
    if metric is None:
        return ["none: " + ("no column is known as a measure of a model" if columns else "its logs have no rows")]
    others = [name for name in columns if (is_measurement(name) or may_be_held_out_score(name)) and name != metric.name]
    return [
        f"{metric.name}, {'lower' if metric.goal == 'min' else 'higher'} is better: {metric.reason}",
        *([f"a guess, by which nothing is removed: {metric.guess}"] if metric.guess else []),
        *([f"it also logs {_listed(others)}"] if others else []),
    ]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_LISTED]) + (f" and {len(names) - _MAX_LISTED} more" if names[_MAX_LISTED:] else "")


def _state(run: Run) -> list[str]:
    reading, progress, job, claim = run.reading, run.reading.progress, run.job, over(run)
    usual = {
        "done": reading.end.reason or (job and f"Slurm: job {job.id} {job.state}"),
        "running": f"Slurm: job {job.id} is {job.state}" if job and job.live else "it has written lately, and no end",
        "pending": "it has written nothing yet",
    }
    why = (usual.get(run.state) if run.state == "done" else run.evidence or usual.get(run.state)) or ""
    plan = f", planned by a guess from {progress.guessed_from}" if progress.guessed_from else ""
    return [
        f"{run.state}{f' ({run.cause})' if run.cause and run.state != 'done' else ''}: {why}",
        f"{progress.unit} {format_progress(progress)}" + (plan if progress.total else ", and no plan was found"),
        f"job {run.job_id}" + ("" if job else ", on which Slurm has said nothing") if run.job_id else "no job is known",
        f"{'over' if claim.holds else 'not known to be over, so its resume point stays'}: {claim.note}",
    ]


def _checkpoints(saves: Sequence[Save], mends: Sequence[Mend]) -> list[str]:
    numbered = [save for save in saves if save.role == "numbered"]
    claims: list[tuple[str, Claim]] = [("in no series", save.series) for save in saves if save.role == "other"]
    claims += [pair for save in numbered for pair in (("not whole", save.whole), ("unscored", save.score))]
    missing = Counter((what, claim.note, _remedy(claim, mends)) for what, claim in claims if not claim.holds)
    return [f"{counted(len(saves), 'save')}, {len(numbered)} of them numbered"] * bool(saves) + [
        f"{count} {what}: {note}{remedy}" for (what, note, remedy), count in missing.most_common(_MAX_ALIKE)
    ]


def _remedy(claim: Claim, mends: Sequence[Mend]) -> str:
    """The claim's own setting has not been tried, and the mends have."""
    if isinstance(claim, WholeClaim):
        return ""
    key = advised_key(claim.setting)
    is_advised = key and any(mend.setting.lstrip("# ").startswith(f"{key} =") for mend in mends)
    return f"; see `{key}` below" if is_advised else "; no setting is known to mend that"


def _gave(log: ReadFile) -> str:
    rows = ", ".join(f"{counted(count, 'row')} of {name}" for name, count in log.rows.items())
    return excerpt(rows, 200) or ("no rows" if log.is_read_for_rows else "searched for errors only")


def explanation_lines(explanation: Explanation, everything: bool) -> list[Line]:
    """All that `explain` prints. Without `everything`, long lists are cut."""
    run, ref, files, columns, saves, mends = explanation
    inside = f"{ref.folder}/" if ref.folder and not ref.detached else ""

    def short(path: str) -> str:
        return path.removeprefix(inside)

    read = [f"{short(log.path)}: {_gave(log)}" for log in files.logs]
    read += [f"{short(path)}: for its parameters or its state" for path in files.others]
    sections = {
        "joined": ref.joins,
        "files read": read if everything else _cut(read),
        "files passed over": [f"{short(path)}: {why}" for path, why in _passed(files, everything)],
        "lines that look like metrics and gave no row": list(_unread(files.logs, inside)),
        "metric": _metric(run, columns),
        "state": _state(run),
        "checkpoints": _checkpoints(saves, mends),
        "problems": run.problems,
    }
    lines = [[*line(run.name, "bold"), (f"  {run.state}", STYLES[run.state]), *line(f"  {run.reading.trainer}", "dim")]]
    for title, texts in sections.items():
        lines += [line(), line(title, "bold"), *(line(f"  {text}") for text in texts)] if texts else []
    if not mends:
        return [*lines, line(), line("No setting would change this.")]
    lines += [line(), line("settings that would mend the gaps, for sweep.toml", "bold")]
    for table in dict.fromkeys(sorted(mend.table for mend in mends)):
        lines.append(line(f"  [{table}]"))
        for mend in (mend for mend in mends if mend.table == table):
            # Wrapped by the terminal, a comment would lose its mark and could not be pasted.
            lines += [line(f"  # {text}", "dim") for text in textwrap.wrap(mend.gap, _COMMENT_WIDTH)]
            lines += [line(f"  {text}") for text in mend.setting.split("\n")]
    return lines


def _cut(texts: list[str]) -> list[str]:
    return texts[:_MAX_LISTED] + [f"… and {len(texts) - _MAX_LISTED} more; --all lists them"] * bool(
        texts[_MAX_LISTED:]
    )


def _passed(files: Files, everything: bool) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for file in sorted(files.passed, key=lambda file: not file.has_rows):
        seen[file.reason] += 1
        if everything or seen[file.reason] <= _MAX_ALIKE:
            yield file.path, file.reason
    if not everything and (more := sum(max(count - _MAX_ALIKE, 0) for count in seen.values())):
        yield f"… and {more} more", "--all lists them"


def _unread(logs: Sequence[ReadFile], inside: str) -> Iterator[str]:
    for log in logs:
        for example in log.unread.examples:
            yield f"{log.path.removeprefix(inside)}, {counted(example.lines, 'line')}: {example.reason}"
            yield f"    {excerpt(example.text, 200)}"


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    """What `explain --json` prints."""
    run, ref, files, columns, saves, mends = explanation
    return {
        "name": run.name,
        "joined": list(ref.joins),
        "read": [{"path": log.path, "rows": log.rows} for log in files.logs]
        + [{"path": path, "rows": {}} for path in files.others],
        "passed_over": [{"path": file.path, "reason": file.reason} for file in files.passed],
        "unread": [
            {"path": log.path, "lines": one.lines, "reason": one.reason, "example": excerpt(one.text, 200)}
            for log in files.logs
            for one in log.unread.examples
        ],
        "metric": _metric(run, columns),
        "state": _state(run),
        "checkpoints": _checkpoints(saves, mends),
        "problems": run.problems,
        "settings": [mend._asdict() for mend in mends],
    }
