"""What a layout's file provides, and what it is given."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from collectord.checkpoints.log import LoggedSeries
from collectord.retention.saves import Checkpoint, Finding, Save
from collectord.series.metrics import badness
from collectord.series.names import Goal, goal_of
from collectord.series.streams import Position
from collectord.system.disk import Folder

Contents = dict[str, os.stat_result]


@dataclass
class SaveLabel:
    """What a numbered save says about itself, by its name or its own record."""

    # Its number in each unit, and each metric's value as it is spelled.
    counters: dict[str, Position]
    scores: dict[str, str]
    # What the layout is known to add to those numbers in its log.
    offset: int | None = None
    # Whether only the log suggests the unit, so that the number may also be a count of saves.
    is_bare: bool = False
    # Why the log's scores are not given to it.
    doubt: str | None = None
    # Nothing showed which position in the log its number means.
    is_unplaced: bool = False
    # The setting that would place it, if one can.
    setting: str = ""


@dataclass
class LayoutContext:
    """One run, as a layout sees it."""

    folder: Folder
    log: LoggedSeries
    params: Mapping[str, Any]
    # The lines that may announce an end or a stop, and that no progress has followed.
    closing_lines: Sequence[str] = ()
    # What a layout wants back at the next reading, to save itself work. Plain values only.
    memory: dict[str, Any] = field(default_factory=dict)
    checkpoints: Sequence[Checkpoint] = ()
    contents: Mapping[str, Contents] = field(default_factory=dict)
    # A layout sets this where the saves' own records show it.
    has_several_trainings: bool = False

    @cached_property
    def signs(self) -> str:
        """One line for each thing that may give a layout away: `KIND TEXT`."""
        listed = (folder for folder in self.folder.disk.listed() if folder.path.startswith(self.folder.path))
        inner = {name for files in list(self.contents.values())[:8] for name in files}
        return "\n".join(
            [
                "",
                *(f"file {name}" for folder in listed for name in (*folder.files, *folder.folders)),
                *(f"inside {name}" for name in inner),
                *(f"column {name}.{column}" for name, stream in self.log.streams.items() for column in stream.columns),
                *(f"param {name}" for name in self.params),
                *(f"line {line}" for line in self.closing_lines),
                "",
            ]
        )

    def shows(self, layout: "Layout") -> bool:
        """Whether the run has every one of a layout's signs. A layout without signs is never shown."""
        return bool(layout.signs) and all(_sign(sign).search(self.signs) for sign in layout.signs)


@cache
def _sign(sign: str) -> re.Pattern[str]:
    return re.compile(f"\n(?:{sign})(?=\n)")


@dataclass(frozen=True)
class Layout:
    """What is known of one way to name and write saves.

    All but the name is optional, and the general rules do the rest.
    """

    name: str
    # Patterns that must each match a line of `LayoutContext.signs`. With none, it only checks folders.
    signs: tuple[str, ...] = ()
    # The names of its numbered saves. Where the general rules would not find the counter, groups do: `step`,
    # `epoch` or `number`, with `rank` for a piece.
    saves: re.Pattern[str] | None = None
    # Names that the general search would pass over.
    finds: re.Pattern[str] | None = None
    # Names that look like a checkpoint's, and are none.
    other_files: re.Pattern[str] | None = None
    # The text that tells the parts of one save apart. With it, nothing else is joined.
    part: re.Pattern[str] | None = None
    # The text in its names that changes with every save, and is no counter.
    ignoring: re.Pattern[str] | None = None
    # The names that it rewrites or reads back.
    own: re.Pattern[str] | None = None
    # The kinds of part that a whole save may lack.
    optional: str = "$^"
    # The log's position less the save's number, if that is known.
    offset: int | Callable[[LayoutContext], int | None] | None = None
    # Its evaluations name no step, and follow the row of the step that they are of.
    evaluates_after_row: bool = False
    # The total in its log, as in `100/400`, is the whole run's.
    states_plan: bool = False
    # What is wrong with any folder that holds its files, whoever wrote them. None if they are not its files.
    check: Callable[[str, Contents], Finding | None] | None = None
    # Adds what only it knows: markers beside the saves, their own records, what will be read back.
    complete: Callable[[LayoutContext, list[Save], dict[str, SaveLabel]], None] | None = None
    # The part of its pointer file that only lists earlier saves.
    history: re.Pattern[str] | None = None
    # The line that it prints when training has run its course, or another sign of that.
    end: re.Pattern[str] | Callable[[LayoutContext], str | None] | None = None
    # The metric that it ranks by itself.
    metric: Callable[[LayoutContext], tuple[str, Goal | None] | None] | None = None
    # Lower is asked first.
    order: int = 50

    def offset_in(self, context: LayoutContext) -> int | None:
        """What to add to a save's number to get its position in this run's log; None if that is not known."""
        return self.offset(context) if callable(self.offset) else self.offset

    def end_in(self, context: LayoutContext) -> str | None:
        """The evidence that this run's training has run its course, as a phrase; None if the layout sees none."""
        if isinstance(self.end, re.Pattern):
            return f"{self.name} printed its end line" if any(map(self.end.search, context.closing_lines)) else None
        return self.end(context) if self.end else None


def numbered(saves: Sequence[Save]) -> list[Save]:
    """The saves that belong to a proven series, in the order given."""
    return [save for save in saves if save.role == "numbered"]


def first_logged(context: LayoutContext, *patterns: str) -> tuple[str, Goal | None] | None:
    """The first column whose `STREAM.COLUMN` ends as one of these does. Higher must be better."""
    names = [".".join(pair) for pair in context.log.columns]
    return next(((name, "max") for p in patterns for name in names if re.search(rf"[./](?:{p})$", name)), None)


def point_to_extremes(saves: Sequence[Save], values: Mapping[str, Mapping[str, float]], reason: str) -> None:
    """Where the trainer may load the best by any metric. `values` has each save's, by metric and then by path."""
    for name, by_path in values.items():
        known = goal_of(name)
        goals: tuple[Goal, ...] = (known,) if known else ("min", "max")
        for goal in goals:
            scored = [(badness(by_path[s.path], goal), s) for s in saves if s.path in by_path and s.whole.holds]
            if scored:
                min(scored, key=lambda pair: pair[0])[1].point_to(f"{reason} {name}")
