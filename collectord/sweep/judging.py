"""Joining the files with what Slurm says, into each run's state."""

import time
from collections.abc import Collection

import msgspec

from collectord.core.runs import Job, Reading, Run
from collectord.core.states import judge, speaks_for
from collectord.slurm.scheduler import Scheduler
from collectord.store.ledger import Submission
from collectord.sweep.sweep import Sweep

# Accounting can lag, so an id that Slurm does not know is given up only when its run has been quiet this long.
_UNKNOWN_FOR_GOOD = 600.0
_UNKNOWN = ""


def job_id_of(reading: Reading, submission: Submission | None) -> str | None:
    """What collectord submitted, unless the run's files have named another job since."""
    if submission is None or reading.job not in (None, submission.replaces, submission.job):
        return reading.job
    return submission.job


def _last_sign(reading: Reading, submission: Submission | None) -> float:
    return max(reading.last_write, submission.time if submission else 0)


def wanted_jobs(sweep: Sweep, everything: bool = False) -> dict[str, str]:
    """The job to ask about, by run."""
    known, wanted, now = sweep.cursors.index.jobs, {}, time.time()
    for name, slot in sweep.cursors.slots.items():
        job_id = job_id_of(slot.reading, sweep.ledger.get(name)) if sweep.ledger else slot.reading.job
        if job_id:
            job = known.get(job_id)
            # An ended job is asked about again only if its run has been written to since, as after a manual requeue.
            if everything or job is None or job.live or job.as_of < slot.reading.last_write <= now:
                wanted[name] = job_id
    return wanted


def ask_slurm(sweep: Sweep, scheduler: Scheduler, afresh: bool = False) -> set[str]:
    """Returns the runs whose job may have changed."""
    known = sweep.cursors.index.jobs
    wanted = wanted_jobs(sweep, afresh)
    answer = scheduler.answer(sweep.root, set(wanted.values()), afresh)
    sweep.notices["slurm"] = [answer.silence] if answer and answer.silence and wanted else []
    sweep.is_slurm_silent = bool(wanted) and answer is not None and not answer.queue_answered
    sweep.awaits_slurm = bool(wanted) and scheduler.is_available
    is_covered = answer is not None and (
        answer.silence or all(job in answer.asked or job in answer.jobs for job in wanted.values())
    )
    sweep.is_unheard = sweep.awaits_slurm and not is_covered
    for name, job_id in wanted.items():
        old, last_sign = (
            known.get(job_id),
            _last_sign(sweep.cursors.slots[name].reading, sweep.ledger.get(name)),
        )
        if answer and old and old.as_of > answer.time:
            continue
        if answer and job_id in answer.jobs:
            new: Job | None = answer.jobs[job_id]
        elif answer and job_id in answer.asked:
            new = Job(job_id, _UNKNOWN, as_of=answer.time) if answer.time > last_sign + _UNKNOWN_FOR_GOOD else None
        else:
            new = msgspec.structs.replace(old, stale=True) if old and old.live else old
        if new != old:
            sweep.cursors.is_dirty |= not (new and old and msgspec.structs.replace(old, as_of=new.as_of) == new)
            known.pop(job_id, None)
            known.update({job_id: new} if new else {})
    return set(wanted)


def judge_runs(sweep: Sweep, names: Collection[str] | None, stall_after: float) -> None:
    """Judge the runs in `names`, or all, and those whose state time alone can change."""
    slots, now, runs = sweep.cursors.slots, time.time(), sweep.runs
    if runs.keys() != slots.keys():
        names, sweep.is_unpublished = None, True
        runs = {}
    if names is not None:
        names = [
            name
            for name, run in runs.items()
            if name in names or run.reading is not slots[name].reading or run.state in ("running", "pending")
        ]
    for name in slots if names is None else names:
        run = _judge(sweep, name, now, stall_after)
        old = runs.get(name)
        if old is None or old.reading is not run.reading or _standing(old) != _standing(run):
            sweep.is_unpublished = True
        runs[name] = run
    sweep.runs = runs


def _standing(run: Run) -> tuple[object, ...]:
    return run.state, run.cause, run.evidence, run.warnings, run.job_id, run.job and run.job.state


def _judge(sweep: Sweep, name: str, now: float, stall_after: float) -> Run:
    reading, submission = sweep.cursors.slots[name].reading, sweep.ledger.get(name)
    job_id = job_id_of(reading, submission)
    job = sweep.cursors.index.jobs.get(job_id) if job_id else None
    if job and (job.state == _UNKNOWN or not speaks_for(job, _last_sign(reading, submission))):
        job = None
    run = judge(name, reading, job_id, job, now, stall_after)
    if submission and submission.is_in_doubt and job_id is None:
        run.warnings += (
            "a submission was cut short and may have made a job; `jobs submit` looks for it, `jobs reset` forgets it",
        )
    elif submission and submission.is_reset and job_id is None:
        run.warnings += ("reset: the next `jobs submit` starts it again",)
    return run
