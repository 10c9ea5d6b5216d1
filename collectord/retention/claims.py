"""The four claims that a removal rests on. Each carries its evidence, or says what is missing."""

from typing import Literal

from msgspec import Struct

from collectord.runs.run import Run

Health = Literal[
    "whole",
    "short",  # what is there is sound, but its series usually has more
    "unfinished",  # its layout's marker is missing, or says so
    "broken",  # a file is cut short or damaged
    "unchecked",
]

# Naming one would hand the user a guess to paste.
METRIC_SETTING = "[sweep] metric, of which `collectord explain RUN` shows the choices"

_STOPPED_FROM_OUTSIDE = frozenset({"time_limit", "preempted", "node_failure"})


class Claim(Struct, frozen=True, array_like=True, gc=False):
    """Something that must be proven before a removal. It does not hold until there is evidence."""

    holds: bool = False
    # The evidence, or else what is missing.
    note: str = ""
    # The line of settings that would supply what is missing.
    setting: str = ""


class SeriesClaim(Claim, frozen=True):
    """The saves with this `key` are successive versions of one model."""

    key: str = ""


class WholeClaim(Claim, frozen=True):
    """This save can be loaded."""

    health: Health = "unchecked"


class ScoreClaim(Claim, frozen=True):
    """This save had this value. If it holds without one, no evaluation was ever due for the save."""

    value: float | None = None


class OverClaim(Claim, frozen=True):
    """Nobody will resume this run."""


def whole_claim(health: Health, note: str) -> WholeClaim:
    """The claim for a save of this health, which holds only if that is `whole`."""
    return WholeClaim(health == "whole", note, health=health)


def over(run: Run) -> OverClaim:
    """Whether nobody will resume a run.

    It takes a reason to stop, a second sign that agrees, and no live job; or the user's word.
    """
    end, job = run.reading.end, run.job
    if job and job.live:
        return OverClaim(False, f"job {job.id} is {job.state}")
    if run.awaited:
        return OverClaim(False, run.awaited)
    if run.retired:
        return OverClaim(True, "you retired it")
    if run.state not in ("done", "running", "stalled"):
        return OverClaim(False, f"the run is {run.state}")
    if run.state == "done" and end.is_declared:
        return OverClaim(True, end.reason or "")
    setting = '[sweep.layout] done_file = "DONE", for a file that marks the end' if end.is_declarable else ""
    if end.doubt:
        return OverClaim(False, end.doubt, setting)
    if run.state != "done" or end.reason is None:
        return OverClaim(False, "nothing shows that it reached its plan or stopped early", setting)
    if job and (job.status == "cancelled" or job.cause == "preempted"):
        return OverClaim(False, f"{end.reason}, but job {job.id} was {job.state}", setting)
    if run.cause in _STOPPED_FROM_OUTSIDE:
        return OverClaim(False, f"{end.reason}, but it was stopped from outside ({run.cause})", setting)
    sign = end.sign or (f"job {job.id} {job.state}" if job and job.status == "completed" else None)
    if sign is None:
        return OverClaim(False, f"{end.reason}, but no end line, final save or word from Slurm agrees", setting)
    return OverClaim(True, f"{end.reason}, and {sign}")
