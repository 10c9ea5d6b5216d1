"""Lines of styled text, and tables made of them. Everything in them is text, never markup.

Tables are laid out here because rich's own take seconds for ten thousand rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from collectord.core.text import one_line

if TYPE_CHECKING:
    from rich.text import Text

Span = tuple[str, str]
Line = list[Span]
Cell = str | Span

_GAP = "  "


def line(text: str = "", style: str = "") -> Line:
    return [(one_line(text), style)]


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shortened(text: str, width: int) -> str:
    """Names in a sweep start alike and differ at the end, so the middle goes."""
    if width_of(text) <= width:
        return text
    head, tail = text[: width // 3], text[-(width - width // 3 - 1) :]
    while tail and width_of(head + tail) >= width:
        head, tail = head[:-1], tail[1:]
    return f"{head}…{tail}"


@dataclass(frozen=True)
class Column:
    title: str
    right: bool = False
    # On a narrow screen it is shortened, but to no less than this. Numbers are never shortened.
    least: int | None = None


def table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]], width: int | None = None) -> list[Line]:
    """A line of titles, and then one line per row."""
    cells: list[list[Span]] = [[(one_line(column.title), "bold") for column in columns]]
    cells += [
        [(one_line(cell), "") if isinstance(cell, str) else (one_line(cell[0]), cell[1]) for cell in row]
        for row in rows
    ]
    widths = [max(width_of(row[index][0]) for row in cells) for index in range(len(columns))]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - width if width else 0
    while excess > 0:
        slack = [widths[index] - column.least if column.least else 0 for index, column in enumerate(columns)]
        if max(slack) <= 0:
            break
        widths[slack.index(max(slack))] -= 1
        excess -= 1
    lines = []
    for row in cells:
        spans = []
        for (text, style), column, room in zip(row, columns, widths, strict=True):
            text = shortened(text, room) if column.least else text
            padding = " " * (room - width_of(text))
            spans.append(((padding + text if column.right else text + padding) + _GAP, style))
        lines.append(spans)
    return lines


def plain(spans: Line) -> str:
    return "".join([text for text, _ in spans]).rstrip()


def styled(lines: Iterable[Line]) -> "Text":
    from rich.text import Text

    texts = [Text.assemble(*spans) for spans in lines]
    for text in texts:
        text.rstrip()
    return Text("\n").join(texts)
