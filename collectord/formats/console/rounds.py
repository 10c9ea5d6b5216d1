"""Signs that more training follows: another fold, stage or round. The end of an epoch counter is then not the job's.

A line that `goes_on` refutes an end. One that only `names_more`, like `has_round_left`, asks for a second sign of it.
"""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import field

from collectord.formats.console.end_lines import heading_of
from collectord.formats.console.stop_lines import words_of
from collectord.series.names import word_set, words
from collectord.series.records import ParserState, Recorder, Records

ROUND = re.compile(
    r"(?i)(?<![\w/.=-])(fold|stage|phase|task|run|round|seed|trial|repeat|repetition|cycle|split)[ :#\[]{1,3}"
    r"(\d{1,3})(?: ?(?:/|of) ?(\d{1,3}))?(?![\d./])"
)

# Nobody numbers the only stage. A job may well do only one fold or seed.
_AT_LEAST = {"stage": 2, "phase": 2}
_COUNTING = frozenset({"n", "k", "num", "nb", "number", "total", "max", "of"})
# With one of these, a number of epochs is of a training that follows the planned one.
_LATER = word_set(
    "finetune finetuning fine ft tune tuning cooldown unfreeze unfrozen extra additional retrain post second"
)
_STARTS = word_set("start starting begin beginning")
_SEQUELS = word_set("stage phase fold round")

# `Stage 2: fine-tuning`, unless it tells how that went.
_NEXT_PART = re.compile(r"(?i)(?<![a-z] )\b(?:stage|phase) ?(?:[2-9]|ii+)\b")
_OF_A_PAST_PART = word_set("finished complete completed done ended best result results summary saved took time")

_MORE = re.compile(
    r"(?i)\b(?:(?:stage|phase)[ _]?[2-9]|fine.?tuning|unfreez|(?:more|additional|another) (?:\d+ )?epochs)"
    r"(?!.*(?:finish|complete|done))"
)


class Rounds(ParserState):
    """For each kind of round: the first number that was named, the last, and the total or 0."""

    key: ClassVar[str] = "rounds"
    named: dict[str, tuple[int, int, int]] = field(default_factory=dict)


def note_round(recorder: Recorder, line: str) -> None:
    """Follow the rounds that a line names."""
    named = recorder.state(Rounds).named
    found = [(word.lower(), int(at), int(total or 0)) for word, at, total in ROUND.findall(line)]
    # A line that names several, as a schedule does, is about its first.
    for word, at, total in reversed(found):
        first, _, known = named.get(word, (at, 0, 0))
        later = max((number for other, number, _ in found if other == word and number > at), default=0)
        named[word] = min(first, at), at, total or max(known, later)


def has_round_left(records: Records, params: Mapping[str, Any]) -> bool:
    """Whether one log and the run's parameters suggest that more training follows the end of the epochs."""
    lengths = {key: value for key, value in params.items() if type(value) is int and value > 0}
    for word, (first, last, total) in records.state(Rounds).named.items():
        counts = (value for key, value in lengths.items() if _counts(key, word))
        if last + (first == 0) < (total or max(counts, default=_AT_LEAST.get(word, 0))):
            return True
    later = (key for key in lengths if words(key) & _LATER or (f"{key}_decay" in lengths and key != "n_epochs"))
    return any(words(key) & {"epoch", "epochs"} for key in later)


def _counts(key: str, word: str) -> bool:
    found = words(key.rpartition(".")[2])
    return found - _COUNTING == {f"{word}s"} or (found - _COUNTING == {word} and len(found) > 1)


def goes_on(line: str) -> bool:
    """Whether it announces a resume, a training or a further stage."""
    words = words_of(line.replace("-", ""))
    for at, word in enumerate(words):
        following = next((other for other in words[at + 1 : at + 3] if other != "the"), "")
        if word in ("resumed", "resuming") and not following.startswith("data"):
            return True
        if word in _STARTS and (following in _SEQUELS or following.endswith(("training", "tuning"))):
            return True
    is_next = _NEXT_PART.search(line) and _OF_A_PAST_PART.isdisjoint(words)
    return bool(is_next) or heading_of(line) in _SEQUELS or "wandb tracking run" in " ".join(words)


def names_more(line: str) -> bool:
    """Whether it so much as mentions a later stage or more epochs."""
    return bool(_MORE.search(line))
