"""Checkpoints that are folders: what is in one, and whether that is all of it."""

import os
import re
import stat
from collections.abc import Sequence

import orjson

from collectord.checkpoints.structure import MAX_INDEX_BYTES, Finding, broken, inspect_file
from collectord.core.pickles import fields_of, load_data
from collectord.core.runs import Identity
from collectord.system.files import open_regular

WEIGHTS_SUFFIX = r"\.(?:pt|pth|pyth|ckpt|bin|th|safetensors|pth\.tar|pt\.tar|net|npz|h5|hdf5|keras|pdparams|pkl)"
TEMPORARY = r"[-._](?:tmp|temp|part|partial|incomplete)(?:[-._]?\d+)?"
MAX_FILES = 20_000

Contents = dict[str, os.stat_result]

_TENSOR_FILE = re.compile(r"\.(?:pt|pth|ckpt|safetensors)$|(?:model|optimizer)[\w-]*\.bin$")
_WEIGHTS = re.compile(rf"{WEIGHTS_SUFFIX}$(?<!\.pkl)|\.distcp$|(?:^|/)_CHECKPOINT_METADATA$")
_UNFINISHED = re.compile(rf"{TEMPORARY}$")


def contents(folder: str) -> Contents:
    """Every file below a folder, by relative path. Links are not followed."""
    found: Contents = {}
    pending = [""]
    for prefix in pending:
        with os.scandir(os.path.join(folder, prefix)) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    found[prefix + entry.name] = entry.stat(follow_symlinks=False)
                if len(found) + len(pending) > MAX_FILES:
                    raise OSError(0, f"holds more than the limit of {MAX_FILES:,} files", folder)
    return found


def identity_of(status: os.stat_result, files: Contents | None = None) -> Identity:
    if files is None:
        return Identity(status.st_ino, status.st_size, status.st_mtime_ns)
    latest = max((file.st_mtime_ns for file in files.values()), default=status.st_mtime_ns)
    return Identity(status.st_ino, sum(file.st_size for file in files.values()), latest, len(files))


def identify(path: str) -> Identity:
    """The identity of a file, a folder or a link itself."""
    status = os.lstat(path)
    return identity_of(status, contents(path) if stat.S_ISDIR(status.st_mode) else None)


def holds_weights(files: Contents) -> bool:
    return any(map(_WEIGHTS.search, files))


def tensor_files(files: Contents) -> list[str]:
    return sorted(filter(_TENSOR_FILE.search, files))


def inspect_folder(folder: str, files: Contents, required: Sequence[str] = ()) -> Finding:
    """`required` names what the trainer writes last."""
    markers = {name.rpartition("/")[0] + "/.metadata" for name in files if name.endswith(".distcp")}
    markers = {marker.lstrip("/") for marker in markers}
    for name in (*required, *sorted(markers)):
        if name not in files or not files[name].st_size:
            return broken(f"{name} is missing")
    if not holds_weights(files):
        return broken("it holds no weights")
    if unfinished := next(filter(_UNFINISHED.search, files), None):
        return broken(f"{unfinished} was being written")
    for name in tensor_files(files):
        finding = inspect_file(os.path.join(folder, name))
        if finding.health != "whole":
            return Finding(finding.health, f"{name}: {finding.flaw}")
    for name in files:
        if name in markers or name.endswith(".index.json") or (name in required and name.endswith(".json")):
            try:
                needs = _needs(folder, name)
            except (ValueError, LookupError, TypeError, AttributeError):
                return broken(f"{name} is cut short")
            for part, size in needs.items():
                if part not in files or (stat.S_ISREG(files[part].st_mode) and files[part].st_size < size):
                    return broken(f"{part} is {'cut short' if part in files else 'missing'}")
    return Finding()


def _needs(folder: str, index: str) -> dict[str, int]:
    """The files that an index lists, each with its least size."""
    with open_regular(os.path.join(folder, index)) as file:
        data = file.read(4 * MAX_INDEX_BYTES)
    beside = os.path.dirname(index)
    if index.endswith(".index.json"):
        return {os.path.join(beside, shard): 1 for shard in orjson.loads(data)["weight_map"].values()}
    if index.endswith(".json"):
        # It may hold NaN, so it is only checked for its end.
        if not data.rstrip().endswith(b"}") or data.count(b"{") != data.count(b"}"):
            raise ValueError(index)
        return {}
    needs: dict[str, int] = {}
    for piece in map(fields_of, fields_of(load_data(data))["storage_data"].values()):
        path = os.path.join(beside, piece["relative_path"])
        needs[path] = max(needs.get(path, 0), piece["offset"] + piece["length"])
    return needs
