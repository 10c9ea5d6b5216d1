"""Lines that hold a JSON object or a printed Python dict, with or without a prefix."""

import re
from typing import Any

from collectord.core.params import flattened
from collectord.core.records import TORN, Recorder, Row
from collectord.formats.rows import add_row, axis_along, scalars, shape_of
from collectord.formats.values import Malformed, load_json, load_literal

START = re.compile(r"""\{\s*(["'])[^"'\n]{0,200}\1\s*:""")

_LABEL = re.compile(r"(?<![\w./-])((?:train|val|valid|validation|eval|dev|test)(?:_[a-z]+)?)(?![\w./-])", re.I)
_MAX_GLUED = 8
_NUMERIC = frozenset({int, float})


def find_dict(line: str, recorder: Recorder) -> tuple[str, dict[str, Any]] | None:
    """The text before a line's dict, and the dict. A record glued onto a torn one is still found."""
    starts = [0] if line[0] == "{" else [found.start()] if (found := START.search(line)) else []
    for start in starts:
        try:
            record = _load(line[start:])
        except Malformed as error:
            if start == starts[0] and len(line) - start > 2:
                recorder.skip(str(error))
            if str(error) != TORN:
                return None
            if len(starts) == 1:
                # A dict after a colon or a comma is a part of the torn record, not a record.
                later = [found.start() for found in START.finditer(line, start + 1)][-_MAX_GLUED:]
                starts += [
                    at
                    for at in later
                    if not line[:at].rstrip().endswith(('":', "':", "[", "},"))
                    or line.count("{", at) == line.count("}", at) == line.count("}")
                ]
        else:
            return (line[:start], record) if isinstance(record, dict) else None
    return None


def _load(text: str) -> Any:
    if text[1:].lstrip()[:1] != "'":
        return load_json(text)
    return load_literal(text[: text.rfind("}") + 1])


def add_dict(recorder: Recorder, prefix: str, record: dict[str, Any], axis_name: str | None, numbered: bool) -> None:
    """With `numbered`, measurements that have no position are placed by their row number."""
    is_numeric = _NUMERIC.issuperset(map(type, record.values()))
    row = record if is_numeric else scalars(record)
    shape = shape_of(tuple(row), axis_name)
    if shape.is_config:
        return note_params(recorder, record)
    label = labels[-1].lower() if prefix and (labels := _LABEL.findall(prefix[-200:])) else None
    if shape.axis is None and numbered and shape.has_measurement:
        row["row"] = recorder.memo["row"] = recorder.memo.get("row", 0) + 1
        shape = shape._replace(axis=axis_along("row"))
    if shape.axis is None or not (
        (is_numeric and len(row) > 2) or _has_values(row, shape.axis.column, shape.axis.outer)
    ):
        return None
    if "iter" in row and "step" in row:
        recorder.memo["both_counters"] = [row["step"], row.get("epoch")]
    elif "both_counters" in recorder.memo and shape.axis == axis_along("step"):
        # mmengine's validation rows put the epoch under `step`.
        step, epoch = recorder.memo["both_counters"]
        if row["step"] == epoch != step:
            row["epoch"] = row.pop("step")
            shape, label = shape._replace(axis=axis_along("epoch")), "val"
    return add_row(recorder, row, shape, label)


def note_params(recorder: Recorder, config: dict[str, Any]) -> None:
    recorder.facts.params.update(flattened(config))
    recorder.resume()


def _has_values(row: Row, *place: str | None) -> bool:
    return any(type(value) in (int, float) for name, value in row.items() if name not in place)
