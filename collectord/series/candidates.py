"""Which of a run's measures may be its metric, by what their names and rows show."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, islice

from collectord.series.names import (
    goal_of,
    is_bookkeeping,
    is_described,
    is_held_out,
    is_loss,
    is_main_loss,
    phase_of,
    terms,
    word_set,
    words,
)
from collectord.series.scans import finite_ranges, first_floats, is_finite, is_rising
from collectord.series.streams import AFTER_STEP, Streams

Column = tuple[str, str]


# With one of these, a name is about a measure and is not the measure.
ABOUT_WORDS = word_set(
    "worst len length time count num size thr thresh threshold frac pred target feature attn attention"
)
# These add nothing to a measure's name. Any other word makes it that of a part, such as one class or one task.
PLAIN_WORDS = word_set("train val test mean avg average total epoch end all rollout charts env critic objective rlhf")
AVERAGED = word_set("avg average mean running smooth smoothed ema")
NO_SCORE = ABOUT_WORDS | word_set(
    "best min max std var weight scale lr epoch step steps norm ratio rate per tokens pixels points"
)
_MARKED = re.compile("V(?:Acc|F1|AUC|Dice|IoU)")
# These are only ever computed over a whole set, the likelier to rank by first.
OF_A_SET = ("wer", "bleu", "sacrebleu", "fid", "eer", "ndcg", "mrr", "cider", "cer")
_OF_AN_AGENT = word_set(
    "ep episode episodes timestep timesteps policy actor critic value entropy kl epsilon q env rollout"
)
_SELDOM = 5
_ROUNDING = 2e-3


def candidates_among(streams: Streams, measured: list[Column]) -> list[Column]:
    """Those of a run's measures that give way to no other. There is always one."""
    candidates = [pair for pair in measured if not is_training_among_held_out(pair)] or measured
    candidates = [pair for pair in candidates if not _is_a_setting(pair[1])] or candidates
    for without in (_without_lone_rows, _without_zeros, _without_echoes, _without_halves) if len(measured) > 1 else ():
        candidates = without(streams, candidates)
    plain = [pair for pair in candidates if not is_gleaned(streams, pair)]
    return plain if any(phase_of(".".join(pair)) for pair in plain) else candidates


def _is_a_setting(name: str) -> bool:
    """A config that is printed among the rows may have `IOU_THRESHOLD` or `NMS_TOP_N`."""
    return name.isupper() and bool(terms(name) & {"thr", "thresh", "threshold", "n"})


def is_gleaned(streams: Streams, pair: Column) -> bool:
    """Whether it is only a guess that the column is what its name says."""
    return is_described(pair[1]) or streams[pair[0]].axis.is_guess


def unknown_scores(streams: Streams, columns: Sequence[Column]) -> list[Column]:
    """The held-out columns that may be a score, whatever they are called."""
    named = [pair for pair in columns if phase_of(".".join(pair)) or _MARKED.fullmatch(pair[1])]
    return [pair for pair in named if may_be_a_score(streams, pair)]


def may_be_a_score(streams: Streams, pair: Column) -> bool:
    """Whether it behaves as a measure does: it moves, and counts nothing."""
    return may_name_a_score(pair[1]) and moves(streams, pair)


def may_name_a_score(column: str) -> bool:
    """Whether nothing in a name says that it is a clock, a count or a setting."""
    return not is_bookkeeping(column) and not terms(column) & NO_SCORE


def moves(streams: Streams, pair: Column) -> bool:
    """Whether its first values have fractions, and differ."""
    return len({value for value in first_floats(streams[pair[0]].columns[pair[1]], 3) if value % 1}) > 1


def is_sum_of_neighbours(streams: Streams, pair: Column) -> bool:
    """Whether, in its first row, two or more of the columns just before it or just after it add up to it."""
    columns = streams[pair[0]].columns
    row = [(name, cells[0]) for name, cells in columns.items() if type(cells[0]) is float]
    at = next((at for at, (name, _) in enumerate(row) if name == pair[1]), None)
    if at is None:
        return False
    sums = (islice(accumulate(value for _, value in side), 1, None) for side in (row[at + 1 :], row[:at][::-1]))
    return any(math.isclose(total, row[at][1], rel_tol=_ROUNDING) for side in sums for total in side)


def precedes(streams: Streams, lone: list[Column], series: list[Column]) -> bool:
    """Whether each has only a value from before the training, which has gone on for a while since."""
    starts = [points for pair in series if len(points := streams[pair[0]].points(pair[1])) > _SELDOM]
    firsts = [streams[pair[0]].points(pair[1]) for pair in lone]
    return bool(starts) and all(len(points) == 1 and points[0][0] == 0 for points in firsts)


def is_training_among_held_out(pair: Column) -> bool:
    """A column's own word for its data counts before its stream's."""
    return is_held_out(pair[0]) and "train" in words(pair[1]) and not is_held_out(pair[1])


def has_repeats(streams: Streams, pair: Column) -> bool:
    """With several values at one position, such as one per batch or per dataset, none of them is the score."""
    stream = streams[pair[0]]
    return not is_rising(stream.positions) and not is_rising(stream.points(pair[1]).positions)


def is_by_epoch(streams: Streams, pair: Column) -> bool:
    """Whether it has one value for each epoch."""
    is_named_so = "epoch" in words(pair[1]) and "step" not in words(pair[1])
    return (is_named_so or streams[pair[0]].axis.unit == "epoch") and not has_repeats(streams, pair)


def is_one_batch(streams: Streams, pair: Column) -> bool:
    """Whether nothing says that a value is of more than one training step."""
    name = ".".join(pair)
    is_of_many = phase_of(name) or place_of_a_set(name) < len(OF_A_SET) or is_by_epoch(streams, pair)
    return not (is_of_many or _is_seldom(streams, pair))


def _is_seldom(streams: Streams, pair: Column) -> bool:
    """A score that is logged far less often than the loss beside it is of evaluations."""
    columns = streams[pair[0]].columns
    if is_loss(pair[1]) or "train" in words(".".join(pair)) or not any(map(is_main_loss, columns)):
        return False
    return None in columns[pair[1]][:_SELDOM] and 0 < _SELDOM * _count(streams, pair) <= len(streams[pair[0]])


@lru_cache(maxsize=1 << 12)
def place_of_a_set(name: str) -> int:
    """Sorts the measures of a whole set first."""
    return next((place for place, word in enumerate(OF_A_SET) if word in terms(name)), len(OF_A_SET))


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
    if any(phase_of(".".join(pair)) and not has_repeats(streams, pair) for pair in series):
        return series
    by_step = [pair for pair in lone if streams[pair[0]].axis.unit == "step"]
    if len(by_step) == len(lone) and precedes(streams, by_step, series):
        return series
    phases = ("val", "test") if all(is_one_batch(streams, pair) for pair in series) else ("val",)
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
