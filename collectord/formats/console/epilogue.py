"""What a script says for the first time: a word of saving or closing, or the name of a measure.

A job that is killed stops among the lines that it has printed all along. One that has left its loop says something new.
"""

import re
from typing import ClassVar, NamedTuple

from msgspec import field

from collectord.series.records import ParserState, Recorder, Records

_STEMS = re.compile(
    r"(?<![a-z])(?:sav(?=e|ing)|writ(?=e|ing|ten)|wrote|export|dump|plot|finish|complet(?=e)|done|final|closing"
    r"|shutting|terminat(?=ing|ed))|保存|写|完成|结束|저장|완료"
)
# A line about one part of the training may be the first of its kind only because the run is young.
_OF_A_PART = re.compile(r"(?:epoch|step|iter|iteration|batch|fold|stage|phase|task|round|episode)s?[\W_]{0,3}\d|\d%\|")
_OF_AN_EVENT = re.compile("warn|error|best")
# Longer lines are generated text or data.
_MAX_WORDS = 30
_MAX_KINDS, _MAX_TEXT = 64, 160


class FirstLine(NamedTuple):
    """The first line that had some word, and how many rows there were by then."""

    text: str
    rows: int
    is_measure: bool


class FirstSaid(ParserState):
    """Those since the first row, by a word's stem or a measure's name."""

    key: ClassVar[str] = "first_said"
    lines: dict[str, FirstLine] = field(default_factory=dict)


def note_first_words(recorder: Recorder, line: str, lower: str) -> None:
    """Remember a line that gave no row, if it has such a word for the first time."""
    for stem in _STEMS.findall(lower) if recorder.records.count else ():
        _note(recorder, stem, line, False)


def speaks_of_closing(line: str) -> bool:
    """Whether it has such a word."""
    return _STEMS.search(line.lower()) is not None


def note_first_measure(recorder: Recorder, line: str, name: str) -> None:
    """The same for a line of values that has no position."""
    if recorder.records.count:
        _note(recorder, name, line, True)


def _note(recorder: Recorder, key: str, line: str, is_measure: bool) -> None:
    lines = recorder.state(FirstSaid).lines
    if key not in lines and len(lines) < _MAX_KINDS:
        lines[key] = FirstLine(line[:_MAX_TEXT], recorder.records.count, is_measure)


def first_said(records: Records) -> list[FirstLine]:
    """Those that may be of the run as a whole. What is called final is, whatever epoch it names."""
    lines = records.state(FirstSaid).lines if FirstSaid.key in records.memo else {}
    return [
        line
        for key, line in lines.items()
        if key == "final" or not (_OF_A_PART.search(line.text.lower()) or _OF_AN_EVENT.search(line.text.lower()))
        if len(re.findall(r"[^\W\d]+", line.text)) <= _MAX_WORDS
    ]
