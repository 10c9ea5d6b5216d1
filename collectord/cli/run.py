"""`collectord run`."""

import os
import sys
from dataclasses import replace
from typing import Any

from collectord.cli.opening import settings_from
from collectord.config.settings import Settings
from collectord.daemon.daemon import Daemon
from collectord.daemon.screens import open_screen


def run(dry_run: bool, **options: Any) -> None:
    def load() -> Settings:
        settings = settings_from(**options)
        return replace(settings, dry_run=dry_run)

    daemon = Daemon(load)
    daemon.run(open_screen())
    # A thread may be stuck on a hung mount, and Python's own exit could wait for it.
    try:
        sys.stdout.flush()
    finally:
        os._exit(0)
