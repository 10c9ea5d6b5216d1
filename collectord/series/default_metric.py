"""The metric of a run for which neither the settings nor the trainer names one."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from collectord.series.candidates import (
    AVERAGED,
    NO_SCORE,
    PLAIN_WORDS,
    Column,
    candidates_among,
    is_gleaned,
    is_one_batch,
    is_sum_of_neighbours,
    moves,
    place_of_a_set,
    precedes,
    unknown_scores,
)
from collectord.series.names import (
    goal_of,
    hint_in,
    is_bookkeeping,
    is_common_measurement,
    is_described,
    is_held_out,
    is_loss,
    is_main_loss,
    is_measurement,
    is_unnamed,
    measures_in,
    phase_of,
    terms,
    word_set,
    words,
)
from collectord.series.records import MAX_COLUMNS
from collectord.series.research_fields import FieldName, ranked_by_field
from collectord.series.streams import Position, Streams, unit_of
from collectord.series.sureness import further_words, is_penalty, is_sure, plainness, scripts_rival

DefaultBasis = Literal[
    FieldName, "held out", "announced", "training", "one batch", "hint", "only series", "first series"
]
# Scripts seldom compute these on their training data.
_OF_AN_EVALUATION = word_set("f1 auc auroc aupr auprc rocauc mcc spearman pearson hitrate")
_PHASES = word_set("val valid validation eval dev test")


class Remarks(NamedTuple):
    """What a log says of its columns beside their names."""

    # The measures whose best values the script tells of.
    announced: tuple[str, ...] = ()
    # By column, a word before its values that is not in its name.
    qualifiers: Mapping[str, str] = {}
    # By unit, where it last said that its model was the best.
    best_at: Mapping[str, Position] = {}


NO_REMARKS = Remarks()


class Default(NamedTuple):
    """The likeliest metric, and why."""

    column: Column
    basis: DefaultBasis
    # Whether checkpoints may be removed by it.
    is_sure: bool
    # A column that the script seems to choose its best model by, if that is another.
    rival: Column | None = None

    @property
    def is_of_a_field(self) -> bool:
        """Whether it is what the run's field ranks by."""
        return self.basis in get_args(FieldName)


def default_metric(streams: Streams, columns: Sequence[Column], remarks: Remarks = NO_REMARKS) -> Default | None:
    """What the run's field ranks by, else its validation loss, else the likeliest of `columns` that is a measure.

    A field's measure beside a validation loss is a guess: either may be the one whose best save is wanted.
    """
    measured = [pair for pair in columns if is_measurement(".".join(pair))]
    # `step 4 val 7.02` says of which data, and not what.
    unnamed = [pair for pair in columns if pair[1].lower() in _PHASES and pair not in measured]
    if unnamed and not any(phase_of(".".join(pair)) for pair in measured):
        if (training := (unnamed[0][0], "train")) in columns and precedes(streams, unnamed, [training]):
            return Default(training, "training", False)
        return Default(min(unnamed, key=lambda pair: (phase_of(pair[1]) != "val", pair)), "held out", False)
    if not any(phase_of(".".join(pair)) for pair in measured) and (unknown := unknown_scores(streams, columns)):
        return Default(min(unknown, key=lambda pair: phase_of(".".join(pair)) != "val"), "held out", False)
    # Beside a known measure these are often times or counts.
    measured = measured or [
        pair for pair in columns if words(pair[1]) - PLAIN_WORDS == {"cost"} or pair[1].lower() == "total"
    ]
    if not measured:
        return _by_a_hint(streams, columns)
    if total := _total_of_terms(streams, columns, measured):
        return Default(total, "training", False)
    candidates = candidates_among(streams, measured)
    by_field = ranked_by_field(streams, columns, candidates)
    chosen = Default(*by_field, False) if by_field else _in_general(streams, candidates)
    records = (*remarks.announced, *(name for _, name in columns if "best" in terms(name)))
    announced, own = frozenset().union(*map(measures_in, records)), measures_in(".".join(chosen.column))
    if told := [pair for pair in candidates if measures_in(pair[1]) & announced - own]:
        likeliest = _in_general(streams, told).column
        if chosen.basis in ("training", "one batch") and announced.isdisjoint(own):
            return Default(likeliest, "announced", False)
        # Many scripts tell it only at their end, and a sweep's finished runs must rank by what the others do.
        is_rival = announced.isdisjoint(own) and phase_of(".".join(likeliest)) == phase_of(".".join(chosen.column))
        return chosen._replace(rival=likeliest if is_rival else None)
    if rival := scripts_rival(streams, columns, chosen.column, remarks.best_at):
        return chosen._replace(rival=rival)
    qualifier = remarks.qualifiers.get(chosen.column[1], "")
    return chosen._replace(is_sure=is_sure(streams, columns, chosen.column, qualifier))


def _total_of_terms(streams: Streams, columns: Sequence[Column], measured: Sequence[Column]) -> Column | None:
    """A `total` that is the sum of the values around it is the training's loss, whatever those are called."""
    if any(phase_of(".".join(pair)) or is_main_loss(pair[1]) for pair in measured):
        return None
    totals = (pair for pair in columns if pair[1].lower() in ("total", "tot") and moves(streams, pair))
    return next((pair for pair in totals if is_sum_of_neighbours(streams, pair)), None)


def _by_a_hint(streams: Streams, columns: Sequence[Column]) -> Default | None:
    """With no known measure: a column whose name suggests one, or else the only one that behaves as one does."""
    moving = [
        pair
        for pair in columns
        if not is_bookkeeping(pair[1]) and not terms(pair[1]) & (NO_SCORE - {"epoch"}) and unit_of(pair[1]) != "epoch"
        if moves(streams, pair)
    ]
    hinted = {pair: hint for pair in moving if (hint := hint_in(pair[1]))}
    if hinted:
        return Default(min(hinted, key=lambda pair: (not phase_of(".".join(pair)), hinted[pair], pair)), "hint", False)
    if len(moving) == 1:
        return Default(moving[0], "only series", False)
    unnamed = [pair for pair in moving if is_unnamed(pair[1])]
    return Default(min(unnamed), "first series", False) if unnamed else None


def _detail(name: str) -> tuple[int, int]:
    """Sorts a measure of the whole before that of a part, and BLEU over 4-grams before that over fewer."""
    found = terms(name)
    return "bleu" in found and bool(found & {"1", "2", "3"}), len(further_words(name))


def _in_general(streams: Streams, candidates: list[Column]) -> Default:
    with_losses = {stream for stream, name in candidates if is_loss(name)}

    def held_out_order(pair: Column) -> tuple[object, ...]:
        name = ".".join(pair)
        is_plain = is_held_out(name) and is_common_measurement(name)
        among_equals = goal_of(name) is None, place_of_a_set(name), "ema" in words(name)
        is_inferred = streams[pair[0]].axis.is_last_resort
        return not is_plain, is_inferred, plainness(streams, pair), among_equals, _detail(name), pair

    def training_order(pair: Column) -> tuple[object, ...]:
        name = ".".join(pair)
        is_rare, is_raw = not is_common_measurement(name), not terms(name) & AVERAGED
        of_one_batch, is_inferred = is_one_batch(streams, pair), streams[pair[0]].axis.is_last_resort
        is_apart = bool(with_losses) and pair[0] not in with_losses and not is_gleaned(streams, pair)
        is_scored = not of_one_batch and "train" not in words(name) and (is_apart or terms(name) & _OF_AN_EVALUATION)
        kind = place_of_a_set(name), not is_scored, of_one_batch, is_inferred, is_rare, is_described(pair[1])
        among_equals = is_penalty(name), is_raw, _detail(name)[0], bool(streams[pair[0]].axis.inner)
        return *kind, plainness(streams, pair), among_equals, pair[0], _place_of_a_loss(streams, pair), pair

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


def _place_of_a_loss(streams: Streams, pair: Column) -> int:
    """Of several terms, scripts print the main one first."""
    is_a_term = is_loss(pair[1]) and not is_main_loss(pair[1])
    return list(streams[pair[0]].columns).index(pair[1]) if is_a_term else MAX_COLUMNS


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
