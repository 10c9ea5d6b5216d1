"""What a kind of line means. It is worked out once, and then serves for all lines with the same words."""

from typing import Literal, NamedTuple

from collectord.formats.console.counters import Count
from collectord.formats.console.fields import Field
from collectord.series.names import DEFAULT_STREAM
from collectord.series.records import Row
from collectord.series.streams import Axis, Position

# Why a line gave no row, for the user.
NO_POSITION = "it has no position"
ONE_BATCH = "one batch of an evaluation"
ONE_ITEM = "it is about one sample or class"

# The stream of lines such as ` * Acc@1 71.2`.
STARRED = "eval"

Kind = Literal[
    "row",  # values with a position
    "heading",  # a position alone, for the lines below it
    "phase",  # a phase alone, for the lines below it
    "other phase",  # a phase, in a line that is no heading
    "mention",  # an epoch, in a line that is about something else
    "loose",  # values without a position
    "redrawn",  # Keras's line, which it draws again after each batch
    "rounded",  # values at a position such as `step:12K`
    "evaluation",  # MMEngine's `Iter(val) [500/500]`, which counts the batches of the evaluation
    "batch",  # one batch of an evaluation, as `Test: [3/20]`
    "item",  # one sample or class of an evaluation, as `Sample: 7`
    "aside",  # values with a position, in what may be a warning, a comment or the news of a best value
    "improvement",  # a new best value, with no position
    "announced",  # values in the news of a save or a best value
    "gauge",  # an indented value that measures nothing, as `lr: 0.1`
    "unknown",  # a value of an unknown name, alone on its line
    "unknown score",  # held-out values of unknown names
    "gleaned",  # values with a position, none of which has a plain name
    "counted",  # values of unknown names, after a count of an unknown name
    "caption",  # a measure alone, for the value on the next line
    "bare",  # a value alone
    "numbers",  # values with no names
    "settings",  # parameters
    "plan",  # how long the run will be
    "refused",  # looks like values, and is none
]


class Template(NamedTuple):
    """What all lines with the same words mean."""

    kind: Kind
    counts: tuple[Count, ...] = ()
    fields: tuple[Field, ...] = ()
    axis: Axis | None = None
    # The phase that the line as a whole names, and whether it or a value's name has one.
    label: str | None = None
    has_phase: bool = False
    # The other model that the values are of, such as `ema`.
    variant: str | None = None
    # The words that may say whose values these are, as in `PERSON: recall: 0.4`.
    subject: str = ""
    # Each held-out measure whose name leaves out the word before it, with that word.
    qualifiers: tuple[tuple[str, str], ...] = ()
    # The place among its numbers of the 5004 in `Epoch: [3][100/5004]`.
    batches: int | None = None
    # Whether only a word such as `results` or `averaged` says that the values sum something up.
    is_outcome: bool = False
    is_mean: bool = False
    # Whether other words or values come first, so that it may not be about the model as it is now.
    is_doubtful: bool = False
    # Whether only a star says that they are of an evaluation.
    is_starred: bool = False
    is_indented: bool = False
    # Whether its epoch holds for the lines after it, though its values are only a last resort.
    names_epoch: bool = False
    after_torn: bool = False
    # Why a refused line gives no row, for the user.
    reason: str = ""
    # The name of the rule that made it.
    rule: str = ""

    @property
    def stream(self) -> str:
        """Where its rows go, unless the lines before it say otherwise."""
        return self.stream_for(self.label or DEFAULT_STREAM)

    def stream_for(self, name: str) -> str:
        """A variant's values never join those of the model itself."""
        return f"{name}_{self.variant}" if self.variant else name

    @property
    def first_name(self) -> str:
        """The name of its first value, by which one kind of line without a position is told from another."""
        return self.fields[0].name


class Line(NamedTuple):
    """One line with its template, its counts and values by name, and the counts' totals."""

    text: str
    template: Template
    row: Row
    totals: dict[str, Position]
