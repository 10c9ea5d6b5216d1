"""Sorting the checkpoints in a folder into numbered families, the trainer's own files, and the rest."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from collectord.checkpoints.folders import TEMPORARY, WEIGHTS_SUFFIX, holds_weights
from collectord.core.runs import Checkpoint, Role
from collectord.system.disk import Folder
from collectord.trainers.kit.site import Site

CHECKPOINT_FOLDER = re.compile(
    r"(?:checkpoints?|ckpts?|ckp|chkpts?|models?|weights|snapshots?|saves?|saved(?:_\w+)?|model_checkpoints?)$",
    re.I,
)
NUMBERED_FOLDER = re.compile(
    rf"(?:tmp-)?(?:checkpoint|ckpt|step|global_step|iter|iteration|epoch|snapshot|model)(?:[-_=]?(?:step|epoch))?[-_=]?\d+"
    rf"(?:[-_]step=\d+)?(?:\.ckpt)?(?:{TEMPORARY})?$",
    re.IGNORECASE,
)

_WEIGHTS = re.compile(rf"{WEIGHTS_SUFFIX}$")
_TEMPORARY = re.compile(rf"{TEMPORARY}(?=(?:{WEIGHTS_SUFFIX})?$)|^tmp[-_.]|\.orbax-checkpoint-tmp-\d+$")
_ROLLING = re.compile(r"(?:(?:checkpoint|ckpt|model|state)[-_.]?)?(?:last|latest)(?:[-_]\w+)?|checkpoint|ckpt|snapshot")
_BEST = re.compile(r"(?:(?:checkpoint|ckpt|model)[-_.]?)?best(?:[-_](?:model|checkpoint|ckpt))?")
_COUNTED = re.compile(
    r"(?<![A-Za-z])(?:(?P<step>(?:global_?)?steps?|iter(?:ation)?|it|updates?)|epoch|ep|e)[-_=]?(?P<number>\d{1,15})(?!\d*\.\d+[-_.]?(?:$|\D))"
    r"|(?P<before>\d{1,15})_?(?:(?P<step_after>steps?|iters?)|epochs?|ep)(?![A-Za-z])",
    re.IGNORECASE,
)
_SCORE = re.compile(r"(?:(?<=[A-Za-z=_-])|^)-?(?:\d+\.\d+(?:e-?\d+)?|(?<==)(?:nan|inf))")
_USUAL_WORDS = frozenset(
    [
        "checkpoint",
        "ckpt",
        "ckp",
        "chkpt",
        "model",
        "models",
        "weights",
        "snapshot",
        "state",
        "dict",
        "states",
        "save",
        "saved",
        "net",
        "network",
        "step",
        "steps",
        "global",
        "iter",
        "iters",
        "iteration",
        "it",
        "update",
        "updates",
        "epoch",
        "epochs",
        "ep",
        "e",
        "optimizer",
        "optim",
        "opt",
        "ema",
        "g",
        "d",
        "generator",
        "discriminator",
        "val",
        "valid",
        "train",
        "loss",
        "acc",
        "accuracy",
    ]
)
_CHECKPOINT_WORD = re.compile(r"checkpoint|ckpt|model|weights|snapshot", re.IGNORECASE)
# These mark a copy that someone wanted, or a number that counts something other than time.
_NEVER_A_FAMILY = re.compile(
    r"(?<![a-z])(?:keep|best|final|backup|bak|copy|old|good|paper|release|pretrained|init|of|features?|embeddings?|"
    r"preds?|predictions?|samples?|data|tokens?|cache|logits)(?![a-z])",
    re.IGNORECASE,
)
_NOT_TIME = re.compile(r"(?:rank|shard|fold|seed|part|layer|gpu|split|trial|run|worker|chunk|v)[-_=]?$", re.IGNORECASE)


class Numbered(NamedTuple):
    family: str
    number: int
    # What the name says that its number counts.
    unit: str | None


def is_checkpoint_name(name: str) -> bool:
    bare = _TEMPORARY.sub("", name)
    found = _WEIGHTS.search(bare)
    # Pickles and .bin files are often data, so their names must say otherwise.
    is_doubtful = found is not None and found[0] in (".pkl", ".bin", ".npz", ".h5", ".hdf5")
    return found is not None and (not is_doubtful or bool(_CHECKPOINT_WORD.search(bare) or _COUNTED.search(bare)))


def numbered(name: str, trusted: bool = False) -> Numbered | None:
    """A name's family and number. Unless `trusted`, the name must also say that it is a checkpoint."""
    suffix = found[0] if (found := _WEIGHTS.search(name)) else ""
    stem = name.removesuffix(suffix)
    counters = list(_COUNTED.finditer(stem))
    if counters:
        chosen = next((c for c in counters if c["step"] or c["step_after"]), counters[0])
        family = _SCORE.sub("*", _COUNTED.sub(lambda counter: re.sub(r"\d+", "N", counter[0]), stem))
        unit = "step" if chosen["step"] or chosen["step_after"] else "epoch"
        return Numbered(family + suffix, int(chosen["number"] or chosen["before"]), unit)
    # Keras: `weights.02-0.41.keras`.
    stem = re.sub(r"(?<=\d[-_])\d+\.\d+$", "*", stem)
    last = re.search(r"(?<![\d])(?<!\d\.)(\d{1,15})(\D*)$", stem)
    if last is None:
        return None
    prefix = stem[: last.start()]
    if not trusted and (
        _NOT_TIME.search(prefix)
        or (prefix and not _is_usual(prefix) and not re.search(r"(?:checkpoint|ckpt)[-_.]?$", prefix))
    ):
        return None
    return Numbered(f"{prefix}N{last[2]}{suffix}", int(last[1]), None)


def _is_usual(text: str) -> bool:
    return set(re.findall(r"[^\W\d_]+", _WEIGHTS.sub("", text).replace("N", " ").lower())) <= _USUAL_WORDS


def exact(
    site: Site,
    folder: Folder,
    family: re.Pattern[str],
    own: Mapping[str, Role] | None = None,
    resumable: bool = True,
    required: Sequence[str] = (),
) -> list[Checkpoint]:
    """For a trainer whose names are known. `family` captures the number, which is the logged position."""
    checkpoints = []
    for name in sorted({*folder.files, *folder.folders, *folder.links}):
        path = folder / name
        if found := family.fullmatch(name):
            number = int(found[1])
            checkpoints += site.checkpoint(path, "numbered", family.pattern, number, number, resumable, required)
        elif own and name in own:
            checkpoints += site.checkpoint(path, own[name], resumable=False, required=required)
        elif family.fullmatch(_TEMPORARY.sub("", name)):
            checkpoints += site.checkpoint(path, "temporary", resumable=False, required=required)
        elif is_checkpoint_name(name) or (name in folder.folders and family.search(name)):
            checkpoints += site.checkpoint(path, "other", resumable=False)
    return checkpoints


def candidates(folder: Folder, depth: int = 2) -> list[str]:
    """Paths that could be checkpoints, in a folder and in the usual subfolders."""
    paths = [folder / name for name in (folder.files | folder.links) - folder.folders if is_checkpoint_name(name)]
    for name in folder.folders:
        bare = _TEMPORARY.sub("", name)
        in_store = CHECKPOINT_FOLDER.match(folder.name) and (
            bare.isdigit() or _ROLLING.fullmatch(bare) or _BEST.fullmatch(bare)
        )
        if NUMBERED_FOLDER.match(name) or in_store or name.endswith(".ckpt"):
            paths.append(folder / name)
        elif depth and (CHECKPOINT_FOLDER.match(name) or name in ("output", "outputs", "out", "train")):
            paths += candidates(folder.child(name), depth - 1)
    return sorted(paths)


def guessed(
    site: Site, paths: Iterable[str], trusted: bool = False, ignoring: str = "$^"
) -> tuple[list[Checkpoint], dict[str, str | None]]:
    """For names that nobody declared. Also gives each family the unit that its name says.

    `ignoring` is a pattern for a part of the names that says nothing about their family.
    """
    names = {path: re.sub(ignoring, "", path.rpartition("/")[2]) for path in paths}
    parsed = {path: numbered(name, trusted) for path, name in names.items() if not _TEMPORARY.search(name)}
    sizes = Counter(found.family for found in parsed.values() if found)
    checkpoints: list[Checkpoint] = []
    units = {}
    for path, name in names.items():
        stem = _WEIGHTS.sub("", _TEMPORARY.sub("", name)).lower()
        if path not in parsed:
            is_ours = numbered(_TEMPORARY.sub("", name), trusted) or _ROLLING.fullmatch(stem) or _BEST.fullmatch(stem)
            checkpoints += site.checkpoint(path, "temporary" if is_ours else "other", resumable=False)
        elif _ROLLING.fullmatch(stem) or _BEST.fullmatch(stem):
            checkpoints += site.checkpoint(path, "trainer", resumable=not _BEST.fullmatch(stem))
        elif found := parsed[path]:
            family = f"{path.rpartition('/')[0]}/{found.family}"
            role: Role = "numbered" if _is_family(found.family, sizes, trusted) else "other"
            checkpoints += site.checkpoint(path, role, family, found.number)
            units[family] = found.unit
        else:
            checkpoints += site.checkpoint(path, "other", resumable=False)
    return _with_folders_compared(site, checkpoints), units


def _is_family(family: str, sizes: Mapping[str, int], trusted: bool) -> bool:
    if _is_usual(family) or (trusted and len(sizes) == 1):
        return True
    cores = (_WEIGHTS.sub("", other) for other in sizes if other != family)
    return sizes[family] > 1 and not _NEVER_A_FAMILY.search(family) and not any(core in family for core in cores)


def _with_folders_compared(site: Site, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """With no marker to say that a folder is finished, it must hold what the one before it holds."""
    real = {c.family for c in checkpoints if holds_weights(site.contents.get(c.path, {}))}
    # A folder of pictures called epoch_3 is no checkpoint.
    checkpoints = [c for c in checkpoints if c.path not in site.contents or c.family in real]
    previous: dict[str, set[str]] = {}
    for checkpoint in sorted(checkpoints, key=lambda checkpoint: checkpoint.number):
        files = set(site.contents.get(checkpoint.path, ()))
        if checkpoint.is_folder and checkpoint.role == "numbered" and checkpoint.health == "whole":
            shapes = {re.sub(r"\d+", "N", name) for name in files}
            missing = previous.get(checkpoint.family, set()) - shapes
            if missing and not any(name.endswith(".metadata") for name in files):
                checkpoint.health, checkpoint.flaw = (
                    "unreadable",
                    f"it lacks {min(missing)}, which the one before has",
                )
                site.watch(checkpoint)
            else:
                previous[checkpoint.family] = shapes
    return checkpoints
