"""Whether a line of free text says that a run was stopped from outside."""

import re
from functools import lru_cache
from typing import NamedTuple


class Cue(NamedTuple):
    """The phrases by which scripts speak of one thing. The last word of each may have any ending."""

    name: str
    example: str
    phrases: tuple[str, ...]


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


STOPS = (
    Cue(
        "a timer",
        "Time limit reached, saving",
        _phrases(
            "time limit, timelimit, time budget, timebudget, out of time, stop time, max time, maximum time, "
            "wall time, walltime"
        ),
    ),
    Cue(
        "a signal",
        "Caught signal 15",
        _phrases("sigterm, sigint, sigusr, sighup, received signal, caught signal, got signal"),
    ),
    Cue("a person", "Training interrupted by the user", _phrases("interrupt, keyboardinterrupt, run cancel, ctrl c")),
    Cue("the scheduler", "The job was preempted", _phrases("preempted, preemption")),
    Cue("a planned exit", "[exiting program at iteration 500]", _phrases("exiting program")),
)
# A line may only set a timer or a handler, or report one, as a scheduler's summary of the job does.
_HAPPENED = _phrases(
    "reach, exceed, stop, exit, hit, sig, interrupt, keyboardinterrupt, preempt, cancel, out of, is up, near, "
    "approach, sav, caught"
)
_ARRANGED = _phrases("handler, regist, install, enabled, will be, press, to interrupt")

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[a-z]+")
_SETTING = re.compile(r"\W*\w+\W{0,2}\s*[:=]\s*\S*$")
# The job's script, as a scheduler or `set -x` repeats it.
_SCRIPT = re.compile(r"\s*(?:#[A-Z$! ]|\++ |echo |trap )")


@lru_cache(maxsize=256)
def words_of(line: str) -> tuple[str, ...]:
    """In their order, in small letters."""
    return tuple(_WORD.findall(_CAMEL.sub(" ", line).lower()))


def _says(line: str, phrases: tuple[str, ...]) -> bool:
    text = f" {' '.join(words_of(line))}"
    return any(f" {phrase}" in text for phrase in phrases)


def stop_cue(line: str) -> Cue | None:
    """The kind of stop that a line so much as mentions. What Slurm itself says is read with the run's errors."""
    return None if "slurmstepd" in line else next((cue for cue in STOPS if _says(line, cue.phrases)), None)


def tells_of_stop(line: str) -> bool:
    """Whether it says that such a stop has come."""
    is_arranged = _says(line, _ARRANGED) or _SETTING.match(line) or is_script(line)
    return stop_cue(line) is not None and _says(line, _HAPPENED) and not is_arranged


def is_script(line: str) -> bool:
    """Whether it is a line of the job's script, which says what may happen and not what has."""
    return bool(_SCRIPT.match(line))
