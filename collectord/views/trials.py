"""A piece of advice, and the reading with other settings that shows whether it would work."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import orjson

from collectord.retention.policy import ranked
from collectord.retention.saves import Save, by_series
from collectord.runs.run import Reading
from collectord.text.printable import encodable


class Mend(NamedTuple):
    """A gap, and the line for a table of sweep.toml that would close it."""

    gap: str
    table: str
    setting: str


class Trial(NamedTuple):
    """A run as it would be read with other settings."""

    reading: Reading
    saves: Sequence[Save]

    @property
    def numbered(self) -> list[Save]:
        """The saves that are in a series, in order."""
        return [save for series in by_series(list(self.saves)) for save in series]

    @property
    def scored(self) -> list[Save]:
        """Those of them whose value is proven."""
        return [save for save in self.numbered if save.score.holds and save.score.value is not None]

    @property
    def best(self) -> list[Save]:
        """The best whole save of each series that has a scored one."""
        whole = [save for save in self.scored if save.whole.holds]
        return [ranked(series, self.reading)[0] for series in by_series(whole)]


class Try(Protocol):
    """Reads the run again, and writes nothing."""

    def __call__(self, **settings: object) -> Trial:
        """With these keys of [sweep] and [sweep.layout] changed. None leaves a key as it is."""


def as_toml(value: str | list[str]) -> str:
    """A JSON string or list is a TOML one."""
    return orjson.dumps(encodable(value) if isinstance(value, str) else list(map(encodable, value))).decode()
