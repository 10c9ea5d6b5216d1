"""What is known about a run: first from its files, then with the scheduler and the clock."""

import struct
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from collectord.runs.job import Job
from collectord.series.metrics import Divergence, Metric
from collectord.series.streams import Position
from collectord.text.problems import Problem

State = Literal["failed", "diverged", "unknown", "stalled", "cancelled", "requeued", "running", "pending", "done"]
# Trouble first: this is the order of the status table.
STATES: tuple[State, ...] = get_args(State)
ENDED: frozenset[State] = frozenset({"done", "failed", "cancelled"})
# More is expected of these without anyone's doing.
EXPECTED: frozenset[State] = frozenset({"pending", "running", "requeued"})


class TrackedRun(Struct, frozen=True, array_like=True, gc=False):
    """One run as a tracker has recorded it."""

    tracker: str
    # Its own folder, or the database or folder that it shares with other runs, and then its id there.
    path: str
    key: str = ""

    @property
    def is_shared(self) -> bool:
        """Whether other runs' records may have the same path."""
        return bool(self.key) and not self.path.endswith(self.key)


class RunRef(Struct, frozen=True, array_like=True, gc=False):
    """Where a run is. Paths are relative to the sweep, and `folder` is empty for the sweep itself."""

    name: str
    folder: str
    # The trainer whose layout named this run; None leaves it to the folder's own files.
    trainer: str | None = None
    # Logs outside the folder. With `detached`, the only files that belong to the run.
    outputs: tuple[str, ...] = ()
    detached: bool = False
    # The trainer's own list of runs no longer has it.
    dropped: bool = False
    # Its point in the grid of the settings.
    grid: tuple[tuple[str, str | int | float | bool], ...] = ()
    # The parameters that the sweep's own files give for it, each value as it is spelled there.
    params: tuple[tuple[str, str], ...] = ()
    # What its files are named after, where all runs share their folders.
    file_stem: str = ""
    # The folder with its checkpoints, if that is not its own.
    saves_folder: str = ""
    # Where several runs share `folder`: the subfolder or file that each launch of this one wrote.
    launches: tuple[str, ...] = ()
    # A plug-in failed to say whether this run is its own.
    plugin_failure: Problem | None = None
    # Trackers' records of it that were joined to it, oldest first.
    tracked: tuple[TrackedRun, ...] = ()
    # What its job's script was given, by the scheduler's record.
    arguments: tuple[str, ...] = ()
    # For each piece that lies outside its folder, the evidence on which it was joined.
    joins: tuple[str, ...] = ()
    # Its latest job by those pieces, and the jobs that its folders are named for.
    job: str = ""
    ids: tuple[str, ...] = ()
    # The pieces that fit it and were not joined, and why a join is too weak to remove checkpoints by.
    problems: tuple[Problem, ...] = ()
    doubt: Problem | None = None
    # Its folder has no log, and every piece is joined to it on a guess.
    has_only_guesses: bool = False

    @property
    def own_path(self) -> str:
        """The file or folder that is this run's alone. A run that shares its folder is named after that part."""
        is_inside = (
            bool(self.launches) and self.name != self.folder and self.name.startswith(f"{self.folder}/".lstrip("/"))
        )
        return self.name if self.detached or is_inside else self.folder


class Progress(Struct, frozen=True, array_like=True, gc=False):
    """How many epochs or steps a run has completed, and how many it plans if that is known."""

    unit: str = "epoch"
    done: Position = 0
    total: Position | None = None
    # The parameter that the total is from, if its name leaves a doubt that it is the plan.
    guessed_from: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether it has reached its plan."""
        return bool(self.total and self.done >= self.total)


class Best(Struct, frozen=True, array_like=True, gc=False):
    """The best value of a run's metric, where it was logged, and the checkpoint that holds it if one does."""

    value: float
    at: Position
    checkpoint: str | None


class Ending(Struct, frozen=True, array_like=True, gc=False):
    """How the last attempt ended, by its own output."""

    state: Literal["failed", "cancelled", "requeued"]
    cause: str | None
    evidence: str
    # The line of output that the evidence quotes, if it quotes one.
    line: str = ""


class End(Struct, frozen=True, array_like=True, gc=False):
    """What a run's files say for and against its being over."""

    # Why training stopped of its own accord, and a second, independent sign that it did.
    reason: str | None = None
    sign: str | None = None
    doubt: str | None = None
    # Whether the reason is the user's word, and whether [sweep.layout] could give that.
    is_declared: bool = False
    is_declarable: bool = False
    # Whether the second sign is a whole save at the last position. That is remembered, since the save may go.
    has_final_save: bool = False
    # The run only looks finished. It shows as done unless it has failed or has a live job, and nothing goes for it.
    is_guess: bool = False
    # The guess is so weak that it shows only in the place of a stall.
    needs_silence: bool = False
    # More training may have been meant to follow, so that a save at the last position is no second sign.
    may_go_on: bool = False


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
    end: End = End()
    progress: Progress = Progress()
    attempts: int = 0
    metric: Metric | None = None
    best: Best | None = None
    # As floats, `spark` would be the largest part of a reading.
    packed_spark: bytes = b""
    latest_at: Position | None = None
    # Where its metric begins, if its log lacks what came before, as after a requeue that emptied the file.
    starts_late: Position | None = None
    divergence: Divergence | None = None
    # The loss that is still finite and far beyond any sound value.
    exploded: str | None = None
    ending: Ending | None = None
    job: str | None = None
    # Jobs that were queued to take over from it, in their order.
    later_jobs: tuple[str, ...] = ()
    last_write: float = 0.0
    # The usual time between writes, and the time that one unit of progress takes, in seconds.
    rhythm: float | None = None
    pace: float | None = None
    log_file: str | None = None
    err_file: str | None = None
    resume_from: str | None = None
    cannot_resume: Problem | None = None
    checkpoint_bytes: int = 0
    # It logs only training losses, so none of its saves is the best.
    is_unscorable: bool = False
    # Its folder holds the saves of several trainings, and its log speaks for one at most.
    has_several_trainings: bool = False
    # Paths that its parameters name, and the real paths that links in its folders point to.
    references: tuple[str, ...] = ()
    link_targets: tuple[str, ...] = ()
    # Copies that a killed `slim` has left.
    drafts: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    # Why its files could not be read in full.
    unreadable: Problem | None = None
    # Not even its logs could be read, so its state is unknown.
    logs_unreadable: bool = False
    # The read bits that all its logs give to group and others, and that group.
    read_bits: int = 0o044
    group: int | None = None
    # Its rows are its own only on a guess, and its saves were read without them.
    saves_stand_alone: bool = False

    @property
    def spark(self) -> Sequence[float]:
        """A few evenly spaced values of its metric, ending with the latest."""
        return struct.unpack(f"<{len(self.packed_spark) // 8}d", self.packed_spark)

    @spark.setter
    def spark(self, values: Sequence[float]) -> None:
        self.packed_spark = struct.pack(f"<{len(values)}d", *values)


class Run(Struct, gc=False):
    """A run with its state, which rests on its reading, the scheduler and the clock."""

    name: str
    reading: Reading
    state: State
    cause: str | None = None
    evidence: str | None = None
    job_id: str | None = None
    job: Job | None = None
    warnings: tuple[str, ...] = ()
    # When the user said that it will not be resumed, if it has written nothing since.
    retired: float | None = None
    # Why collectord cancelled its job, unless it has another by now.
    stopped: str | None = None
    # Why a live job that its files do not name may be about to resume it. Only what plans a removal finds that out.
    awaited: str | None = None

    @property
    def ended(self) -> bool:
        """Whether it has stopped and has no live job. One that diverged may still be training."""
        if self.awaited or (self.job and self.job.live):
            return False
        if self.retired:
            return True
        if self.state == "diverged":
            return self.reading.finished or self.reading.ending is not None or self.job is not None
        return self.state in ENDED

    @property
    def has_surely_ended(self) -> bool:
        """Whether it has ended, and not only by a guess."""
        is_guess = self.state == "done" and self.reading.end.is_guess and self.job is None and not self.retired
        return self.ended and not is_guess

    @property
    def problems(self) -> list[str]:
        """All that is wrong with it, as the JSON outputs give it."""
        return [*map(str, self.reading.problems), *self.warnings]
