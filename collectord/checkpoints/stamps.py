"""Times in names. A time of writing is no part of a series' identity, and a launch's time is."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from collectord.checkpoints.log import LoggedSeries
from collectord.checkpoints.name_groups import TIME, GroupMember, NameGroup, read_groups
from collectord.checkpoints.pace import Write, steady_end, units_in_step
from collectord.retention.saves import Checkpoint

_STAMP = re.compile(
    r"(?<!\d)(?:(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[T_+ .-]{0,2}(\d\d)[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d))?"
    r"|(?P<seconds>[12]\d{9}))(?:\.\d+)?(?!\d)"
)
# A name is made before its file is written, and on a node whose clock may be ahead of the file server's.
_LONGEST_WRITE, _SKEW = 300.0, 30.0


class _Stamped(NamedTuple):
    """A path with a blank for its time, and the seconds from that time to the file's own."""

    path: str
    lag: float


def without_write_times(
    paths: Mapping[str, list[Checkpoint]], log: LoggedSeries, is_declared: bool, pruned: Collection[str]
) -> dict[str, list[Checkpoint]]:
    """The same checkpoints, with a blank for the time in the paths of those that the logged training wrote in a row.

    Those from before a rerun or a pause keep their times, and so each stays a series by itself.
    """
    stamped = {c.path: found for path, cs in paths.items() for c in cs if (found := _stamped(path, c.written))}
    blanked: dict[str, list[Checkpoint]] = {}
    for checkpoint in (c for checkpoints in paths.values() for c in checkpoints if c.path in stamped):
        blanked.setdefault(stamped[checkpoint.path].path, []).append(checkpoint)
    proven = {
        member.checkpoint.path
        for group in read_groups(blanked, log, is_declared, pruned)
        for member in _last_stretch(group, stamped, log, group.template in pruned)
    }
    result: dict[str, list[Checkpoint]] = {}
    for path, checkpoints in paths.items():
        for checkpoint in checkpoints:
            result.setdefault(stamped[checkpoint.path].path if checkpoint.path in proven else path, []).append(
                checkpoint
            )
    return result


def _stamped(path: str, written: float) -> _Stamped | None:
    """Of a launch's time and a time of writing in one name, the second is the nearer."""
    fitting = [
        _Stamped(path[: found.start()] + TIME + path[found.end() :], written - time)
        for found in _STAMP.finditer(path, path.rfind("/") + 1)
        for time in _readings(found)
        if -_SKEW <= written - time <= _LONGEST_WRITE
    ]
    return min(fitting, key=lambda stamped: abs(stamped.lag), default=None)


def _readings(found: re.Match[str]) -> Iterator[float]:
    """In this machine's zone and in UTC. With any zone allowed, a launch's time would fit too often."""
    if found["seconds"]:
        yield float(found["seconds"])
        return
    year, month, day, hour, minute, second = (int(text or 0) for text in found.groups()[:6])
    with suppress(ValueError):
        yield from (datetime(year, month, day, hour, minute, second, tzinfo=zone).timestamp() for zone in (None, UTC))


def _last_stretch(
    group: NameGroup, stamped: Mapping[str, _Stamped], log: LoggedSeries, was_series: bool
) -> list[GroupMember]:
    members = sorted(group.members, key=lambda member: member.checkpoint.written)
    saves = [list(alike) for _, alike in groupby(members, key=lambda member: member.number)]
    writes: list[Write] = [(save[0].number, save[-1].checkpoint.written) for save in saves]
    stretch = steady_end(writes)
    kept = [member for save in saves[-len(stretch) :] for member in save]
    # Trainings that follow each other, each with one save, are named a whole gap before they write it.
    gap = min((later[1] - earlier[1] for earlier, later in pairwise(stretch)), default=2 * _LONGEST_WRITE)
    is_prompt = all(stamped[member.checkpoint.path].lag <= gap / 2 for member in kept)
    is_single = len({(member.number, member.piece) for member in kept}) == len(kept)
    is_in_step = units_in_step(stretch, log, group.unit, was_series and len(stretch) == len(writes))
    return kept if is_prompt and is_single and is_in_step else []
