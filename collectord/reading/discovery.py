"""Finding a sweep's runs, without reading datasets or walking a copied repository."""

import os
import re
from collections import Counter

import msgspec

from collectord.config.settings import Recipe
from collectord.core.errors import CollectordError, SettingsError
from collectord.core.runs import RunRef
from collectord.core.text import suggestion
from collectord.store.cursors import Census
from collectord.trainers import all_trainers
from collectord.trainers.kit import families
from collectord.trainers.kit.disk import Disk, Folder
from collectord.trainers.kit.outputs import CONSOLE_NAME, OUTPUT_FOLDER, job_of
from collectord.trainers.kit.sniffing import (
    LAUNCH_FOLDER,
    PART,
    has_logs,
    is_surely_log,
    may_be_log,
    unrotated,
)

MAX_DEPTH = 8

_NEVER_RUNS = re.compile(
    r"\.|(?:__pycache__|node_modules|site-packages|wandb|mlruns|datasets?|data|cache|venv|lost\+found|plots?|figures?"
    r"|figs|images|samples|configs?|cfgs|scripts|notebooks|docs|src|code|tmp|analysis|reports?)$"
)
_REPOSITORY = frozenset({".git", "setup.py", "pyproject.toml", "pyvenv.cfg", "conda-meta", "__init__.py"})
_MEDIA = re.compile(r"\.(?:jpe?g|png|wav|flac|mp[34]|npy|tfrecord|parquet|arrow|tiff?|webp|ogg)$", re.IGNORECASE)
_USUAL_LOG = re.compile(
    r"(?<![a-z])(?:train\w*|log|logs|std(?:out|err)|out|output|err|error|main|run|eval|test|val\w*|metrics|summary"
    r"|rank|worker|debug|console|history|results?|progress|stats|exp|nohup|job|slurm|scalars)(?![a-z])",
    re.IGNORECASE,
)
_SETTING_IN_NAME = re.compile(r"=|(?<![a-z])(?:lr|seed|wd|bs|fold)[-_]?\d", re.IGNORECASE)
_DATASET_AFTER = 20

NOTHING_FOUND = """no {what} found in {root}. Looked, up to {depth} folders deep, for:
{looked_for}
If the runs are there, describe them in a sweep.toml:

  [sweep]
  path = "{root}"

  [sweep.layout]
  runs = "runs/*"                 # one folder or one log file per run
  logs = "train.log"              # from here on, relative to the run
  regex = 'step (?P<step>\\d+) loss (?P<loss>\\S+)'
  axis = "step"
  total = 1000
  checkpoints = "model_*.pt"
  done_file = "DONE"
"""


def check_trainer(name: str) -> None:
    names = ["auto", *all_trainers()]
    if name not in names:
        raise SettingsError(f"sweep.trainer must be one of {', '.join(names)}, not {name!r}.{suggestion(name, names)}")


def nothing_found(root: str, what: str = "runs") -> str:
    lines = [f"  {trainer.name}: {trainer.looks_for}" for trainer in all_trainers().values()]
    return NOTHING_FOUND.format(what=what, root=root, depth=MAX_DEPTH, looked_for="\n".join(lines))


def discover(root: str, recipe: Recipe) -> Census:
    check_trainer(recipe.trainer)
    walk = _Walk(Disk(root), recipe)
    top = walk.disk.folder("")
    if walk.disk.errors:
        raise CollectordError(f"{root}: {walk.disk.errors[0].removeprefix('.: ')}")
    refs = walk.declared(top) if recipe.layout.runs else walk.runs_in(top, 0)
    refs = walk.with_strays(walk.with_pending(refs))
    named = [ref if ref.name else msgspec.structs.replace(ref, name=os.path.basename(root)) for ref in refs]
    unique = {ref.name: ref for ref in named}
    return Census(
        [unique[name] for name in sorted(unique)],
        walk.disk.witnesses(),
        tuple(walk.link_targets),
        tuple(walk.disk.errors),
    )


class _Walk:
    def __init__(self, disk: Disk, recipe: Recipe) -> None:
        self.disk, self.layout = disk, recipe.layout
        self.trainers = [t for t in all_trainers().values() if recipe.trainer in ("auto", t.name)]
        self.link_targets: list[str] = []
        # Job outputs outside any run, and folders that may be runs not yet started.
        self._strays: list[str] = []
        self._empty: list[str] = []
        self._followed: set[str] = set()

    def declared(self, top: Folder) -> list[RunRef]:
        refs, seen = [], set()
        paths = {path for pattern in self.layout.runs for path in top.glob(pattern)}
        for path in sorted(paths, key=lambda path: (os.path.islink(self.disk.absolute(path)), path)):
            real = os.path.realpath(self.disk.absolute(path))
            if real not in seen:
                seen.add(real)
                parent = self.disk.folder(path.rpartition("/")[0])
                is_file = path.rpartition("/")[2] in parent.files
                refs.append(_file_run(parent, [path]) if is_file else RunRef(path, path))
        return refs

    def runs_in(self, folder: Folder, depth: int) -> list[RunRef]:
        for trainer in self.trainers:
            if trainer.find and (refs := trainer.find(folder)) is not None:
                self._note_container(folder)
                for name in filter(OUTPUT_FOLDER.match, folder.folders):
                    self._note_container(folder.child(name))
                return refs
        if any(trainer.holds_run and trainer.holds_run(folder) for trainer in self.trainers):
            return [self._run(folder)]
        if (
            depth
            and not _REPOSITORY.isdisjoint(folder.files | folder.folders)
            and not any(map(is_surely_log, folder.files))
        ):
            self.disk.forget(folder.path)
            return []
        saves = any(map(families.is_checkpoint_name, folder.files)) or any(
            families.NUMBERED_FOLDER.match(name) and not has_logs(folder.child(name))
            for name in sorted(folder.folders)[:2]
        )
        is_logged = bool(self.layout.logs and any(map(folder.glob, self.layout.logs))) or any(
            map(is_surely_log, folder.files)
        )
        if depth and saves and is_logged:
            return [self._run(folder)]
        below = self._runs_below(folder, depth)
        is_logged = is_logged or (not below and has_logs(folder))
        stores = saves or any(map(families.CHECKPOINT_FOLDER.match, folder.folders))
        if below and not all(self._is_part(folder, ref, is_logged or stores) for ref in below):
            self._note_container(folder)
            return below + ([RunRef(folder.path, folder.path)] if saves and is_logged and depth else [])
        if not below and not stores and (files := _separate_runs(folder)):
            return files
        if below or is_logged or any(families.numbered(name) for name in folder.files | folder.folders if saves):
            return [self._run(folder)]
        self._note_container(folder)
        if (
            depth
            and not folder.folders - {"checkpoints"}
            and all(re.search(r"\.(?:ya?ml|json|sh|toml)$", n) for n in folder.files)
        ):
            self._empty.append(folder.path)
        return []

    def _run(self, folder: Folder) -> RunRef:
        """From here on the run has witnesses of its own."""
        if folder.path:
            self.disk.forget(folder.path)
        return RunRef(folder.path, folder.path)

    def _runs_below(self, folder: Folder, depth: int) -> list[RunRef]:
        refs: list[RunRef] = []
        outputs, barren = [], 0
        for name in sorted(folder.folders) if depth < MAX_DEPTH else ():
            if _NEVER_RUNS.match(name) or not self._is_new(folder, name):
                continue
            errors = len(self.disk.errors)
            child = folder.child(name)
            if len(self.disk.errors) > errors:
                # It may be a run, and then it should show as one that cannot be read.
                self._empty.append(child.path)
            elif OUTPUT_FOLDER.match(name) and not child.folders:
                outputs.append(child)
            elif families.CHECKPOINT_FOLDER.match(name) or families.NUMBERED_FOLDER.match(name):
                found = self.runs_in(child, depth + 1)
                refs += [
                    ref
                    for ref in found
                    if ref.trainer
                    or has_logs(self.disk.folder(ref.folder))
                    or (ref.folder.count("/") > child.path.count("/") and self._holds_run(ref))
                ]
            else:
                found = self.runs_in(child, depth + 1)
                refs += found
                barren += not found and any(map(_MEDIA.search, child.files))
                if barren >= _DATASET_AFTER and not refs:
                    break
        for child in outputs:
            if refs:
                self._note_container(child)
            else:
                refs += self.runs_in(child, depth + 1)
        return refs

    def _holds_run(self, ref: RunRef) -> bool:
        """Below models/ or checkpoints/ there may be whole runs, and not only the weights of one."""
        folder = self.disk.folder(ref.folder)
        return not families.NUMBERED_FOLDER.match(folder.name) and any(
            t.holds_run and t.holds_run(folder) for t in self.trainers
        )

    def _is_new(self, folder: Folder, name: str) -> bool:
        """A link is followed only out of the sweep, and only once, so no run counts twice."""
        if name not in folder.links:
            return True
        real, root = os.path.realpath(self.disk.absolute(folder / name)), self.disk.root
        if any(os.path.commonpath([real, seen]) in (real, seen) for seen in (root, *self._followed)):
            return False
        self._followed.add(real)
        return True

    @staticmethod
    def _is_part(folder: Folder, ref: RunRef, has_own_files: bool) -> bool:
        names = ref.folder.removeprefix(folder.path).strip("/").split("/")
        if ref.trainer or ref.detached:
            return False
        if all(PART.match(name) or OUTPUT_FOLDER.match(name) for name in names):
            return True
        # runs/Dec25_05-16-20_host is one launch of the folder's run, if the folder has anything else of one.
        is_launch = all(PART.match(name) or LAUNCH_FOLDER.match(name) or name == "runs" for name in names)
        return is_launch and (has_own_files or bool(folder.path and names[0] == "runs"))

    def _note_container(self, folder: Folder) -> None:
        self._strays += [folder / name for name in folder.files if CONSOLE_NAME.search(name)]
        self.link_targets += [os.path.realpath(self.disk.absolute(folder / name)) for name in sorted(folder.links)]

    def with_pending(self, refs: list[RunRef]) -> list[RunRef]:
        """An empty folder is a run that has not started, if it lies where the runs do."""
        if not self._empty:
            return refs
        folders = {ref.folder for ref in refs if not ref.detached}
        places = {
            (path.count("/"), part)
            for path in folders
            for part in ("/" + path.rpartition("/")[0], path.rpartition("/")[2])
        }
        pending = [
            RunRef(path, path)
            for path in self._empty
            for parent, _, name in [path.rpartition("/")]
            if {(path.count("/"), "/" + parent), (path.count("/"), name)} & places
            and "" not in folders
            and parent not in folders
            and not (
                PART.match(name) or families.CHECKPOINT_FOLDER.match(name) or name in ("results", "outputs", "output")
            )
        ]
        return refs + pending

    def with_strays(self, refs: list[RunRef]) -> list[RunRef]:
        """Give an output to the one run that has its name, or its job id, in its path."""
        if not self._strays:
            return refs
        owners: dict[str, list[int]] = {}
        for index, ref in enumerate(refs):
            for part in set(ref.name.split("/")):
                owners.setdefault(part, []).append(index)
        for path in sorted(set(self._strays)):
            name = path.rpartition("/")[2]
            stem, job = name.rpartition(".")[0], job_of(name)
            keys = [stem, *([job, stem.removesuffix(job).rstrip("-_.")] if job else [])]
            matches = next((owners[key] for key in keys if key in owners and (len(key) > 3 or not key.isdigit())), [])
            if len(matches) == 1 and refs[matches[0]].folder != path.rpartition("/")[0]:
                ref = refs[matches[0]]
                refs[matches[0]] = msgspec.structs.replace(ref, outputs=(*ref.outputs, path))
        return refs


def _file_run(folder: Folder, paths: list[str]) -> RunRef:
    name = unrotated(paths[0].rpartition("/")[2])
    return RunRef(folder / (name.rpartition(".")[0] or name), folder.path, outputs=tuple(paths), detached=True)


def _separate_runs(folder: Folder) -> list[RunRef]:
    """One log per run, side by side: the tasks of an array, or files named for their settings."""
    groups: dict[str, list[str]] = {}
    for name in sorted(folder.files):
        if ".tfevents." not in name and (is_surely_log(name) or may_be_log(name)):
            groups.setdefault(unrotated(name).rpartition(".")[0], []).append(folder / name)
    jobs = {stem: job_of(paths[0].rpartition("/")[2]) for stem, paths in groups.items()}
    tasks = Counter(job.partition("_")[2] for job in set(jobs.values()) if job and "_" in job)
    if len(tasks) > 1:
        groups = {stem: paths for stem, paths in groups.items() if jobs[stem]}
    elif (
        any(jobs.values())
        or any(
            (_USUAL_LOG.search(stem) and not _SETTING_IN_NAME.search(stem)) or LAUNCH_FOLDER.match(stem)
            for stem in groups
        )
        or not all(
            any(is_surely_log(path.rpartition("/")[2]) for path in paths) or _SETTING_IN_NAME.search(stem)
            for stem, paths in groups.items()
        )
    ):
        return []
    return [_file_run(folder, paths) for paths in groups.values()] if len(groups) > 1 else []
