"""Paths as text."""

from collections.abc import Iterator


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def lineage(path: str) -> Iterator[str]:
    """A path and the folders above it."""
    while path.strip("/"):
        yield path
        path = path.rpartition("/")[0]
