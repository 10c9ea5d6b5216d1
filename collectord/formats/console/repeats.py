"""Lines that look like a run's evaluations, and give the values of its best model. They must not join the series."""

import re
from typing import ClassVar

from collectord.formats.console.closing import has_just_ended, other_lines
from collectord.formats.console.places import epoch_heading
from collectord.formats.console.resuming import Reloaded
from collectord.formats.console.templates import Line
from collectord.series.names import is_held_out
from collectord.series.records import ParserState, Recorder

# `Best results:` and `#### best_metrics ####`, but not `New best result!`, which the current values may follow.
_TITLE = re.compile(
    r"(?i)(?:^|[-\]:#=*>|])\s*best[ _](?:(?:val\w*|dev|test)[ _])?(?:metrics?|results?|scores?|performance)"
    r"(?: so far)?[\s:#=*-]*$"
)
_MAX_TITLE = 200


class BestTitle(ParserState):
    """How many rows and other lines there were after the last such title, or after the last line below it."""

    key: ClassVar[str] = "best_title"
    place: tuple[int, int] = (0, 0)


def note_title(recorder: Recorder, line: str) -> None:
    """Remember a line that says that the best values follow. It is yet to be counted among the other lines."""
    if len(line) < _MAX_TITLE and _TITLE.search(line):
        recorder.remember(BestTitle((recorder.records.count, other_lines(recorder) + 1)))


def is_below_best_title(recorder: Recorder, line: Line) -> bool:
    """Whether it is, and its epoch has had such a line already."""
    if BestTitle.key not in recorder.memo:
        return False
    title, heading = recorder.state(BestTitle), epoch_heading(recorder)
    rows, lines = recorder.records.count, other_lines(recorder)
    if title.place != (rows, lines) or not heading or line.template.first_name not in heading.names:
        return False
    title.place = rows, lines + 1
    return True


def is_of_a_reloaded_model(recorder: Recorder, line: Line) -> bool:
    """Whether a held-out series would gain a value after the training has said that it is over, and loaded a model."""
    template = line.template
    if Reloaded.key not in recorder.memo or not is_held_out(f"{template.label}.{template.first_name}"):
        return False
    if not has_just_ended(recorder):
        return False
    recorder.flush()
    return any(
        template.first_name in table.columns and is_held_out(f"{name}.{template.first_name}")
        for name, table in recorder.records.tables.items()
    )
