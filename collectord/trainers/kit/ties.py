"""Whether the numbers in unknown checkpoints' names are positions in the log."""

import math
import re
from collections.abc import Sequence

from collectord.core.runs import Checkpoint
from collectord.core.series import Position, Series, unit_of
from collectord.trainers.kit.site import Site

# DETR, DeiT and MAE; timm. Their numbers are the log's epochs, from 0.
_KNOWN_EPOCHS = re.compile(r"/(?:checkpointN\.pth|checkpoint-N\.pth(?:\.tar)?)$")
_WRITE_LAG = 2.0


def tie(site: Site, family: list[Checkpoint], named_unit: str | None, series: Series, is_over: bool) -> str | None:
    """Give a family, in order of number, its positions if they are known. Returns their unit."""
    logged: dict[str, set[Position]] = {}
    for stream in series.streams.values():
        logged.setdefault(stream.axis.unit, set()).update(stream.positions)
    declared = site.layout.checkpoint_unit and unit_of(site.layout.checkpoint_unit)
    is_known = _KNOWN_EPOCHS.search(family[0].family) and 0 in logged.get("epoch", ())
    unit = declared or named_unit or ("epoch" if is_known else next(iter(logged)) if len(logged) == 1 else None)
    # A log along steps that also names its epochs has each epoch's end at that epoch's last step.
    ends = epoch_ends(series) if unit == "epoch" and unit not in logged else {}
    positions = sorted(set(ends) or logged.get(unit or "", set()))
    numbers = {checkpoint.number for checkpoint in family}
    offset = site.layout.checkpoint_offset
    if not declared:
        if not positions or unit == "row":
            return None
        if unit == "step":
            # Steps are too many for one off to matter, and the first may be 0 or 1 or anything.
            offset = -1 if numbers.isdisjoint(positions) and not {n - 1 for n in numbers}.isdisjoint(positions) else 0
            positions = [position - offset for position in positions if position > 0] or [1]
        caught_up = is_over or family[-1].mtime >= site.disk.last_write - _WRITE_LAG
        is_sure = (unit == named_unit == "step") or (is_known and max(numbers) <= positions[-1] + 1)
        if not is_sure and not _line_up(family, positions, caught_up):
            return None
    for checkpoint in family:
        checkpoint.at = ends.get(checkpoint.number + offset) if ends else checkpoint.number + offset
    return "step" if ends else unit


def epoch_ends(series: Series) -> dict[Position, Position]:
    """The last step of each epoch, where streams along steps log whole epochs."""
    ends: dict[Position, Position] = {}
    for stream in series.streams.values():
        column = stream.axis.outer or "epoch"
        for step, epoch in stream.points(column) if stream.axis.unit == "step" and column in stream.columns else ():
            ends[epoch] = max(step, ends.get(epoch, step))
    return ends if all(float(epoch).is_integer() for epoch in ends) else {}


def _line_up(family: Sequence[Checkpoint], logged: Sequence[Position], caught_up: bool) -> bool:
    """Whether a family's numbers are the log's positions, and not one off or a count of saves.

    `caught_up` says that the newest checkpoint is not older than the log's last row, or that the run is over.
    """
    numbers = sorted(int(checkpoint.number) for checkpoint in family)
    first, last = logged[0], logged[-1]
    if numbers[0] < min(first, 1):
        return False
    if numbers[-1] == last and (first > 0 or caught_up):
        return True
    if first == 0:
        after_whole_periods = math.gcd(*(number + 1 for number in numbers)) > 2 and len(numbers) > 1
        return numbers[-1] <= last + 1 and (numbers[0] == 0 or after_whole_periods)
    period = math.gcd(*numbers)
    return numbers[-1] == last + 1 or (period > 1 and numbers[-1] <= last <= numbers[-1] + period)
