"""Gathering what a plan depends on, and making one."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from collectord.pruning.removal import Trash, storage_at
from collectord.pruning.verification import Verified, has_torch, verify
from collectord.reading.pool import Executor
from collectord.retention.plan import Holding, Plan, Surroundings, Trashed
from collectord.retention.planner import plan_retention
from collectord.retention.policy import Policy
from collectord.store.pins import load_pins
from collectord.store.state import StateFolder


@dataclass
class Neighbours:
    """What the other sweeps of one settings file need from this one."""

    references: list[tuple[str, str]] = field(default_factory=list)
    link_targets: set[str] = field(default_factory=set)


@dataclass
class Prospect:
    holdings: list[Holding]
    policy: Policy
    world: Surroundings
    trash: Trash
    plan: Plan


def trashed(trash: Trash) -> list[Trashed]:
    items = []
    for record in trash.items():
        with suppress(FileNotFoundError):
            items.append(Trashed(record.id, record.path, record.time, storage_at(trash.path_of(record))))
    return items


def surroundings(state: StateFolder, trash: Trash, policy: Policy, neighbours: Neighbours) -> Surroundings:
    free = {}
    if policy.min_free is not None:
        import psutil

        for place in (state.root, *policy.allow):
            with suppress(FileNotFoundError):
                free[os.stat(place).st_dev] = psutil.disk_usage(place).free
    return Surroundings(
        time.time(),
        state.root,
        load_pins(state),
        trashed(trash),
        free,
        neighbours.references,
        frozenset(neighbours.link_targets),
    )


def make_plan(
    holdings: Sequence[Holding],
    policy: Policy,
    world: Surroundings,
    verified: Verified,
    executor: Executor | None,
    debris: bool = False,
) -> Plan:
    """With `verify = "weights"`, plan again until every checkpoint that displaces another has passed.

    Without an executor no weights are read, and those not yet verified are taken to pass.
    """
    unverifiable: dict[str, str] = {}
    while True:
        plan = plan_retention([_with_findings(h, verified, unverifiable) for h in holdings], policy, world, debris)
        losers = {verdict.run for verdict in plan.removals}
        unread = [
            verdict.checkpoint
            for verdict in plan.verdicts
            if policy.verify == "weights" and verdict.relied_on and verdict.run in losers
            if verified.get(verdict.checkpoint.path, (None,))[0] != verdict.checkpoint.identity
        ]
        if not unread or executor is None:
            return plan
        if not has_torch():
            note = (
                'verify = "weights" needs torch: run `pip install torch`. Until then no checkpoint displaces another.'
            )
            everything = {
                c.path: "its weights cannot be verified without torch" for h in holdings for c in h.checkpoints
            }
            plan = plan_retention([_with_findings(h, {}, everything) for h in holdings], policy, world, debris)
            plan.notes.append(note)
            return plan
        for checkpoint, finding in verify(world.root, unread, verified, executor):
            if not finding.is_checked:
                unverifiable[checkpoint.path] = f"its weights could not be verified: {finding.flaw}"


def _with_findings(holding: Holding, verified: Verified, unverifiable: dict[str, str]) -> Holding:
    """A checkpoint that failed verification is kept, and counts for nothing."""
    if not verified and not unverifiable:
        return holding
    checkpoints = []
    for checkpoint in holding.checkpoints:
        identity, flaw = verified.get(checkpoint.path, (None, None))
        flaw = unverifiable.get(checkpoint.path) or (flaw if identity == checkpoint.identity else None)
        is_flawed = flaw and checkpoint.health == "whole"
        checkpoints.append(
            msgspec.structs.replace(checkpoint, health="unreadable", flaw=flaw) if is_flawed else checkpoint
        )
    return Holding(holding.run, holding.folder, checkpoints)
