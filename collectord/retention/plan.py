"""What retention is given, and what it answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from collectord.core.runs import Checkpoint, Run

Action = Literal["keep", "trash", "delete"]


@dataclass(frozen=True)
class Holding:
    run: Run
    folder: str
    checkpoints: Sequence[Checkpoint]


@dataclass(frozen=True)
class Storage:
    """Bytes on disk, which are freed only when the last of their names goes."""

    device: int
    inode: int
    size: int
    names: int = 1
    shared: int = 0


@dataclass(frozen=True)
class Trashed:
    id: int
    path: str
    since: float
    storage: Storage


@dataclass(frozen=True)
class Surroundings:
    """Everything beside the runs and the policy that a plan depends on."""

    now: float
    root: str
    pins: frozenset[str] = frozenset()
    trash: Sequence[Trashed] = ()
    free_bytes: Mapping[int, int] = field(default_factory=dict)
    # From other sweeps: what their unfinished runs name, as (run, path), and what links point to.
    references: Sequence[tuple[str, str]] = ()
    link_targets: frozenset[str] = frozenset()


@dataclass(slots=True)
class Verdict:
    holding: Holding
    checkpoint: Checkpoint
    action: Action = "keep"
    reasons: list[str] = field(default_factory=list)
    guarded: bool = False
    # Kept in the place of others, so it must still be intact when they go.
    relied_on: bool = False

    @property
    def run(self) -> str:
        return self.holding.run.name

    @property
    def storage(self) -> Storage:
        item = self.checkpoint
        return Storage(item.device, item.identity.inode, item.size, item.hard_links, item.shared_bytes)

    def guard(self, reason: str) -> None:
        if self.action != "keep":
            self.action, self.reasons = "keep", []
        self.guarded = True
        if reason not in self.reasons:
            self.reasons.append(reason)


@dataclass
class Plan:
    verdicts: list[Verdict]
    # Trash to empty, each with the reason.
    purges: list[tuple[Trashed, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unmet_budgets: list[str] = field(default_factory=list)
    # When time alone could change this plan.
    expires: float | None = None

    @property
    def removals(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.action != "keep"]


@dataclass
class Pruned:
    """What came of a plan, or would."""

    plan: Plan
    is_dry: bool
    freed: int = 0
    # All that waits in the trash afterwards.
    in_trash: int = 0
    purged: int = 0
    # Removals that did not happen, and the runs whose files must be read again.
    failures: list[str] = field(default_factory=list)
    touched: set[str] = field(default_factory=set)


def bytes_held(storages: Sequence[Storage]) -> int:
    return sum({(storage.device, storage.inode): storage.size for storage in storages}.values())


def bytes_freed(storages: Sequence[Storage]) -> int:
    """What removing all these names frees."""
    names = Counter((storage.device, storage.inode) for storage in storages)
    unique = {(storage.device, storage.inode): storage for storage in storages}
    return sum(storage.size - storage.shared for key, storage in unique.items() if names[key] >= storage.names)
