"""Retention: from runs, a policy and the time to one verdict, with reasons, for each checkpoint."""

from collections.abc import Sequence
from itertools import chain

from collectord.core.metrics import badness
from collectord.core.runs import Checkpoint
from collectord.retention import guards
from collectord.retention.budgets import apply_budgets
from collectord.retention.plan import Action, Holding, Plan, Surroundings, Verdict
from collectord.retention.policy import KeepBest, KeepWithin, Policy, Rule, newest, ranked, score_doubt


def plan_retention(holdings: Sequence[Holding], policy: Policy, world: Surroundings, debris: bool = False) -> Plan:
    holdings = sorted(holdings, key=lambda holding: holding.run.name)
    plan = Plan([])
    cut = _below_the_cut(holdings, policy, plan)
    claims = guards.Claims(holdings, policy, world)
    removal: Action = "trash" if policy.trash_for else "delete"
    spare: list[tuple[tuple[float, ...], Verdict]] = []
    for holding in holdings:
        verdicts = {c.path: Verdict(holding, c) for c in sorted(holding.checkpoints, key=_listing_order)}
        families = _families(holding, policy, world.now)
        _apply_rules(holding, verdicts, families, policy, world.now, removal, cut.get(holding.run.name))
        _apply_guards(holding, verdicts, families, policy, world.now, holding.run.name in cut)
        if debris:
            _clear_debris(holding, verdicts, policy, world.now, removal)
        for verdict in verdicts.values():
            for reason in claims.on(holding, verdict.checkpoint):
                verdict.guard(reason)
        if policy.max_bytes is not None or policy.min_free is not None:
            spare += _spare(holding, verdicts, families)
        plan.verdicts += verdicts.values()
    guards.guard_link_targets(plan.verdicts, world)
    plan.purges = [
        (item, "its time in the trash is over") for item in world.trash if item.since + policy.trash_for <= world.now
    ]
    spare.sort(key=lambda pair: (pair[0], pair[1].checkpoint.path))
    apply_budgets(plan, [verdict for _, verdict in spare if not verdict.guarded], policy, world)
    plan.expires = _expiry(holdings, policy, world)
    return plan


def _listing_order(checkpoint: Checkpoint) -> tuple[bool, str, float, str]:
    return checkpoint.role != "numbered", checkpoint.family, checkpoint.number, checkpoint.path


def _families(holding: Holding, policy: Policy, now: float) -> list[list[Checkpoint]]:
    """The checkpoints that can fill a keep slot."""
    families: dict[str, list[Checkpoint]] = {}
    for checkpoint in holding.checkpoints:
        if checkpoint.role == "numbered" and not checkpoint.is_link and not guards.unfitness(checkpoint, policy, now):
            families.setdefault(checkpoint.family, []).append(checkpoint)
    return list(families.values())


def _below_the_cut(holdings: Sequence[Holding], policy: Policy, plan: Plan) -> dict[str, str]:
    """The done runs outside the sweep's best, each with the reason. A tie at the cut keeps both."""
    if policy.keep_best_runs is None:
        return {}
    entrants = [
        (run.name, metric, best.value)
        for run in (holding.run for holding in holdings)
        if run.settled and not run.reading.unreadable and (metric := run.reading.metric) and (best := run.reading.best)
    ]
    metrics = {metric for _, metric, _ in entrants}
    doubts = sorted({metric.guess for metric in metrics if metric.guess})
    if len(metrics) > 1:
        doubts.append("the runs have different metrics; set `metric`")
    if doubts:
        plan.notes.append(f"keep_best_runs removes nothing: {doubts[0]}")
    if doubts or len(entrants) <= policy.keep_best_runs:
        return {}
    scores = {name: badness(value, metric.goal) for name, metric, value in entrants}
    worst_kept = sorted(scores.values())[policy.keep_best_runs - 1]
    return {
        name: f"its run is outside the best {policy.keep_best_runs}" for name in scores if scores[name] > worst_kept
    }


def _rules_for(holding: Holding, policy: Policy) -> tuple[Rule, ...] | None:
    return policy.done_rules if holding.run.settled else policy.rules


def _apply_rules(
    holding: Holding,
    verdicts: dict[str, Verdict],
    families: list[list[Checkpoint]],
    policy: Policy,
    now: float,
    removal: Action,
    cut: str | None,
) -> None:
    if cut:
        for verdict in verdicts.values():
            verdict.action, verdict.reasons = removal, [cut]
        return
    rules, reading = _rules_for(holding, policy), holding.run.reading
    for family in families:
        for rule in rules or ():
            for checkpoint, reason in rule.keeps(family, reading, now):
                verdicts[checkpoint.path].reasons.append(reason)
                verdicts[checkpoint.path].relied_on = True
        for verdict in (verdicts[checkpoint.path] for checkpoint in family):
            if rules is None:
                verdict.reasons.append("no rule removes it")
            elif not verdict.reasons:
                verdict.action = removal
                verdict.reasons = [
                    "left by an abandoned attempt" if verdict.checkpoint.abandoned else "no rule keeps it"
                ]


def _apply_guards(
    holding: Holding,
    verdicts: dict[str, Verdict],
    families: list[list[Checkpoint]],
    policy: Policy,
    now: float,
    cut: bool,
) -> None:
    for checkpoint, reason in chain(
        guards.resume_points(holding, families), guards.before_divergence(holding, families)
    ):
        verdicts[checkpoint.path].guard(reason)
        verdicts[checkpoint.path].relied_on = True
    by_score = not cut and any(isinstance(rule, KeepBest) for rule in _rules_for(holding, policy) or ())
    for verdict in verdicts.values():
        checkpoint = verdict.checkpoint
        if unfit := guards.unfitness(checkpoint, policy, now):
            verdict.guard(unfit)
        if checkpoint.role == "other":
            verdict.guard("its name is not in the run's checkpoint family")
        elif (checkpoint.role == "trainer" or checkpoint.read_back) and not cut:
            verdict.guard("the trainer reads it back")
        elif checkpoint.is_link and not cut:
            verdict.guard("it is a link")
        elif checkpoint.role == "numbered" and by_score and (doubt := score_doubt(checkpoint, holding.run.reading)):
            verdict.guard(f"no sure score: {doubt}")


def _clear_debris(holding: Holding, verdicts: dict[str, Verdict], policy: Policy, now: float, removal: Action) -> None:
    for verdict in verdicts.values():
        checkpoint = verdict.checkpoint
        is_broken = checkpoint.health == "broken" and checkpoint.role != "other" and not checkpoint.is_link
        if is_broken or checkpoint.role == "temporary":
            if not holding.run.ended:
                verdict.guard("its run has not ended")
            elif now - checkpoint.mtime >= policy.min_age:
                verdict.action, verdict.guarded = removal, False
                verdict.reasons = [f"debris: {checkpoint.flaw or 'a temporary file'}"]
            else:
                verdict.guard("younger than min_age")


def _spare(
    holding: Holding, verdicts: dict[str, Verdict], families: list[list[Checkpoint]]
) -> list[tuple[tuple[float, ...], Verdict]]:
    """What a budget may take from a run, each with its worth. It stops at the newest and the best."""
    reading = holding.run.reading
    spare: list[tuple[tuple[float, ...], Verdict]] = []
    for family in families:
        by_score = ranked(family, reading)
        floor = {checkpoint.path for checkpoint, _ in newest(family)} | {c.path for c in by_score[:1]}
        places = {checkpoint.path: place for place, checkpoint in enumerate(by_score)}
        for checkpoint in family:
            verdict = verdicts[checkpoint.path]
            if checkpoint.path in floor:
                verdict.relied_on = verdict.action == "keep"
            elif doubt := score_doubt(checkpoint, reading):
                if verdict.action == "keep" and not verdict.guarded:
                    verdict.reasons.append(f"no budget takes it, as it may be the best: {doubt}")
            else:
                worth = (verdict.relied_on, -places.get(checkpoint.path, len(family)), checkpoint.mtime)
                spare.append((worth, verdict))
    return spare


def _expiry(holdings: Sequence[Holding], policy: Policy, world: Surroundings) -> float | None:
    rules = (*(policy.rules or ()), *(policy.done_rules or ()))
    ages = {policy.min_age, *(rule.seconds for rule in rules if isinstance(rule, KeepWithin))}
    times = [checkpoint.mtime + age for holding in holdings for checkpoint in holding.checkpoints for age in ages]
    times += [item.since + policy.trash_for for item in world.trash]
    return min((time for time in times if time > world.now), default=None)
