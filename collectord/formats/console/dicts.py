"""Lines that hold a JSON object or a printed Python dict, with or without a prefix."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import orjson

from collectord.documents.limits import MAX_DEPTH
from collectord.documents.values import Malformed, Torn, load_json, load_literal
from collectord.formats.console.closing import forget_closing
from collectord.formats.console.coco import listed_scores
from collectord.formats.console.fields import Field
from collectord.formats.console.loose import place_loose
from collectord.formats.console.pairs import MAX_LENGTH, add_text
from collectord.formats.console.plan_lines import note_plans
from collectord.formats.console.sentences import parse
from collectord.formats.console.templates import Line, Template
from collectord.formats.console.tokens import DECIMAL, WHOLE, cut_at_numbers, skeleton_of
from collectord.formats.console.vocabulary import classes_of
from collectord.formats.rows import MAX_TEXT, add_row, axis_along, scalars, shape_of, with_counters_split
from collectord.runs.params import flattened
from collectord.runs.plans import planned_lengths
from collectord.series.names import is_held_out, is_measurement
from collectord.series.records import MAX_COLUMNS, ParserState, Recorder, Row
from collectord.series.streams import Axis

START = re.compile(r"""\{\s*(["'])[^"'\n]{0,200}\1\s*:""")

_LABEL = re.compile(r"(?<![\w./-])((?:train|val|valid|validation|eval|dev|test)(?:_[a-z]+)?)(?![\w./-])", re.I)
_COUNTER = re.compile(
    r"(?<![\w./-])(epoch|global_step|step|iteration|iter)[\s=:\[]{1,12}(\d{1,15})(?![\w.]|[,:]\d)", re.I
)
_STUMP = re.compile(r"""\{\s*["']""")
_NAMED = re.compile(r"""(?<![\w@/])([A-Za-z][\w@/]{0,60}+) ?[:=] ?\{([^{}]{0,2000}+)\}""")
_OF_A_PHASE = re.compile(_LABEL.pattern + r"[ a-z]{0,12}+[:=]? ?\{[^{}]{0,2000}+\}", re.I)
_PART = re.compile(r"""["'](\w{1,60})["']: ([-+\w.]{1,40})""")
_MAX_GLUED = 8
_NUMERIC = frozenset({int, float})


class Placement(NamedTuple):
    """The stream and the axis that a row belongs to."""

    stream: str
    axis: Axis


# Given a row, which it may change, the axis that its keys suggest, and the file's recorder. None leaves it there.
RowRule = Callable[[Row, Axis, Recorder], Placement | None]


class DictRules(NamedTuple):
    """What is known of the dicts that particular trainers and trackers write."""

    # Keys under which a row repeats the run's parameters.
    params_keys: tuple[str, ...] = ()
    row_rules: tuple[RowRule, ...] = ()


class NumberedRows(ParserState):
    """How many rows have been numbered, for want of a position."""

    key: ClassVar[str] = "numbered_rows"
    rows: int = 0


def add_dict_line(recorder: Recorder, line: str, axis_name: str | None, numbered: bool, rules: DictRules) -> bool:
    """Record the dict in a line. False if the line does not even begin one."""
    if line[0] == "{" and line.count("{") + line.count("[") <= MAX_DEPTH:
        with suppress(orjson.JSONDecodeError):
            add_dict(recorder, "", orjson.loads(line), axis_name, numbered, rules)
            return True
    if not START.search(line):
        return line[0] == "{"
    if (text := _as_text(line)) and add_text(recorder, text, axis_name):
        return True
    for part in () if text else _by_phase(line):
        if found := find_dict(part, recorder):
            add_dict(recorder, *found, axis_name, numbered, rules)
    return True


def _by_phase(line: str) -> list[str]:
    """A line with a dict for each phase, as in `epoch 3 train: {...} val: {...}`, as a line for each."""
    found = list(_OF_A_PHASE.finditer(line[:MAX_LENGTH])) if 1 < line.count("{") <= _MAX_GLUED else []
    if len(found) < max(line.count("{"), 2):
        return [line]
    return [f"{line[: found[0].start()]} {one[0]}" for one in found]


def _as_text(line: str) -> str | None:
    """A line with a dict for each measure, as in `loss={'a': 1} top1={'b': 2}`, with a name for each value."""
    found = [one for one in _NAMED.finditer(line[:MAX_LENGTH]) if is_measurement(one[1])]
    if len(found) < 2 or len(found) < line.count("{", 0, found[-1].end()):
        return None
    # Any other dict after them is left out.
    line = line if len(found) == line.count("{") else line[: found[-1].end()]
    return _NAMED.sub(lambda one: ", ".join(f"{one[1]}_{k}={v}" for k, v in _PART.findall(one[2])), line)


def add_namespace(recorder: Recorder, line: str) -> bool:
    """Record the arguments that a line prints as `Namespace(...)`."""
    with suppress(Malformed):
        params = load_literal(line[line.index("Namespace(") : line.rfind(")") + 1])
        if isinstance(params, dict):
            note_params(recorder, params)
    return True


def find_dict(line: str, recorder: Recorder) -> tuple[str, dict[str, Any]] | None:
    """The text before a line's dict, and the dict. A record glued onto a torn one is still found."""
    first = START.search(line)
    if first is None:
        return None
    try:
        return _own_prefix(line[: first.start()]), _load(line[first.start() :])
    except Malformed as error:
        recorder.skip(str(error))
        if not isinstance(error, Torn) or not line.rstrip().endswith("}"):
            return None
    # A glued record runs to the end of the line. A dict inside the torn one does not.
    for at in [found.start() for found in START.finditer(line, first.end())][-_MAX_GLUED:]:
        if line.count("{", at) == line.count("}", at):
            with suppress(Malformed):
                return _own_prefix(line[:at]), _load(line[at:])
    return None


def _own_prefix(text: str) -> str:
    """The text before a record, less the stump of a torn one. Only where that had a prefix has the next one too."""
    stump = _STUMP.search(text)
    if stump is None:
        return text
    tail = re.split("[\"']", text)[-1]
    return re.sub(r"^\w+", "", tail) if stump.start() else ""


def _load(text: str) -> dict[str, Any]:
    is_json = text[1:].lstrip()[:1] != "'"
    record = load_json(text) if is_json else load_literal(text[: text.rfind("}") + 1])
    if not isinstance(record, dict):
        raise Torn
    return record


def add_dict(
    recorder: Recorder, prefix: str, record: dict[str, Any], axis_name: str | None, numbered: bool, rules: DictRules
) -> None:
    """Record a dict as a row, or as parameters if it is a config. With `numbered`, measurements that have no position
    are placed by their row number.
    """
    is_numeric = _NUMERIC.issuperset(map(type, record.values()))
    for key in () if is_numeric else rules.params_keys:
        if type(record.get(key)) is dict and shape_of(tuple(record), axis_name).axis:
            recorder.facts.params.update(flattened(record.pop(key)))
    row = record if is_numeric else with_counters_split(scalars(record)) | listed_scores(record)
    shape = shape_of(tuple(row), axis_name)
    # In a config, `loss` names a function.
    if shape.is_config or (not is_numeric and shape_of(_numeric_names(row), axis_name).is_config):
        return note_params(recorder, record)
    label = labels[-1].lower() if prefix and (labels := _LABEL.findall(prefix[-200:])) else None
    if shape.axis is None and shape.has_measurement and (position := _position_in(prefix[-200:])):
        row = {**position, **row}
        shape = shape_of(tuple(row), axis_name)
    if shape.axis is None and numbered and shape.has_measurement:
        state = recorder.state(NumberedRows)
        row["row"] = state.rows = state.rows + 1
        shape = shape._replace(axis=axis_along("row"))
    if shape.axis is None:
        return _add_loose(recorder, prefix, row if is_numeric else row | _lists_of_one(record), label)
    if not ((is_numeric and len(row) > 2) or _has_values(row, shape.axis.column, shape.axis.outer)):
        return None
    for rule in rules.row_rules:
        if placed := rule(row, shape.axis, recorder):
            return add_row(recorder, row, shape._replace(axis=placed.axis), placed.stream)
    return add_row(recorder, row, shape, label)


def _add_loose(recorder: Recorder, prefix: str, row: Row, label: str | None) -> None:
    """Measurements with no position of their own are a last resort, as they are in plain text."""
    values = {name: row[name] for name in sorted(_numeric_names(row), key=lambda name: not is_measurement(name))}
    is_by_phase = len(values) > 1 and all("PHASE" in classes_of(name) and values[name] % 1 > 0 for name in values)
    is_scored = is_by_phase or any(map(is_measurement, values))
    if not is_scored or len(values) > MAX_COLUMNS or _announces(_skeleton(prefix[-200:])):
        return
    first = next(iter(values))
    has_phase = bool(label) or any(map(is_held_out, values))
    if not has_phase and len(values) < len(row) and "OUTCOME" not in classes_of(first.rpartition(".")[0]):
        # Text beside a score is usually one sample's.
        return
    template = Template("loose", fields=(Field(first, 0),), label=label, has_phase=has_phase, is_doubtful=True)
    place_loose(recorder, Line(f"{prefix}{{{first!r}: {values[first]}, ...}}", template, values, {}))


def _lists_of_one(record: dict[str, Any]) -> Row:
    """A recommender lists a score for each cut-off, of which there may be one."""
    lists = ((name, value) for name, value in record.items() if type(value) is list and len(value) == 1)
    return {name: value for name, (value,) in lists if type(value) is float and is_measurement(name)}


def _skeleton(text: str) -> str:
    return skeleton_of(cut_at_numbers(text.replace(WHOLE, "").replace(DECIMAL, "")))


def _position_in(prefix: str) -> Row:
    """As in `epoch 3: {...}`."""
    if not prefix or _announces(_skeleton(prefix)):
        return {}
    return {name.lower(): int(position) for name, position in _COUNTER.findall(prefix)}


@lru_cache(maxsize=256)
def _announces(skeleton: str) -> bool:
    return bool(parse(skeleton, None).announces)


def note_params(recorder: Recorder, config: dict[str, Any]) -> None:
    """Record a printed config, which also marks the start of an attempt."""
    params = flattened(config)
    recorder.facts.params.update(params)
    # A new launch may have a new plan.
    for unit in planned_lengths(params):
        recorder.facts.planned.pop(unit, None)
    # A whole config file may be one value.
    for text in (value for value in config.values() if isinstance(value, str) and "\n" in value):
        for line in text.splitlines():
            note_plans(recorder, line.partition("#")[0][:MAX_TEXT])
    recorder.resume()
    forget_closing(recorder)


def _numeric_names(row: Row) -> tuple[str, ...]:
    return tuple(name for name, value in row.items() if type(value) in _NUMERIC)


def _has_values(row: Row, *place: str | None) -> bool:
    return any(type(value) in (int, float) for name, value in row.items() if name not in place)
