"""Whether a last line that lacks its newline is whole. A job that is killed can leave `0.3` of `0.3125`."""

import re

from collectord.formats.console.end_lines import end_rule
from collectord.formats.console.epilogue import speaks_of_closing

_DIGITS = re.compile(rb"\d+")
_NUMBER_AT_END = re.compile(rb"(?<!\d)\d+(\.\d+(?:[eE][-+]\d+)?)?([.,]?)$")
# Such a line gives a value only as one of several like it.
_BEST = re.compile(rb"(?i)(?:[^a-z]|info)*best\b")
_MAX_LINE = 1 << 12
_FULL_DIGITS = 15


def is_whole(line: bytes, earlier: bytes) -> bool:
    """True if two whole lines in `earlier` are like it but for their digits, and its last number cannot go on.

    It cannot if something follows it, if it has a float's every digit, or if all those lines give it just as many
    decimals. A line that announces the end has none like it, and is whole if it ends in no number. So is one
    that speaks of saving or closing and has no digit.
    """
    if len(line) > _MAX_LINE or b"\0" in line:
        return False
    shape = _shape(line)
    # The first may be a line's end only.
    alike = [one for one in earlier.splitlines()[1:] if _shape(one) == shape]
    if (not _NUMBER_AT_END.search(line) or (_BEST.match(line) and not alike)) and end_rule(
        line.decode("utf-8", "replace")
    ):
        return True
    if not _DIGITS.search(line) and speaks_of_closing(line.decode("utf-8", "replace")):
        return True
    if len(alike) < 2:
        return False
    if (last := _NUMBER_AT_END.search(line)) is None:
        return True
    if not last[1]:
        return False
    return (
        bool(last[2])
        or _is_in_full(last[0], alike[-1])
        or all(_decimals(one.rstrip()) == len(last[1]) for one in alike)
    )


def _is_in_full(number: bytes, before: bytes) -> bool:
    """Python prints 15 to 17 digits. Then only an exponent can be missing, which the line before would show."""
    earlier = _NUMBER_AT_END.search(before.rstrip())
    if not earlier or earlier[2] or len(number.replace(b".", b"").lstrip(b"0")) < _FULL_DIGITS:
        return False
    return float(earlier[0]) / 10 < float(number) < float(earlier[0]) * 10


def _shape(line: bytes) -> list[bytes]:
    return _DIGITS.sub(b"0", line).split()


def _decimals(line: bytes) -> int:
    last = _NUMBER_AT_END.search(line)
    return len(last[1] or b"") if last else 0
