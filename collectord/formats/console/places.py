"""What the lines so far say about where a log is."""

from typing import ClassVar

from msgspec import Struct

from collectord.formats.console.unsure import sure_rows
from collectord.formats.rows import axis_along
from collectord.series.records import ParserState, Recorder, Row
from collectord.series.streams import AFTER_STEP, Axis, Position

# The axes of values that take their position from an earlier line.
BORROWED_EPOCH = Axis("epoch", repeats="keep")
BORROWED_STEP = Axis(AFTER_STEP, repeats="keep")


class EpochHeading(ParserState):
    """The last line that named an epoch alone. It is in the memo once there has been one."""

    key: ClassVar[str] = "epoch_heading"
    epoch: Position = 0
    # The epoch of the first such line, and whether rows came before that.
    first_epoch: Position = 0
    steps_lead: bool = False
    # The first names of the lines of values below it.
    names: tuple[str, ...] = ()
    # Whether any such line has opened its epoch, and not only summed it up as `Epoch 3 summary:` does.
    opens: bool = False
    # How many batches Keras's last full line below it counted, and whether that had validation values.
    batches: Position = 0
    is_validated: bool = False


class PhaseHeading(ParserState):
    """A line that named a held-out phase alone. It is in the memo until training goes on."""

    key: ClassVar[str] = "phase_heading"
    label: str = ""
    # `Validation results:` is a title for what follows, and `Validating...` need not be.
    is_title: bool = False
    epoch: Position | None = None
    # The first names of the lines of values below it.
    names: tuple[str, ...] = ()
    # Whether it was named by the display of one batch.
    is_of_a_batch: bool = False
    # The last of its batches that were printed just as the training's are.
    batch: Position = -1


class Caption(ParserState):
    """The last line that named a measure or a held-out phase alone."""

    key: ClassVar[str] = "caption"
    name: str = ""
    # How many rows and other lines came before it.
    place: tuple[int, int] = (0, 0)


class StepHeading(Struct, array_like=True):
    """A step that was named alone, for the lines below it."""

    name: str
    at: Position
    total: Position
    # How many rows there were after its last line. Any other row ends it.
    rows: int
    has_values: bool = False


class PlacingState(ParserState):
    """The positions that were named last."""

    key: ClassVar[str] = "placing"
    # The epoch that was named last, and whether that was from inside the epoch.
    epoch: Position | None = None
    is_within_epoch: bool = False
    # The batch within it that the last row named.
    batch: Position = 0
    # The epoch by a progress bar, which goes to another stream and so may be out of order.
    bar_epoch: Position | None = None
    # The last step that came with its total, and that total.
    step: Position | None = None
    total_steps: Position = 0
    step_heading: StepHeading | None = None
    # How many rows there were after the last line such as `loss = 0.4`, and whether the first `step = 100` came just
    # then. Such a step stands among its values, and does not hold for the next evaluation.
    rows_at_entry: int | None = None
    are_steps_entries: bool = False
    # The kinds of loose line that came before any position, each by its first name.
    leading: tuple[str, ...] = ()
    # The last epoch in which a starred line followed the training's batches, and whether another has followed an
    # evaluation's in the same epoch. Then the first kind sums up the training.
    starred_epoch: Position | None = None
    stars_training: bool = False
    # How many rows there were after the last line such as `Val: [3/20]`. If two have had none between them, such
    # lines count batches, and otherwise epochs.
    rows_at_batch: int | None = None
    counts_batches: bool = False
    # Whether any row so far has a held-out value. It is only looked up when it matters.
    is_validated: bool = False
    # The start of the last row's line that had a fraction.
    last_fractions: str = ""
    # How many rows there were when a checkpoint was last loaded.
    rows_at_load: int | None = None
    # The last line without a position: the epoch, how many rows there were after it, and its values.
    last_loose: tuple[Position | None, int, dict[str, int | float | None]] | None = None


def epoch_heading(recorder: Recorder) -> EpochHeading | None:
    """The last, if there has been one."""
    return recorder.state(EpochHeading) if EpochHeading.key in recorder.memo else None


def within_epoch(recorder: Recorder, axis: Axis, row: Row) -> Axis:
    """The axis for a row along steps. Below an epoch's heading, the row gains that epoch."""
    heading = epoch_heading(recorder)
    if heading is None or heading.steps_lead:
        return axis
    row["epoch"] = heading.epoch
    return axis_along(axis.column, "epoch")


def phase_heading(recorder: Recorder) -> PhaseHeading | None:
    """The one that still holds, if any."""
    return recorder.state(PhaseHeading) if PhaseHeading.key in recorder.memo else None


def forget_place(recorder: Recorder) -> None:
    """After a checkpoint is loaded, nothing says which epoch or step the next values are of."""
    state = recorder.state(PlacingState)
    state.epoch = state.bar_epoch = state.step_heading = None
    state.rows_at_load = sure_rows(recorder)
