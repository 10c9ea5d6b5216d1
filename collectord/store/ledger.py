"""The jobs that collectord has submitted."""

import msgspec
from msgspec import Struct

from collectord.core.errors import CollectordError
from collectord.store.state import StateFolder

_FILE = "jobs.json"


class Submission(Struct, omit_defaults=True):
    time: float
    # Written before sbatch runs, and given to the job as its comment.
    token: str = ""
    # None until sbatch has answered. If it stays so, a job may or may not exist.
    job: str | None = None
    # The id that the run's own files named at the time.
    replaces: str | None = None
    from_grid: bool = False
    resubmissions: int = 0
    is_reset: bool = False
    # Where the run's jobs write unless they are told otherwise, relative to the sweep.
    outputs: list[str] = []

    @property
    def is_in_doubt(self) -> bool:
        return self.job is None and not self.is_reset


Ledger = dict[str, Submission]


def load_ledger(state: StateFolder) -> Ledger:
    try:
        return msgspec.convert(state.load(_FILE, "runs", dict) or {}, Ledger)
    except msgspec.ValidationError as error:
        raise CollectordError(f"{state / _FILE} is damaged ({error}). Repair it, or move it away.") from error


def save_ledger(state: StateFolder, ledger: Ledger) -> None:
    state.save(_FILE, "runs", msgspec.to_builtins(ledger))
