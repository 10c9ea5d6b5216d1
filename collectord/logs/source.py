"""One log of a run, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass

from collectord.formats.format import Format
from collectord.runs.run import TrackedRun
from collectord.series.records import Records


@dataclass(slots=True)
class LogSource:
    """One file to read for a run: its format, and its place among the run's other logs."""

    path: str
    # None for an output that is only searched for errors.
    format: Format | None
    # Files of one source continue each other, in the order given. Sources come most exact first.
    source: str = "log"
    # False for the rest of a rotated log.
    begins_attempt: bool = True
    job: str | None = None
    is_stderr: bool = False
    # Its rows count only if no other source has any.
    is_fallback: bool = False
    # Other runs write to it too, so its errors, launches and times are not this run's.
    is_shared: bool = False
    # Another rank's. Its rows only show whether the ranks agree.
    is_witness: bool = False
    # The tracker's record that it is part of. Its rows are then joined to the others by `reading/tracked.py`.
    record: TrackedRun | None = None
    # A name for the rows that do not name their own stream.
    stream: str | None = None
    # Corrects the file's records before the series rules apply. It must not change its argument.
    revise: Callable[[Records], Records] | None = None
