"""What each field of research ranks its runs by."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from collectord.series.candidates import (
    ABOUT_WORDS,
    PLAIN_WORDS,
    Column,
    has_repeats,
    is_by_epoch,
)
from collectord.series.names import (
    goal_of,
    is_main_loss,
    phase_of,
    terms,
    word_set,
    words,
)
from collectord.series.streams import Streams

FieldName = Literal["detection", "segmentation", "restoration", "sequence labelling", "reinforcement learning"]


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


_IOU, _DICE, _REWARD = (
    word_set("miou iou jaccard giou ciou"),
    word_set("mdice dice dicescore dsc"),
    word_set("reward return"),
)
FIELDS = (
    Field(
        "reinforcement learning",
        (_REWARD,),
        signs=_REWARD,
        # Preference tuning and reward models log the rewards of fixed answers.
        unless=word_set("chosen rejected margins margin"),
        preferred=(word_set("core"), word_set("ep episode episodic"), word_set("reward")),
        lesser=word_set("aux non kl penalty intrinsic discounted normalized step maj"),
        held_out_measures=word_set("score acc passrate successrate winrate"),
        counts="always",
    ),
    Field(
        "detection",
        (word_set("map ap"),),
        signs=word_set("map box bbox segm coco keypoints"),
        # Recommenders have a mean average precision too.
        unless=word_set("ndcg mrr"),
        preferred=(word_set("m mask segm"), word_set("p pose keypoints"), word_set("b box bbox")),
        lesser=word_set("75 s l small medium large"),
        counts="unless training",
    ),
    Field(
        "segmentation",
        (_IOU, _DICE),
        signs=_IOU | _DICE,
        # Beside a detector's objectness, GIoU is a loss.
        unless=word_set("obj objectness"),
        preferred=(word_set("miou mdice mean avg"),),
    ),
    Field("restoration", (word_set("psnr"),), signs=word_set("psnr"), counts="always"),
    Field("sequence labelling", (word_set("chunkf"),), signs=word_set("chunkf")),
)


def ranked_by_field(
    streams: Streams, columns: Sequence[Column], candidates: list[Column]
) -> tuple[Column, FieldName] | None:
    """The candidate that the run's field ranks by, and that field."""
    for field in _fields_of(tuple(columns)):
        names = {pair: ".".join(pair) for pair in candidates}
        has_sizes = any(terms(name) & {"s", "l"} and _rank_in(field, name, False) for name in names.values())
        ranks = {pair: rank for pair, name in names.items() if (rank := _rank_in(field, name, has_sizes))}
        if fitting := [pair for pair in ranks if _counts_in(field, streams, pair, candidates)]:
            likeliest = min(fitting, key=lambda pair: (has_repeats(streams, pair), ranks[pair], pair))
            return likeliest, field.name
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
    if (
        place is None
        or found & ABOUT_WORDS
        or not (goal_of(name) == "max" or (goal_of(name) is None and "score" in found))
    ):
        return None
    # Of mAP's thresholds, the mean over 50 to 95 comes first, and a bare name means that.
    has_one_threshold = any(map(str.isdigit, found)) and not (found & {"50", "5"} and "95" in found)
    # Beside other sizes `m` is for objects of medium size. Ultralytics's `(M)` is for masks.
    is_lesser = bool(found & field.lesser) or ("m" in found and (has_sizes or bool(found & {"bbox", "segm"})))
    parts = sum(not word.isdigit() for word in found.difference(PLAIN_WORDS, *measures, *field.preferred))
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
    if field.counts == "unless training" or is_by_epoch(streams, pair):
        return True
    return not is_validated and _is_sparser_than_the_loss(streams, pair, candidates)


def _is_sparser_than_the_loss(streams: Streams, pair: Column, candidates: list[Column]) -> bool:
    """Then it is of evaluations, and not of each batch."""
    losses = [other for other in candidates if is_main_loss(".".join(other))]
    if pair[0] not in {stream for stream, _ in losses}:
        return "train" not in words(pair[0])
    return streams[pair[0]].columns[pair[1]][0] is None
