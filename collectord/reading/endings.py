"""What each output says after its last progress, and from those how the last attempt ended."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise

from msgspec import Struct

from collectord.formats.console.reader import console
from collectord.logs.signatures import Signatures
from collectord.reading.log_file import LogFile
from collectord.runs.failures import Diagnosis, diagnose, gravity
from collectord.runs.run import Ending
from collectord.series.names import is_unnamed
from collectord.series.records import Recorder, Records
from collectord.system.fingerprint import Stamp, stamp_of
from collectord.text.printable import printable, without_escapes
from collectord.text.secrets import masked

MAX_ERR = 8192

_GLANCE = 2048
_WINDOW = 1 << 18
# Buffers are flushed, and other ranks log on, for a moment after an error.
_AFTERMATH = 5.0
_CLOCK_TICK = 0.005
# How long a job that Slurm has signalled may log on, in seconds.
_GRACE = 120.0
# Rows after an error are looked for in so many lines, and behind so many errors.
_SEQUEL_LINES, _MAX_SURVIVED = 400, 20
# Whoever wrote them. Each trainer adds its own.
_PROGRESS = (
    r"(?i:(?:epoch|step|iter)\w{0,6}\W{0,4}\d.{0,300}?(?:loss|acc|err|ppl|reward|train=)\w{0,20}[\s:=\"']{0,4}[-+\d.n])",
    r"""(?i:(?:loss|acc|ppl)\w{0,20}["']?\s?[:=]\s?["']?[-+\d.n].{0,300}?(?:epoch|step|iter)\w{0,6}["']?\s?[:=]\s?\d)""",
)
_LAUNCH = ("Starting with JobEnvironment", r"^Namespace\(", r"(?i:\bresum(?:ed|ing) from)")
_BAR = re.compile(r"\d%\|[^%]*?\| *(\d{1,15})/(\d{1,15}) \[([\d:]{0,20})")
_ALARM = re.compile(
    r"Error|error|Traceback|CANCELLED|out of memory|stopping training|diverged|NaN losses|fault\b|PBS: job killed"
    r"|(?:Killed|Terminated|Aborted)(?=$|  | \(| [a-z])"
)
# A command that a shell or a scheduler repeats, as in `--epochs 9 --accum 4`.
_OPTION = re.compile(r"""[ '"]--[a-z]""")
# LSF may put its report on the job before the job's output.
_REPORT_START, _REPORT_END = "Sender: LSF System", "The output (if any) follows:"
_EPILOGUE = re.compile(r"^\s|^$|^(?:wandb|srun|slurmstepd)|%\||\[[WE]\d*[ :]|^[=-]{5}|Error|Traceback|Killed|Aborted")
_NOTICE = re.compile(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?!.*REQUEUE)")
_DATE = re.compile(r"-\d\d-\d\d[ T]")
_TIME = re.compile(r"^\W{0,2}(?:[A-Z]+\W{1,3})?(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)")


class Tail(Struct, array_like=True):
    """What the end of one output says. It holds for as long as the file has this stamp."""

    stamp: Stamp
    ending: Ending | None = None
    # If each error in it ended one attempt: the last of those, and their number, or None if that is unknown.
    last: Ending | None = None
    endings: int | None = 0
    # Whether only what a dying job writes comes after the error.
    is_last_word: bool = False
    text: str = ""
    # The longest recent pause between time-stamped lines, in seconds.
    pause: float | None = None
    # The total of its last progress bar, if that has been filled, once.
    full_bar: int | None = None

    @property
    def mtime(self) -> float:
        """When the file had last been written, as of this reading."""
        _, mtime_ns, _, _ = self.stamp
        return mtime_ns / 1e9


def read_tail(file: LogFile, is_stderr: bool, known: Tail | None, signatures: Signatures) -> Tail:
    """Search an output for errors after its last progress, unless `known` still holds."""
    tail, size = Tail(stamp_of(file.status)), file.status.st_size
    if known and known.stamp == tail.stamp:
        return known
    if not size or file.path.endswith(".gz"):
        return tail
    for span in (_WINDOW,) if is_stderr else (_GLANCE, _WINDOW):
        raw = file.read_at(max(size - span, 0), span).decode("utf-8", "replace")
        lines = without_escapes(raw).replace("\r", "\n").replace("\0", "").split("\n")
        quiet = _after_progress(lines, signatures)
        if quiet is not None or size <= span:
            break
    name = file.path.rpartition("/")[2]
    found, quiet = _diagnose_after_rows(name, lines, quiet)
    if quiet is not None:
        # A scheduler's word may stand before the last rows.
        start = raw if size <= span else file.read_at(0, 100).decode("latin-1")
        earlier = _leading_report(file) if start.startswith(_REPORT_START) else []
        earlier += _notice_in_force(lines, signatures) if "CANCELLED AT" in raw else []
        if not set(earlier) <= set(quiet):
            quiet = [*quiet, *earlier]
            found = diagnose(name, "\n".join(quiet))
    tail.ending, tail.last = found.ending, found.last
    tail.endings = found.count if size <= span and quiet is None else None
    if found.last:
        tail.is_last_word = _is_last_word(found.last, lines)
    tail.pause = _longest_pause(lines[-20:]) if _DATE.search(raw, len(raw) - _GLANCE) else None
    tail.full_bar = _full_bar(raw[-_GLANCE:]) if "100%|" in raw[-_GLANCE:] else None
    if is_stderr or tail.ending:
        text = raw if is_stderr or quiet is None else "\n".join(quiet)
        if len(text) > MAX_ERR:
            # Start at a line, since a secret that has lost its name would not be masked.
            text = text[-MAX_ERR:].replace("\r", "\n").partition("\n")[2] or masked(text[-2 * MAX_ERR :])[-MAX_ERR:]
        tail.text = masked(printable(text.replace("\r\n", "\n").replace("\r", "\n")))
    return tail


def _diagnose_after_rows(name: str, lines: list[str], quiet: list[str] | None) -> tuple[Diagnosis, list[str] | None]:
    """The quick search for progress knows few kinds of row. So the real reader is given what follows each error."""
    for _ in range(_MAX_SURVIVED):
        rest = lines if quiet is None else quiet
        found = diagnose(name, "\n".join(rest))
        said = found.ending.line[:30] if found.ending else None
        at = next((at for at in range(len(rest) - 1, -1, -1) if said in rest[at]), None) if said else None
        if at is None or not _has_moving_rows(rest[at + 1 :][:_SEQUEL_LINES]):
            break
        quiet = rest[at + 1 :]
    return found, quiet


def _has_moving_rows(lines: list[str]) -> bool:
    recorder = Recorder(Records())
    console().parse("".join(f"{line[:2000]}\n" for line in lines).encode(), recorder)
    recorder.flush()
    # Any two lines with a number may give rows that are only numbered.
    return any(
        len(set(table.columns[table.axis.column])) > (3 if table.axis.is_last_resort else 1)
        for table in recorder.records.tables.values()
        # An error's message may hold an array.
        if not any(map(is_unnamed, table.columns))
    )


def _notice_in_force(lines: list[str], signatures: Signatures) -> list[str]:
    """Slurm's last notice, if the time stamps or a bar's clock after it show no more than the job's way out."""
    _, launch = _progress_and_launch(signatures)
    latest = None
    for at, line in reversed(list(enumerate(lines))):
        if notice := _NOTICE.search(line):
            if latest is None:
                return [line[notice.start() :]] if _bar_runs_out(lines[max(at - 1, 0) :]) else []
            try:
                lag = (datetime.fromisoformat(latest) - datetime.fromisoformat(notice[1])).total_seconds()
            except ValueError:
                return []
            return [line] if abs(lag) <= _GRACE else []
        if launch.search(line[:2000]):
            break
        if latest is None and (stamp := _TIME.match(line)):
            latest = stamp[1]
    return []


def _bar_runs_out(lines: list[str]) -> bool:
    """Whether the bar that was drawn at the start of these lines goes on for only a moment, and never begins again."""
    bars = [bar for line in lines if (bar := _BAR.search(line[:2000]))]
    if len(bars) < 2 or not any(map(_BAR.search, lines[:2])) or len({bar[2] for bar in bars}) > 1:
        return False
    seconds = [sum(60**n * int(part or 0) for n, part in enumerate(bar[3].split(":")[::-1])) for bar in bars]
    return seconds == sorted(seconds) and seconds[-1] - seconds[0] <= _GRACE


def _full_bar(text: str) -> int | None:
    """The bar of the whole run has run for longer than any other, and never began again."""
    bars = [(int(done), int(total), elapsed.rjust(20)) for done, total, elapsed in _BAR.findall(text)]
    if not bars:
        return None
    done, total, elapsed = bars[-1]
    drawn = [done for done, other, _ in bars if other == total]
    is_longest = elapsed.strip(" 0:") and all(other <= elapsed for _, _, other in bars)
    return total if done == total and is_longest and drawn == sorted(drawn) else None


def _leading_report(file: LogFile) -> list[str]:
    """LSF's report on the last job that wrote to a file. In a long file, that must be the job in its name."""
    text = file.read_at(0, _WINDOW).decode("utf-8", "replace")
    report, is_leading, _ = text.rpartition(_REPORT_START)[2].partition(_REPORT_END)
    job = re.search(r"Subject: Job (\d+)", report)
    is_last = file.status.st_size <= _WINDOW or (job is not None and job[1] in file.path.rpartition("/")[2])
    return [_REPORT_START, *without_escapes(report).split("\n")] if is_leading and is_last else []


@cache
def _progress_and_launch(signatures: Signatures) -> tuple[re.Pattern[str], re.Pattern[str]]:
    progress, launch = dict.fromkeys(signatures.progress + _PROGRESS), dict.fromkeys(signatures.launch + _LAUNCH)
    return re.compile("|".join(progress)), re.compile("|".join(launch))


def _after_progress(lines: list[str], signatures: Signatures) -> list[str] | None:
    """The lines after the last sign of progress or of a new attempt. None if there is no such sign."""
    progress, launch = _progress_and_launch(signatures)
    bar_counts: dict[str, int] = {}
    for index in range(len(lines) - 1, -1, -1):
        line = lines[index][:2000]
        if not line or line.startswith(("  File ", "    ", "wandb: ")) or _OPTION.search(line):
            continue
        if "%|" in line and (bar := _BAR.search(line)):
            # A bar is drawn once more as a failing program exits, so it must really move.
            bar_counts.setdefault(bar[1], index)
            if len(bar_counts) > 2:
                return lines[index + 1 :]
            if (bar[1] == "0" or len(bar_counts) == 1) and line.rstrip().endswith("]"):
                # Its values are still those that it had before.
                continue
        if found := progress.search(line) or launch.search(line):
            alarm = None if line.endswith("}") else _ALARM.search(line)
            if alarm is None or re.match(r"error\w*\W{1,4}[\d.]", line[alarm.start() :], re.IGNORECASE):
                return lines[index + 1 :]
            if alarm.start() > found.end():
                return [lines[index][found.end() :], *lines[index + 1 :]]
    return None


def _is_last_word(ending: Ending, lines: list[str]) -> bool:
    said = ending.line[:30]
    for line in reversed(lines):
        if said in line:
            return True
        if not _EPILOGUE.search(line):
            return False
    return False


def _longest_pause(lines: list[str]) -> float | None:
    try:
        times = [datetime.fromisoformat(found[1]) for line in lines if (found := _TIME.match(line))]
    except ValueError:
        return None
    pauses = sorted((later - earlier).total_seconds() for earlier, later in pairwise(times))
    # The very longest may be the wait between two attempts.
    return pauses[-2 if len(pauses) > 1 else -1] if pauses else None


def last_ending(tails: Sequence[tuple[Tail, int]], last_progress: float, finished: bool) -> Ending | None:
    """How the last attempt ended, by the gravest error that is still current. Each tail comes with the number of
    attempts that wrote to its file. `last_progress` is when a log last grew.
    """
    endings = []
    for tail, attempts in tails:
        # With no more errors than attempts, each attempt had its own.
        ending = tail.last if tail.endings is not None and tail.endings <= attempts else tail.ending
        if (
            ending
            and _is_current(tail, attempts, last_progress, finished)
            and not (finished and ending.state != "failed")
        ):
            endings.append(ending)
    return min(endings, key=gravity, default=None)


def _is_current(tail: Tail, attempts: int, last_progress: float, finished: bool) -> bool:
    """An error in one file can be older than the progress in another."""
    if tail.endings is None or tail.endings >= attempts:
        return tail.mtime >= last_progress - _AFTERMATH
    # Some attempt left no error here. That was not the last one only if the error is the latest thing written.
    return tail.is_last_word and tail.mtime > last_progress + (_AFTERMATH if finished else _CLOCK_TICK)
