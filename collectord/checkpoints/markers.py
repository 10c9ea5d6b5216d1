"""Small files beside a save that say whether it is finished, such as `step_400.done` or `step_400-unfinished`."""

import re
from collections.abc import Sequence

from collectord.checkpoints.names import suffix_of
from collectord.retention.claims import whole_claim
from collectord.retention.saves import Save, by_series
from collectord.system.disk import Disk

_MARKER = re.compile(
    r"\.?(?P<stem>.+?)[-._](?:(?P<open>unfinished|incomplete|in.?progress|writing|saving|dirty|pending)"
    r"|done|completed?|finished|ok|success|ready|committed)",
    re.IGNORECASE,
)


def heed_markers(saves: list[Save], disk: Disk) -> None:
    """Where one save of a series is marked as finished, a later one that is not may not be."""
    markers: dict[str, dict[str, re.Match[str]]] = {}

    def marker_of(save: Save) -> re.Match[str] | None:
        for part in save.parts:
            folder = part.path.rpartition("/")[0]
            if folder not in markers:
                found = filter(None, map(_MARKER.fullmatch, sorted(disk.folder(folder).files)))
                markers[folder] = {m["stem"]: m for m in sorted(found, key=lambda m: bool(m["open"]))}
            for stem in (part.name, part.name.removesuffix(suffix_of(part.name))):
                if stem in markers[folder]:
                    return markers[folder][stem]
        return None

    marked = {save.path: marker for save in saves if (marker := marker_of(save))}
    for save in saves:
        if (marker := marked.get(save.path)) and marker["open"]:
            save.whole = whole_claim("unfinished", f"{marker[0]} lies beside it")
    for series in by_series(saves) if marked else ():
        _require_marker(series, {path for path, marker in marked.items() if not marker["open"]})


def _require_marker(series: Sequence[Save], finished: set[str]) -> None:
    first = next((place for place, save in enumerate(series) if save.path in finished), len(series))
    for save in series[first:]:
        if save.whole.holds and save.path not in finished:
            save.whole = whole_claim("short", "it lacks the marker that lies beside an earlier save")
