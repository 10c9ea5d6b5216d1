"""The pieces of runs that a search finds apart from their folders, and what each says of where it belongs."""

from typing import Literal

from msgspec import Struct

from collectord.runs.run import RunRef, TrackedRun

# What the words around a path say is done with it.
# One that `holds` checkpoints may be written to or read. One that it `resumes` from is loaded too.
Use = Literal["writes", "holds", "loads", "resumes", "names"]


class Mention(Struct, frozen=True, array_like=True, gc=False):
    """A path as an output or a parameter spells it."""

    path: str
    use: Use


class Clues(Struct, frozen=True, array_like=True, gc=False):
    """What one output has named so far, and enough to read on from there."""

    mentions: tuple[Mention, ...] = ()
    # Numbers by which it calls its own job or folder.
    ids: tuple[str, ...] = ()
    offset: int = 0
    # Of the bytes just before the offset.
    checksum: int = 0
    size: int = 0
    modified: float = 0.0
    # Checksums of the parameters' names and values that it prints at its start.
    settings: tuple[tuple[int, int], ...] = ()
    # The first few checkpoints that it names without a folder, and does not load.
    saves: tuple[str, ...] = ()


class RowsFound(Struct, frozen=True, array_like=True, gc=False):
    """The one run, if any, whose own log had an output's rows when the output had this size and time."""

    place: str | None
    size: int
    written: float
    checked: float


class OutputJob(Struct, frozen=True, array_like=True, gc=False):
    """The job that an output is of, by the scheduler's own record. It is empty if the scheduler knows of none."""

    id: str = ""
    # An array task's own number.
    raw_id: str = ""


class Piece(Struct, frozen=True, array_like=True, gc=False):
    """One job's outputs, a folder with nothing but logs, or a tracker's records of one run."""

    # The name that it has as a run of its own, and the folder that it was found in.
    name: str
    holder: str
    logs: tuple[str, ...] = ()
    records: tuple[TrackedRun, ...] = ()
    # The names that its output folder may have, and the ids that may be in that folder's path.
    names: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    job: str = ""
    # Those of a record. An output's are in its clues.
    mentions: tuple[Mention, ...] = ()
    workdir: str = ""
    started: float = 0.0
    # A tracker's folder for this run alone.
    folder: str | None = None
    # Whether its logs are read for the paths that they name.
    is_output: bool = False
    # The run that it is a part of unless it is joined elsewhere.
    host: str | None = None
    # Checksums of its parameters' names and values, and of a record's one for all that say what was tried.
    settings: tuple[tuple[int, int], ...] = ()
    configuration: int = 0
    # As in its clues.
    saves: tuple[str, ...] = ()


class Host(Struct, frozen=True, array_like=True, gc=False):
    """A run that may be no more than the place where the pieces of other runs lie."""

    # Whether it has checkpoints that are in no subfolder named for a run.
    has_saves: bool = False
    # Whether it is a project's root, with the scripts that were submitted.
    is_project: bool = False


class Pieces(Struct, frozen=True, array_like=True):
    """All that a search has found, before any of it is joined."""

    refs: list[RunRef] = []
    loose: list[Piece] = []
    # By their names.
    hosts: dict[str, Host] = {}
    # Folders with checkpoints and no log, and folders that are still empty. Neither is a run without a piece.
    bare: list[str] = []
    empty: list[str] = []
    # The runs with checkpoints and no log, and those of `bare`.
    unlogged: list[str] = []
    # By the output's path.
    clues: dict[str, Clues] = {}
    jobs: dict[str, OutputJob] = {}
    # The files and folders that a doubtful join rests on, each with its size and time.
    watched: dict[str, tuple[int, int]] = {}
    # By the piece's name.
    rows_found: dict[str, RowsFound] = {}
    # When the same files may be joined otherwise.
    expires: float | None = None

    def evidence(self) -> object:
        """All that can change between searches and give other runs."""
        said = [(clues.mentions, clues.ids, clues.settings, clues.saves) for clues in self.clues.values()]
        return self.jobs, self.watched, said
