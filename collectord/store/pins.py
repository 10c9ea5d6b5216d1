"""Pins: run names and checkpoint paths that are never removed."""

import os
from collections.abc import Collection, Iterable

from collectord.core.errors import CollectordError
from collectord.retention.guards import is_within, lineage
from collectord.store.state import STATE_NAME, StateFolder

_FILE = "pins.json"


def load_pins(state: StateFolder) -> frozenset[str]:
    pins = state.load(_FILE, "pins", list) or []
    if not all(isinstance(pin, str) for pin in pins):
        raise CollectordError(f"{state / _FILE} is damaged: a pin is not a path. Repair it, or move it away.")
    return frozenset(pins)


def pins_around(root: str, folders: Collection[str]) -> set[str]:
    """Those of these run folders that a sweep within this one, or around it, has a pin in."""
    paths = {folder: f"{root}/{folder}".rstrip("/") for folder in folders}
    places = {place for path in paths.values() for place in lineage(path)} - {root}
    pinned = set()
    for place in places:
        if os.path.exists(os.path.join(place, STATE_NAME, _FILE)):
            pins = load_pins(StateFolder(place))
            for folder, path in paths.items():
                # A pin is a path, or a run's name, which is the end of its folder's path.
                if is_within(path, place) and any(
                    is_within(f"{place}/{pin}", path) or f"/{pin}/" in f"{path}/" for pin in pins
                ):
                    pinned.add(folder)
    return pinned


def save_pins(state: StateFolder, pins: Iterable[str]) -> None:
    state.save(_FILE, "pins", sorted(set(pins)))
