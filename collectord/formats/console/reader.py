"""A log of unknown make: any mix of JSON lines, printed dicts, printed tables, bars and `name=value` text."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from collectord.documents.values import number
from collectord.formats.console import coco, transposed
from collectord.formats.console.aligned import AlignedHeader, ScoresHeader, add_aligned, add_scores, note_header
from collectord.formats.console.bars import add_bar
from collectord.formats.console.blocks import IndentedBlock, add_block_line
from collectord.formats.console.boxed import Box, add_boxed
from collectord.formats.console.closing import END_SIGNS, note_closing
from collectord.formats.console.dicts import DictRules, add_dict_line, add_namespace
from collectord.formats.console.hindsight import in_hindsight
from collectord.formats.console.json_lines import add_run, has_many, runs_in
from collectord.formats.console.lines import BAR_SIGNS, split_bars, text_of
from collectord.formats.console.pairs import add_text
from collectord.formats.console.repeats import note_title
from collectord.formats.console.resuming import note_loading
from collectord.formats.console.settings import note_entry
from collectord.formats.console.summaries import ClosingSummary, skip_summary
from collectord.formats.format import Format
from collectord.formats.rows import add_row, shape_of
from collectord.series.records import Recorder

_NO_RULES = DictRules()

# Given a line, it returns whether it has dealt with it.
ReadLine = Callable[[Recorder, str], bool]


class LineReader(NamedTuple):
    """One way to read a line. It is offered only lines that hold one of its signs, and all while it has a state."""

    name: str
    read: ReadLine
    signs: tuple[str, ...] = ()
    # Its key in the memo.
    state: str | None = None


def line_readers(axis: str | None, numbered: bool, rules: DictRules) -> tuple[LineReader, ...]:
    """The readers in the order in which they are offered a line."""
    return (
        LineReader("a closing summary", skip_summary, ("Run summary:", "Run history:"), ClosingSummary.key),
        LineReader(
            "an indented block",
            add_block_line,
            ("[step=", "batch=", "[eval=", " evals in ", "Validation "),
            IndentedBlock.key,
        ),
        LineReader("a box", partial(add_boxed, axis=axis), ("--------",), Box.key),
        LineReader("COCO's scores", coco.add_coco, coco.SIGNS, coco.CocoTable.key),
        LineReader("a dict", partial(add_dict_line, axis_name=axis, numbered=numbered, rules=rules), ("{",)),
        LineReader("a namespace", add_namespace, ("Namespace(",)),
        LineReader("a table of phases", transposed.add_transposed, transposed.SIGNS, transposed.PhaseColumns.key),
        LineReader("a row of scores", add_scores, state=ScoresHeader.key),
        LineReader("a row of a table", partial(add_aligned, axis=axis), state=AlignedHeader.key),
    )


@cache
def console(
    axis: str | None = None,
    regex: Sequence[str] = (),
    done_text: str | None = None,
    numbered: bool = False,
    rules: DictRules = _NO_RULES,
) -> Format:
    """The format for free text. With `regex`, only lines that match it are rows. With `numbered`, JSON rows need no
    position.
    """
    patterns = [re.compile(pattern) for pattern in regex]
    readers = line_readers(axis, numbered, rules)
    parse = partial(_parse, axis, patterns, re.compile(done_text) if done_text else None, readers)
    if not regex and not done_text:
        parse = partial(_parse_in_bulk, parse, axis, rules)
    name = repr(("console", axis, regex, done_text, numbered))
    return Format(name, "lines", parse, is_console=True, revise=in_hindsight)


def _parse_in_bulk(
    by_line: Callable[[bytes, Recorder], None], axis: str | None, rules: DictRules, chunk: bytes, recorder: Recorder
) -> None:
    if not has_many(chunk):
        return by_line(chunk, recorder)
    for run in runs_in(chunk, axis):
        is_in_block = not recorder.memo.keys().isdisjoint((IndentedBlock.key, Box.key, ClosingSummary.key))
        if run.lines and (is_in_block or not add_run(recorder, run, axis, rules)):
            by_line(b"\n".join([*run.lines, b""]), recorder)
    return None


def _parse(
    axis: str | None,
    patterns: list[re.Pattern[str]],
    done: re.Pattern[str] | None,
    readers: Sequence[LineReader],
    chunk: bytes,
    recorder: Recorder,
) -> None:
    text, records, memo = text_of(chunk), recorder.records, recorder.memo
    has_bars = any(sign in text for sign in BAR_SIGNS)
    # Most chunks have none of the signs, and their lines then go straight to the reader of text.
    offers = [(r.read, signs, r.state) for r in readers if (signs := [s for s in r.signs if s in text]) or r.state]
    has_signs = any(signs for _, signs, _ in offers)
    states = frozenset(state for _, _, state in offers if state)
    end_signs = [sign for sign in END_SIGNS if sign in text]
    for line in text.split("\n"):
        if has_bars:
            bars, line = split_bars(line)
            for bar in () if patterns else bars:
                add_bar(recorder, bar, axis)
        if not line:
            continue
        before = records.count
        if patterns:
            _add_matches(recorder, line, patterns, axis)
        elif not ((has_signs or not states.isdisjoint(memo)) and _offer(recorder, line, offers)):
            _add_words(recorder, line, axis)
        if records.count == before or (end_signs and any(map(line.__contains__, end_signs))):
            note_closing(recorder, line)
        if done:
            _note_done(recorder, bool(done.search(line)), before)


def _offer(recorder: Recorder, line: str, offers: Sequence[tuple[ReadLine, list[str], str | None]]) -> bool:
    memo = recorder.memo
    for read, signs, state in offers:
        is_wanted = state in memo
        for sign in signs:
            if sign in line:
                is_wanted = True
        if is_wanted and read(recorder, line):
            return True
    return False


def _add_words(recorder: Recorder, line: str, axis: str | None) -> None:
    if not add_text(recorder, line, axis) and not note_loading(recorder, line) and not note_header(recorder, line):
        note_entry(recorder, line)
        if "est" in line or "EST" in line:
            note_title(recorder, line)


def _note_done(recorder: Recorder, says_done: bool, rows_before: int) -> None:
    """The first row of a new attempt takes back the sign of the end."""
    marks = recorder.records.marks
    if says_done:
        recorder.facts.finished = True
    elif marks and marks[-1].order == rows_before < recorder.records.count:
        recorder.facts.finished = False


def _add_matches(recorder: Recorder, line: str, patterns: list[re.Pattern[str]], axis: str | None) -> None:
    for pattern in patterns:
        if found := pattern.search(line):
            texts = {name: text.strip() for name, text in found.groupdict().items() if text is not None}
            row = {name: text[:200] if (value := number(text)) is None else value for name, text in texts.items()}
            if row:
                shape = shape_of(tuple(row), axis)
                # Without a known counter, the first group is the axis.
                add_row(recorder, row, shape if shape.axis else shape_of(tuple(row), next(iter(row))))
            return
