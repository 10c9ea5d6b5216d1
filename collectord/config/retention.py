"""The [retention] tables."""

import os
from collections.abc import Callable
from typing import Any

from collectord.config.table import Table, given
from collectord.retention.policy import KeepBest, KeepEvery, KeepLast, KeepWithin, Policy, Rule

RULE_KEYS = ("keep", "keep_last", "keep_best", "keep_every", "keep_within")
_SWEEP_WIDE = ("keep_best_runs", "max_bytes", "min_free")
RETENTION_KEYS = (*RULE_KEYS, *_SWEEP_WIDE, "pin", "min_age", "trash_for", "verify", "allow", "done")
SHORTHANDS: dict[str, tuple[Rule, ...] | None] = {"all": None, "last": (KeepLast(1),), "none": ()}


def read_policy(table: Table, resolve: Callable[[str], str]) -> Policy:
    rules = _rules(table)
    return Policy(
        rules=rules,
        done_rules=_rules(table.table("done", RULE_KEYS)) if "done" in table.values else rules,
        **given(
            keep_best_runs=table.count("keep_best_runs", least=1),
            max_bytes=table.size("max_bytes"),
            min_free=table.size("min_free"),
            pins=table.texts("pin"),
            pins_from=resolve("."),
            min_age=table.duration("min_age"),
            trash_for=table.duration("trash_for"),
            verify=table.choice("verify", ("structure", "weights")),
            allow=tuple(os.path.realpath(resolve(place)) for place in table.texts("allow")),
        ),
    )


def overridden(shared: Table, own: Table) -> dict[str, Any]:
    """A sweep's own table wins key by key. Pins add up, and `keep` starts the rules afresh."""
    inherited = dict(shared.values)
    dropped: tuple[str, ...] = ()
    if "keep" in own.values:
        dropped = (*RULE_KEYS, "done", *(_SWEEP_WIDE if own.values["keep"] == "all" else ()))
    elif own.values.keys() & set(RULE_KEYS) and inherited.get("keep") != "last":
        dropped = ("keep",)
    for key in dropped:
        inherited.pop(key, None)
    return {**inherited, **own.values, "pin": [*shared.texts("pin"), *own.texts("pin")]}


def _rules(table: Table) -> tuple[Rule, ...] | None:
    shorthand = table.choice("keep", SHORTHANDS)
    amounts: list[tuple[Callable[[Any], Rule], float | None]] = [
        (KeepLast, table.count("keep_last")),
        (KeepBest, table.count("keep_best")),
        (KeepEvery, table.count("keep_every")),
        (KeepWithin, table.duration("keep_within")),
    ]
    rules = tuple(rule(amount) for rule, amount in amounts if amount)
    if shorthand is not None:
        base = SHORTHANDS[shorthand]
        return None if base is None else base + rules
    if not rules and (zero := next((key for key in RULE_KEYS if key in table.values), None)):
        table.refuse(zero, 'is 0, so these rules keep nothing. If you mean that, write keep = "none".')
    return rules or None
