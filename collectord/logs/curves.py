"""Whether two logs are of one training, by the values that both hold. Their names and formats may differ."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from collectord.formats.format import Format
from collectord.logs.sniffing import first_records, guessed_format
from collectord.series.names import is_bookkeeping, is_held_out, is_measurement
from collectord.system.disk import Disk, sniff
from collectord.trackers.tensorboard import EVENTS, is_event_file

# The decimal digits that must agree, beyond those that each value has in common with the one before it.
PROOF = 9.0

_FEW = 3
_SAMPLE = 12
# In bytes. The wider is read only if progress bars or a traceback fill the other.
_WINDOWS = (1 << 13, 1 << 16)
_EVENT_BYTES = 1 << 20


class Curve(NamedTuple):
    """Some successive values of one measure, in the order in which they were written."""

    name: str
    values: Sequence[float]
    # The last decimal place that they were written with.
    precision: float
    # In rising order, since each output of a sweep is held against each log.
    ranked: Sequence[float]


def curves_in(format: Format, data: bytes) -> list[Curve]:
    """Those of a stretch of a log that starts with a whole line."""
    curves = []
    for stream, table in first_records(format, data).tables.items():
        for column, cells in table.columns.items():
            values = [cell for cell in cells if type(cell) is float and math.isfinite(cell)]
            if len(values) >= _FEW and _is_telling(name := f"{stream}.{column}"):
                place = min(int(Decimal(repr(value)).as_tuple().exponent) for value in values[-_SAMPLE:])
                curves.append(Curve(name, values, 10.0**place, sorted(values)))
    return curves


def _is_telling(name: str) -> bool:
    """Any other column may be a schedule, which all of a sweep's runs share."""
    return is_measurement(name) or (is_held_out(name) and not is_bookkeeping(name))


def format_for(disk: Disk, path: str) -> Format | None:
    """None if the file is no log."""
    return EVENTS if is_event_file(path) else guessed_format(disk, path)


def first_curves(disk: Disk, path: str) -> list[Curve]:
    """From the start of a log."""
    format = format_for(disk, path)
    return curves_in(format, sniff(disk, path, _WINDOWS[1 if format is EVENTS else 0] * 2)) if format else []


def last_curves(disk: Disk, path: str) -> list[Curve]:
    """From the end of a log. One that cannot be entered in the middle has them only if it is short."""
    status, format = disk.stat(path), format_for(disk, path)
    if status is None or format is None or path.endswith(".gz"):
        return []
    if format.framing != "lines":
        return curves_in(format, disk.head(path, _EVENT_BYTES) or b"") if status.st_size <= _EVENT_BYTES else []
    for size in _WINDOWS:
        end = disk.head(path, -size) or b""
        if status.st_size <= size:
            return curves_in(format, end)
        if curves := curves_of_stretch(disk, path, format, end):
            return curves
    return []


def curves_of_stretch(disk: Disk, path: str, format: Format, stretch: bytes) -> list[Curve]:
    """Of bytes that start anywhere in a log. A table's header is at its top."""
    header = b"" if format.is_console else b"".join((disk.head(path, _WINDOWS[0]) or b"").partition(b"\n")[:2])
    return curves_in(format, header + stretch.partition(b"\n")[2])


def ending_of(curve: Curve) -> Sequence[float]:
    """Its last few values."""
    return curve.values[-_SAMPLE:]


def digits_of_ending(curve: Curve, other: Curve) -> float:
    """How much it proves that a curve's last values come in a row in another. It is 0 if they do not."""
    ending, values, precision = ending_of(curve), other.values, max(curve.precision, other.precision)
    # One of them may have been through float32.
    slack = max(0.51 * precision, 2e-6 * abs(ending[-1]))
    if bisect_left(other.ranked, ending[-1] - slack) == bisect_right(other.ranked, ending[-1] + slack):
        return 0.0
    for end in (at + 1 for at, value in enumerate(values) if abs(value - ending[-1]) <= slack):
        common = ending[-end:]
        pairs = zip(common, values[end - len(common) : end], strict=True)
        if len(common) >= _FEW and all(abs(a - b) <= slack for a, b in pairs):
            return sum(math.log10(1 + abs(b - a) / (2 * slack)) for a, b in pairwise(common))
    return 0.0


def ends_in(curves: Sequence[Curve], log: Sequence[Curve], may_lag: bool = False) -> bool:
    """Whether a log has the last rows of these curves. With `may_lag`, it may stop a little before them.

    Two trainings with one seed begin alike, and may differ only in how they are validated.
    """
    proof, names = 0.0, {other.name for other in log}
    for curve in curves:
        digits = max((digits_of_ending(curve, other) for other in log), default=0.0)
        if may_lag and not digits:
            digits = max((digits_of_ending(other, curve) for other in log), default=0.0)
        if not digits and curve.name in names and is_held_out(curve.name) and len(set(ending_of(curve))) > 1:
            return False
        proof += digits
    return proof >= PROOF


def begin_alike(curves: Sequence[Curve], log: Sequence[Curve]) -> bool:
    """Whether a log has the first rows of these curves."""
    count = min([_SAMPLE, *(len(other.values) for other in log)])
    return ends_in([curve._replace(values=curve.values[:count]) for curve in curves], log)
