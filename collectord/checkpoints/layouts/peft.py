"""PEFT: the adapter's weights, and then its config."""

import os

from collectord.checkpoints.files.findings import unfinished
from collectord.checkpoints.layouts.layout import Contents, Layout
from collectord.retention.saves import Finding


def _check(folder: str, files: Contents) -> Finding | None:
    for name in files:
        place, _, base = name.rpartition("/")
        config = os.path.join(place, "adapter_config.json")
        if base in ("adapter_model.safetensors", "adapter_model.bin") and config not in files:
            return unfinished(f"{config} is missing")
    return None


LAYOUT = Layout("PEFT", check=_check)
