"""The metric of a run for which neither the settings nor the trainer names one."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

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
    measures_in,
    phase_of,
    terms,
    words,
)
from collectord.series.scans import finite_ranges, first_floats, is_finite, is_rising
from collectord.series.streams import AFTER_STEP, Streams, unit_of

Column = tuple[str, str]
FieldName = Literal["detection", "segmentation", "restoration", "sequence labelling", "reinforcement learning"]
DefaultBasis = Literal[FieldName, "held out", "announced", "training", "one batch", "hint", "only series"]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Field(NamedTuple):
    """A field of research, known by the words of a run's columns. Higher is better for all that it ranks by."""

    name: FieldName
    # What it ranks by, the likelier first.
    measures: tuple[frozenset[str], ...]
    # Some column must have one of these words, and none may have one of those.
    signs: frozenset[str]
    unless: frozenset[str] = frozenset()
    # Between variants of a measure: the words that speak for one, the strongest first, and those that speak against.
    preferred: tuple[frozenset[str], ...] = ()
    lesser: frozenset[str] = frozenset()
    # What it also ranks by, where that is of held-out data.
    held_out_measures: frozenset[str] = frozenset()
    # Where a measure counts although its name does not say validation or test. Elsewhere it may be a term of the loss.
    counts: Literal["always", "unless training", "by epoch"] = "by epoch"


_IOU, _DICE, _REWARD = _set("miou iou jaccard giou ciou"), _set("mdice dice dicescore dsc"), _set("reward return")
FIELDS = (
    Field(
        "reinforcement learning",
        (_REWARD,),
        signs=_REWARD,
        # Preference tuning and reward models log the rewards of fixed answers.
        unless=_set("chosen rejected margins margin"),
        preferred=(_set("core"), _set("ep episode episodic"), _set("reward")),
        lesser=_set("aux non kl penalty intrinsic discounted normalized step maj"),
        held_out_measures=_set("score acc passrate successrate winrate"),
        counts="always",
    ),
    Field(
        "detection",
        (_set("map ap"),),
        signs=_set("map box bbox segm coco keypoints"),
        # Recommenders have a mean average precision too.
        unless=_set("ndcg mrr"),
        preferred=(_set("m mask segm"), _set("p pose keypoints"), _set("b box bbox")),
        lesser=_set("75 s l small medium large"),
        counts="unless training",
    ),
    Field(
        "segmentation",
        (_IOU, _DICE),
        signs=_IOU | _DICE,
        # Beside a detector's objectness, GIoU is a loss.
        unless=_set("obj objectness"),
        preferred=(_set("miou mdice mean avg"),),
    ),
    Field("restoration", (_set("psnr"),), signs=_set("psnr"), counts="always"),
    Field("sequence labelling", (_set("chunkf"),), signs=_set("chunkf")),
)
# With one of these, a name is about a measure and is not the measure.
_ABOUT = _set("worst len length time count num size thr thresh threshold frac pred target feature attn attention")
_NO_SCORE = _ABOUT | _set(
    "best min max std var weight scale lr epoch step steps norm ratio rate per tokens pixels points"
)
# These add nothing to a measure's name. Any other word makes it that of a part, such as one class or one task.
_PLAIN = _set("train val test mean avg average total epoch end all rollout charts env critic objective rlhf")
# These are only ever computed over a whole set, the likelier to rank by first.
_OF_A_SET = ("wer", "bleu", "sacrebleu", "fid", "eer", "ndcg", "mrr", "cider", "cer")
# Scripts seldom compute these on their training data.
_OF_AN_EVALUATION = _set("f1 auc auroc aupr auprc rocauc mcc spearman pearson hitrate")
_PHASES = _set("val valid validation eval dev test")
_OF_AN_AGENT = _set("ep episode episodes timestep timesteps policy actor critic value entropy kl epsilon q env rollout")
_MARKED = re.compile("V(?:Acc|F1|AUC|Dice|IoU)")
_SELDOM = 5
# These terms of a loss may rise as a model gets better, and so may its adversary's.
_PENALTIES = _set(
    "kl kld mmd reg regularization aux penalty wd decay entropy adv commit d dis disc discriminator critic"
)
_AVERAGED = _set("avg average mean running smooth smoothed ema")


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
        if (training := (unnamed[0][0], "train")) in columns and _precedes(streams, unnamed, [training]):
            return Default(training, "training", False)
        return Default(min(unnamed, key=lambda pair: (phase_of(pair[1]) != "val", pair)), "held out", False)
    if not any(phase_of(".".join(pair)) for pair in measured) and (unknown := _unknown_scores(streams, columns)):
        return Default(min(unknown, key=lambda pair: phase_of(".".join(pair)) != "val"), "held out", False)
    # Beside a known measure these are often times or counts.
    measured = measured or [
        pair for pair in columns if words(pair[1]) - _PLAIN == {"cost"} or pair[1].lower() == "total"
    ]
    if not measured:
        return _by_a_hint(streams, columns)
    candidates = [pair for pair in measured if not _is_training_among_held_out(pair)] or measured
    for without in (_without_lone_rows, _without_zeros, _without_echoes, _without_halves) if len(measured) > 1 else ():
        candidates = without(streams, candidates)
    plain = [pair for pair in candidates if not _is_gleaned(streams, pair)]
    candidates = plain if any(phase_of(".".join(pair)) for pair in plain) else candidates
    chosen = _by_field(streams, columns, candidates) or _in_general(streams, candidates)
    announced = announced or next((name for _, name in columns if "best" in terms(name) and measures_in(name)), "")
    if chosen.basis in ("training", "one batch") and announced:
        told = [pair for pair in candidates if measures_in(pair[1]) == measures_in(announced)]
        if told and measures_in(chosen.column[1]) != measures_in(announced):
            return Default(_in_general(streams, told).column, "announced", False)
    name = ".".join(chosen.column)
    if not is_held_out(name) or not is_common_measurement(name) or _repeats(streams, chosen.column):
        return chosen
    if _is_training_among_held_out(chosen.column) or _is_gleaned(streams, chosen.column):
        return chosen
    own = _plainness(streams, chosen.column)
    rivals = (pair for pair in measured if pair != chosen.column and is_common_measurement(".".join(pair)))
    return chosen._replace(is_sure=all(own < _plainness(streams, p) for p in rivals if not _is_gleaned(streams, p)))


def _is_gleaned(streams: Streams, pair: Column) -> bool:
    return is_described(pair[1]) or streams[pair[0]].axis.is_guess


def _by_a_hint(streams: Streams, columns: Sequence[Column]) -> Default | None:
    """With no known measure: a column whose name suggests one, or else the only one that behaves as one does."""
    moving = [
        pair
        for pair in columns
        if not is_bookkeeping(pair[1]) and not terms(pair[1]) & (_NO_SCORE - {"epoch"}) and unit_of(pair[1]) != "epoch"
        if len({value for value in first_floats(streams[pair[0]].columns[pair[1]], 3) if value % 1}) > 1
    ]
    hinted = {pair: hint for pair in moving if (hint := hint_in(pair[1]))}
    if hinted:
        return Default(min(hinted, key=lambda pair: (not phase_of(".".join(pair)), hinted[pair], pair)), "hint", False)
    return Default(moving[0], "only series", False) if len(moving) == 1 else None


def _precedes(streams: Streams, lone: list[Column], series: list[Column]) -> bool:
    """Whether each has only a value from before the training, which has gone on for a while since."""
    starts = [points for pair in series if len(points := streams[pair[0]].points(pair[1])) > _SELDOM]
    firsts = [streams[pair[0]].points(pair[1]) for pair in lone]
    return bool(starts) and all(len(points) == 1 and points[0][0] == 0 for points in firsts)


def _is_training_among_held_out(pair: Column) -> bool:
    """A column's own word for its data counts before its stream's."""
    return is_held_out(pair[0]) and "train" in words(pair[1]) and not is_held_out(pair[1])


def _unknown_scores(streams: Streams, columns: Sequence[Column]) -> list[Column]:
    """The held-out columns that behave as a measure does, whatever they are called: they move, and count nothing."""
    named = [pair for pair in columns if phase_of(".".join(pair)) or _MARKED.fullmatch(pair[1])]
    return [
        pair
        for pair in named
        if not is_bookkeeping(pair[1])
        and not terms(pair[1]) & _NO_SCORE
        and len({value for value in first_floats(streams[pair[0]].columns[pair[1]], 3) if value % 1}) > 1
    ]


def _repeats(streams: Streams, pair: Column) -> bool:
    """With several values at one position, such as one per batch or per dataset, none of them is the score."""
    stream = streams[pair[0]]
    return not is_rising(stream.positions) and not is_rising(stream.points(pair[1]).positions)


def _is_by_epoch(streams: Streams, pair: Column) -> bool:
    is_named_so = "epoch" in words(pair[1]) and "step" not in words(pair[1])
    return (is_named_so or streams[pair[0]].axis.unit == "epoch") and not _repeats(streams, pair)


def _is_one_batch(streams: Streams, pair: Column) -> bool:
    name = ".".join(pair)
    is_of_many = phase_of(name) or _place_of_a_set(name) < len(_OF_A_SET) or _is_by_epoch(streams, pair)
    return not (is_of_many or _is_seldom(streams, pair))


def _is_seldom(streams: Streams, pair: Column) -> bool:
    """A score that is logged far less often than the loss beside it is of evaluations."""
    columns = streams[pair[0]].columns
    if is_loss(pair[1]) or "train" in words(".".join(pair)) or not any(map(is_main_loss, columns)):
        return False
    return None in columns[pair[1]][:_SELDOM] and 0 < _SELDOM * _count(streams, pair) <= len(streams[pair[0]])


@lru_cache(maxsize=1 << 12)
def _place_of_a_set(name: str) -> int:
    return next((place for place, word in enumerate(_OF_A_SET) if word in terms(name)), len(_OF_A_SET))


def _is_lone(streams: Streams, pair: Column) -> bool:
    values = streams[pair[0]].columns[pair[1]]
    if len(values) == 1 or (values[-1] is not None and values[-2] is not None):
        return len(values) == 1
    return _count(streams, pair) < 2 and len(streams[pair[0]].points(pair[1])) == 1


def _without_lone_rows(streams: Streams, measured: list[Column]) -> list[Column]:
    """A column with one value, such as a closing summary's, gives way to a series.

    A first validation does not give way to training, nor a test to single batches. Else the metric would change back
    and forth as a run's first rows arrive.
    """
    lone = {pair for pair in measured if _is_lone(streams, pair)}
    series = [pair for pair in measured if pair not in lone]
    if not lone or not series:
        return measured
    if any(phase_of(".".join(pair)) and not _repeats(streams, pair) for pair in series):
        return series
    by_step = [pair for pair in lone if streams[pair[0]].axis.unit == "step"]
    if len(by_step) == len(lone) and _precedes(streams, by_step, series):
        return series
    phases = ("val", "test") if all(_is_one_batch(streams, pair) for pair in series) else ("val",)
    return [pair for pair in measured if pair not in lone or phase_of(".".join(pair)) in phases]


def _without_zeros(streams: Streams, measured: list[Column]) -> list[Column]:
    """A loss that has been 0 from the start is one that the script never computes. So is a reward without an agent,
    and any measure that only a gleaned one could replace.
    """
    has_gleaned = any(is_described(name) for _, name in measured)
    has_agent = any(words(name) & _OF_AN_AGENT for stream in streams.values() for name in stream.columns)

    def is_zero(pair: Column) -> bool:
        values = streams[pair[0]].columns[pair[1]]
        may_be_unused = has_gleaned or goal_of(pair[1]) == "min" or ("reward" in words(pair[1]) and not has_agent)
        if not may_be_unused or any(value and is_finite(value) for value in first_floats(values, 1)):
            return False
        ranges = finite_ranges(values)
        return sum(count for _, _, count in ranges) > 1 and all(low == high == 0 for low, high, _ in ranges)

    return [pair for pair in measured if not is_zero(pair)] or measured


def _count(streams: Streams, pair: Column) -> int:
    return sum(count for _, _, count in finite_ranges(streams[pair[0]].columns[pair[1]]))


def _without_echoes(streams: Streams, measured: list[Column]) -> list[Column]:
    """A script may repeat the first and last values of a series on lines that have no position of their own."""
    exact = {(pair[1], phase_of(".".join(pair))): pair for pair in measured if not _is_borrowed(streams, pair)}
    return [
        pair
        for pair in measured
        if (series := exact.get((pair[1], phase_of(".".join(pair))))) is None
        or not _is_borrowed(streams, pair)
        or _count(streams, pair) > _count(streams, series)
    ]


def _without_halves(_: Streams, measured: list[Column]) -> list[Column]:
    """Precision and recall give way to the F-score beside them."""
    scored = {(pair[0], phase_of(pair[1])) for pair in measured if terms(pair[1]) & {"f1", "fscore"}}
    return [
        pair
        for pair in measured
        if (pair[0], phase_of(pair[1])) not in scored or not terms(pair[1]) & {"precision", "recall"} or "@" in pair[1]
    ] or measured


def _is_borrowed(streams: Streams, pair: Column) -> bool:
    axis = streams[pair[0]].axis
    return axis.is_last_resort or axis.column == AFTER_STEP


def _detail(name: str) -> tuple[int, int]:
    """Sorts a measure of the whole before that of a part, and BLEU over 4-grams before that over fewer."""
    found = terms(name)
    is_partial = "bleu" in found and bool(found & {"1", "2", "3"})
    others = found - _PLAIN - _AVERAGED - measures_in(name) - {"instance", "overall", "top"}
    return is_partial, sum(not word.isdigit() for word in others)


def _plainness(streams: Streams, pair: Column) -> tuple[bool, ...]:
    """Sorts the validation loss first. Columns that it does not tell apart have an equal claim."""
    name = ".".join(pair)
    found = words(name)
    return (
        not is_held_out(name),
        "val" not in found,
        is_held_out(name) and _repeats(streams, pair),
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
        among_equals = goal_of(name) is None, _place_of_a_set(name), "ema" in words(name)
        is_inferred = streams[pair[0]].axis.is_last_resort
        return not is_plain, is_inferred, _plainness(streams, pair), among_equals, _detail(name), pair

    def training_order(pair: Column) -> tuple[object, ...]:
        name = ".".join(pair)
        is_rare, is_raw = not is_common_measurement(name), not terms(name) & _AVERAGED
        is_one_batch, is_inferred = _is_one_batch(streams, pair), streams[pair[0]].axis.is_last_resort
        is_apart = bool(with_losses) and pair[0] not in with_losses and not _is_gleaned(streams, pair)
        is_scored = not is_one_batch and "train" not in words(name) and (is_apart or terms(name) & _OF_AN_EVALUATION)
        kind = _place_of_a_set(name), not is_scored, is_one_batch, is_inferred, is_rare, is_described(pair[1])
        among_equals = bool(terms(name) & _PENALTIES), is_raw, _detail(name)[0], bool(streams[pair[0]].axis.inner)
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
    return Default(column, "one batch" if _is_one_batch(streams, column) else "training", False)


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


def _by_field(streams: Streams, columns: Sequence[Column], candidates: list[Column]) -> Default | None:
    for field in _fields_of(tuple(columns)):
        names = {pair: ".".join(pair) for pair in candidates}
        has_sizes = any(terms(name) & {"s", "l"} and _rank_in(field, name, False) for name in names.values())
        ranks = {pair: rank for pair, name in names.items() if (rank := _rank_in(field, name, has_sizes))}
        if fitting := [pair for pair in ranks if _counts_in(field, streams, pair, candidates)]:
            likeliest = min(fitting, key=lambda pair: (_repeats(streams, pair), ranks[pair], pair))
            return Default(likeliest, field.name, False)
    return None


@lru_cache(maxsize=64)
def _fields_of(columns: tuple[Column, ...]) -> list[Field]:
    """A sweep's runs have their columns in common."""
    found = frozenset().union(*(terms(".".join(pair)) for pair in columns))
    return [field for field in FIELDS if found & field.signs and not found & field.unless]


@lru_cache(maxsize=1 << 12)
def _rank_in(field: Field, name: str, has_sizes: bool) -> tuple[int, ...] | None:
    """Sorts a field's likeliest measure first. None for a name that is not one of its measures."""
    found, phase = terms(name), phase_of(name)
    measures = (*field.measures, field.held_out_measures) if phase else field.measures
    place = next((place for place, some in enumerate(measures) if found & some), None)
    if "class" in found and any(map(str.isdigit, found)):
        return None
    if place is None or found & _ABOUT or not (goal_of(name) == "max" or (goal_of(name) is None and "score" in found)):
        return None
    # Of mAP's thresholds, the mean over 50 to 95 comes first, and a bare name means that.
    has_one_threshold = any(map(str.isdigit, found)) and not (found & {"50", "5"} and "95" in found)
    # Beside other sizes `m` is for objects of medium size. Ultralytics's `(M)` is for masks.
    is_lesser = bool(found & field.lesser) or ("m" in found and (has_sizes or bool(found & {"bbox", "segm"})))
    parts = sum(not word.isdigit() for word in found.difference(_PLAIN, *measures, *field.preferred))
    return (
        ("val", "test", None).index(phase),
        is_lesser,
        place,
        has_one_threshold,
        parts > 0,
        *(not found & some for some in field.preferred),
        parts,
    )


def _counts_in(field: Field, streams: Streams, pair: Column, candidates: list[Column]) -> bool:
    name = ".".join(pair)
    if phase_of(name):
        return True
    # A policy's loss says nothing of its worth, even on held-out data. Any other model's does.
    is_validated = not field.held_out_measures and any(phase_of(".".join(other)) for other in candidates)
    if field.counts == "always" and not is_validated:
        return True
    if "train" in words(pair[1]) or ("train" in words(name) and is_validated):
        return False
    if field.counts == "unless training" or _is_by_epoch(streams, pair):
        return True
    return not is_validated and _is_sparser_than_the_loss(streams, pair, candidates)


def _is_sparser_than_the_loss(streams: Streams, pair: Column, candidates: list[Column]) -> bool:
    """Then it is of evaluations, and not of each batch."""
    losses = [other for other in candidates if is_main_loss(".".join(other))]
    if pair[0] not in {stream for stream, _ in losses}:
        return "train" not in words(pair[0])
    return streams[pair[0]].columns[pair[1]][0] is None
