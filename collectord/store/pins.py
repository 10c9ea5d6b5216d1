"""Pins: run names and checkpoint paths that are never removed."""

from collections.abc import Iterable

from collectord.core.errors import CollectordError
from collectord.store.state import StateFolder

_FILE = "pins.json"


def load_pins(state: StateFolder) -> frozenset[str]:
    pins = state.load(_FILE, "pins", list) or []
    if not all(isinstance(pin, str) for pin in pins):
        raise CollectordError(f"{state / _FILE} is damaged: a pin is not a path. Repair it, or move it away.")
    return frozenset(pins)


def save_pins(state: StateFolder, pins: Iterable[str]) -> None:
    state.save(_FILE, "pins", sorted(set(pins)))
