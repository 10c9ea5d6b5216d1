"""A retention plan, explained."""

from collections.abc import Sequence
from typing import Any

from collectord.core.text import counted
from collectord.core.units import format_size, format_value
from collectord.retention.plan import Pruned, Verdict, bytes_held
from collectord.views.lines import Column, Line, line, table

_STYLES = {"keep": "green", "trash": "yellow", "delete": "red"}


def verdict_lines(verdicts: Sequence[Verdict], width: int | None, within: str = "") -> list[Line]:
    """Reasons are never cut: where they do not fit beside a checkpoint, they go below it."""
    columns = [
        Column("checkpoint", least=24),
        Column("score", right=True),
        Column("size", right=True),
        Column("verdict"),
    ]
    rows = [
        (
            v.checkpoint.path.removeprefix(within),
            format_value(v.checkpoint.score),
            format_size(v.checkpoint.size),
            (v.action, _STYLES[v.action]),
        )
        for v in verdicts
    ]
    title, *body = table(columns, rows, width)
    lines = [[*title, ("why", "bold")]]
    used = sum(len(text) for text, _ in title)
    for spans, verdict in zip(body, verdicts, strict=True):
        why = "; ".join(verdict.reasons) + (" (gone for good)" if verdict.action == "delete" else "")
        lines += [spans, line(f"    {why}", "dim")] if width and used + len(why) > width else [spans + line(why, "dim")]
    return lines


def removal(verdict: Verdict) -> str:
    fate = "deleted" if verdict.action == "delete" else "moved to the trash"
    return f"{verdict.checkpoint.path}: {fate}: {'; '.join(verdict.reasons)}"


def summary(pruned: Pruned) -> str:
    """Always says how much is freed now, and how much waits in the trash."""
    plan, is_dry = pruned.plan, pruned.is_dry
    trashed, deleted, kept = (
        [v for v in plan.verdicts if v.action == action] for action in ("trash", "delete", "keep")
    )
    parts = (
        [f"{'would move' if is_dry else 'moved'} {counted(len(trashed), 'checkpoint')} to the trash"]
        if trashed or not deleted
        else []
    )
    parts += (
        [f"{'would delete' if is_dry else 'deleted'} {counted(len(deleted), 'checkpoint')} for good"] if deleted else []
    )
    parts += (
        [f"{'would empty' if is_dry else 'emptied'} {pruned.purged:,} from the trash for good"] if pruned.purged else []
    )
    held = format_size(bytes_held([verdict.storage for verdict in kept]))
    text = f"{', '.join(parts)}, {'and keep' if is_dry else 'kept'} {len(kept):,} ({held}). "
    freed, waiting = format_size(pruned.freed), format_size(pruned.in_trash)
    text += (
        f"That would free {freed} now; {waiting} would wait in the trash."
        if is_dry
        else f"Freed {freed} now; {waiting} waits in the trash."
    )
    return f"Dry run: {text}" if is_dry else text[0].upper() + text[1:]


def plan_json(sweep: str, pruned: Pruned) -> dict[str, Any]:
    return {
        "sweep": sweep,
        "dry_run": pruned.is_dry,
        "checkpoints": [
            {
                "run": v.run,
                "path": v.checkpoint.path,
                "at": v.checkpoint.at,
                "score": v.checkpoint.score,
                "bytes": v.checkpoint.size,
                "verdict": v.action,
                "reasons": v.reasons,
            }
            for v in pruned.plan.verdicts
        ],
        "emptied_from_trash": [
            {"path": item.path, "bytes": item.storage.size, "reason": reason} for item, reason in pruned.plan.purges
        ],
        "freed_bytes": pruned.freed,
        "trash_bytes": pruned.in_trash,
        "warnings": [*pruned.plan.unmet_budgets, *pruned.plan.notes, *pruned.failures],
    }
