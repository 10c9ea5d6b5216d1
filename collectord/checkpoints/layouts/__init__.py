"""One file per known layout. A module here that defines `LAYOUT` is found by itself.

A layout is independent of the trainer, and only lets more go: what none knows is left to the general rules.
"""

import importlib
import pkgutil
from functools import cache

from collectord.checkpoints.layouts.layout import Layout


@cache
def all_layouts() -> list[Layout]:
    """In the order in which they are asked whether a name is theirs."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return sorted((module.LAYOUT for module in modules if hasattr(module, "LAYOUT")), key=lambda layout: layout.order)
