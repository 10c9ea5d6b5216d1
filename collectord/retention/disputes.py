"""A default metric that another run of the sweep has shown not to be the script's."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from msgspec import structs

from collectord.retention.claims import METRIC_SETTING, ScoreClaim
from collectord.retention.plan import RunSaves
from collectord.runs.run import Run


def disputes(runs: Iterable[Run]) -> dict[Hashable, Run]:
    """By a default metric's meaning, the first run whose script chose its best model by another."""
    found: dict[Hashable, Run] = {}
    for run in runs:
        if (metric := run.reading.metric) and metric.rival:
            found.setdefault(metric.meaning, run)
    return found


def heeding(run_saves: RunSaves, disputed: Mapping[Hashable, Run]) -> RunSaves:
    """The run with such a metric made a guess. Many scripts tell their best only at an end, which it may not reach."""
    run, metric = run_saves.run, run_saves.run.reading.metric
    if not disputed or metric is None or metric.guess or metric.basis in ("setting", "trainer"):
        return run_saves
    if (other := disputed.get(metric.meaning)) is None or other.reading.metric is None:
        return run_saves
    rival = other.reading.metric.rival
    guess = f"in {other.name}, the script's own best model is the best by {rival}; set `metric`"
    saves = [
        structs.replace(save, score=ScoreClaim(False, guess, METRIC_SETTING, save.score.value))
        if save.score.holds
        else save
        for save in run_saves.saves
    ]
    reading = structs.replace(run.reading, metric=structs.replace(metric, guess=guess, rival=rival))
    return replace(run_saves, run=structs.replace(run, reading=reading), saves=saves)
