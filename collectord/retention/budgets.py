"""`max_bytes` and `min_free`: what goes for good when space runs short."""

from collections.abc import Iterator, Sequence

from collectord.core.units import format_size
from collectord.retention.plan import Plan, Storage, Surroundings, Trashed, Verdict, bytes_freed, bytes_held
from collectord.retention.policy import Policy

Item = Trashed | Verdict


def apply_budgets(plan: Plan, spare: Sequence[Verdict], policy: Policy, world: Surroundings) -> None:
    """`spare` holds the kept checkpoints that a budget may take, least valuable first."""
    if policy.max_bytes is not None:
        _cap_sweep(plan, spare, policy.max_bytes, world)
    if policy.min_free is not None:
        for device, free in sorted(world.free_bytes.items()):
            _free_filesystem(plan, spare, policy.min_free, world, device, free)


def _cap_sweep(plan: Plan, spare: Sequence[Verdict], limit: int, world: Surroundings) -> None:
    purged = {item.id for item, _ in plan.purges}
    remaining: list[Item] = [item for item in world.trash if item.id not in purged]
    remaining += [v for v in plan.verdicts if v.action != "delete" and not v.checkpoint.is_link]
    excess = bytes_held([item.storage for item in remaining]) - limit
    if excess > 0:
        items, freed = _enough(plan, spare, world, excess, None)
        _take(plan, items, f"over max_bytes ({format_size(limit)})")
        if freed < excess:
            plan.unmet_budgets.append(
                f"max_bytes is {format_size(limit)}, but {format_size(limit + excess - freed)} remain: "
                "they are guarded, or each run's newest and best"
            )


def _free_filesystem(
    plan: Plan, spare: Sequence[Verdict], target: int, world: Surroundings, device: int, free: int
) -> None:
    shortfall = target - free - bytes_freed([storage for storage in _gone(plan) if storage.device == device])
    if shortfall <= 0:
        return
    items, freed = _enough(plan, spare, world, shortfall, device)
    if freed >= shortfall:
        _take(plan, items, f"under min_free ({format_size(target)})")
    else:
        plan.unmet_budgets.append(
            f"min_free is {format_size(target)} and {format_size(free)} are free; this sweep could give up "
            f"only {format_size(freed)}, so it gives up nothing for that"
        )


def _gone(plan: Plan) -> list[Storage]:
    deleted = [verdict.storage for verdict in plan.verdicts if verdict.action == "delete"]
    return deleted + [item.storage for item, _ in plan.purges]


def _candidates(plan: Plan, spare: Sequence[Verdict], world: Surroundings) -> Iterator[Item]:
    purged = {item.id for item, _ in plan.purges}
    yield from sorted((item for item in world.trash if item.id not in purged), key=lambda item: (item.since, item.id))
    yield from sorted((v for v in plan.verdicts if v.action == "trash"), key=lambda v: v.checkpoint.mtime)
    yield from (verdict for verdict in spare if verdict.action == "keep")


def _enough(
    plan: Plan, spare: Sequence[Verdict], world: Surroundings, needed: int, device: int | None
) -> tuple[list[Item], int]:
    """The first candidates that free `needed`, or all that free anything. Hard links go together or not at all."""
    names: dict[tuple[int, int], int] = {}
    for storage in _gone(plan):
        names[storage.device, storage.inode] = names.get((storage.device, storage.inode), 0) + 1
    waiting: dict[tuple[int, int], list[Item]] = {}
    chosen: list[Item] = []
    freed = 0
    for item in _candidates(plan, spare, world):
        storage = item.storage
        if freed >= needed:
            break
        if device in (None, storage.device) and storage.size > storage.shared:
            group = waiting.setdefault((storage.device, storage.inode), [])
            group.append(item)
            if len(group) + names.get((storage.device, storage.inode), 0) == storage.names:
                chosen += group
                freed += storage.size - storage.shared
    return chosen, freed


def _take(plan: Plan, items: list[Item], reason: str) -> None:
    for item in items:
        if isinstance(item, Trashed):
            plan.purges.append((item, reason))
        else:
            item.reasons = [*item.reasons, reason] if item.action == "trash" else [reason]
            item.action, item.relied_on = "delete", False
