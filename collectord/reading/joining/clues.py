"""Reading loose outputs onward, for the paths and ids that they name."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice

from google_crc32c import value as crc32c

from collectord.formats.mentions import mentions_in, thinned, use_of
from collectord.logs.outputs import job_of
from collectord.runs.name_params import is_usual_param, setting_marks
from collectord.runs.pieces import Clues, Pieces
from collectord.system.files import open_regular
from collectord.trainers import all_signatures

_CHUNK = 1 << 20
_SAMPLE = 256
_HEAD = 1 << 14
_MAX_IDS = 8
_MAX_SAVES = 6
_MAX_HITS = 200
_MAX_LABEL = 300
_SAVE_SUFFIX = re.compile(rb"\.(?:pth\.tar|pth?|ckpt|safetensors|h5|keras)(?![\w/]|\.\w)")
_SETTING = re.compile(r"""\b([A-Za-z]\w{0,40})['"]? ?[=:] ?['"]?([\w.+-]{1,40})""")
_JOB_ID = r"SLURM_JOB_?ID\W{1,4}(\d{1,10})\b"


def current_clues(root: str, pieces: Pieces, known: Mapping[str, Clues]) -> dict[str, Clues]:
    """Each output's clues. One that is unchanged costs a `stat`, and one that cannot be read keeps what it had."""
    clues = {path: known.get(path, Clues()) for piece in pieces.loose if piece.is_output for path in piece.logs}
    for path, old in clues.items():
        with suppress(OSError):
            status = os.stat(f"{root}/{path}")
            if (status.st_size, status.st_mtime) != (old.size, old.modified) and not path.endswith(".gz"):
                clues[path] = _read_on(f"{root}/{path}", old, status)
    return clues


def _read_on(path: str, old: Clues, status: os.stat_result) -> Clues:
    with open_regular(path) as file:

        def checksum(end: int) -> int:
            return int(crc32c(os.pread(file.fileno(), min(end, _SAMPLE), max(end - _SAMPLE, 0))))

        mentions, ids, saves, offset = old.mentions, old.ids, old.saves, old.offset
        if status.st_size <= old.size or checksum(offset) != old.checksum:
            # A requeue empties a job's output, which is still of the same run. Any other may be of another by now.
            mentions, ids, saves = (mentions, ids, saves) if job_of(os.path.basename(path)) else ((), (), ())
            offset = 0
        while chunk := os.pread(file.fileno(), min(_CHUNK, status.st_size - offset), offset):
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if not end and len(chunk) < _CHUNK:
                break
            mentions = thinned([*mentions, *mentions_in(chunk[:end])])
            if len(saves) < _MAX_SAVES:
                saves = tuple(dict.fromkeys([*saves, *_bare_saves(chunk[:end])]))[:_MAX_SAVES]
            named = (id.decode() for pattern in _id_patterns() for id in pattern.findall(chunk, 0, end))
            ids, offset = tuple(dict.fromkeys([*ids, *named]))[:_MAX_IDS], offset + (end or _CHUNK)
        is_known = old.offset >= _HEAD and status.st_size > old.size
        settings = old.settings if is_known else _settings_in(os.pread(file.fileno(), min(offset, _HEAD), 0))
        return Clues(mentions, ids, offset, checksum(offset), status.st_size, status.st_mtime, settings, saves)


def _bare_saves(chunk: bytes) -> Iterator[str]:
    for suffix in islice(_SAVE_SUFFIX.finditer(chunk), _MAX_HITS):
        line = chunk[max(suffix.start() - _MAX_LABEL, 0) : suffix.end()].decode("utf-8", "replace").splitlines()[-1]
        name = re.split(r"[^\w./=+-]", line)[-1]
        if "/" not in name and name[0] != "." and use_of(line.removesuffix(name)) in ("writes", "names"):
            yield name


def _settings_in(head: bytes) -> tuple[tuple[int, int], ...]:
    """The usual parameters that it prints with one value. One that changes, as a rate may, is a metric."""
    values: dict[str, set[str]] = {}
    for name, value in _SETTING.findall(head.decode("utf-8", "replace")):
        values.setdefault(name, set()).add(value)
    steady = {name: own.pop() for name, own in values.items() if len(own) == 1 and is_usual_param(name)}
    return tuple(setting_marks(steady).items())


@cache
def _id_patterns() -> list[re.Pattern[bytes]]:
    return [re.compile(pattern.encode()) for pattern in (_JOB_ID, *all_signatures().ids)]
