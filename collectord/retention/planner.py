"""From runs, a policy and the time to one verdict, with reasons, for each save."""

from collections.abc import Sequence
from itertools import chain

from collectord.retention import guards
from collectord.retention.archived import below_both_cuts
from collectord.retention.budgets import apply_budgets, has_budget
from collectord.retention.disputes import disputes, heeding
from collectord.retention.plan import Action, Plan, PlanContext, RunSaves, SaveVerdict
from collectord.retention.policy import KeepBest, KeepEvery, KeepWithin, Policy, Rule, newest, ranked, undisplaced
from collectord.retention.reliance import covering_is_transitive
from collectord.retention.saves import Save, by_series
from collectord.text.paths import lineage


def plan_retention(
    saves_by_run: Sequence[RunSaves], policy: Policy, context: PlanContext, debris: bool = False
) -> Plan:
    """Every save gets one verdict. None is a removal unless the claims that it needs hold."""
    saves_by_run = sorted(saves_by_run, key=lambda run_saves: run_saves.run.name)
    disputed = disputes(run_saves.run for run_saves in saves_by_run)
    saves_by_run = [heeding(run_saves, disputed) for run_saves in saves_by_run]
    plan = Plan([])
    plan.notes += sorted({m.warning for run_saves in saves_by_run if (m := run_saves.run.reading.metric) and m.warning})
    cut, notes = below_both_cuts(saves_by_run, policy)
    plan.notes += notes
    protections = guards.Protections(saves_by_run, policy, context)
    for run_saves in saves_by_run:
        run = _RunPlan(run_saves, policy, context.now, cut.get(run_saves.run.name))
        run.apply_rules()
        run.apply_guards()
        if debris:
            run.clear_debris()
        for verdict in run.verdicts.values():
            for reason in protections.in_save(run_saves, verdict.save):
                verdict.guard(reason)
        if has_budget(policy, context):
            run.mark_spare()
        plan.verdicts += run.verdicts.values()
    guards.guard_link_targets(plan.verdicts, context)
    plan.purges = [
        (item, "its time in the trash is over")
        for item in context.trash
        if item.since + policy.trash_for <= context.now
    ]
    apply_budgets(plan, policy, context)
    plan.used_pins = protections.used_pins
    plan.expires = _expiry(saves_by_run, policy, context)
    return plan


class _RunPlan:
    """The verdicts on one run's saves, as the steps of a plan leave them."""

    def __init__(self, run_saves: RunSaves, policy: Policy, now: float, cut: str | None) -> None:
        self._run_saves, self._policy, self._now, self._cut = run_saves, policy, now, cut
        self._reading = run_saves.run.reading
        self._removal: Action = "trash" if policy.trash_for else "delete"
        listed = sorted(run_saves.saves, key=lambda s: (s.role != "numbered", s.series.key, s.number, s.path))
        self.verdicts = {save.path: SaveVerdict(run_saves, save) for save in listed}
        self._series = by_series([s for s in listed if not s.is_link and not guards.unfitness(s, policy, now)])

    @property
    def _rules(self) -> tuple[Rule, ...] | None:
        """A run that looks done without proof keeps what either set of rules would."""
        usual, done = self._policy.rules, self._policy.done_rules
        if self._run_saves.over.holds:
            return done
        if self._run_saves.run.state != "done":
            return usual
        return None if usual is None or done is None else tuple(dict.fromkeys(usual + done))

    def apply_rules(self) -> None:
        if self._cut:
            for verdict in self.verdicts.values():
                verdict.action, verdict.reasons = self._removal, [self._cut]
            return
        rules = self._rules
        for series in self._series:
            for rule in rules or ():
                period = rule.period if isinstance(rule, KeepEvery) and covering_is_transitive(series) else None
                for save, reason in rule.keeps(series, self._reading, self._now):
                    self.verdicts[save.path].reasons.append(reason)
                    self.verdicts[save.path].rely_on(period)
            for verdict in (self.verdicts[save.path] for save in series):
                if rules is None:
                    verdict.reasons.append("no rule removes it")
                elif not verdict.reasons:
                    verdict.action, verdict.is_surplus = self._removal, True
                    verdict.reasons = ["left by an abandoned attempt" if verdict.save.abandoned else "no rule keeps it"]

    def apply_guards(self) -> None:
        run_saves = self._run_saves
        # Under rules that keep anything, what they keep of a diverged run may be worthless.
        is_given_up = run_saves.run.retired and run_saves.over.holds and (self._cut or self._rules == ())
        for save, reason in chain(
            guards.resume_points(run_saves, self._series),
            () if is_given_up else guards.before_divergence(run_saves, self._series),
        ):
            self.verdicts[save.path].guard(reason)
            self.verdicts[save.path].rely_on()
        by_score = not self._cut and any(isinstance(rule, KeepBest) for rule in self._rules or ())
        for verdict in self.verdicts.values():
            save = verdict.save
            if unfit := guards.unfitness(save, self._policy, self._now):
                verdict.guard(unfit)
            for pointer in save.pointers:
                if not (self._cut and pointer.is_trainers):
                    verdict.guard(pointer.reason)
            if self._cut and save.role == "other":
                if not self._is_export(save):
                    verdict.guard(f"in no known series: {save.series.note}; `exports` could name it")
            elif not save.series.holds:
                verdict.guard(f"in no known series: {save.series.note}")
            elif save.role == "trainer" and not self._cut:
                verdict.guard("the trainer reads it back")
            elif save.is_link and not self._cut:
                verdict.guard("it is a link")
            elif save.role == "numbered" and by_score and not save.score.holds:
                verdict.guard(f"no sure score: {save.score.note}")

    def _is_export(self, save: Save) -> bool:
        """By the user's word, which stands in for the claim Series."""
        folder = self._run_saves.folder
        inside = [part.path.removeprefix(f"{folder}/" if folder else "") for part in save.parts]
        is_named = guards.pin_matcher(self._policy.exports)
        return bool(self._policy.exports) and all(any(map(is_named, lineage(path))) for path in inside)

    def clear_debris(self) -> None:
        for verdict in self.verdicts.values():
            save = verdict.save
            if not save.is_broken or save.role == "other" or save.is_link:
                continue
            if objection := self._objection_to_clearing(save):
                verdict.guard(objection)
            else:
                verdict.action, verdict.guarded, verdict.reasons = self._removal, False, [f"debris: {save.whole.note}"]

    def _objection_to_clearing(self, save: Save) -> str | None:
        if not self._run_saves.run.has_surely_ended:
            return "its run has not ended"
        if self._now - save.mtime < self._policy.min_age:
            return "younger than min_age"
        if save.pointers:
            return save.pointers[0].reason
        if save.role == "temporary" or all(part.finding.health == "broken" for part in save.parts):
            return None
        # A marker that no save has may be one that this trainer never writes.
        siblings = (other for other in self._run_saves.saves if other.series.key == save.series.key)
        if not any(other.whole.holds and other.covers(save) for other in siblings):
            return "some of it may load, and no whole save covers it"
        best = ranked(self._run_saves.saves, self._reading)[:1]
        return "some of it may load, and it has the best score" if best and best[0] is save else None

    def mark_spare(self) -> None:
        """Give a worth to what a budget may take. It stops at each series' newest and best."""
        for series in self._series:
            by_score = [] if self._reading.is_unscorable else ranked(series, self._reading)
            floor = {save.path for save, _ in chain(newest(series, 1, ""), undisplaced(by_score, 1, ""))}
            places = {save.path: place for place, save in enumerate(by_score)}
            for save in series:
                verdict = self.verdicts[save.path]
                if save.path in floor:
                    verdict.relied_on, verdict.periods = verdict.action == "keep", ()
                elif save.score.holds or self._reading.is_unscorable:
                    verdict.worth = verdict.relied_on, -places.get(save.path, len(series)), save.written
                elif verdict.action == "keep" and not verdict.guarded:
                    verdict.reasons.append(f"no budget takes it, as it may be the best: {save.score.note}")


def _expiry(saves_by_run: Sequence[RunSaves], policy: Policy, context: PlanContext) -> float | None:
    rules = (*(policy.rules or ()), *(policy.done_rules or ()))
    ages = {policy.min_age, *(rule.seconds for rule in rules if isinstance(rule, KeepWithin))}
    times = [save.mtime + age for run_saves in saves_by_run for save in run_saves.saves for age in ages]
    times += [item.since + policy.trash_for for item in context.trash]
    return min((time for time in times if time > context.now), default=None)
