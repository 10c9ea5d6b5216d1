"""What a policy promises to keep, worked out from the simulator's truth and never from its files."""

import json
from dataclasses import dataclass, field

from tests.pruning.scripts import Script, maybe


@dataclass
class Policy:
    rules: dict = field(default_factory=dict)
    done: dict | None = None
    max_bytes: int | None = None
    best_runs: int | None = None
    debris: bool = False
    metric: str | None = None

    @classmethod
    def invent(cls, rng, script, runs):
        last, best = {"keep_last": rng.choice((1, 1, 2))}, {"keep_best": rng.choice((1, 1, 2))}
        every = {"keep_every": script.position(2 * script.save_every, script.unit, 1)}
        policy = cls(debris=rng.random() < 0.3, metric=maybe(rng, 0.4, script.metric))
        policy.rules = rng.choice((last, last, last, best, last | best, last | best, last | every, {"keep": "none"}))
        policy.done = maybe(rng, 0.2, {"keep_best": 1}, {"keep_last": 1}, {"keep": "none"})
        if rng.random() < 0.15:
            policy.max_bytes = rng.choice((1, 1, 2000, 5000))
            policy.rules = rng.choice(({}, {}, policy.rules))
        if runs > 1:
            policy.best_runs = rng.randint(1, runs - 1)
            policy.rules = rng.choice(({}, policy.rules))
        return policy

    def settings(self):
        budget = self.max_bytes and f"{self.max_bytes}B"
        tables = {
            "sweep": {"path": "sweep", "metric": self.metric},
            "slurm": {"enabled": False},
            "retention": {"min_age": "0s", **self.rules, "max_bytes": budget, "keep_best_runs": self.best_runs},
            **({"retention.done": self.done} if self.done else {}),
        }
        return "".join(
            f"[{name}]\n"
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items() if value is not None)
            for name, table in tables.items()
        )


@dataclass
class Oracle:
    policy: Policy
    script: Script
    trainers: list

    def needed_files(self, present):
        """Each file that must stay, with the reason."""
        records = (".log", ".jsonl", ".csv", "args.yaml", "config.json")
        needed = {path: "a log or a config" for path in present if path.endswith(records)}
        for trainer in self.trainers:
            if trainer.pointed and not all(model.is_over for model in trainer.models):
                needed[trainer.folder + self.script.pointer_name] = "the pointer"
            needed |= dict.fromkeys(trainer.decoys & trainer.disk.sound, "in no series")
            if not self._may_lose(trainer):
                needed |= dict.fromkeys(trainer.own & trainer.disk.sound, "the script's best or final file")
            for model in trainer.models:
                for save, reason in self._needed_saves(trainer, model).items():
                    needed |= dict.fromkeys(save.files, reason)
        return needed

    def _may_lose(self, trainer):
        """To keep_best_runs, which is never set for a folder of several models."""
        better = sum(other.level < trainer.level and other.models[0].has_reached_end for other in self.trainers)
        return self.policy.best_runs and trainer.models[0].is_over and better >= self.policy.best_runs

    def _needed_saves(self, trainer, model):
        if self._may_lose(trainer):
            return {}
        policy, whole = self.policy, trainer.whole(model)
        # A score that is only in a name, or from an abandoned attempt, may win a place, and has no claim to one.
        is_named = "{val" in (self.script.score or "")
        scored = sorted((save for save in whole if is_named or save.tick in model.logged), key=lambda save: save.loss)
        ranked = [save if save.tick in model.evaluated else None for save in scored]
        best = ranked[:1]
        if trainer.awaited in whole and all(trainer.awaited.loss <= save.loss for save in scored):
            best.append(trainer.awaited)
        needed = self._kept_by(policy.rules, whole, ranked, best)
        if model.is_over and policy.done:
            # The end may not be provable, so either set of rules may apply.
            strict = self._kept_by(policy.done, whole, ranked, best)
            needed = {save: reason for save, reason in needed.items() if save in strict}
        if policy.max_bytes:
            needed = {save: "the best, under a budget" for save in best if save in needed} | {
                save: "the newest, under a budget" for save in whole[-1:] if save in needed
            }
        if not model.is_over:
            needed |= {save: "named by the pointer" for save in whole if save is trainer.pointed}
            needed |= {save: "being written" for save in model.saves.values() if save is trainer.writing}
            needed |= dict.fromkeys(whole[-1:], "the resume point")
        return needed

    def _kept_by(self, rules, whole, ranked, best):
        kept = {} if rules else dict.fromkeys(whole, "no rule removes it")
        script = self.script
        # Where names and log count differently, either number could be the one that keep_every means.
        if "keep_every" in rules and script.name_base == script.log_base and not script.counts_saves:
            kept |= {save: "keep_every" for save in whole if save.number and save.number % rules["keep_every"] == 0}
        if "keep_last" in rules:
            kept |= dict.fromkeys(whole[-rules["keep_last"] :], "keep_last")
        if "keep_best" in rules:
            kept |= dict.fromkeys(filter(None, ranked[: rules["keep_best"]] + best), "keep_best")
        return kept

    def spared(self):
        """How many whole saves are left that nothing asks for."""
        if self.policy.max_bytes and self.policy.max_bytes > 1:
            return 0  # The budget may be met.
        return sum(
            len(set(trainer.whole(model)) - self._needed_saves(trainer, model).keys())
            for trainer in self.trainers
            for model in trainer.models
        )
