"""One squeue for all of the user's jobs, then one sacct for those that it no longer shows."""

import os
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from collectord.core.runs import LIVE_JOB_STATES, Job
from collectord.core.text import excerpt
from collectord.slurm.commands import SlurmError, run

# One argument may hold 128 KiB. The rest are asked about at the next interval.
_MAX_IDS = 10_000
_QUEUE_FIELDS = (
    "JobArrayID",
    "JobID",
    "State",
    "SubmitTime",
    "StartTime",
    "EndTime",
    "RestartCnt",
    "Reason",
    "Comment",
)
_ACCOUNT_FIELDS = "JobID,JobIDRaw,State,Submit,Start,End,ExitCode,UID"
_NO_CLUSTER = ("Could not establish a configuration source", "Unable to process configuration file")


@dataclass
class Answer:
    time: float
    # The ids that this answer settles. Those of them that are not in `jobs` are unknown to Slurm.
    asked: frozenset[str] = frozenset()
    # By id, and for an array task also by its raw id.
    jobs: dict[str, Job] = field(default_factory=dict)
    # Why Slurm, or its accounting, did not answer.
    silence: str | None = None
    queue_answered: bool = False
    # Slurm's programs are installed here, but there is no cluster.
    no_cluster: bool = False


def ask(ids: Collection[str], timeout: float) -> Answer:
    answer = Answer(time.time())
    try:
        columns = ",".join(f"{name}:0|" for name in _QUEUE_FIELDS)
        queue = run(["squeue", "--me", "--all", "-t", "all", "-r", "-h", "-O", columns], timeout)
    except SlurmError as error:
        answer.no_cluster = any(sign in str(error) for sign in _NO_CLUSTER)
        answer.silence = f"Slurm did not answer: {error}"
        return answer
    answer.jobs, answer.queue_answered = dict(parse_queue(queue, answer.time)), True
    rest = sorted(set(ids) - answer.jobs.keys())
    answer.asked = frozenset(ids).difference(rest[_MAX_IDS:])
    if rest := rest[:_MAX_IDS]:
        # A task that never started is listed only under its array.
        parents = ",".join(sorted({job.partition("_")[0] for job in rest}))
        try:
            accounts = run(["sacct", "-nPX", "--duplicates", "-j", parents, "-o", _ACCOUNT_FIELDS], timeout)
            answer.jobs.update(parse_accounts(accounts, rest, answer.time))
        except SlurmError as error:
            if "storage is disabled" not in str(error):
                answer.asked -= set(rest)
            answer.silence = f"Slurm's accounting did not answer: {error}"
    return answer


def _moment(text: str) -> float | None:
    return float(text) if text.isdigit() and int(text) else None


def parse_queue(text: str, now: float) -> Iterator[tuple[str, Job]]:
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.removesuffix("|").split("|", len(_QUEUE_FIELDS) - 1)]
        if len(cells) == len(_QUEUE_FIELDS) and cells[6].isdigit():
            name, raw, state, submitted, started, ended, restarts, reason, comment = cells
            reason = "" if reason == "None" else excerpt(reason, 100)
            start = None if state == "PENDING" else _moment(started)
            job = Job(name, state, reason, _moment(submitted), start, _moment(ended), int(restarts), comment, now)
            yield name, job
            # The tasks still waiting share the array's own id, which names none of them.
            if raw != name.partition("_")[0] or state != "PENDING":
                yield raw, job


def parse_accounts(text: str, ids: Collection[str], now: float) -> dict[str, Job]:
    """The last record of each id, if it is this user's and final. Only squeue can say that a job is live."""
    wanted = set(ids)
    jobs: dict[str, Job] = {}
    for line in text.splitlines():
        cells = line.split("|")
        if len(cells) != 8 or cells[7] != str(os.getuid()):
            continue
        name, raw, state, submitted, started, ended, code, _ = cells
        state = state.partition(" ")[0]
        for task in _tasks(name, wanted) if "[" in name else wanted & {name, raw}:
            earlier = jobs.get(task)
            restarts = (
                earlier.restarts + 1 if earlier and earlier.state in ("REQUEUED", "PREEMPTED", "NODE_FAIL") else 0
            )
            reason = f"exit code {code}" if state == "FAILED" else ""
            job_id = task if "[" in name else name
            jobs[task] = Job(
                job_id,
                state,
                reason,
                _moment(submitted),
                _moment(started),
                _moment(ended),
                restarts,
                as_of=now,
            )
    return {task: job for task, job in jobs.items() if job.state not in LIVE_JOB_STATES}


def _tasks(name: str, wanted: set[str]) -> set[str]:
    """Those of the wanted ids that `12_[3-9:2,11%2]` stands for."""
    parent, _, ranges = name.partition("_[")
    spans = [
        range(int(first), int(last or first) + 1, int(step or 1) or 1)
        for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", ranges.partition("%")[0])
    ]
    return {
        job
        for job in wanted
        if job.startswith(parent + "_") and any(int(job.partition("_")[2]) in span for span in spans)
    }
