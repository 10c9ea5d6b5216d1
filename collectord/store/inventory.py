"""What a reading found of one run's checkpoints."""

from msgspec import Struct

from collectord.retention.saves import Save
from collectord.store.proofs import Proofs


class Inventory(Struct, array_like=True, gc=False):
    saves: list[Save] = []
    # To be stored before one of them goes.
    proofs: Proofs | None = None
