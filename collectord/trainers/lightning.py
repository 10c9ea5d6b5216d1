"""Lightning. A resume opens the next version_N, so versions with the same hyperparameters are one run."""

import re

from collectord.checkpoints.structure import read_index
from collectord.core.metrics import matching_columns
from collectord.core.params import flattened
from collectord.core.pickles import fields_of
from collectord.core.records import Facts
from collectord.core.runs import Checkpoint, Progress, RunRef
from collectord.core.series import Position, Series
from collectord.core.text import encodable, natural_key
from collectord.formats.events import events
from collectord.formats.markers import markers
from collectord.formats.table import table
from collectord.system.disk import Folder
from collectord.trainers.kit import families
from collectord.trainers.kit.outputs import consoles, event_files, rotated
from collectord.trainers.kit.site import Site
from collectord.trainers.kit.ties import epoch_ends
from collectord.trainers.kit.trainer import Account, Log, Trainer

_VERSION = re.compile(r"version_\d+")
_COPY = re.compile(r"-v(\d+)(?=\.ckpt$)")
_OWN = re.compile(r"last(?:-v\d+)?\.ckpt|hpc_ckpt_\d+\.ckpt")
_MONITOR = re.compile(r"\w*Checkpoint\{'monitor': '([^']+)', 'mode': '(min|max)'")
_CONSOLE = markers(
    launch=rb"GPU available: ",
    finish=rb"`Trainer\.fit` stopped: (?:`max_epochs=(?P<epoch>\d{1,9})`|`max_steps=(?P<step>\d{1,15})`)?"
    rb"|Signaling Trainer to stop",
)
_EVENTS = events()


def _versions(folder: Folder) -> list[Folder]:
    holders = [
        folder,
        *(folder.child(name) for name in ("lightning_logs", "csv", "tensorboard") if name in folder.folders),
    ]
    versions = [holder.child(name) for holder in holders for name in holder.folders if _VERSION.fullmatch(name)]
    if (
        not versions
        and "hparams.yaml" in folder.files
        and ("metrics.csv" in folder.files or _VERSION.fullmatch(folder.name))
    ):
        return [folder]
    return sorted(versions, key=lambda version: natural_key(version.name))


def _find(folder: Folder) -> list[RunRef] | None:
    """Versions with different hyperparameters are different runs that share a folder.

    One can appear at any time, so even a folder with a single run is claimed here and stays watched.
    """
    versions = _versions(folder)
    groups: dict[bytes, list[str]] = {}
    if len(versions) > 1:
        key = b""
        for version in versions:
            key = folder.disk.head(version / "hparams.yaml", 1 << 20) or key
            groups.setdefault(key, []).append(version.path)
    if len(groups) < 2:
        return [RunRef(folder.path, folder.path, "lightning")] if versions else None
    return [RunRef(paths[0], folder.path, "lightning", declared="\0".join(paths)) for paths in groups.values()]


def _own_versions(site: Site) -> list[Folder]:
    return (
        [site.disk.folder(path) for path in site.ref.declared.split("\0")]
        if site.ref.declared
        else _versions(site.folder)
    )


def _logs(site: Site) -> list[Log]:
    versions = _own_versions(site)
    logs = [log for version in versions for log in rotated(version, "metrics.csv", table(), "csv")]
    logs += event_files(versions, _EVENTS)
    # Under Slurm the version is the job's id, which tells whose output is whose in a shared folder.
    jobs = {version.name.removeprefix("version_") for version in versions}
    return logs + [log for log in consoles(site, _CONSOLE) if not site.ref.declared or log.job in jobs]


def _checkpoints(site: Site, series: Series, ends: dict[Position, Position]) -> list[Checkpoint]:
    versions = _own_versions(site)
    folders = [version.child("checkpoints") for version in versions]
    folders += [] if site.ref.declared else [site.folder, site.folder.child("checkpoints")]
    paths = {
        folder / name: name
        for folder in folders
        for name in folder.files | folder.folders | folder.links
        if ".ckpt" in name
    }
    own = [path for path, name in paths.items() if _OWN.fullmatch(name)]
    checkpoints, units = families.guessed(site, sorted(paths.keys() - own), ignoring=_COPY.pattern)
    for checkpoint in checkpoints:
        # One family runs through all the versions.
        unit, checkpoint.family = units.get(checkpoint.family), checkpoint.family.rpartition("/")[2]
        if unit and f"{unit}=N" in checkpoint.family:
            # The name has the number of steps taken, and the log counts them from 0.
            checkpoint.at = checkpoint.number - 1 if unit == "step" else ends.get(checkpoint.number)
    _mark_abandoned(checkpoints, [version.path for version in versions], series)
    return checkpoints + [found for path in sorted(own) for found in site.checkpoint(path, "trainer")]


def _monitors(site: Site, checkpoint: Checkpoint | None) -> list[list[str]]:
    """Each ModelCheckpoint's metric, direction and best file. Only the checkpoints record them."""
    if checkpoint is None or checkpoint.is_folder:
        return []
    key = repr((checkpoint.path, checkpoint.identity))
    if site.remembered.get("monitors of") != key:
        try:
            callbacks = fields_of(fields_of(read_index(site.disk.absolute(checkpoint.path))).get("callbacks"))
        except (OSError, ValueError):
            callbacks = {}
        site.remembered["monitors of"] = key
        site.remembered["monitors"] = [
            [encodable(found[1]), found[2], encodable(str(fields_of(state).get("best_model_path")).rpartition("/")[2])]
            for name, state in callbacks.items()
            if (found := _MONITOR.match(str(name)))
        ]
    monitors: list[list[str]] = site.remembered["monitors"]
    return monitors


def _mark_abandoned(checkpoints: list[Checkpoint], versions: list[str], series: Series) -> None:
    """Of two files for one step, the one in the earlier version, or without the higher `-vN`, is abandoned."""

    def attempt(checkpoint: Checkpoint) -> tuple[int, int]:
        copy = _COPY.search(checkpoint.path)
        version = next((n for n, path in enumerate(versions) if checkpoint.path.startswith(path + "/")), len(versions))
        return version, int(copy[1]) if copy else 0

    numbered = [checkpoint for checkpoint in checkpoints if checkpoint.role == "numbered"]
    latest: dict[tuple[str, Position], tuple[int, int]] = {}
    for checkpoint in numbered:
        key = checkpoint.family, checkpoint.number
        latest[key] = max(latest.get(key, (0, 0)), attempt(checkpoint))
    restarts = series.restarts.get("step", [])
    from_scratch = bool(restarts) and min(restarts) <= series.starts["step"]
    for checkpoint in numbered:
        version = attempt(checkpoint)[0]
        is_superseded = (
            version < len(versions) - 1
            and checkpoint.at is not None
            and bool(restarts)
            and checkpoint.at >= min(restarts)
        )
        if attempt(checkpoint) < latest[checkpoint.family, checkpoint.number] and not from_scratch:
            checkpoint.abandoned = True
        elif is_superseded and from_scratch:
            # This may be another seed, and not an attempt: it keeps its own newest, and no score removes it.
            checkpoint.family, checkpoint.at = f"{versions[version]}/{checkpoint.family}", None
        elif is_superseded and checkpoint.at is not None and checkpoint.at >= restarts[-1]:
            checkpoint.abandoned = True
        elif is_superseded or attempt(checkpoint) < latest[checkpoint.family, checkpoint.number]:
            checkpoint.at = None


def _describe(site: Site, series: Series, facts: Facts) -> Account:
    versions = _own_versions(site)
    hparams = [version / "hparams.yaml" for version in versions if "hparams.yaml" in version.files]
    epochs = epoch_ends(series)
    checkpoints = _checkpoints(site, series, epochs)
    whole = [c for c in checkpoints if c.health == "whole" and c.resumable and not c.abandoned]
    named = max((c for c in whole if c.role == "numbered"), key=lambda c: (c.at is not None, c.number), default=None)
    rolling = max(
        (c for c in checkpoints if c.role == "trainer" and c.resumable),
        key=lambda c: (c.identity.mtime_ns, natural_key(c.path.removesuffix(".ckpt"))),
        default=None,
    )
    # last.ckpt is a copy of the newest named one, unless it has moved on since.
    is_ahead = (
        rolling in whole
        and rolling is not None
        and not rolling.is_link
        and (named is None or rolling.mtime > named.mtime + 60)
    )
    resume = rolling if is_ahead else named
    monitors = _monitors(site, resume)
    for checkpoint in checkpoints:
        # trainer.test(ckpt_path="best") loads it.
        checkpoint.read_back = any(checkpoint.path.rpartition("/")[2] == best for _, _, best in monitors)
    metric, goal, _ = next(
        (item for item in monitors if item[0] not in ("step", "epoch") and matching_columns(series.streams, item[0])),
        (None,) * 3,
    )
    total = facts.planned.get("epoch")
    has_console = any(log.format is _CONSOLE for log in _logs(site))
    by_epoch = epochs and "step" not in facts.planned
    steps = max(
        (stream.positions[-1] + 1 for stream in series.streams.values() if stream.axis.unit == "step"),
        default=0,
    )
    return Account(
        checkpoints=checkpoints,
        unit="step",
        params=flattened(fields_of(site.disk.data(hparams[-1]))) if hparams else {},
        progress=Progress("epoch", min(int(max(epochs)) + facts.finished, total or 2**62), total)
        if by_epoch
        else Progress("step", steps, facts.planned.get("step")),
        finished=facts.finished if has_console else None,
        attempts=len({version.name for version in versions}),
        resume_from=resume.path if resume else None,
        trainer_resumes=rolling,
        metric=metric,
        goal=None if goal is None else "min" if goal == "min" else "max",
    )


TRAINER = Trainer(
    name="lightning",
    looks_for="version_N/ with metrics.csv, hparams.yaml or event files",
    find=_find,
    holds_run=lambda folder: bool(_versions(folder)),
    logs=_logs,
    describe=_describe,
    order=40,
)
