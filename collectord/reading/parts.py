"""What looks like a run, and is only a part of the run in the folder above it."""

import os
import re
from collections.abc import Collection, Sequence

from collectord.checkpoints import names, words
from collectord.checkpoints.search import STORE, candidates
from collectord.logs.outputs import OUTPUT_FOLDER
from collectord.logs.sniffing import (
    LAUNCH_FOLDER,
    first_values,
    has_logs,
    has_rows,
    is_surely_log,
    may_be_log,
    part_folder,
)
from collectord.logs.subfolders import dated_log_folders, events_in_runs, log_folders, logs_in
from collectord.runs.run import RunRef
from collectord.system.disk import Disk, Folder
from collectord.text.paths import is_within
from collectord.trackers import tracker_of
from collectord.trackers.tensorboard import writers_subfolders
from collectord.trainers import all_signatures

_MAX_PIECES = 4
_FEW = 3
_ROLES = words.SAVE | words.MODEL | words.words_in("best last latest final current")
_CONFIG = (".yaml", ".yml", ".json", ".toml")


def is_part_name(name: str) -> bool:
    """Whether a folder is named for a kind of log, such as tb/."""
    return bool(part_folder(all_signatures()).match(name))


def is_save_folder(name: str) -> bool:
    """`step_400`, and not a run called `lr0.1_step400`."""
    return names.is_numbered_save(name) and words.words_in(names.settled(name)) <= words.USUAL


def holds_checkpoints(folder: Folder) -> bool:
    """Whether checkpoints lie directly in a folder."""
    numbered = sorted(filter(is_save_folder, folder.folders))[:2]
    return any(map(names.is_checkpoint_file, folder.files)) or any(
        not has_logs(folder.child(name)) for name in numbered
    )


def other_runs(folder: Folder, below: list[RunRef], has_own_files: bool) -> list[RunRef]:
    """Those of the runs found below a folder that are not parts of its own."""
    others = [ref for ref in below if ref.trainer or not _is_part(folder, ref, has_own_files)]
    if any(ref.trainer or ref.detached for ref in others) or not others:
        return others
    disk = Disk(folder.disk.root)
    parents = {folder.path, *(ref.folder for ref in below if ref not in others)} if len(below) < 100 else {folder.path}
    written = {path for parent in parents for path in writers_subfolders(disk.folder(parent))}
    return [ref for ref in others if ref.folder not in written]


def _is_part(folder: Folder, ref: RunRef, has_own_files: bool) -> bool:
    steps = ref.folder.removeprefix(folder.path).strip("/").split("/")
    if ref.detached:
        return False
    if all(is_part_name(name) or OUTPUT_FOLDER.match(name) for name in steps):
        # Ultralytics calls its first run `train`.
        return has_own_files or steps != ["train"] or not _has_config(folder.child("train")) or _has_config(folder)
    if steps[0] in dated_log_folders(folder, part_folder(all_signatures())):
        return all(map(is_part_name, steps[1:]))
    if len(steps) == 1 and STORE.match(steps[0]):
        # OpenCLIP writes results.jsonl among its checkpoints.
        return has_own_files and has_logs(folder) and not any(map(is_surely_log, folder.child(steps[0]).files))
    # runs/Dec25_05-16-20_host is one launch of the folder's run, if the folder has anything else of one.
    is_launch = all(is_part_name(name) or LAUNCH_FOLDER.match(name) or name == "runs" for name in steps)
    return is_launch and (has_own_files or bool(folder.path and steps[0] == "runs"))


def _has_config(folder: Folder) -> bool:
    return any(name.endswith(_CONFIG) and name != "sweep.json" and not may_be_log(name) for name in folder.files)


def are_its_pieces(folder: Folder, refs: list[RunRef]) -> bool:
    """A log and the saves that it is about may each have a folder, and neither is a run without the other."""
    if any(ref.trainer or ref.detached for ref in refs) or len(refs) > _MAX_PIECES:
        return False
    disk = Disk(folder.disk.root)
    pieces = [disk.folder(ref.folder) for ref in refs]
    if all((STORE.match(piece.name) or not has_logs(piece)) and holds_checkpoints(piece) for piece in pieces):
        return has_rows(folder, lambda name: is_surely_log(name) or may_be_log(name))
    if folder.path and _repeat_its_log(disk.folder(folder.path), pieces):
        return True
    if [os.path.dirname(piece.path) for piece in pieces] == [folder / "runs"] and _has_its_events(disk, folder.path):
        return True
    outermost = min((piece.path for piece in pieces), key=len)
    if not all(is_within(piece.path, outermost) and _has_only_tracker_files(piece) for piece in pieces):
        return False
    saves = [os.path.basename(path) for path in candidates(disk.folder(folder.path))]
    if os.path.dirname(outermost) == folder / "logs":
        # Accelerate writes logs/PROJECT/, and its parameters into a subfolder of that.
        return bool(saves) or any("hparams.yml" in part.files for part in _children(disk.folder(outermost)))
    return not has_logs(folder) and any(map(names.is_numbered_save, saves))


def _repeat_its_log(folder: Folder, pieces: list[Folder]) -> bool:
    """A script may log to a file in a subfolder what it prints too. No checkpoint may drop out of sight by that."""
    own = first_values(folder) if has_rows(folder) else set()
    if not own and len(pieces) == 1:
        own = _values_of_only_log(folder, outside=pieces[0].path)
    repeated = (first_values(piece) or _values_of_only_log(piece) for piece in pieces)
    if not own or any(len(own & values) < max(_FEW, len(values) / 2) for values in repeated):
        return False
    return {path for piece in pieces for path in candidates(piece)} <= set(candidates(folder))


def _values_of_only_log(folder: Folder, outside: str | None = None) -> set[float]:
    """Of a folder that keeps it in logs/ or the like. Several there may be of several runs."""
    paths = logs_in(log_folders(folder, part_folder(all_signatures()))[1:])
    texts = [path for path in paths if not tracker_of(path) and not (outside and is_within(path, outside))]
    return first_values(folder.disk.folder(os.path.dirname(texts[0]))) if len(texts) == 1 else set()


def _is_text_log(name: str) -> bool:
    return (is_surely_log(name) or may_be_log(name)) and not tracker_of(name)


def _has_its_events(disk: Disk, path: str) -> bool:
    """A project's root with only a log beside runs/NAME/ is no run, and leaves that its name."""
    folder = disk.folder(path)
    parts = log_folders(folder, part_folder(all_signatures()))
    is_run = any(has_rows(part, _is_text_log) for part in parts) and bool(path or candidates(folder))
    return is_run and bool(events_in_runs(folder, logs_in(parts)))


def are_its_stores(folder: Folder, below: list[RunRef], unlogged: Collection[str], bare: Sequence[str]) -> bool:
    """`best_model/` beside `last_checkpoint/` sorts one training's saves. `generator/` or `model_2/` may be a run."""
    paths = {*(ref.folder for ref in below), *bare}
    return (
        len(paths) > 1
        and all(ref.folder in unlogged and not ref.detached for ref in below)
        and all(os.path.dirname(path) == folder.path and _is_named_for_a_role(os.path.basename(path)) for path in paths)
    )


def are_its_copies(folder: Folder, below: list[RunRef], unlogged: Collection[str], bare: Sequence[str]) -> bool:
    """Beside a folder's own saves, one with a few more of them, or named as keep/ is, has what someone set aside."""
    paths = {*(ref.folder for ref in below), *bare}
    if not 0 < len(paths) <= _MAX_PIECES or any(ref.folder not in unlogged or ref.detached for ref in below):
        return False
    own = {outline for outline in _outlines(folder) if "#" in outline}
    inner = [Disk(folder.disk.root).folder(path) for path in paths]
    return bool(own) and all(
        words.words_in(one.name) & words.KEPT or (0 < len(saves := _outlines(one)) <= _FEW and own.issuperset(saves))
        for one in inner
    )


def _outlines(folder: Folder) -> list[str]:
    """The names of the checkpoints directly in it, less their numbers."""
    saves = [*filter(names.is_checkpoint_file, folder.files), *filter(is_save_folder, folder.folders)]
    return [re.sub(r"\d+", "#", name) for name in saves]


def _is_named_for_a_role(name: str) -> bool:
    return not any(map(str.isdigit, name)) and frozenset() < words.words_in(name) <= _ROLES


def _children(folder: Folder) -> list[Folder]:
    return [folder.child(name) for name in sorted(folder.folders)[:_MAX_PIECES]]


def _has_only_tracker_files(folder: Folder) -> bool:
    logs = list(filter(is_surely_log, folder.files))
    return bool(logs) and all(map(tracker_of, logs)) and not candidates(folder)
