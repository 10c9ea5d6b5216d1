"""Plain text such as `epoch=3 loss=0.41`, `iter: 19  total_loss: 0.24` or `step 200: val loss 3.3`.

Understanding a line is slow, but a log has few kinds of line. So a line is cut at its numbers, and
the words between them are understood once.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from operator import call, itemgetter
from typing import NamedTuple

from collectord.core.names import DEFAULT_STREAM, is_held_out, is_measurement
from collectord.core.records import TORN, Recorder, Row
from collectord.core.series import Axis
from collectord.formats.rows import axis_along, note_plan, shape_of

MAX_LENGTH = 20_000

# Digits in a name, as in `top1`, `Acc@5` and `top-1`, are part of the name.
_NUMBERS = re.compile(
    r"([-+.0-9nNiI](?<![\w@.].)(?<![A-Za-z]-.)(?<! of n)(?:(?<=[0-9])[0-9]*(?:\.[0-9]*)?|(?<=[-+])[0-9]+(?:\.[0-9]*)?"
    r"|(?:(?<=[-+])\.|(?<=\.))[0-9]+|(?<=[nN])[aA][nN]\b|(?<=[iI])nf\b|(?<=[-+])(?:inf|nan)\b)(?:[eE][-+]?[0-9]+)?)"
)
# Below, each number of the line has been replaced by this character.
_N = "\0"
_PHASE = r"(?:train(?:ing)?|val(?:id(?:ation)?)?|eval(?:uation)?|dev|test(?:ing)?)"
_COUNT = rf"(?P<at>{_N}(?:,{_N})*)(?:\s*(?:/|of)\s*(?P<total>{_N}(?:,{_N})*))?"
_COUNTER = re.compile(
    r"(?<![A-Za-z_/-])(?<![A-Za-z]\.)"
    r"(?P<name>epoch|ep|(?:global[_ ]|train_)?steps?|iteration|iters?|itr|it|num_updates|batch{extra})"
    rf"(?:\((?:{_PHASE})\))?\s*[=:#]?\s*[\[(]?\s*{_COUNT}(?![:A-Za-z]{_N})"
    rf"(?:\]?\s*\[\s*(?P<inner>{_N})\s*/\s*{_N}\s*[\](])?",
    re.IGNORECASE,
)
# timm and Swin leave the word out: `Train: 3 [100/1251]`, `Train: [3/300][100/1251]`.
_BARE_EPOCH = re.compile(rf"\bTrain(?=: \[?{_N}(?:/{_N})?\]? ?\[ *{_N}/{_N})")
_NAME = r"[^\W\d][\w./@+-]*(?:\([\w@/]+\))?"
_PAIR = re.compile(
    rf"(?:(?<![\w./])(?P<phase>{_PHASE}|best|avg|average|mean|total|lm|learning|grad)\s+)?(?<![\w./@-])(?P<name>{_NAME})"
    rf"(?P<sign>\s*[=:]\s*|\s+)(?:tensor\()?(?P<quote>['\"]?)(?P<value>{_N})(?P=quote)"
    rf"(?=%|(?:m?s|[KMG]i?B?)?(?:$|[\s;|)\]}}]|[,.](?!{_N})))",
    re.IGNORECASE,
)
_CELL = re.compile(rf"\|\s*(?P<name>[A-Za-z][\w ()/-]*?)\s*:\s*(?P<value>{_N})\s*(?=\|)")
_LABEL = re.compile(rf"(?<![\w./-])({_PHASE})(?![\w./-])", re.IGNORECASE)
_CODE = re.compile(
    r"""\b(?!Epoch|tensor)\w+\(\w+=|\b(?:print|format|info|write|log)\(|(?<!\w)f["']|\s--[a-z]|^\s*(?:def|if|for|while"""
    r"""|return|assert)\s|^\s*(?:#|>>>|\++ )|\w = \S+; \w+ = | [=+*<>]= |[\u2500-\u259f]{3}.*(?:it/s|s/it|•)"""
)
_ANNOUNCEMENT = re.compile(
    r"(?<![\w/.])(?:sav(?:e|ed|ing)|best|resum\w+|load(?:ed|ing)|restor\w+|early.stop\w*|improved?|reached|skip\w*"
    r"|checkpoint|config\w*|args|arguments|hyperparameters|options|settings|warning|error|overflow)(?![\w./=\]])",
    re.IGNORECASE,
)
_UNFINISHED_BAR = re.compile(r"ETA:|\[=*>\.*\]|\[\.+\]")
_KERAS = re.compile(rf"^\s*{_N}/{_N}\b.* - \w+: |^\s*{_N}/{_N} .* - \w+: ")
_HEADING = re.compile(
    rf"^[^A-Za-z]*(?:\[?[A-Z]+\]?[^A-Za-z]*)?epoch:?\s*\[?{_N}(?:\s*(?:/|of)\s*{_N})?\]?[\s:=*-]*$", re.I
)
_LOOSE_NAMES = frozenset({"lr", "time", "gnorm", "grad_norm", "learning_rate", "mfu"})
_ZEROED = str.maketrans("123456789", "0" * 9)
_DIGIT = re.compile("[0-9]")
_POSITION = re.compile(r"[0-9]{1,15}(?:\.[0-9]*)?(?:e\+?0?[0-9])?|[0-9]{1,3}(?:,[0-9]{3}){1,4}")
_MAX_STENCILS = 8192
_UNDER_HEADING = Axis("epoch", redrawn=True)


class _Counter(NamedTuple):
    name: str
    digits: tuple[int, ...]
    total: tuple[int, ...]


class _Template(NamedTuple):
    """Which of a line's numbers is what."""

    stream: str
    axis: Axis | None
    counters: tuple[_Counter, ...]
    fields: tuple[tuple[str, int], ...]
    is_keras: bool = False
    after_torn: bool = False
    is_special: bool = True


_NOTHING = _Template(DEFAULT_STREAM, None, (), ())


class _Stencil(NamedTuple):
    """A template for all lines that have their digits in the same places, so that slices find the numbers."""

    template: _Template
    names: tuple[str, ...]
    slices: Callable[[str], tuple[str, ...]]
    converters: tuple[Callable[[str], int | float], ...]
    # Digits that are parts of names, which the outline does not tell apart.
    name_digits: tuple[tuple[int, str], ...]


_stencils: dict[tuple[str, str | None], _Stencil] = {}


def add_text(recorder: Recorder, line: str, axis_name: str | None) -> bool:
    """Record the line's values. False if it has none."""
    if len(line) > MAX_LENGTH:
        return False
    outline = line.translate(_ZEROED) if line.isascii() else line, axis_name
    stencil = _stencils.get(outline)
    if stencil is None or (stencil.name_digits and any(line[at] != digit for at, digit in stencil.name_digits)):
        stencil = _stencil(line, axis_name)
        if len(_stencils) >= _MAX_STENCILS:
            _stencils.clear()
        if len(line) < 1000:
            _stencils[outline] = stencil
    template, names, slices, converters, _ = stencil
    if not names:
        return False
    row = dict(zip(names, map(call, converters, slices(line)), strict=False))
    axis = template.axis
    if axis is None or template.is_special:
        return _add_special(recorder, row, template)
    recorder.add(template.stream, axis, row)
    return True


def _add_special(recorder: Recorder, row: Row, template: _Template) -> bool:
    """A line with a total, a heading, or a line that takes its epoch from the last heading."""
    axis = template.axis
    for name, _, total in template.counters:
        if total:
            note_plan(recorder, axis if axis and name == axis.column else axis_along(name), row.pop(f"/{name}"))
    if not template.fields:
        recorder.memo["heading"] = next(iter(row.values()))
        return True
    if axis is None:
        # Keras redraws its line after each batch, and only the last drawing counts.
        if "heading" not in recorder.memo or (template.is_keras and row.pop("/batch") != row.pop("/batches")):
            return False
        row, axis = {"epoch": recorder.memo["heading"], **row}, _UNDER_HEADING
    if template.after_torn:
        recorder.skip(TORN)
    recorder.add(template.stream, axis, row)
    return True


def _stencil(line: str, axis_name: str | None) -> _Stencil:
    parts = _NUMBERS.split(line)
    template = _understand(_N.join(parts[::2]), axis_name) if len(parts) > 1 else None
    ends = list(accumulate(map(len, parts)))
    name_digits = tuple(
        (ends[n] - len(parts[n]) + found.start(), found[0])
        for n in range(0, len(parts), 2)
        for found in _DIGIT.finditer(parts[n])
    )
    if template is None:
        return _Stencil(_NOTHING, (), itemgetter(slice(0), slice(0)), (), name_digits)
    counts = [(name, digits) for name, digits, _ in template.counters]
    counts += [(f"/{name}", total) for name, _, total in template.counters if total]
    counts += [("/batch", (0,)), ("/batches", (1,))] * (template.is_keras and template.axis is None)
    wanted = [*counts, *((name, (index,)) for name, index in template.fields)]
    slices = [slice(ends[2 * numbers[0]], ends[2 * numbers[-1] + 1]) for _, numbers in wanted]
    texts = [line[place] for place in slices]
    if not all(map(_POSITION.fullmatch, texts[: len(counts)])):
        return _Stencil(_NOTHING, (), itemgetter(slice(0), slice(0)), (), name_digits)
    converters = tuple(
        _grouped if "," in text else int if text.isdigit() and len(text) < 19 else float for text in texts
    )
    return _Stencil(template, tuple(name for name, _ in wanted), itemgetter(*slices, slice(0)), converters, name_digits)


def _grouped(text: str) -> int:
    return int(text.replace(",", ""))


@lru_cache(maxsize=16)
def _counter_pattern(axis_name: str | None) -> re.Pattern[str]:
    extra = "|" + re.escape(axis_name) if axis_name else ""
    return re.compile(_COUNTER.pattern.replace("{extra}", extra), re.IGNORECASE)


@lru_cache(maxsize=2048)
def _understand(text: str, axis_name: str | None) -> _Template | None:
    if _CODE.search(text) or _UNFINISHED_BAR.search(text):
        return None
    text = _BARE_EPOCH.sub("Train Epoch", text)
    matches = list(_counter_pattern(axis_name).finditer(text))
    # The same counter twice, with values between, is a torn line with a whole one glued on.
    again = [
        m
        for m in matches[1:]
        if m["name"] == matches[0]["name"] and _fields(text[matches[0].end() : m.start()] + " ", 0)
    ]
    start = again[-1].start() if again else 0
    matches = [found for found in matches if found.start() >= start]
    counters = _counters(text, matches)
    if counters and _HEADING.match(text):
        return _Template(DEFAULT_STREAM, None, counters, ())
    blanked = " " * start + text[start:]
    for found in matches:
        blanked = blanked[: found.start()] + "|".ljust(found.end() - found.start()) + blanked[found.end() :]
    pairs = _fields(blanked, start)
    if not pairs:
        return None
    lead = text[start : pairs[0][2]]
    names = tuple(name for name, _, _ in pairs)
    shape = shape_of((*(counter.name for counter in counters), *names), axis_name)
    explicit = counters and all(text[at - 1 : at] != " " or text[:at].rstrip()[-1:] in "=:" for _, at, _ in pairs)
    is_announcement = _ANNOUNCEMENT.search(lead) or all(name.startswith("best") for name in names)
    if shape.is_config or is_announcement or not (shape.has_measurement or explicit):
        return None
    is_keras = bool(_KERAS.match(text))
    if not counters and not is_keras and not (_LABEL.search(text) and is_measurement(names[0])):
        return None
    labels = _LABEL.findall(lead)
    fields = tuple((name, text.count(_N, 0, at)) for name, at, _ in pairs)
    # Where the names say their own phase, such a word is only the logger's name.
    has_own_phase = any(is_held_out(name) and is_measurement(name) for name in names)
    stream = labels[-1].lower() if labels and not has_own_phase else DEFAULT_STREAM
    is_special = bool(again) or any(counter.total for counter in counters)
    axis = shape.axis if counters else None
    if axis and axis.outer and not axis_name and any(found["inner"] for found in matches):
        axis = Axis(axis.outer, inner=axis.column)
    return _Template(stream, axis, counters, fields, is_keras, bool(again), is_special)


def _counters(text: str, matches: list[re.Match[str]]) -> tuple[_Counter, ...]:
    def indexes(found: re.Match[str], group: str) -> tuple[int, ...]:
        first = text.count(_N, 0, max(found.start(group), 0))
        return tuple(range(first, first + (found[group] or "").count(_N)))

    counters: dict[str, _Counter] = {}
    for found in matches:
        name = found["name"].lower().replace(" ", "_")
        counters.setdefault(name, _Counter(name, indexes(found, "at"), indexes(found, "total")))
        if found["inner"]:
            counters.setdefault("iter", _Counter("iter", indexes(found, "inner"), ()))
    return tuple(counters.values())


def _fields(text: str, start: int) -> list[tuple[str, int, int]]:
    """Each value's name, where the value is, and where its name starts."""
    cells = {found.start("value"): found for found in _CELL.finditer(text, start)}
    fields: dict[str, tuple[str, int, int]] = {}
    phase = None
    for at, cell in cells.items():
        name = re.sub(r"\W+", "_", cell["name"]).strip("_")
        fields.setdefault(name, (name, at, cell.start("name")))
    for found in _PAIR.finditer(text, start):
        if found.start("value") in cells:
            continue
        name, qualifier = found["name"], (found["phase"] or "").lower()
        if _LABEL.fullmatch(qualifier):
            # In `Val Loss: 0.4 Acc: 0.8` the phase holds for what follows.
            phase = qualifier
        elif qualifier:
            name = f"{qualifier}_{name}"
        if not found["sign"].strip() and not (is_measurement(name) or name.lower() in _LOOSE_NAMES):
            continue
        if phase and is_measurement(name) and not _LABEL.match(name.replace("_", " ")):
            name = f"{phase}_{name}"
        if not re.search(r"\.\w{1,4}$(?<=\.py)|^eta$|^[A-Z]{4,8}$(?<!LOSS)(?<!BLEU)(?<!PSNR)(?<!SSIM)(?<!RMSE)", name):
            fields.setdefault(name, (name, found.start("value"), found.start()))
    return sorted(fields.values(), key=lambda field: field[1])
