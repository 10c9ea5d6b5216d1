"""Scores that only the saves state, in their names or their own records, as a stream of the run."""

from collectord.checkpoints.assembly import Assembly
from collectord.checkpoints.log import LoggedSeries
from collectord.retention.saves import by_series
from collectord.series.metrics import matching_columns
from collectord.series.names import goal_of, is_held_out, is_measurement, words
from collectord.series.streams import Axis, Position, Stream

STREAM = "checkpoints"
AXIS = Axis("save")

# A save's number, a metric and its value as it is spelled.
Stated = tuple[Position, str, str]


def stated_scores(
    found: Assembly, log: LoggedSeries, wanted: str | None, removed: tuple[Stated, ...]
) -> tuple[Stated, ...]:
    """The scores that the saves of a run with one series state, in order.

    Only for the metric that is asked for, or where the log has no validation. `removed` is from earlier saves.
    """
    all_series = by_series(found.saves)
    if len(all_series) > 1:
        return ()
    is_validated = any(is_held_out(name) and is_measurement(name) for name in map(".".join, log.columns))

    def counts(name: str) -> bool:
        if wanted:
            is_meant = words(name) == words(wanted.removeprefix(STREAM + "."))
            return is_meant and not matching_columns(log.streams, wanted)
        is_logged = any(words(column) == words(name) for _, column in log.columns)
        return is_held_out(name) and not is_validated and not is_logged

    scores = {(number, name): text for number, name, text in removed}
    saves = all_series[0] if all_series else []
    scores |= {(save.number, name): text for save in saves for name, text in found.labels[save.path].scores.items()}
    # Ignite keeps the highest score, so people give it the loss negated, under its usual name.
    negated = {name for (_, name), text in scores.items() if text.startswith("-") and goal_of(name) == "min"}
    scores = {key: text for key, text in scores.items() if key[1] not in negated}
    # Two saves with one number would have one row.
    is_clear = len({save.number for save in saves}) == len(saves) and STREAM not in log.streams
    return tuple((number, name, text) for (number, name), text in sorted(scores.items()) if is_clear and counts(name))


def as_stream(scores: tuple[Stated, ...]) -> Stream:
    """One row for each save's number and one column for each metric, with None where a save states none."""
    numbers = sorted({number for number, _, _ in scores})
    values = {(number, name): float(text) for number, name, text in scores}
    columns = {name: [values.get((number, name)) for number in numbers] for _, name, _ in scores}
    return Stream(AXIS, {**columns, AXIS.column: list(numbers)})
