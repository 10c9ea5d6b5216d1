"""The advice on a metric that is a guess: each column that may be the script's, and the save that it would keep."""

from collections.abc import Iterator, Sequence

from collectord.checkpoints.names import numbers_in
from collectord.retention.saves import Save
from collectord.runs.run import Run
from collectord.series.candidates import may_name_a_score
from collectord.series.names import Goal, goal_of, is_loss, is_measurement, measures_in, phase_of, words
from collectord.views.trials import Mend, Trial, Try, as_toml

_MAX_CHOICES = 8


def may_be_held_out_score(name: str) -> bool:
    """Whether a `STREAM.COLUMN` may be what a script chooses its best model by."""
    return bool(phase_of(name)) and may_name_a_score(name.partition(".")[2])


def metric_mends(run: Run, columns: Sequence[str], saves: Sequence[Save], attempt: Try) -> Iterator[Mend]:
    """Checkpoints go by it, so a line can be pasted only if no other column has as good a claim."""
    metric = run.reading.metric
    if not columns or (metric and not metric.guess):
        return
    name = metric.rival or metric.name if metric else next(filter(is_measurement, columns), columns[-1])
    gap = "the metric is a guess" if metric else "name the column to rank by"
    has_series = any(save.role == "numbered" for save in saves)
    others = [other for other in _candidates(columns, saves) if other != name]
    # The script has shown that it does not choose by the guess.
    if any(metric is None or other != metric.name for other in others):
        yield from _choices([name, *others], gap, has_series, attempt)
        return
    is_risky = bool(saves) and not phase_of(name) and not (metric and metric.is_of_a_field)
    if is_risky:
        gap += ". This one may be of the training data, and the best save by it is then not the best model"
    if has_series and (outcome := _outcome(attempt(metric=name))):
        gap += f". {outcome[0].upper()}{outcome[1:]}"
    yield Mend(gap, "sweep", f"{'# ' * is_risky}metric = {as_toml(name)}")
    if goal_of(name) is None:
        gap = 'its name does not say which way is better: "min" or "max"'
        # The wrong way keeps the worst save, and the metric's goal says nothing of its rival's.
        is_risky = bool(saves) or bool(metric and metric.rival)
        yield Mend(gap, "sweep", f'{"# " * is_risky}goal = "{metric.goal if metric else "min"}"')


def _candidates(columns: Sequence[str], saves: Sequence[Save]) -> list[str]:
    """The held-out scores. Where saves are at stake, also those that only they state or that name no data, as FID."""
    held_out = [name for name in columns if may_be_held_out_score(name)]
    numbers = (number for save in saves if save.role == "numbered" for number in numbers_in(save.name))
    stated = [
        label
        for label in dict.fromkeys(number.label for number in numbers if number.meaning == "decimal")
        if is_measurement(label) and not any(words(label) <= words(name) for name in columns)
    ]
    unmarked = [name for name in columns if is_measurement(name) and not is_loss(name) and "train" not in words(name)]
    return list(dict.fromkeys([*stated, *held_out, *(unmarked if saves else ())]))


def _choices(names: Sequence[str], gap: str, has_series: bool, attempt: Try) -> Iterator[Mend]:
    lead = f"{gap}, and the wrong one gives up the best save. Take the # off the one that your script chooses by"
    if more := names[_MAX_CHOICES:]:
        lead += f", which may also be {' or '.join(more[:_MAX_CHOICES])}{' or another' * bool(more[_MAX_CHOICES:])}"
    lead += ". "
    for name in names[:_MAX_CHOICES]:
        for goal in _goals(name):
            outcome = _outcome(attempt(metric=name, goal=goal)) if has_series else ""
            data = "" if phase_of(name) else ", which may be of the training data"
            text = f"By the {'lowest' if (goal or goal_of(name)) == 'min' else 'highest'} {name}{data}"
            setting = f"# metric = {as_toml(name)}" + (f'\n# goal = "{goal}"' if goal else "")
            yield Mend(lead + text + (f", {outcome}" if outcome else ""), "sweep", setting)
            lead = ""


def _goals(name: str) -> tuple[Goal | None, ...]:
    """None where the name says it. Scripts use `psnr_loss` both for the PSNR and for its opposite."""
    is_two_faced = is_loss(name) and any(goal_of(measure) == "max" for measure in measures_in(name))
    return ("min", "max") if is_two_faced or goal_of(name) is None else (None,)


def _outcome(trial: Trial) -> str:
    if best := trial.best:
        return f"`keep_best` would keep {' and '.join(save.name for save in best[:_MAX_CHOICES])}"
    if not trial.numbered:
        return ""
    claim = trial.numbered[-1].score
    if claim.setting:
        return "the saves would need a further setting for their scores: explain the run again once it is set"
    return f"the runs would be ranked, but no save scored: {claim.note}"
