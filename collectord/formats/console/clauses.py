"""A line of prose as clauses of words, for the rules that say what it announces."""

import re
from collections.abc import Sequence
from functools import lru_cache

from collectord.series.names import word_set

# A stretch of words between two marks of punctuation. Each number is "0".
Clause = tuple[str, ...]


PARTS = word_set(
    "epoch ep fold stage phase task batch step iter iteration round client trial split layer episode cycle chunk "
    "shard member level generation block part"
)
# Before a part, these make it the place where the whole ended: `at epoch 12`, `best epoch 7`.
_PLACES = word_set("at after best last final total")
_LEVELS = word_set("info debug warning notice success root main rank am pm i")

_WORD = re.compile(r"[a-z_][a-z_0/\\]*(?:\.[a-z_][a-z_0/\\]*)*|0(?:/0)?|%")
# A number, or a date's weekday and month.
_NUMBER = re.compile(r"\d+(?:[.:,]\d+)*|\b(?:mon|tue|wed|thu|fri|sat|sun) [a-z]{3}(?= +\d)")
_PUNCTUATION = re.compile(r"[.!?]+(?=\s|$)|\.{2,}|[,;:|\[\]()=*#>!]|\s-+|-{2,}")
_JOINED = re.compile(r"\b(pre|fine|post|re)[- ](?=train|tun)")
# Many scripts log in Chinese, Japanese or Korean.
_IN_ENGLISH = {
    **dict.fromkeys(("完成", "结束", "完毕", "終了", "完了", "완료", "종료"), "finished"),
    **dict.fromkeys("，。：！", ","),  # noqa: RUF001
    "预训练": "pretraining",
    **dict.fromkeys(("训练", "訓練", "学習", "학습", "훈련"), "training"),
    **dict.fromkeys(("早停", "提前停止", "提前终止", "조기 종료"), "early stop"),
    "触发": "triggered",
    "未": "not",
    **dict.fromkeys(("轮", "エポック", "에폭", "에포크"), "epoch"),
    "折": "fold",
    "阶段": "stage",
    "批": "batch",
    "数据": "data",
    "集": "set",
    "加载": "loading",
}
_FOREIGN = re.compile("|".join(_IN_ENGLISH))


@lru_cache(maxsize=256)
def wording(line: str) -> str:
    """A line less its numbers, so that it is the same each time that a script prints it."""
    return _NUMBER.sub("0", line.lower())


def clauses_of(text: str) -> list[Clause]:
    """The clauses of a line's `wording`."""
    if not text.isascii():
        text = _FOREIGN.sub(lambda found: f" {_IN_ENGLISH[found[0]]} ", text)
    parts = _PUNCTUATION.split(_JOINED.sub(r"\1", text))
    return [clause for part in parts if (clause := tuple(_WORD.findall(part)))]


def is_alone(clause: Clause, line: Sequence[Clause]) -> bool:
    """Whether the other clauses are only a logger's prefix: a time, a level and a module's name."""
    others = [word for other in line if other is not clause for word in other if word.strip("0tz/_")]
    names = [word for word in others if word not in _LEVELS and not word.endswith(".py")]
    return len(names) <= (len(names) < len(others)) and not any(name.endswith("ing") for name in names)


def names_part(line: Sequence[Clause], but: frozenset[str] = frozenset()) -> bool:
    """Whether it speaks of one epoch, fold or stage, other than as the place where the whole ended."""
    return any(
        word.rstrip("_0/") in PARTS - but and not _PLACES.intersection(clause[max(at - 2, 0) : at])
        for clause in line
        for at, word in enumerate(clause)
    )
