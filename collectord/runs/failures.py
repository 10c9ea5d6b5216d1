"""Why a job ended, from the text that it left after its last progress."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from collectord.runs.error_lines import RANK_PREFIX as RANK_PREFIX
from collectord.runs.error_lines import TRACEBACK, Line, telling_lines
from collectord.runs.run import Ending
from collectord.text.messages import excerpt

_CANCELLED = r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT \S+"
_SRUN_ERROR = r"srun: error: (?:(?!srun: error: ).)*"
_PBS = r"PBS: job killed: "
_GRID_ENGINE = r"exceeds job hard limit \W{0,2}h_"
_SIGNALS = (
    r"(?:Killed|Terminated|Aborted|Bus error|Illegal instruction|Floating point exception|Hangup"
    r"|User defined signal [12]|已杀死|已终止)"
)
# What a shell prints when its command dies of a signal: the word alone, even on a line that a bar has left open, or
# with the command. A script also kills its own helpers, such as a monitor of the GPUs.
_DEATH = (
    rf"(?m:(?:^|(?<=[\d\]])|(?<=\d: )){_SIGNALS}(?:: \d+)?(?: \(core dumped\))? *$"
    rf"|: (?:line )?\d+: +\d+ {_SIGNALS}(?!.*(?:tensorboard|nvidia-smi|monitor|watch|sleep|tail |serve|Xvfb|ssh ))"
    rf"|^\[\d+\][-+]? +(?:{_SIGNALS}|Exit [1-9]\d*) .*python|^zsh: (?:killed|terminated|abort|bus error) "
    rf"|{_SRUN_ERROR}tasks? [\d,-]+: (?:Killed|Aborted|Bus error|Illegal instruction))"
)
# What an editor, a wrapper script, PBS or W&B says of the program's exit status.
_BAD_STATUS = (
    r"(?im:(?:finished|completed|ended|exited|failed) with (?:exit|return) ?(?:code|status):? -?[1-9]"
    r"|^ *exit[ _]?(?:status|code) *[:=] *-?[1-9]|进程已结束.退出代码\D{0,3}[1-9]|to finish\.\.\. \(failed (?!255)\d)"
)
_CONTROL_C = (
    r"(?m:(?:^|(?<=[\d\]]))(?:\^C)+ *$)|Detected KeyboardInterrupt|aborting due to control-C|got signal: 2\b"
    r"|(?i:training (?:was )?interrupted by (?:the )?user)|interrupted by signal 2:"
)
_NOT_FINITE = r"\b(?:nan|invalid loss)\b"


def _reported(state: str) -> str:
    """The summary that many sites add to a job's output, as `seff` prints it."""
    return rf"(?m:^\s*(?:Job ?)?State *: *{state}\b)"


def _lsf(*reasons: str) -> str:
    return rf"TERM_(?:{'|'.join(reasons)}): "


class _Signature(NamedTuple):
    """The text by which one way of ending is known."""

    state: Literal["failed", "cancelled", "requeued"]
    cause: str | None
    pattern: str


# The first cause outranks its consequences, so the order matters.
_SIGNATURES = (
    _Signature("requeued", None, rf"{_CANCELLED} DUE TO JOB REQUEUE|Requeued job|peacefully for job requeuing"),
    _Signature("requeued", None, _lsf("REQUEUE_OWNER", "REQUEUE_ADMIN")),
    _Signature("failed", "time_limit", rf"{_CANCELLED} DUE TO TIME LIMIT|{_reported('TIMEOUT')}"),
    _Signature("failed", "time_limit", _lsf("RUNLIMIT", "CPULIMIT", "DEADLINE", "WINDOW")),
    _Signature("failed", "time_limit", rf"{_PBS}(?:walltime|p?cput) |CPU time limit exceeded"),
    _Signature("failed", "time_limit", rf"{_GRID_ENGINE}(?:rt|cpu)|exceeded hard wallclock time|enforced h_rt limit"),
    _Signature("failed", "preempted", rf"{_CANCELLED} DUE TO PREEMPTION|{_lsf('PREEMPT')}"),
    _Signature("failed", "node_failure", rf"{_CANCELLED} DUE TO NODE FAILURE|{_PBS}node "),
    _Signature("failed", "host_oom", rf"Detected \d+ oom[-_]kill event|oom_kill event|{_SRUN_ERROR}Out Of Memory"),
    _Signature("failed", "host_oom", r"Exceeded job memory limit|Job \d+ exceeded (?:virtual )?memory limit"),
    _Signature("failed", "host_oom", _reported("OUT_OF_MEMORY")),
    _Signature("failed", "host_oom", rf"{_lsf('MEMLIMIT', 'SWAP')}|{_GRID_ENGINE}(?:vmem|rss|data)"),
    # PBS also prints the cgroup's line, with nothing after it, for jobs that only touched their limit.
    _Signature(
        "failed", "host_oom", rf"{_PBS}(?:p?v?mem|swap) |Cgroup mem\w* limit exceeded: .{{0,200}}(?:oom|[Kk]ill)"
    ),
    _Signature("cancelled", None, r"\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+(?: DUE to SIGNAL \w+)? \*\*\*"),
    _Signature("cancelled", None, _lsf("OWNER", "ADMIN", "FORCE_OWNER", "FORCE_ADMIN", "BUCKET_KILL")),
    _Signature("failed", "gpu_fault", r"uncorrectable ECC error"),
    _Signature(
        "failed",
        "disk_full",
        r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing",
    ),
    _Signature("failed", "io_error", r"Stale file handle|Input/output error"),
    _Signature("failed", "bad_checkpoint", r"PytorchStreamReader failed|failed finding central directory"),
    _Signature(
        "failed",
        "gpu_oom",
        r"CUDA out of memory(?! at step)|CUDA error: out of memory|OOM when allocating tensor|RESOURCE_EXHAUSTED",
    ),
    _Signature("failed", "gpu_oom", r"(?:HIP|NPU|XPU|MPS backend) out of memory|Out of memory error on GPU"),
    _Signature("failed", "gpu_oom", r"(?:cuda runtime error \(2\) :|\(2 vs\. 0\)) +out of memory|_STATUS_ALLOC_FAILED"),
    _Signature("failed", "host_oom", r"(?m:^(?:numpy\S{0,60})?MemoryError\b)|\[Errno 12\]|std::bad_alloc"),
    _Signature("failed", "host_oom", r"DefaultCPUAllocator: (?:can't allocate|not enough) memory"),
    _Signature("failed", "nan", r"Loss is -?inf, stopping training|Got NaN losses|Training has diverged"),
    _Signature("failed", "nan", r"Loss became infinite or NaN|Model diverged with loss|NanLossDuringTrainingError"),
    _Signature("failed", "nan", rf"(?i:{_NOT_FINITE}[a-z ]{{0,30}}[,.!] +(?:stopping|exiting|aborting|terminating)\b)"),
    _Signature("failed", "segfault", r"Segmentation fault|Caught signal 11|Signal 11 \(SIGSEGV\)|段错误"),
    _Signature("failed", "exception", ""),
    _Signature("cancelled", None, _CONTROL_C),
    _Signature("failed", "nccl", r"Watchdog caught collective operation timeout|NCCL error|DistBackendError"),
    # srun also cancels a step when one of its tasks fails, so this says less than the job's own line.
    _Signature("cancelled", None, rf"{_CANCELLED}(?: DUE to SIGNAL \w+)? \*\*\*"),
    _Signature("cancelled", None, _reported("CANCELLED")),
    # Only the scheduler knows whether a `Killed` was for memory.
    _Signature("failed", "exit_code", rf"{_lsf('[A-Z_]{3,30}')}[Jj]ob|{_PBS}|qmaster enforced h_rt"),
    _Signature("failed", "exit_code", rf"{_DEATH}|exited on signal \d+|Command terminated by signal \d+"),
    _Signature(
        "failed", "exit_code", rf"ChildFailedError|{_SRUN_ERROR}Exited with exit code|Task \d+ died with exit code"
    ),
    _Signature("failed", "exit_code", r"(?m:^Exited with (?:exit code [1-9]|signal))|exits with return code = -?[1-9]"),
    _Signature("failed", "exit_code", rf"{_BAD_STATUS}|{_reported('FAILED')}|SignalException: Process \d+ got signal"),
)
# Each signature and each kind of error holds one of these, so quiet output is dismissed without a regular expression.
_HINTS = (
    *("CANCELLED", "equeu", "oom", "OOM", "emory", "rror", "space left", "quota", "Pytorch", "Stale file"),
    *("central dir", "EXHAUSTED", "Loss is", "NaN", "diverged", "Segmentation", "ignal", TRACEBACK, "Watchdog"),
    *("exit code", "TERM_", "illed", "erminate", "Aborted", "Illegal", "xception", "Hangup", "exceed", "qmaster"),
    *("return code", "Interrupt", "can't open", "ailed", "rashed", "\nF", ": F "),
    *("^C", "control-C", "nterrupted", "State", "xit", "EXIT", "topping", "borting", "erminating", "bad_alloc"),
    *(".lua:", "ALLOC_FAILED", "zsh: ", "已", "段错误"),
    *("unbound variable", "not found", "No such file", "Permission denied", "No module named", "FATAL", "_ERROR"),
)
_CONSEQUENCE = r"ChildFailedError|DistBackendError|NCCL error|collective operation timeout|SignalException"
# What a helper process or another rank raises once the one that it talks to is gone.
_BEREFT = r"BrokenPipe|EOFError|Connection(?:Reset|Refused|Aborted)Error|Connection (?:closed|reset) by peer"
_KILLED = r"KeyboardInterrupt|SystemExit|[Kk]illed|BrokenPipe|Connection\w{0,40}Error|[Ss]ignal|SIG[A-Z]{3}"
_CHAINED = r"^During handling of the above|^The above exception was"


class Diagnosis(Struct, frozen=True, array_like=True):
    """How the last attempt in an output ended. It is empty if nothing there shows a failure or a stop."""

    ending: Ending | None = None
    # Tracebacks in a row may come from the ranks of one attempt, or from one attempt each. If from
    # one each: how many attempts ended in this text, and how the last did.
    count: int = 0
    last: Ending | None = None


def diagnose(source: str, text: str) -> Diagnosis:
    """Find the first cause of the last attempt's end in `text`.

    The evidence starts with `source`, the output's name.
    """
    if not text or not any(map(f"\n{text}".__contains__, _HINTS)):
        return Diagnosis()
    attempts = _attempts(list(telling_lines(text)))
    endings = [ending for lines in attempts if (ending := _first_cause(source, lines))]
    singly = [ending for lines in attempts for part in _one_error_each(lines) if (ending := _first_cause(source, part))]
    return Diagnosis(endings[-1], len(singly), singly[-1]) if endings and singly else Diagnosis()


def gravity(ending: Ending) -> int:
    """Lower for a first cause than for its consequences."""
    return next(
        rank for rank, (state, cause, _) in enumerate(_SIGNATURES) if (state, cause) == (ending.state, ending.cause)
    )


def _attempts(lines: list[Line]) -> list[list[Line]]:
    """Cut an output where one attempt is known to be over and another to have begun."""
    attempts: list[list[Line]] = [[]]
    stopped_at, is_over = None, False
    for line, closes in lines:
        notice = re.search(r"CANCELLED AT (\S{16})", line)
        is_new_error = closes and not re.search(f"{_CONSEQUENCE}|{_KILLED}", line)
        if (notice and stopped_at not in (None, notice[1])) or (is_over and is_new_error):
            attempts.append([])
            is_over = False
        attempts[-1].append(Line(line, closes))
        stopped_at = notice[1] if notice else stopped_at
        is_over |= bool(re.search(r"DUE TO JOB REQUEUE|Requeued job", line))
    return attempts


def _one_error_each(lines: list[Line]) -> list[list[Line]]:
    parts: list[list[Line]] = [[]]
    has_error = False
    for line, closes in lines:
        has_error &= not re.search(_CHAINED, line)
        if closes and not re.search(f"{_CONSEQUENCE}|{_BEREFT}" if has_error else _CONSEQUENCE, line):
            parts += [[]] * has_error
            has_error = True
        has_error |= bool(re.search(_DEATH, line))
        parts[-1].append(Line(line, closes))
    return parts


def _first_cause(source: str, lines: list[Line]) -> Ending | None:
    text = "\n".join(line for line, _ in lines)
    for state, cause, pattern in _SIGNATURES:
        if cause == "exception":
            raised = _first_exceptions(lines)
            if raised and raised[-1].startswith("KeyboardInterrupt"):
                return Ending("cancelled", None, f"{source}: KeyboardInterrupt", "KeyboardInterrupt")
            if raised:
                return Ending(state, cause, f"{source}: {excerpt(raised[-1])}", excerpt(raised[-1]))
        elif found := list(re.finditer(pattern, text)):
            at = found[-1].start()
            start = text.rfind("\n", 0, at) + 1
            # Leave out a progress bar that the message is glued to.
            line = text[at if "%|" in text[start:at] or at - start > 120 else start :].partition("\n")[0]
            return Ending(state, cause, f"{source}: {excerpt(line)}", excerpt(line))
    return None


def _first_exceptions(lines: list[Line]) -> list[str]:
    """The exceptions that are no consequence of another, nor of a process's having been killed."""
    death = next((at for at, line in enumerate(lines) if re.search(_DEATH, line.text)), len(lines))
    raised = [text for text, is_exception in lines[:death] if is_exception and not re.search(_CONSEQUENCE, text)]
    own = [text for text in raised if not re.search(_BEREFT, text)]
    return own if own or death < len(lines) else raised
