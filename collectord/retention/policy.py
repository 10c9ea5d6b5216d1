"""A retention policy as plain data, and the per-run rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from collectord.core.metrics import badness
from collectord.core.runs import Checkpoint, Reading
from collectord.core.units import format_duration

Kept = Iterator[tuple[Checkpoint, str]]


class Rule(Protocol):
    def keeps(self, family: Sequence[Checkpoint], reading: Reading, now: float) -> Kept:
        """Which of one family's whole, mature checkpoints stay, each with the reason."""


def newest(family: Sequence[Checkpoint], count: int = 1) -> Kept:
    """Where order by position and order by time disagree, newest means both."""
    by_position = sorted(family, key=lambda c: (c.number, c.identity.mtime_ns, c.path), reverse=True)[:count]
    by_time = sorted(family, key=lambda c: (c.identity.mtime_ns, c.number, c.path), reverse=True)[:count]
    paths = {checkpoint.path for checkpoint in by_position}
    yield from ((checkpoint, "") for checkpoint in by_position)
    yield from ((checkpoint, " by time") for checkpoint in by_time if checkpoint.path not in paths)


def ranked(family: Sequence[Checkpoint], reading: Reading) -> list[Checkpoint]:
    """The scored checkpoints, best first. A finite score from after the divergence is worth nothing."""
    metric, diverged = reading.metric, reading.divergence
    if metric is None:
        return []
    order = []
    for checkpoint in family:
        if checkpoint.score is not None:
            is_late = diverged is not None and checkpoint.at is not None and checkpoint.at >= diverged.at
            order.append(
                (
                    (is_late, badness(checkpoint.score, metric.goal), checkpoint.number, checkpoint.path),
                    checkpoint,
                )
            )
    return [checkpoint for _, checkpoint in sorted(order, key=lambda pair: pair[0])]


def score_doubt(checkpoint: Checkpoint, reading: Reading) -> str | None:
    """Why no rule that uses scores may remove this checkpoint."""
    if reading.metric is None:
        return "the run has not logged the metric"
    return reading.metric.guess or checkpoint.doubt


@dataclass(frozen=True)
class KeepLast:
    count: int

    def keeps(self, family: Sequence[Checkpoint], reading: Reading, now: float) -> Kept:
        reason = "the newest" if self.count == 1 else f"one of the newest {self.count}"
        return ((checkpoint, reason + how) for checkpoint, how in newest(family, self.count))


@dataclass(frozen=True)
class KeepBest:
    count: int

    def keeps(self, family: Sequence[Checkpoint], reading: Reading, now: float) -> Kept:
        for checkpoint in ranked(family, reading)[: self.count]:
            yield checkpoint, "the best" if self.count == 1 else f"one of the best {self.count}"


@dataclass(frozen=True)
class KeepEvery:
    period: int

    def keeps(self, family: Sequence[Checkpoint], reading: Reading, now: float) -> Kept:
        """The first at or after each multiple, so that saves at 4, 9, 14 are not all lost to a period of 10."""
        firsts: dict[float, float] = {}
        for checkpoint in sorted(family, key=lambda checkpoint: checkpoint.number):
            stretch = checkpoint.number // self.period
            if firsts.setdefault(stretch, checkpoint.number) == checkpoint.number and (
                stretch or not checkpoint.number
            ):
                yield checkpoint, f"one in every {self.period}"


@dataclass(frozen=True)
class KeepWithin:
    seconds: float

    def keeps(self, family: Sequence[Checkpoint], reading: Reading, now: float) -> Kept:
        reason = f"written within {format_duration(self.seconds)}"
        return ((checkpoint, reason) for checkpoint in family if now - checkpoint.mtime < self.seconds)


@dataclass(frozen=True)
class Policy:
    # None keeps everything; an empty tuple keeps nothing.
    rules: tuple[Rule, ...] | None = None
    done_rules: tuple[Rule, ...] | None = None
    keep_best_runs: int | None = None
    max_bytes: int | None = None
    min_free: int | None = None
    pins: tuple[str, ...] = ()
    min_age: float = 600.0
    trash_for: float = 86400.0
    verify: Literal["structure", "weights"] = "structure"
    # Real paths outside the sweep in which checkpoints may be removed.
    allow: tuple[str, ...] = ()
