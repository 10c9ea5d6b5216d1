"""A table printed to a console: a line of names, and then lines of values, apart by spaces, tabs, bars or commas."""

import re
from typing import ClassVar

from collectord.documents.values import number
from collectord.formats.console import unsure
from collectord.formats.console.lines import Bar
from collectord.formats.console.places import PlacingState, phase_heading
from collectord.formats.console.unsure import UnsureRows, add_unsure, latest_sure
from collectord.formats.rows import EPOCH_KEYS, STEP_KEYS, add_row, scalars, shape_of
from collectord.series.names import DEFAULT_STREAM, is_loss, is_measurement, words
from collectord.series.records import MAX_COLUMNS, ParserState, Recorder, Row
from collectord.series.streams import AFTER_STEP

_COUNTERS = frozenset((*EPOCH_KEYS, *STEP_KEYS))
_NAME = re.compile(r"[^\W\d][\w./@: ()%-]*")
_BETWEEN_NAMES = re.compile(r"\s*[|│\t]\s*|\s\s+")
_BETWEEN_VALUES = re.compile(r"[\s|│&]+")
_POSITION = re.compile(r"[\s|│]*\d+(?:/\d+)?[\s|│,]")
_EPOCH_OF = re.compile(r"(\d{1,9})/(\d{1,9})")
# A cell with a score for each cut-off.
_LIST = re.compile(r"\[ *((?:[-+.\de]++[ ,]++){1,11}[-+.\de]++) *\]")
# Cells may be printed as tuples.
_UNGROUPED = str.maketrans("(),", "   ")
_REMARK = re.compile(r"\([^()]*\)|\[[^][]*\]|<.*")
_EDGES = " \t|│&\\"
_DIGIT = re.compile(r"\d")
_EMPTY = frozenset({"-", "--", "---", "\u2013", "\u2014", "n/a", "N/A", "None"})
# What the row for all classes together is called.
_OVERALL = frozenset({"all", "overall", "mean", "average", "avg", "total"})
# A table with such a first column has one row.
_MODELS = frozenset({"arch", "model", "method"})
_MAX_HEADER = 2000


class AlignedHeader(ParserState):
    """The names of the last table that has a counter. It is in the memo once there has been one."""

    key: ClassVar[str] = "columns"
    names: tuple[str, ...] = ()
    # The first and the last epoch of the rows that were drawn in a bar, and whether the last has been scored.
    first_drawn: int | None = None
    drawn: int | None = None
    is_scored: bool = False
    has_commas: bool = False


class ScoresHeader(ParserState):
    """The names of a table of scores, which has no counter. It is in the memo until its overall row."""

    key: ClassVar[str] = "score_columns"
    names: tuple[str, ...] = ()
    # How many more lines may come before that row.
    patience: int = 4
    # The same names, if each may have several words.
    phrases: tuple[str, ...] = ()


def note_header(recorder: Recorder, line: str) -> bool:
    """If the line is all names, take it as the header of the lines below."""
    if len(line) > _MAX_HEADER or ": " in line or "=" in line:
        return False
    # NumPy and gnuplot write a header as a comment.
    line = line.lstrip("# ") if line[:1] == "#" else line
    if "  " in line or "|" in line or "\t" in line or "│" in line:
        names = tuple(_BETWEEN_NAMES.split(line.strip(_EDGES)))
    elif "_" in line and line.partition(" ")[0].lower() in _COUNTERS:
        names = tuple(line.translate(_UNGROUPED).split())
    elif line.partition(",")[0].lower() in _COUNTERS:
        names = tuple(map(str.strip, line.split(",")))
    else:
        return False
    if not 1 < len(names) <= MAX_COLUMNS or not all(map(_NAME.fullmatch, names)):
        return False
    if names[0].lower() in _COUNTERS:
        header = recorder.state(AlignedHeader)
        if any(map(is_measurement, names)) or len(names) > 3:
            header.names, header.has_commas = names, "," in line and ", " not in line.partition("(")[2]
    elif any(map(is_measurement, names)):
        recorder.remember(ScoresHeader(names if "|" in line else _ungrouped(line.split()), phrases=names))
    return True


def _ungrouped(names: list[str]) -> tuple[str, ...]:
    """`Box(P R mAP) Mask(P R mAP)` are six names. Only those of a later group say their group."""
    plain: list[str] = []
    group = ""
    for name in names:
        if "(" in name and ")" not in name:
            group, _, name = name.partition("(")
        name = name if "(" in name else name.rstrip(")")
        plain.append(f"{group}_{name}" if name in plain else name)
    return tuple(plain)


def add_aligned(recorder: Recorder, line: str, axis: str | None) -> bool:
    """Record a line of values under the last header. False if it is no row of that table."""
    if AlignedHeader.key not in recorder.memo or not _POSITION.match(line):
        return False
    header, lists = recorder.state(AlignedHeader), _LIST.findall(line) if "[" in line else ()
    line = _LIST.sub("[]", line) if lists else line
    names, cells = header.names, line.split(",") if header.has_commas else _BETWEEN_VALUES.split(line.strip(_EDGES))
    cells = line.translate(_UNGROUPED).split() if len(cells) == len(names) and "(" in line and ", " in line else cells
    # A row may end in a remark, such as `* best` or `(35.7s)`.
    rest = "".join(cells[len(names) :])
    # A bracket among the named cells has pushed the values after it into other columns.
    is_shifted = any(cell.startswith("(") for cell in cells[: len(names)])
    has_remark = not _DIGIT.search(rest) or (bool(_REMARK.fullmatch(rest)) and not is_shifted)
    if len(cells) < len(names) or not has_remark or not any(map(is_measurement, names)):
        return False
    row: Row = scalars({name: _bare(cell) for name, cell in zip(names, cells, strict=False) if cell not in _EMPTY})
    if 2 * sum(type(value) is str and value != "[]" for value in row.values()) > len(names) or len(row) < 2:
        return False
    for name, listed in zip([name for name in row if row[name] == "[]"], lists, strict=False):
        del row[name]
        row |= {f"{name}[part_{n}]": number(text) for n, text in enumerate(listed.replace(",", " ").split())}
    add_row(recorder, row, shape_of(names, axis))
    return True


def _bare(cell: str) -> str:
    """A number less its percent sign, or the star that marks it as the best."""
    return bare if number(bare := cell.rstrip("%*")) is not None else cell


def add_drawn(recorder: Recorder, bar: Bar) -> bool:
    """Record a row that is the description of an epoch's bar, once that is full. False if it is no such row."""
    if AlignedHeader.key not in recorder.memo:
        return False
    header, cells = recorder.state(AlignedHeader), bar.description.split()
    found = _EPOCH_OF.fullmatch(cells[0]) if cells and len(cells) == len(header.names) else None
    if found is None:
        return False
    if bar.done == bar.total:
        header.drawn, header.is_scored = int(found[1]), False
        header.first_drawn = header.drawn if header.first_drawn is None else header.first_drawn
        # From `0/99` to `99/99` there are 100.
        recorder.state(UnsureRows).planned["epoch"] = int(found[2]) + (header.first_drawn == 0)
        row = {"epoch": header.drawn, **_numbers(header.names[1:], cells[1:])}
        add_unsure(recorder, DEFAULT_STREAM, unsure.REDRAWN_IN_EPOCH, row)
    return True


def _numbers(names: tuple[str, ...], cells: list[str]) -> Row:
    return {name: value for name, cell in zip(names, cells, strict=True) if (value := number(cell)) is not None}


def add_scores(recorder: Recorder, line: str) -> bool:
    """Record the overall row of a table of scores, as a last resort. False if the line is not that row."""
    if ScoresHeader.key not in recorder.memo:
        return False
    header, cells = recorder.state(ScoresHeader), _BETWEEN_VALUES.split(line.strip(_EDGES))
    if len(cells) == len(header.phrases) and any(map(_is_training, header.phrases)):
        return _add_numbered(recorder, header, cells)
    if header.names[-1] == "support":
        return _add_report(recorder, header, cells)
    is_of_the_model = header.names[0].lower() in _MODELS
    is_row = len(cells) == len(header.names) and (cells[0].lower() in _OVERALL or "." in cells[0] or is_of_the_model)
    row = _numbers(header.names, cells) if is_row else {}
    header.patience -= 1
    if row or not header.patience:
        recorder.forget(ScoresHeader)
    if len(row) < max(len(cells) - 1, 1):
        return False
    place_scores(recorder, row, "val")
    return True


def _add_report(recorder: Recorder, header: ScoresHeader, cells: list[str]) -> bool:
    """scikit-learn's report has a row for each class, and then several means."""
    label, values = cells[: -len(header.names)], cells[-len(header.names) :]
    if not cells[-1].isdigit():
        recorder.forget(ScoresHeader)
    elif len(label) > 1 and "avg" in label:
        mean = "_".join(word for word in label[-3:] if word.isalpha() and word.islower())
        row = _numbers(tuple(f"{name}[{mean}]" for name in header.names[:-1]), values[:-1])
        heading = phase_heading(recorder)
        place_scores(recorder, row, heading.label if heading else DEFAULT_STREAM)
    return False


def _is_training(name: str) -> bool:
    return is_loss(name) and "train" in words(name)


def _add_numbered(recorder: Recorder, header: ScoresHeader, cells: list[str]) -> bool:
    """A table that has the training's loss goes on, with a row for each epoch."""
    row = _numbers(header.phrases, cells)
    if is_row := len(row) == len(cells):
        add_unsure(recorder, DEFAULT_STREAM, unsure.BY_ROW, row)
    return is_row


def place_scores(recorder: Recorder, row: Row, stream: str) -> None:
    """Record an evaluation's scores where the training was last, as a last resort."""
    table = recorder.state(AlignedHeader) if AlignedHeader.key in recorder.memo else None
    state, latest = recorder.state(PlacingState), latest_sure(recorder)
    epoch = state.bar_epoch if state.epoch is None else state.epoch
    if table and table.drawn is not None and table.is_scored:
        # The best model is evaluated once more at the end.
        recorder.facts.results.update({f"val_{name}": value for name, value in row.items()})
    elif table and table.drawn is not None:
        table.is_scored = True
        add_unsure(recorder, stream, unsure.REDRAWN_IN_EPOCH, {"epoch": table.drawn, **row})
    elif epoch is not None:
        add_unsure(recorder, stream, unsure.IN_EPOCH, {"epoch": epoch, **row})
    elif latest and latest.axis.unit == "step":
        add_unsure(recorder, stream, unsure.PAST_STEP, {AFTER_STEP: latest.at, **row})
    else:
        add_unsure(recorder, stream, unsure.BY_ROW, row)
