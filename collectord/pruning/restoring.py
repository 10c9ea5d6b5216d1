"""Bringing checkpoints back from the trash."""

from collections.abc import Iterator, Sequence

from collectord.core.errors import CollectordError, describe
from collectord.pruning.removal import Trash
from collectord.store.journal import Record
from collectord.store.pins import load_pins, save_pins
from collectord.store.state import StateFolder


def restore(state: StateFolder, trash: Trash, items: Sequence[Record]) -> Iterator[tuple[Record, str | None]]:
    """Each item, with why it could not be restored. The newest goes first: it may hold the older one's place."""
    before = load_pins(state)
    # Pin first, or a crash could leave a restored checkpoint for the next pass to remove again.
    pins = {item.path: _checkpoint_of(item) for item in items}
    save_pins(state, {*before, *pins.values()})
    restored = set()
    for item in sorted(items, key=lambda item: -item.id):
        try:
            trash.restore(item)
            restored.add(pins[item.path])
            yield item, None
        except (OSError, CollectordError) as error:
            yield item, describe(error)
    if restored != set(pins.values()):
        save_pins(state, {*before, *restored})


def _checkpoint_of(item: Record) -> str:
    """A file that `slim` took out of a folder belongs to that folder."""
    return item.path.rpartition("/")[0] if item.reason == "slimmed" and item.op == "trash" else item.path
