"""The logs of a script that is not known: found by their names and read by their looks, or as the settings say."""

import re
from codecs import BOM_UTF8
from functools import partial

from collectord.checkpoints.names import is_numbered_save
from collectord.checkpoints.search import STORE
from collectord.formats.console.reader import console
from collectord.formats.format import Format
from collectord.logs.outputs import as_outputs, is_stderr, job_of, rotated
from collectord.logs.sniffing import (
    dict_rules,
    format_of,
    may_be_log,
    part_folder,
    unrotated,
)
from collectord.logs.source import LogSource
from collectord.logs.subfolders import events_in_runs, log_folders, logs_in, subfolders
from collectord.plugins.run_folder import RunFolder
from collectord.system.disk import Folder, sniff
from collectord.text.paths import natural_key
from collectord.text.problems import Problem
from collectord.trackers import all_trackers, tracker_of

_RANK = re.compile(r"rank[-_]?(\d+)")
_STAMP = re.compile(r"\d[\d_:T-]*\d|\d")
_PHASE = re.compile(r"(?:train(?:ing)?|val|valid|validation|eval|test)(?![a-z])")
_MAX_LOGS = 256
_MAX_SEARCHED = 16


def _logs_in_stores(folder: Folder) -> list[str]:
    """OpenCLIP writes results.jsonl among its checkpoints."""
    stores = [folder.child(name) for name in folder.folders if STORE.match(name)]
    return [
        store / name
        for store in stores
        for name in store.files
        if name.endswith((".jsonl", ".csv")) and may_be_log(name)
    ]


def _tracker_files_below(folder: Folder, depth: int = 2) -> list[str]:
    """For a run with no other log: a tracker's files in the one folder that a script has named as it liked."""
    names = [name for name in folder.folders if name[0] != "." and not is_numbered_save(name) and not STORE.match(name)]
    children = list(subfolders(folder, names)) if depth and len(names) <= _MAX_SEARCHED else []
    found = [
        [child / name for name in child.files if tracker_of(name)] or _tracker_files_below(child, depth - 1)
        for child in children
    ]
    return next(filter(None, found), []) if sum(map(bool, found)) == 1 else []


def search_logs(run: RunFolder) -> list[LogSource]:
    """All the logs in and for a run, most exact first."""
    layout = run.layout
    rules = dict_rules(run.signatures.row_rules)
    text = console(layout.axis, layout.regex, layout.done_text, rules=rules)
    if layout.logs:
        paths = [path for pattern in layout.logs for path in run.folder.glob(pattern)]
    else:
        paths = logs_in(log_folders(run.folder, part_folder(run.signatures)))
        if not paths:
            paths = _tracker_files_below(run.folder)
        else:
            paths += _logs_in_stores(run.folder)
            if "logs" in run.folder.folders and not any(map(tracker_of, paths)):
                paths += _tracker_files_below(run.folder.child("logs"), 1)
            paths += events_in_runs(run.folder, paths)
    paths = sorted({*paths, *run.ref.outputs}, key=natural_key)
    if len(paths) > _MAX_LOGS:
        run.disk.problems.append(
            Problem("cut_short", "", f"{len(paths) - _MAX_LOGS:,} logs past the limit of {_MAX_LOGS} are not read")
        )
        paths = paths[-_MAX_LOGS:]
    outputs = [path for path in paths if job_of(path.rpartition("/")[2])]
    logs = _tracker_logs(run, paths)
    seen = set()
    for path in paths:
        folder, _, name = path.rpartition("/")
        base = unrotated(name)
        if path in outputs or tracker_of(name) or (folder, base) in seen:
            continue
        seen.add((folder, base))
        format = text if layout.regex else format_of(run.disk, path, layout.axis, text, rules, bool(layout.logs))
        if format:
            logs += _pieces(run, path, base, format)
    if len(logs) > 1:
        logs.sort(key=partial(_exactness, run))
    if layout.logs:
        # Job outputs that the layout does not name are still searched for errors, and for the sign of the end.
        unnamed = [run.folder / name for name in run.folder.files if job_of(name) or is_stderr(name)]
        logs += as_outputs(
            set(unnamed) - set(paths),
            console(None, ("(?P<none>(?!))",), layout.done_text) if layout.done_text else None,
        )
    logs += as_outputs(outputs, text)
    return logs


def _pieces(run: RunFolder, path: str, base: str, format: Format) -> list[LogSource]:
    """Files whose names differ only in a number or a time are the attempts of one log."""
    rank = _RANK.search(base)
    if rank and int(rank[1]) > 1:
        return [LogSource(path, None, path)]
    folder = path.rpartition("/")[0]
    source = _STAMP.sub("N", f"{folder}/{base}".removeprefix(run.ref.folder + "/").lstrip("/"))
    is_witness = bool(rank and int(rank[1]))
    source += ":witness" * is_witness
    logs = (
        [LogSource(path, format, source)]
        if path in run.ref.outputs
        else rotated(run.disk.folder(folder), base, format, source)
    )
    # train.csv and val.csv can both have a column called loss.
    phase = _PHASE.match(base) if not format.is_console or base.endswith("jsonl") else None
    for log in logs:
        log.stream = phase[0] if phase and phase[0] != "training" else None
        log.is_witness = is_witness
    return logs


def _tracker_logs(run: RunFolder, paths: list[str]) -> list[LogSource]:
    return [
        LogSource(path, log.format, log.name)
        for tracker in all_trackers()
        if tracker.logs and (own := [path for path in paths if tracker_of(path) is tracker])
        for log in tracker.logs(run.folder, own)
        for path in log.paths
    ]


def _exactness(run: RunFolder, log: LogSource) -> int:
    """Data files hold doubles, a tracker may hold float32, and a console prints a few digits."""
    if tracker_of(log.path):
        return 1
    return 0 if re.search(r"\.(?:csv|tsv|jsonl?|ndjson)(?:\.|$)", log.path) or _is_json(run, log) else 2


def _is_json(run: RunFolder, log: LogSource) -> bool:
    """DETR's log.txt is JSON lines, and detectron2's is a console."""
    return "log.txt" in log.path and sniff(run.disk, log.path, 64).removeprefix(BOM_UTF8).lstrip().startswith(b"{")
