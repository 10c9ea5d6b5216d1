"""Rows whose position is only inferred or counted. They are a last resort, and `hindsight` decides which stay.

The lines around them are placed as if they were not there.
"""

from functools import lru_cache
from typing import ClassVar

from msgspec import field

from collectord.series.names import is_described, words
from collectord.series.records import ParserState, Recorder, Row, RowPosition
from collectord.series.streams import AFTER_STEP, Axis, Position, unit_of

# Their streams' names begin so until then, which leaves the plain names to the rows that are sure.
PREFIX = "unsure_"
# And these begin the names of those that have the values of an evaluation's last batch.
LAST_BATCH = "last_batch_"
_MAX_JOINED = 200
_MAX_DESCRIBED = 100

BY_ROW = Axis("row", is_last_resort=True)
IN_EPOCH = Axis("epoch", repeats="keep", is_last_resort=True)
AT_STEP = Axis("step", repeats="keep", is_last_resort=True)
PAST_STEP = Axis(AFTER_STEP, repeats="keep", is_last_resort=True)
# For a display that is drawn again, of which the last drawing counts.
REDRAWN_IN_EPOCH = Axis("epoch", repeats="replace", is_last_resort=True)
REDRAWN_PAST_STEP = Axis(AFTER_STEP, repeats="replace", is_last_resort=True)
REDRAWN_AT_STEP = Axis("step", repeats="replace", is_last_resort=True)


@lru_cache(maxsize=64)
def inferred_axis(counter: str) -> Axis:
    """The axis for gleaned values that a line gives with this counter."""
    return Axis(unit_of(counter), repeats="keep", is_last_resort=True, is_guess=True)


class UnsureRows(ParserState):
    """What is needed to look past them. It is in the memo once there has been one."""

    key: ClassVar[str] = "unsure"
    count: int = 0
    # How many rows of any kind there were after the last of them, and where the last sure row before it was.
    rows_after: int = 0
    latest_sure: tuple[Axis, Position] | None = None
    # How many rows each stream has numbered.
    numbered: dict[str, int] = field(default_factory=dict)
    # The names in each such stream's last row. Lines with other names join it.
    last_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The names that were gleaned from sentences. Generated text may have a new one in each line.
    described: list[str] = field(default_factory=list)
    # The planned lengths that count if such rows do.
    planned: dict[str, Position] = field(default_factory=dict)


def add_unsure(recorder: Recorder, stream: str, axis: Axis, row: Row) -> str:
    """Record a row, numbering it if its axis is `BY_ROW`. Returns the name that its stream has for now."""
    state = recorder.state(UnsureRows)
    for name in [name for name in row if name[-1] == "]" and name not in state.described and is_described(name)]:
        if len(state.described) < _MAX_DESCRIBED:
            state.described.append(name)
        else:
            del row[name]
    if state.rows_after != recorder.records.count and (latest := recorder.latest()):
        state.latest_sure = latest.axis, latest.at
    if axis is BY_ROW:
        row["row"] = _row_number(state, stream, tuple(name for name in row if name != "row"))
    name = stream_name(stream, axis)
    recorder.add(name, axis, row)
    state.count, state.rows_after = state.count + 1, recorder.records.count
    return name


def _row_number(state: UnsureRows, stream: str, names: tuple[str, ...]) -> int:
    last = state.last_names.get(stream, ())
    if not last or len(last) > _MAX_JOINED or not set(names).isdisjoint(last):
        state.numbered[stream], last = state.numbered.get(stream, 0) + 1, ()
    state.last_names[stream] = (*last, *names)
    return state.numbered[stream]


def stream_name(stream: str, axis: Axis) -> str:
    """What a stream of such rows is called for now."""
    return f"{PREFIX}{stream}:{axis.column}:{axis.repeats}{':guess' * axis.is_guess}"


def plain_name(stream: str) -> str:
    """The name that was given to `add_unsure`."""
    return stream.removeprefix(PREFIX).partition(":")[0]


def phase_of_column(stream: str, column: str) -> str:
    """Whatever is not said to be held out counts as the training's."""
    return next((phase for phase in ("val", "test") if phase in words(f"{stream}.{column}")), "train")


def has_only(recorder: Recorder, stream: str) -> bool:
    """Whether all rows so far, if any, are numbered ones of this stream."""
    count = recorder.records.count
    return not count or (UnsureRows.key in recorder.memo and recorder.state(UnsureRows).numbered.get(stream) == count)


def sure_rows(recorder: Recorder) -> int:
    """How many other rows there are."""
    return recorder.records.count - (recorder.state(UnsureRows).count if UnsureRows.key in recorder.memo else 0)


def latest_sure(recorder: Recorder) -> RowPosition | None:
    """Where the last of the other rows is."""
    if UnsureRows.key in recorder.memo and (state := recorder.state(UnsureRows)).rows_after == recorder.records.count:
        return state.latest_sure and RowPosition(*state.latest_sure)
    return recorder.latest()
