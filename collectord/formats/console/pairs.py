"""Plain text such as `epoch=3 loss=0.41`, `iter: 19  total_loss: 0.24` or `step 200: val loss 3.3`.

Understanding a line is slow, but a log has few kinds of line. So it is done once for each skeleton, and finding the
numbers once for each outline: the line with all its digits set to 0.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from operator import call, itemgetter
from typing import NamedTuple

from collectord.formats.console.placing import CONTEXTS, is_self_contained, place
from collectord.formats.console.rounds import ROUND, note_round
from collectord.formats.console.templates import Line, Template
from collectord.formats.console.tokens import DECIMAL, WHOLE, cut_at_numbers, skeleton_of
from collectord.formats.console.understanding import understand
from collectord.series.records import Recorder
from collectord.series.streams import Axis

MAX_LENGTH = 20_000

_ZEROED = str.maketrans("123456789", "0" * 9)
_DIGIT = re.compile("[0-9]")
_POSITION = re.compile(r"[0-9]{1,15}(?:\.[0-9]*)?(?:e\+?0?[0-9])?|[0-9]{1,3}(?:,[0-9]{3}){1,4}")
_NUMBER_IN_NAME = re.compile(r"\{(\d+)\}")
_MAX_COMPILED = 8192
_FEW_DIGITS = 2

Converter = Callable[[str], int | float | None]


class _Compiled(NamedTuple):
    """A template for all lines that have their digits in the same places, so that slices find the numbers."""

    # Digits that are parts of names, which the outline does not tell apart.
    name_digits: tuple[tuple[int, str], ...] = ()
    template: Template | None = None
    # A total is among these under the name `/COUNT`.
    names: tuple[str, ...] = ()
    slices: Callable[[str], tuple[str, ...]] = lambda line: ()
    converters: tuple[Converter, ...] = ()
    totals: tuple[tuple[str, str], ...] = ()
    # The stream and the axis of a line that needs nothing from the lines before it.
    direct: tuple[str, Axis] | None = None
    names_round: bool = False


_NOTHING = _Compiled()
_by_outline: dict[tuple[str, str | None, bool], _Compiled] = {}


def add_text(recorder: Recorder, line: str, axis_name: str | None) -> bool:
    """Record the line's values. False if it may have something else to tell."""
    _, template, names, slices, converters, totals, direct, names_round = _compiled(line, axis_name, False)
    if names_round:
        note_round(recorder, line)
    if template is None:
        return False
    row = dict(zip(names, map(call, converters, slices(line)), strict=False))
    if direct is None or (recorder.memo and not recorder.memo.keys().isdisjoint(CONTEXTS)):
        return place(recorder, Line(line, template, row, {name: row.pop(key) or 0 for name, key in totals}))
    stream, axis = direct
    recorder.add(stream, axis, row)
    return True


def read_bar_text(text: str, axis_name: str | None) -> Line | None:
    """The counts and values in the text that a progress bar carries."""
    _, template, names, slices, converters, totals, *_ = _compiled(text, axis_name, True)
    row = dict(zip(names, map(call, converters, slices(text)), strict=False))
    return template and Line(text, template, row, {name: row.pop(key) or 0 for name, key in totals})


def _compiled(line: str, axis_name: str | None, in_bar: bool) -> _Compiled:
    if len(line) > MAX_LENGTH:
        return _NOTHING
    outline = line.translate(_ZEROED) if line.isascii() else line, axis_name, in_bar
    compiled = _by_outline.get(outline)
    if compiled is None or (compiled.name_digits and any(line[at] != digit for at, digit in compiled.name_digits)):
        compiled = _compile(line, axis_name, in_bar)
        if len(line) < 1000 and ROUND.search(line):
            compiled = compiled._replace(names_round=True)
        if len(_by_outline) >= _MAX_COMPILED:
            _by_outline.clear()
        if len(line) < 1000:
            _by_outline[outline] = compiled
    return compiled


def _compile(line: str, axis_name: str | None, in_bar: bool) -> _Compiled:
    if WHOLE in line or DECIMAL in line:
        # They would pass for numbers. Only a file's start, read to tell its format, still has its holes.
        return _NOTHING
    parts = cut_at_numbers(line)
    skeleton = skeleton_of(parts)
    template = understand(skeleton, axis_name, in_bar)
    ends = list(accumulate(map(len, parts)))
    if template is None or template.kind == "refused":
        # `Rank-1` is a measure, and `Rank-5` is none. Many digits among the words are of paths and ids.
        digits = _digits_in(parts, ends, range(0, len(parts), 2)) if DECIMAL in skeleton else ()
        return _Compiled(digits if len(digits) <= _FEW_DIGITS else (), template)
    counts, totals, in_names = _numbers_of(template)
    wanted = [*counts, *((field.name, field.value) for field in template.fields)]
    slices = [slice(ends[2 * number], ends[2 * number + 1]) for _, number in wanted]
    texts = [parts[2 * number + 1] for _, number in wanted]
    name_digits = _digits_in(parts, ends, (*range(0, len(parts), 2), *(2 * number + 1 for number in in_names)))
    if not all(map(_POSITION.fullmatch, texts[: len(counts)])):
        return _Compiled(name_digits)
    names = tuple(name.format(*parts[1::2]) if in_names else name for name, _ in wanted)
    if in_names:
        fields = zip(template.fields, names[len(counts) :], strict=True)
        template = template._replace(fields=tuple(field._replace(name=name) for field, name in fields))
    converters = (*map(_count_converter, texts[: len(counts)]), *map(_converter, texts[len(counts) :]))
    direct = (template.stream, template.axis) if template.axis and is_self_contained(template) else None
    return _Compiled(name_digits, template, names, itemgetter(*slices, slice(0)), converters, totals, direct)


@lru_cache(maxsize=2048)
def _numbers_of(template: Template) -> tuple[list[tuple[str, int]], tuple[tuple[str, str], ...], list[int]]:
    """Which numbers are its counts and totals, the totals' names, and which numbers are parts of names."""
    counts = [(count.name, count.at) for count in template.counts]
    totals = [(count.name, count.total) for count in template.counts if count.total is not None]
    in_names = [int(number) for field in template.fields for number in _NUMBER_IN_NAME.findall(field.name)]
    return counts + [(f"/{n}", at) for n, at in totals], tuple((n, f"/{n}") for n, _ in totals), in_names


def _converter(text: str) -> Converter:
    return _grouped if "," in text else _count_converter(text)


def _digits_in(parts: list[str], ends: list[int], chosen: Iterable[int]) -> tuple[tuple[int, str], ...]:
    return tuple((ends[n] - len(parts[n]) + one.start(), one[0]) for n in chosen for one in _DIGIT.finditer(parts[n]))


def _count_converter(text: str) -> Converter:
    fits = len(text) < 19
    if "," in text or (fits and text[-1] == "." and text[:-1].isdigit()):
        return _whole
    return int if fits and text.isdigit() else float


def _whole(text: str) -> int:
    return int(text.replace(",", "").rstrip("."))


def _grouped(text: str) -> int | float | None:
    """No thousands begin with 0, so `0,412` has a decimal comma or is two numbers."""
    digits = text.replace(",", "")
    return None if text[0] == "0" else int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)
