"""Where in a run's folder its checkpoints may be."""

import re
from collections.abc import Collection

from collectord.checkpoints import names, words
from collectord.checkpoints.layouts import all_layouts
from collectord.system.disk import Folder

_DEPTH = 4
# A folder whose listing is this large is searched only if it is named for checkpoints.
_CROWDED_BYTES = 1 << 17
_LOG = re.compile(r"\.(?:log|out)$|\.tfevents\.|^(?:log\.txt|metrics\.(?:csv|jsonl))$")

# So many folders of media files, side by side, are a dataset.
DATASET_AFTER = 20

MEDIA = re.compile(r"\.(?:jpe?g|png|wav|flac|mp[34]|npy|tfrecord|parquet|arrow|tiff?|webp|ogg)$", re.IGNORECASE)
REPOSITORY = frozenset({".git", "setup.py", "pyproject.toml", "pyvenv.cfg", "conda-meta", "__init__.py"})
# Folders that are named for nothing but holding checkpoints.
STORE = re.compile(
    r"(?:checkpoints?|ckpts?|ckp|chkpts?|models?|weights|snapshots?|saves?|saved(?:_\w+)?|model_checkpoints?)$", re.I
)


def candidates(folder: Folder, depth: int = 0) -> list[str]:
    """Paths that could be checkpoints: in a run's folder and below it, but for data and other runs."""
    paths = _files(folder)
    disk, classes = folder.disk, 0
    for name in folder.folders:
        found = words.words_in(name)
        is_data = found & words.DATA and not found & words.SAVE and not names.is_numbered_save(name)
        if name[0] == "." or (is_data and not _is_known(name)):
            continue
        path = folder / name
        is_new, is_named = not disk.has_listed(path), bool(found & (words.SAVE | words.MODEL))
        kind, listings = "saves" if is_new else "saves below", disk.listings
        if not is_named and ((is_new and _is_crowded(folder, name)) or disk.recall(kind, path) is not None):
            continue
        with disk.searching(kind, path) as search:
            below = [path] if _may_be_save(folder, name, depth) else _below(folder, name, depth)
            # A folder that stays listed must stay in the fingerprint, which passing over it would not do.
            if not below and not is_named and (is_new or disk.listings == listings):
                search.notes = []
        paths += below
        classes += below == [path] and disk.has_listed(path) and _is_all_media(disk.folder(path))
        if is_new and (below == [path] or not (below or is_named)):
            # It is looked at again whenever the run is, and is not worth a `stat` in between.
            disk.forget(path)
    # The classes of a dataset may be numbered as saves are.
    return [] if depth and classes == len(paths) >= DATASET_AFTER else sorted(paths)


def among_logs(folder: Folder, found: Collection[str], logs: Collection[str]) -> list[str]:
    """Those in a run's `log/` or `logs/`, unless that is another run's or the numbered saves in `found` lie elsewhere.

    Beside such saves they may be copies. `logs` are the run's own.
    """
    places = [name for name in sorted(folder.folders - folder.links) if name.lower() in ("log", "logs")]
    if not places or any(_is_counted(path.rpartition("/")[2]) for path in found):
        return []
    paths = []
    for child in map(folder.child, places):
        inner = {child / name for name in child.files if _LOG.search(name)}
        has_own = any(path.rpartition("/")[0] == child.path for path in logs)
        if has_own or not inner:
            paths += _files(child) + [child / name for name in child.folders if names.is_numbered_save(name)]
            paths += [path for name in child.folders if STORE.match(name) for path in _below(child, name, 1)]
    return paths


def _is_counted(name: str) -> bool:
    is_numbered = any(number.meaning in ("counter", "count", "bare") for number in names.numbers_in(name))
    return is_numbered and not words.words_in(name) & words.KEPT


def _files(folder: Folder) -> list[str]:
    files = (folder.files | folder.links) - folder.folders
    return [folder / name for name in files if names.is_checkpoint_file(name) or _is_known(name)]


def holds_only_media(parent: Folder, name: str) -> bool:
    """Whether a subfolder has media files and nothing else. A large one is listed only when it has changed."""
    if parent.disk.recall("media", parent / name, track=True) is not None:
        return True
    with parent.disk.searching("media", parent / name) as search:
        search.notes = [] if _is_all_media(parent.child(name)) else None
    return search.notes is not None


def _is_all_media(folder: Folder) -> bool:
    return bool(folder.files) and not folder.folders and not folder.links and all(map(MEDIA.search, folder.files))


def _is_crowded(parent: Folder, name: str) -> bool:
    status = None if names.is_numbered_save(name) else parent.disk.stat(parent / name, track=False)
    return status is not None and status.st_size > _CROWDED_BYTES


def _below(parent: Folder, name: str, depth: int) -> list[str]:
    """A folder with a log of its own is another run, unless it is only a place for checkpoints."""
    is_named = bool(STORE.match(name)) or frozenset() < words.words_in(name) <= words.USUAL
    if depth >= _DEPTH or (name in parent.links and not is_named):
        return []
    child = parent.child(name)
    is_other = any(map(_LOG.search, child.files)) or not REPOSITORY.isdisjoint(child.files | child.folders)
    return candidates(child, depth + 1) if is_named or not is_other else []


def _is_known(name: str) -> bool:
    return any(layout.finds and layout.finds.fullmatch(name) for layout in all_layouts())


def _may_be_save(parent: Folder, name: str, depth: int) -> bool:
    bare = names.settled(name)
    if names.is_numbered_save(bare) or _is_known(bare):
        return True
    is_fixed = name.endswith(".ckpt") or (
        (names.is_rolling(bare) or names.is_best(bare)) and (bool(depth) or not STORE.match(bare))
    )
    is_counted = any(number.meaning in ("bare", "count") for number in names.numbers_in(bare))
    if not is_fixed and not is_counted:
        return False
    child = parent.child(name)
    return not _is_store(child) and (is_fixed or not any(map(_LOG.search, child.files)))


def _is_store(folder: Folder) -> bool:
    """Whether it gathers saves, and is not one: `last.ckpt/global_step400`, `exp_1/epoch_3.pt`."""
    # A tracker's random id may look like a number, as in `16le2khl/checkpoints/`.
    if "checkpoints" in folder.folders - folder.links and _is_store(folder.child("checkpoints")):
        return True
    inner = [name for name in folder.files if names.is_checkpoint_file(name)]
    counted = [name for name in inner if any(number.meaning == "counter" for number in names.numbers_in(name))]
    return bool(counted) or (not inner and any(map(names.is_numbered_save, folder.folders)))
