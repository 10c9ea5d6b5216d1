"""The metric of a run for which neither the settings nor the trainer names one."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from collectord.series.candidates import (
    ABOUT_WORDS,
    PLAIN_WORDS,
    Column,
    candidates_among,
    has_repeats,
    is_gleaned,
    is_one_batch,
    is_training_among_held_out,
    place_of_a_set,
    precedes,
)
from collectord.series.names import (
    BRACKETED,
    goal_of,
    hint_in,
    is_bookkeeping,
    is_common_measurement,
    is_described,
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
from collectord.series.research_fields import FieldName, ranked_by_field
from collectord.series.scans import first_floats, is_finite, last_finite_row
from collectord.series.streams import Streams, unit_of

DefaultBasis = Literal[FieldName, "held out", "announced", "training", "one batch", "hint", "only series"]
_NO_SCORE = ABOUT_WORDS | word_set(
    "best min max std var weight scale lr epoch step steps norm ratio rate per tokens pixels points"
)
# Scripts seldom compute these on their training data.
_OF_AN_EVALUATION = word_set("f1 auc auroc aupr auprc rocauc mcc spearman pearson hitrate")
_PHASES = word_set("val valid validation eval dev test")
_MARKED = re.compile("V(?:Acc|F1|AUC|Dice|IoU)")
# These terms of a loss may rise as a model gets better, and so may its adversary's.
_PENALTIES = word_set(
    "kl kld mmd reg regularization aux penalty wd decay entropy adv commit d dis disc discriminator critic"
)
# With one of these, a value is not that of the model as it is now, on all the data.
_NOT_ITS_OWN = word_set(
    "drop gap diff difference delta gain change prev previous last batch running smooth smoothed local teacher"
)
_AVERAGED = word_set("avg average mean running smooth smoothed ema")


class Default(NamedTuple):
    """The likeliest metric, and why."""

    column: Column
    basis: DefaultBasis
    # Whether checkpoints may be removed by it.
    is_sure: bool

    @property
    def is_of_a_field(self) -> bool:
        """Whether it is what the run's field ranks by."""
        return self.basis in get_args(FieldName)


def default_metric(streams: Streams, columns: Sequence[Column], announced: str = "") -> Default | None:
    """What the run's field ranks by, else its validation loss, else the likeliest of `columns` that is a measure.

    It is sure only where it is also the run's one validation loss, or its one validation measure of a common kind. So
    a field's measure beside a validation loss is a guess: either may be the one whose best save is wanted.
    `announced` is the measure whose best values the script tells of.
    """
    measured = [pair for pair in columns if is_measurement(".".join(pair))]
    # `step 4 val 7.02` says of which data, and not what.
    unnamed = [pair for pair in columns if pair[1].lower() in _PHASES and pair not in measured]
    if unnamed and not any(phase_of(".".join(pair)) for pair in measured):
        if (training := (unnamed[0][0], "train")) in columns and precedes(streams, unnamed, [training]):
            return Default(training, "training", False)
        return Default(min(unnamed, key=lambda pair: (phase_of(pair[1]) != "val", pair)), "held out", False)
    if not any(phase_of(".".join(pair)) for pair in measured) and (unknown := _unknown_scores(streams, columns)):
        return Default(min(unknown, key=lambda pair: phase_of(".".join(pair)) != "val"), "held out", False)
    # Beside a known measure these are often times or counts.
    measured = measured or [
        pair for pair in columns if words(pair[1]) - PLAIN_WORDS == {"cost"} or pair[1].lower() == "total"
    ]
    if not measured:
        return _by_a_hint(streams, columns)
    candidates = candidates_among(streams, measured)
    by_field = ranked_by_field(streams, columns, candidates)
    chosen = Default(*by_field, False) if by_field else _in_general(streams, candidates)
    announced = announced or next((name for _, name in columns if "best" in terms(name) and measures_in(name)), "")
    if chosen.basis in ("training", "one batch") and announced:
        told = [pair for pair in candidates if measures_in(pair[1]) == measures_in(announced)]
        if told and measures_in(chosen.column[1]) != measures_in(announced):
            return Default(_in_general(streams, told).column, "announced", False)
    name = ".".join(chosen.column)
    if not is_held_out(name) or not is_common_measurement(name) or has_repeats(streams, chosen.column):
        return chosen
    if is_training_among_held_out(chosen.column) or _is_doubtful(streams, chosen.column):
        return chosen
    if _has_a_doubtful_rival(streams, columns, chosen.column):
        return chosen
    own = _plainness(streams, chosen.column)
    rivals = (pair for pair in measured if pair != chosen.column and is_common_measurement(".".join(pair)))
    return chosen._replace(is_sure=all(own < _plainness(streams, p) for p in rivals if not is_gleaned(streams, p)))


def _is_doubtful(streams: Streams, pair: Column) -> bool:
    """Whether it may be one batch's value, one term of the loss, a difference, or a 0 that stands for no value."""
    stream, found = streams[pair[0]], terms(pair[1])
    cells, inner = stream.columns[pair[1]], stream.axis.inner
    if (
        is_gleaned(streams, pair)
        or found & _NOT_ITS_OWN
        or (is_loss(pair[1]) and _is_penalty(pair[1]) and "cross" not in found)
    ):
        return True
    if (row := last_finite_row(cells)) is None:
        return False
    batch = stream.columns[inner][row] if inner and is_held_out(pair[0]) else None
    if inner and is_finite(batch) and (batch <= 1 or inner.lower().startswith("batch")):
        return True
    return cells[row] == 0 and not any(first_floats(cells, 1)) and goal_of(pair[1]) == "min"


def _has_a_doubtful_rival(streams: Streams, columns: Sequence[Column], pair: Column) -> bool:
    """A column that is too doubtful to be the metric may still be the validation, the mean or the whole loss."""
    name = ".".join(pair)
    is_a_test = phase_of(name) == "test"
    is_a_term = is_loss(pair[1]) and _detail(name)[1] > 0 and not is_main_loss(pair[1])
    others = [other for other in _unknown_scores(streams, columns) if other != pair] if is_a_test or is_a_term else []
    validated = (phase_of(".".join(other)) == "val" for other in others)
    if is_a_test and (any(validated) or any(words(other[1]) & {"cv", "holdout"} for other in columns)):
        return True
    has_a_whole = is_a_term and any(not is_measurement(other[1]) for other in others)
    return has_a_whole or f"{pair[1]}[{BRACKETED}]" in streams[pair[0]].columns


def _is_penalty(name: str) -> bool:
    """The `d` of `3d_loss` is no discriminator."""
    return bool(terms(re.sub(r"\d[dD]", "", name)) & _PENALTIES)


def _by_a_hint(streams: Streams, columns: Sequence[Column]) -> Default | None:
    """With no known measure: a column whose name suggests one, or else the only one that behaves as one does."""
    moving = [
        pair
        for pair in columns
        if not is_bookkeeping(pair[1]) and not terms(pair[1]) & (_NO_SCORE - {"epoch"}) and unit_of(pair[1]) != "epoch"
        if _moves(streams, pair)
    ]
    hinted = {pair: hint for pair in moving if (hint := hint_in(pair[1]))}
    if hinted:
        return Default(min(hinted, key=lambda pair: (not phase_of(".".join(pair)), hinted[pair], pair)), "hint", False)
    return Default(moving[0], "only series", False) if len(moving) == 1 else None


def _unknown_scores(streams: Streams, columns: Sequence[Column]) -> list[Column]:
    """The held-out columns that behave as a measure does, whatever they are called: they move, and count nothing."""
    named = [pair for pair in columns if phase_of(".".join(pair)) or _MARKED.fullmatch(pair[1])]
    return [
        pair
        for pair in named
        if not is_bookkeeping(pair[1]) and not terms(pair[1]) & _NO_SCORE and _moves(streams, pair)
    ]


def _moves(streams: Streams, pair: Column) -> bool:
    """Whether its first values have fractions, and differ."""
    return len({value for value in first_floats(streams[pair[0]].columns[pair[1]], 3) if value % 1}) > 1


def _detail(name: str) -> tuple[int, int]:
    """Sorts a measure of the whole before that of a part, and BLEU over 4-grams before that over fewer."""
    found = terms(name)
    is_partial = "bleu" in found and bool(found & {"1", "2", "3"})
    others = found - PLAIN_WORDS - _AVERAGED - measures_in(name) - {"instance", "overall", "top"}
    return is_partial, sum(not word.isdigit() for word in others)


def _plainness(streams: Streams, pair: Column) -> tuple[bool, ...]:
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


def _in_general(streams: Streams, candidates: list[Column]) -> Default:
    with_losses = {stream for stream, name in candidates if is_loss(name)}

    def held_out_order(pair: Column) -> tuple[object, ...]:
        name = ".".join(pair)
        is_plain = is_held_out(name) and is_common_measurement(name)
        among_equals = goal_of(name) is None, place_of_a_set(name), "ema" in words(name)
        is_inferred = streams[pair[0]].axis.is_last_resort
        return not is_plain, is_inferred, _plainness(streams, pair), among_equals, _detail(name), pair

    def training_order(pair: Column) -> tuple[object, ...]:
        name = ".".join(pair)
        is_rare, is_raw = not is_common_measurement(name), not terms(name) & _AVERAGED
        of_one_batch, is_inferred = is_one_batch(streams, pair), streams[pair[0]].axis.is_last_resort
        is_apart = bool(with_losses) and pair[0] not in with_losses and not is_gleaned(streams, pair)
        is_scored = not of_one_batch and "train" not in words(name) and (is_apart or terms(name) & _OF_AN_EVALUATION)
        kind = place_of_a_set(name), not is_scored, of_one_batch, is_inferred, is_rare, is_described(pair[1])
        among_equals = _is_penalty(name), is_raw, _detail(name)[0], bool(streams[pair[0]].axis.inner)
        return *kind, _plainness(streams, pair), among_equals, pair

    if held_out := [pair for pair in candidates if phase_of(".".join(pair)) or is_held_out(".".join(pair))]:
        return Default(min(held_out, key=held_out_order), "held out", False)
    # A policy's value loss has the same name, but then a reward has been chosen.
    if marked := [
        pair for pair in candidates if pair[1].lower() in ("v_loss", "vloss") and _has_twin(pair, candidates)
    ]:
        return Default(marked[0], "held out", False)
    if unmarked := [pair for pair in candidates if _is_beside_its_training(pair, candidates)]:
        return Default(min(unmarked, key=held_out_order), "held out", False)
    column = min(candidates, key=training_order)
    return Default(column, "one batch" if is_one_batch(streams, column) else "training", False)


def _is_beside_its_training(pair: Column, candidates: list[Column]) -> bool:
    """In one stream with `train_epe`, a plain `epe` is of other data. A plain `loss` may be one batch's."""
    twin = terms(pair[1]) | {"train"}
    is_plain = "train" not in terms(pair[1]) and not is_loss(pair[1])
    return is_plain and any(stream == pair[0] and terms(name) == twin for stream, name in candidates)


def _has_twin(pair: Column, candidates: list[Column]) -> bool:
    """Whether its stream has a plain or a training loss too, and no policy's."""
    others = [words(column) for stream, column in candidates if stream == pair[0]]
    has_policy = any(found & {"pi", "pg", "policy", "actor"} for found in others)
    return not has_policy and any(found - {"t", "train"} == {"loss"} for found in others)
