"""Whether a default metric is so plainly the run's score that checkpoints may be removed by it."""

import re
from collections.abc import Mapping, Sequence

from collectord.series.candidates import (
    AVERAGED,
    PLAIN_WORDS,
    Column,
    has_repeats,
    is_gleaned,
    is_training_among_held_out,
    may_be_a_score,
    unknown_scores,
)
from collectord.series.names import (
    BRACKETED,
    goal_of,
    is_common_measurement,
    is_held_out,
    is_loss,
    is_main_loss,
    is_measurement,
    measures_in,
    phase_of,
    terms,
    word_set,
    words,
)
from collectord.series.scans import first_floats, is_finite, last_finite_row
from collectord.series.streams import Position, Streams

# These terms of a loss may rise as a model gets better, and so may its adversary's.
_PENALTIES = word_set(
    "kl kld mmd reg regularization aux penalty wd decay entropy adv commit d dis disc discriminator critic"
)
# With one of these, a value is not that of the model as it is now, on all the data.
_NOT_ITS_OWN = word_set(
    "drop gap diff difference delta gain change prev previous last batch running smooth smoothed local teacher "
    "lowest highest min max minimum maximum initial baseline"
)
# A generative model's loss says little of its samples.
_OF_SAMPLES = word_set("fid kid sfid fvd kvd fad fdd cmmd inceptionscore")
_OF_THE_WHOLE = PLAIN_WORDS | AVERAGED | {"instance", "overall", "top"}


def is_sure(streams: Streams, columns: Sequence[Column], pair: Column, qualifier: str = "") -> bool:
    """Whether it is the run's one validation loss, or its one held-out measure of a common kind.

    `qualifier` is a word that its lines have before it, and that its name has left out.
    """
    name, spoken = ".".join(pair), f"{qualifier}_{pair[1]}" if qualifier else pair[1]
    if not is_held_out(name) or not is_common_measurement(name) or has_repeats(streams, pair):
        return False
    if is_training_among_held_out(pair) or _may_be_something_else(spoken) or _has_doubtful_rows(streams, pair):
        return False
    others = [other for other in columns if other != pair]
    if _has_a_doubtful_rival(streams, others, (pair[0], spoken)) or (pair[0], f"{pair[1]}[{BRACKETED}]") in others:
        return False
    if any(measures_in(other[1]) & _OF_SAMPLES - measures_in(name) and is_measurement(other[1]) for other in others):
        return False
    own = plainness(streams, pair)
    rivals = (other for other in others if is_common_measurement(".".join(other)) and not is_gleaned(streams, other))
    return all(own < plainness(streams, other) for other in rivals)


def scripts_rival(
    streams: Streams, columns: Sequence[Column], pair: Column, best_at: Mapping[str, Position]
) -> Column | None:
    """A held-out measure that is best where the script found its best model, if this one is not."""

    def peaks_there(column: Column) -> bool:
        stream, goal = streams[column[0]], goal_of(column[1])
        at, points = best_at.get(stream.axis.unit), stream.points(column[1])
        best = points.best(goal) if goal and at is not None else None
        return best is not None and at is not None and best[0] == at

    rivals = (other for other in columns if other != pair and is_held_out(".".join(other)))
    return next(filter(peaks_there, rivals), None) if best_at and not peaks_there(pair) else None


def plainness(streams: Streams, pair: Column) -> tuple[bool, ...]:
    """Sorts the validation loss first. Columns that it does not tell apart have an equal claim."""
    name = ".".join(pair)
    found = words(name)
    return (
        not is_held_out(name),
        "val" not in found,
        is_held_out(name) and has_repeats(streams, pair),
        not is_main_loss(name),
        "ppl" in found,
        "step" in found,
        "5" in found,
    )


def further_words(name: str) -> frozenset[str]:
    """Those that make it the name of one term, class, model or dataset."""
    return frozenset(word for word in terms(name) - _OF_THE_WHOLE - measures_in(name) if not word.isdigit())


def is_penalty(name: str) -> bool:
    """The `d` of `3d_loss` is no discriminator."""
    return bool(terms(re.sub(r"\d[dD]", "", name)) & _PENALTIES)


def _may_be_something_else(name: str) -> bool:
    """A difference, a penalty, or a `psnr_loss`, which scripts use both for the PSNR and for its opposite."""
    found = terms(name)
    is_two_faced = any(goal_of(measure) == "max" for measure in measures_in(name))
    return bool(found & _NOT_ITS_OWN) or (
        is_loss(name) and (is_two_faced or (is_penalty(name) and "cross" not in found))
    )


def _has_doubtful_rows(streams: Streams, pair: Column) -> bool:
    """Whether they were gleaned, or may be one batch's, or are a 0 that stands for no value."""
    stream = streams[pair[0]]
    cells, inner = stream.columns[pair[1]], stream.axis.inner
    if is_gleaned(streams, pair):
        return True
    if (row := last_finite_row(cells)) is None:
        return False
    batch = stream.columns[inner][row] if inner and is_held_out(pair[0]) else None
    if inner and is_finite(batch) and (batch <= 1 or inner.lower().startswith("batch")):
        return True
    return cells[row] == 0 and not any(first_floats(cells, 1)) and goal_of(pair[1]) == "min"


def _has_a_doubtful_rival(streams: Streams, others: Sequence[Column], pair: Column) -> bool:
    """A column that is too doubtful to be the metric may still be the validation, the whole loss or the real model."""
    name, is_partial = ".".join(pair), bool(further_words(pair[1]))
    is_a_test = phase_of(name) == "test"
    if is_main_loss(pair[1]) and not is_a_test:
        return False
    scores = unknown_scores(streams, others)
    if is_a_test and any(words(other[1]) & {"cv", "holdout"} for other in others):
        return True
    if is_a_test and any(phase_of(".".join(other)) == "val" for other in scores):
        return True
    if not is_main_loss(pair[1]) and any(not is_measurement(".".join(other)) for other in scores):
        return True
    return is_partial and any(_may_be_its_like(streams, other, pair) for other in others)


def _may_be_its_like(streams: Streams, other: Column, pair: Column) -> bool:
    """The same measure of another model or dataset, or a value of an unknown name in the same stream."""
    if "train" in words(".".join(other)) or is_main_loss(other[1]):
        return False
    if is_measurement(other[1]):
        return measures_in(other[1]) == measures_in(".".join(pair))
    return other[0] == pair[0] and may_be_a_score(streams, other)
