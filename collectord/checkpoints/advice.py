"""The settings that a missing claim advises: how each is worded, and how `explain` reads it back to try it."""

import glob
import json
import re
from collections.abc import Iterable


def offset_setting(unit: str, condition: str = "") -> str:
    """The user's word on where in the log a save lies."""
    return f'[sweep.layout] checkpoint_unit = "{unit}" and checkpoint_offset' + (
        f", if {condition}" if condition else ""
    )


def patterns_setting(templates: Iterable[str], condition: str = "") -> str:
    """The user's word that the names which fit these templates are a series."""
    patterns = [re.sub(r"\{\w+\}", "*", glob.escape(template)) for template in templates]
    listed = json.dumps(patterns, ensure_ascii=False)
    return f"[sweep.layout] checkpoints = {listed}" + (f", if {condition}" if condition else "")


def advised_key(setting: str) -> str | None:
    """The first key that a claim's setting names."""
    return found[1] if (found := re.match(r"\[[\w.]+\] (\w+)", setting)) else None


def advised_unit(setting: str) -> str | None:
    """The unit of an `offset_setting`, and None for any other."""
    return found[1] if (found := re.search(r'checkpoint_unit = "(.*?)" and', setting)) else None


def advised_patterns(setting: str) -> list[str]:
    """The patterns of a `patterns_setting`, and none for any other."""
    found = re.match(r"\[sweep\.layout\] checkpoints = (\[.*\])", setting)
    return list(json.loads(found[1])) if found else []
