"""How long a run is meant to train, by the words of its parameters' names."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from collectord.runs.params import literal
from collectord.series.names import word_set
from collectord.series.scans import is_finite
from collectord.series.streams import Position

_UNITS = {
    **dict.fromkeys(word_set("epoch epochs epoches"), "epoch"),
    **dict.fromkeys(word_set("step steps iter iters iteration iterations itr itrs update updates"), "step"),
    **dict.fromkeys(word_set("timestep timesteps"), "step"),
}
# A plan's name is a unit and these words. Any other, as in `warmup_epochs`, makes it the length of something else.
_LIMITS = word_set("max maximum total tot")
_COUNTS = word_set("n no nb num nums number count of")
_TRAINING = word_set("train training")
# These may as well be said of one stage of the run, or of another counter than the one that it logs.
_LOOSE = word_set(
    "end stop last final limit global env environment optim optimizer optimization gradient main fit run "
    "scheduled planned"
)
_FILLERS = _LIMITS | _COUNTS | _TRAINING | _LOOSE
# The sections that are about the run as a whole, and those that have a length of their own.
_WHOLE = _TRAINING | word_set("trainer optim optimization solver runner args run cfg config global")
_PARTS = word_set(
    "scheduler schedulers sched schedule lr warmup warm decay anneal annealing eval evaluation evaluator val valid "
    "validation test testing inference infer predict generate generation sample sampler sampling diffusion noise "
    "callback callbacks hook hooks checkpoint ckpt save log logger logging early stopping ema swa attack adv pgd "
    "profile profiler pretrain pretraining teacher probe linear inner local search tuner prune pruning buffer replay "
    "env environment data dataset loader dataloader augment augmentation loss criterion decoder encoder"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_GLUED = re.compile(rf"(max|total|num|nb|n|train)?({'|'.join(_UNITS)})(max|num)?")


class Plan(NamedTuple):
    """The length that a parameter gives a run. A guess may show a run as done, and never proves it over."""

    length: Position
    key: str
    is_guess: bool


class _Meaning(NamedTuple):
    """What a key may plan. Of two in one unit, the lower is the likelier plan."""

    # `n_steps` is as often the length of a rollout.
    is_only_count: bool
    is_guess: bool
    rank: int
    unit: str


def plans_in(params: Mapping[str, Any]) -> dict[str, Plan]:
    """The likeliest plan in each unit. Of keys that are equally likely the longest counts, which finishes last."""
    found: dict[str, tuple[_Meaning, Position, str]] = {}
    for key, value in params.items():
        if meaning := _meaning(key):
            length = literal(value.strip()) if isinstance(value, str) else value
            if key == "n_epochs" and is_finite(length) and is_finite(more := params.get("n_epochs_decay")) and more > 0:
                # CycleGAN and its kin train on for so many. Under any other name it may as well be a period.
                length += more
            # A small number under a doubtful name is more likely a start or a period.
            if (
                is_finite(length)
                and length > 2 * meaning.is_guess
                and (meaning.unit == "epoch" or length == int(length))
            ):
                rival = (meaning, -(int(length) if meaning.unit == "step" else length), key)
                found[meaning.unit] = min(found.get(meaning.unit, rival), rival)
    return {unit: Plan(-length, key, meaning.is_guess) for unit, (meaning, length, key) in sorted(found.items())[::-1]}


def planned_lengths(params: Mapping[str, Any]) -> dict[str, Position]:
    """The length of the likeliest plan in each unit."""
    return {unit: plan.length for unit, plan in plans_in(params).items()}


@lru_cache(maxsize=1 << 14)
def _meaning(key: str) -> _Meaning | None:
    # W&B's config.yaml has each setting under `value`.
    *sections, name = re.split(r"[./]", key.removesuffix(".value"))
    said = _words(name)
    if said == ["t", "max"]:
        # Reinforcement learning's name for the plan. With a capital it is the period of torch's cosine schedule.
        return _Meaning(False, True, 0, "step") if key == "t_max" else None
    units = [word for word in said if word in _UNITS]
    rest = set(said) - set(units)
    if len(units) != 1 or not rest <= _FILLERS:
        return None
    unit, above = _UNITS[units[0]], [set(_words(section)) for section in sections]
    if any(section & _PARTS for section in above):
        return None
    is_elsewhere = bool(above) and not above[-1] <= _WHOLE
    is_limit = bool(rest & (_LIMITS | _TRAINING))
    is_plural = units[0].endswith("s")
    # A diffusion model has `num_train_timesteps`, and a solver inside a model has `steps` or `max_iter`.
    if units[0].startswith("time") and not rest & _LIMITS:
        return None
    if unit == "step" and (
        (not is_limit and (is_elsewhere or not is_plural)) or any("model" in section for section in above[-1:])
    ):
        return None
    # `epoch` alone is as often where a run starts or stands.
    is_guess = is_elsewhere or bool(rest & _LOOSE) or not (is_plural or rest & (_LIMITS | _COUNTS))
    is_guess |= units[0].startswith("time") and "total" not in rest
    return _Meaning(unit == "step" and not is_limit, is_guess, 0 if rest & _LIMITS else 1, unit)


def _words(name: str) -> list[str]:
    """`maxEpochs`, `MAX_EPOCHS` and `maxepochs` have the same."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        glued = _GLUED.fullmatch(word)
        found += filter(None, glued.groups()) if glued and word not in _UNITS else (word,)
    return found
