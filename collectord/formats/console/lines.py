"""Console output as lines of text, less colours and rank prefixes, and the progress bars among them."""

import re
from typing import NamedTuple

from collectord.runs.failures import RANK_PREFIX
from collectord.text.printable import without_escapes

# A text without any of these has no bar.
BAR_SIGNS = ("%|", "it [", "/? [", "━", "% ─", "| Tot: ")

_RANK = re.compile(RANK_PREFIX, re.MULTILINE)
_LATER_RANK = re.compile(r"\n(?:\[(?:rank|default)| *\d{1,4}: )")
_TQDM = re.compile(r"(?<=\d)%\||(?<=\d)it \[(?=\d)|\| \d+/\? \[")
_TQDM_END = re.compile(r"(?:it/s|s/it|\w{1,12}/s|s/\w{1,12}|\?[ \w]*+)(?:, (?P<values>[^\]]{0,2000}+))?\]")
# tqdm cuts a bar at the width of the terminal, perhaps within its last value.
_TQDM_CUT = re.compile(r"(?:it/s|s/it), (?P<values>[^|]{1,2000}), ")
_RULED = re.compile(r"[━─╸╺](?<![━─╸╺].)[━─╸╺]{4,}+ +(?P<done>\d{1,15})/(?P<total>\d{1,15}) ")
# The bar that was copied from Torch into most CIFAR scripts.
_XLUA = re.compile(r" *\[[=>.]{1,200}\] +Step: \w+ \| Tot: \w+ \| (?P<values>.{0,400}?) (\d{1,15})/(\d{1,15}) *$")
# The same as a terminal shows it, where backspaces have put the count inside the bar.
_XLUA_SHOWN = re.compile(r"^( *\[[=>.]{1,100}) (\d{1,15}/\d{1,15}) ([=>.]{1,100}\] .*)")
_RATE = re.compile(r"it/s|s/it")
_COUNT = re.compile(r"\| *(\d{1,15})/(\d{1,15}) \[")


class Bar(NamedTuple):
    """One drawing of a progress bar: the text before it, how far it is, and the text that it carries."""

    description: str
    done: int
    total: int | None
    values: str


def text_of(chunk: bytes) -> str:
    """The chunk cleaned. Each redrawing after a carriage return is a line."""
    text = without_escapes(chunk.decode("utf-8", "replace"))
    if "\r" in text:
        text = text.replace("\r", "\n")
    if "\b" in text or not text.isascii():
        text = text.replace("\b", "").replace("\ufeff", "").replace("\xa0", " ")
    return _RANK.sub("", text) if _RANK.match(text) or _LATER_RANK.search(text) else text


def lines_of(chunk: bytes) -> list[str]:
    """The lines that are not empty once they are cleaned and rid of their bars."""
    text = text_of(chunk)
    lines = text.split("\n")
    if any(sign in text for sign in BAR_SIGNS):
        lines = [split_bars(line)[1] for line in lines]
    return [line for line in lines if line]


def split_bars(line: str) -> tuple[list[Bar], str]:
    """The whole bars in a line, and what was glued onto the last."""
    bars: list[Bar] = []
    at = 0
    while start := _TQDM.search(line, at) if "|" in line or "it [" in line else None:
        end = _TQDM_END.search(line, start.end(), start.end() + 3000)
        if is_cut := end is None:
            end = _TQDM_CUT.search(line, start.end(), start.end() + 3000)
        if end is None:
            return bars, ""
        before = line[at : start.start()]
        description = before.rstrip("0123456789")
        if count := _COUNT.search(line, start.start(), end.start()):
            bars.append(Bar(description.rstrip(": "), int(count[1]), int(count[2]), end["values"] or ""))
        elif start[0][0] == "i" and 0 < len(before) - len(description) < 16:
            bars.append(Bar(description.rstrip(": "), int(before[len(description) :]), None, end["values"] or ""))
        at = len(line) if is_cut else end.end()
    if not at and "| Tot: " in line and (xlua := _XLUA.match(_XLUA_SHOWN.sub(r"\1\3 \2", line[:1000]))):
        return [Bar("", int(xlua[2]), int(xlua[3]), xlua["values"].rstrip())], ""
    if not at and not line.isascii() and (ruled := _RULED.search(line)):
        description = line[: ruled.start()].rstrip()
        description = description.rstrip("%0123456789").rstrip(": ") if description.endswith("%") else description
        return [Bar(description, int(ruled["done"]), int(ruled["total"]), _RATE.split(line[ruled.end() :])[-1])], ""
    return bars, _RANK.sub("", line[at:]) if at else line
