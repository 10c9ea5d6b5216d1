"""What is known about a run: first from its files, then with the scheduler and the clock."""

from typing import Literal, get_args

from msgspec import Struct

from collectord.core.metrics import Divergence, Metric
from collectord.core.series import Position

State = Literal["failed", "diverged", "unknown", "stalled", "cancelled", "requeued", "running", "pending", "done"]
# Trouble first: this is the order of the status table.
STATES: tuple[State, ...] = get_args(State)
ENDED: frozenset[State] = frozenset({"done", "failed", "cancelled"})

Role = Literal[
    "numbered",  # a member of a numbered family, which the rules decide about
    "trainer",  # the trainer's own fixed name, such as last.ckpt
    "other",  # looks like a checkpoint, but its name is in no family
    "temporary",
]
Health = Literal["whole", "broken", "unreadable"]


class RunRef(Struct, frozen=True, array_like=True, gc=False):
    """Where a run is. Paths are relative to the sweep, and `folder` is empty for the sweep itself."""

    name: str
    folder: str
    # The trainer whose layout named this run; None leaves it to the folder's own files.
    trainer: str | None = None
    # Logs outside the folder. With `detached`, the only files that belong to the run.
    outputs: tuple[str, ...] = ()
    detached: bool = False
    # The parameters that the sweep's own files give for this run, in the trainer's words.
    declared: str = ""
    # The trainer's own list of runs no longer has it.
    dropped: bool = False
    # Its point in the grid of the settings.
    grid: tuple[tuple[str, str | int | float | bool], ...] = ()


class Identity(Struct, frozen=True, array_like=True, gc=False):
    """Changes when a file, or anything in a folder, is rewritten."""

    inode: int
    size: int
    mtime_ns: int
    files: int = 1


class Checkpoint(Struct, array_like=True, gc=False):
    path: str
    role: Role
    identity: Identity
    family: str = ""
    number: Position = 0
    # Its position in the log. None unless the units are known to agree.
    at: Position | None = None
    health: Health = "whole"
    flaw: str | None = None
    resumable: bool = True
    # Numbered, but the trainer will read it back, as Hugging Face does its best one.
    read_back: bool = False
    slimmed: bool = False
    # Where the bytes really are, if that is not SWEEP/path: the target of a link, or a linked folder.
    real: str | None = None
    is_link: bool = False
    is_folder: bool = False
    hard_links: int = 1
    # In a folder, the bytes of files that have other names too.
    shared_bytes: int = 0
    device: int = 0
    score: float | None = None
    # Why its score may still come or may have been lost.
    doubt: str | None = None
    abandoned: bool = False

    @property
    def size(self) -> int:
        return 0 if self.is_link else self.identity.size

    @property
    def mtime(self) -> float:
        return self.identity.mtime_ns / 1e9


class Progress(Struct, frozen=True, array_like=True, gc=False):
    unit: str = "epoch"
    done: Position = 0
    total: Position | None = None


class Best(Struct, frozen=True, array_like=True, gc=False):
    value: float
    at: Position
    checkpoint: str | None


class Ending(Struct, frozen=True, array_like=True, gc=False):
    """How the last attempt ended, by its own output."""

    state: Literal["failed", "cancelled", "requeued"]
    cause: str | None
    evidence: str


class Reading(Struct, array_like=True, gc=False):
    """A run as its files show it. It is small: the series and parameters stay on disk."""

    trainer: str
    # False for a folder that is too empty to show whose it is.
    is_recognised: bool = True
    started: bool = False
    has_rows: bool = False
    # The trainer's own sign of completion, or the planned length where it has none.
    finished: bool = False
    has_own_sign: bool = False
    progress: Progress = Progress()
    attempts: int = 0
    metric: Metric | None = None
    best: Best | None = None
    spark: tuple[float, ...] = ()
    latest_at: Position | None = None
    divergence: Divergence | None = None
    ending: Ending | None = None
    job: str | None = None
    last_write: float = 0.0
    # The usual time between writes, and the time that one unit of progress takes, in seconds.
    rhythm: float | None = None
    pace: float | None = None
    log_file: str | None = None
    err_file: str | None = None
    resume_from: str | None = None
    cannot_resume: str | None = None
    checkpoint_bytes: int = 0
    # Paths that its parameters name, and the real paths that links in its folders point to.
    references: tuple[str, ...] = ()
    link_targets: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    # Why its files could not be read in full.
    unreadable: str | None = None
    # Not even its logs could be read, so its state is unknown.
    blind: bool = False
    # The read bits that all its logs give to group and others, and that group.
    audience: int = 0o044
    group: int | None = None


LIVE_JOB_STATES = frozenset(
    [
        "PENDING",
        "RUNNING",
        "COMPLETING",
        "CONFIGURING",
        "SUSPENDED",
        "REQUEUED",
        "REQUEUE_HOLD",
        "REQUEUE_FED",
        "RESIZING",
        "RESV_DEL_HOLD",
        "SIGNALING",
        "SPECIAL_EXIT",
        "STAGE_OUT",
        "STOPPED",
    ]
)


class Job(Struct, frozen=True, array_like=True, gc=False):
    id: str
    state: str
    reason: str = ""
    submitted: float | None = None
    started: float | None = None
    # For a running job, when its time limit falls.
    ended: float | None = None
    restarts: int = 0
    comment: str = ""
    # When Slurm said this.
    as_of: float = 0.0
    # Slurm did not answer this time, so this is what it said last.
    stale: bool = False

    @property
    def live(self) -> bool:
        return self.state in LIVE_JOB_STATES


class Run(Struct, gc=False):
    name: str
    reading: Reading
    state: State
    cause: str | None = None
    evidence: str | None = None
    job_id: str | None = None
    job: Job | None = None
    warnings: tuple[str, ...] = ()

    @property
    def settled(self) -> bool:
        """Done, with no job that could still take it further."""
        return self.state == "done" and not (self.job and self.job.live)

    @property
    def ended(self) -> bool:
        if self.job and self.job.live:
            return False
        if self.state == "diverged":
            return self.reading.finished or self.reading.ending is not None or self.job is not None
        return self.state in ENDED
