"""The lines of an output that can be evidence of a failure, with what ranks printed into each other taken apart."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Sacred ends the heading in words of its own.
TRACEBACK = "Traceback (most recent call"
# What launchers put before each line: `[rank3]: `, `3: ` or `[default0]:`.
RANK_PREFIX = r"^(?:\[(?:rank|default) ?\d+\]: ?| *\d{1,4}: )+"

_KINDS = r"(?:Error|Exception|Interrupt|Exit|Timeout|Iteration|Failure|Group)"
_NAME = rf"[A-Za-z_][\w.]{{0,200}}{_KINDS}"
_FRAME = r'  File "[^"]{1,500}", line \d'
_HARMLESS_TRACEBACK = r"Exception ignored |--- Logging error ---"
# multiprocessing failing to tidy up after a worker, as it does on NFS.
_HARMLESS_FRAME = ", in _run_finalizers"
_HARMLESS_LINE = (
    r"attempting to recover from OOM|OOM: Ran out of memory with exception|^wandb:(?!.*\(failed \d)|\wWarning: "
    r"|(?i:out of memory.{0,80}\b(?:skip|retry|reducing|trying))"
    r"""|^\s*(?:raise|if|elif|assert|return|except|print|echo|def|#|\+)[\s(]|\b(?:print|log\w*\.\w+)\(f?["']"""
    r"""|["'] (?:not )?in \w|^\s*[\w.]+ = [\[(]?f?["']|^\s*["'].*["'],?\s*$"""
)
_SLURM_NOTICE = r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT"
# Where one process's line may begin in the middle of another's.
_SEAM = rf"\[(?:rank|default) ?\d+\]: ?|(?={re.escape(TRACEBACK)})|(?<=\S)(?={_FRAME})"
# Errors that come with no traceback, each from the place where its evidence starts.
_LONE_ERRORS = (
    # An exception alone on its line, or after a progress bar or a logger's prefix. With only a number, it is a metric.
    r"(?:^|(?<=\])|(?<=ERROR: )|(?<=ERROR - )|(?<=ERROR\] )|(?<=ERROR \| ))"
    r"[A-Za-z_][\w.]{0,200}(?:Error|Exception): (?![-+\d.e% ]*$)\S",
    r"^KeyboardInterrupt$",
    # The shell, C++ and glog.
    r"^(?:-?\w{0,4}sh|\S{1,200}: (?:line )?\d+|nohup): (?:\S{1,200}: ){0,2}(?:unbound variable|(?:command )?not found"
    r"|No such file or directory|Permission denied|[Ss]yntax error|failed to run command)",
    r"^(?!srun|slurm|sbatch|wandb|mpirun)[a-z][\w./-]{0,100}: (?:fatal )?[Ee]rror(?:[:,] (?!nan|inf)[A-Za-z]| while )",
    r"Fatal Python error: ",
    r"terminate called after throwing",
    r"^F\d{4} [\d:.]+ +\d+ \S+\] |: F \S{1,200}\] ",
    r"^\S{0,200}(?:luajit|lua[\d.]*): \S{1,200}\.lua:\d+: ",
    r"\[(?:Exception|FATAL)\]:? \w|(?<= )(?:FATAL|CRITICAL)(?::| [-|]) .{0,200}(?i:fail|error: [a-z]|exception)",
    # What a script says of an exception that it has caught.
    r"(?i:\btraining (?:has )?(?:failed|crashed)(?:[.!]*$|:| with | due to ))",
    r"(?i:\b(?:error|exception) (?:occurred )?during (?:the )?training: *[a-z'])",
)
# A program never outlives these, though what it had printed before may be flushed after them.
_FATAL = (
    r"^[\w.-]{1,100}\.py: error: |^\S{0,200}python[\d.]*: (?:can't open file|No module named)"
    # argparse, under any name that the script has given itself.
    r"|: error: (?:unrecognized arguments|the following arguments are required|argument -)"
)
_MOST_FLUSHED = 30
# Hydra prints this in place of a traceback, a few lines after the cause.
_WITHHELD = "HYDRA_FULL_ERROR=1 for a complete stack trace"
_CAUSE = rf"{_NAME}\b|Error |Could not |Cannot |In '|Key '|Missing "
# protobuf prints the last of these at import, and the program goes on.
_SURVIVED = r"(?i)retry|retries|skip|ignor|fall(?:ing)? ?back|continu|warn|instead|GetPrototype"
# What may follow the error that ends a job: the rest of its message, and the words of whoever started it.
_LAST_WORDS = (
    r"^\s|^$|%\||^\[?[WE]\d*[ :]|^(?:wandb|srun|slurmstepd|mpirun)|\b(?:CUDA|TORCH)_|Error|error|[Jj]ob|JOB|[Ee]xit"
    r"|Killed|Aborted|core dumped|^(?:Current t|T)hread 0x|^Extension modules|HYDRA_FULL_ERROR"
    r"|Check failure stack trace|^stack traceback:"
)
_REPORT = r"[-=*#]{20}"


class Line(NamedTuple):
    """A line that can be evidence. An exception's starts at its name."""

    text: str
    is_exception: bool = False


def telling_lines(text: str) -> Iterator[Line]:
    """The lines that can be evidence: no source code, no warnings, and no tracebacks that a program survives."""
    lines = list(_untangled(text))
    last_words = _start_of_last_words(lines)
    open_tracebacks, is_tangled, is_named, harmless, previous = 0, False, True, False, ""
    for place, line in enumerate(lines):
        if TRACEBACK in line:
            harmless = bool(re.search(_HARMLESS_TRACEBACK, previous))
            open_tracebacks, is_named = open_tracebacks + 1, False
            is_tangled |= open_tracebacks > 1
        elif open_tracebacks and line[0] in " \t" and not (is_tangled and _glued_exception(line)):
            harmless |= line.endswith(_HARMLESS_FRAME)
            if is_tangled and not harmless:
                # Another rank's message may be glued to this source line, whose own strings say nothing.
                yield Line(re.sub(r"""["'#].*""", "", line))
            continue
        elif open_tracebacks and (exception := _exception_in(line, previous)):
            open_tracebacks, is_named = max(open_tracebacks - exception.copies, 0), True
            if not harmless:
                yield Line(exception.text, True)
        elif re.search(_HARMLESS_LINE, line) and not re.search(_SLURM_NOTICE, line):
            pass
        elif place >= last_words - _MOST_FLUSHED and re.search(_FATAL, line):
            yield Line(line, True)
        elif place >= last_words - _MOST_FLUSHED and _WITHHELD in line and not any(TRACEBACK in one for one in lines):
            said = (one for one in reversed(lines[max(place - _MOST_FLUSHED, 0) : place]) if re.match(_CAUSE, one))
            yield Line(next(said, line), True)
        elif place >= last_words and not harmless and (error := _lone_error(line)):
            yield Line(error, True)
        else:
            yield Line(line)
        previous = line
    if not is_named and not harmless:
        yield Line(f"{TRACEBACK} last)", True)


def _untangled(text: str) -> Iterator[str]:
    for raw in re.split(r"[\r\n]+", text):
        line = re.sub(RANK_PREFIX, "", raw[-4000:])
        # Source code or a warning may only quote the word.
        if TRACEBACK not in line or not re.search(_HARMLESS_LINE, line) or re.match(r"\s+[^\"'#]*$", line):
            yield from (piece for piece in re.split(_SEAM, line) if piece.strip())


class _Exception(NamedTuple):
    text: str
    # How many ranks' tracebacks it closes.
    copies: int = 1


def _glued_exception(line: str) -> bool:
    return bool(re.search(rf"{_KINDS}: ", line)) and not re.match(r"""\s*except\b|[^"']*["'][^"']*Error: """, line)


def _exception_in(line: str, previous: str) -> _Exception | None:
    """Python writes an exception's name, its colon and its message one by one, so ranks give `KeyErrorKeyError: : `."""
    if found := re.search(rf"(?<![\w.]){_NAME}\b(?::|$)", line):
        name, _, message = line[found.start() :].partition(":")
        doubled = re.fullmatch(rf"(.+?{_KINDS})\1+", name)
        if doubled is None:
            return _Exception(line[found.start() :], message.count(f"{name}:") + 1)
        return _Exception(f"{doubled[1]}: {message.lstrip(': ')}".rstrip(": "), len(name) // len(doubled[1]))
    # An exception of any name closes a traceback when nothing else has come between.
    return _Exception(line) if TRACEBACK in previous and re.match(r"[A-Za-z_][\w.]*(?:: |$)", line) else None


def _start_of_last_words(lines: list[str]) -> int:
    """The last line that the program itself may have gone on to write. A scheduler's report may follow it."""
    end = next((at for at, line in enumerate(lines) if line.startswith("Sender: LSF")), len(lines))
    for at in range(end - 1, -1, -1):
        if not re.search(_LAST_WORDS, lines[at]) and not re.match(_REPORT, lines[at]):
            return at
    return 0


def _lone_error(line: str) -> str | None:
    if re.search(_SURVIVED, line):
        return None
    return next((line[found.start() :] for pattern in _LONE_ERRORS if (found := re.search(pattern, line))), None)
