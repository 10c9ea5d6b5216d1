"""Where the usual search finds nothing: a short look into the folders that it skips, and at files of any name."""

import re
from collections import deque
from collections.abc import Collection

from collectord.checkpoints.names import is_checkpoint_file
from collectord.checkpoints.search import MEDIA
from collectord.logs.sniffing import is_surely_log, may_be_log, shows_a_job
from collectord.reading.loose_logs import file_run, separate_runs
from collectord.runs.run import RunRef
from collectord.store.archive_marks import is_archive
from collectord.system.disk import Folder
from collectord.text.problems import Problem

_MAX_FOLDERS = 500
_MAX_FILES = 200
# So that one dataset does not use up the search.
_MAX_SIBLINGS = 50
_MAX_UNNAMED = 8
# In bytes of a folder's listing.
_CROWDED = 1 << 16

_OTHERS_FILES = re.compile(r"\.|(?:__pycache__|node_modules|site-packages|lost\+found|tests?|docs?)$")
_ENVIRONMENT = frozenset({"pyvenv.cfg", "conda-meta"})
# Source, prose and data may quote a log. Text with a log's suffix has had its look.
_NO_OUTPUT = re.compile(
    r"^\.|^[^.]*$|\.(?:py[cix]?|ipynb|[bz]?a?sh|sbatch|slurm|[ch](?:pp|c|u)?|js|ts|lua|[mr]|md|rst|tex|html?|xml|svg|pdf"
    r"|ya?ml|toml|cfg|ini|lock|jsonl?|[ct]sv|txt|patch|diff|gz|zip)$",
    re.IGNORECASE,
)
_DOUBT = Problem(
    "guessed_join",
    "",
    "it lies where runs usually do not, and may be someone else's, so no checkpoint is removed",
    "to prune it, name it in `runs` under [sweep.layout]",
)


def unusual_runs(top: Folder, max_depth: int, skipped: Collection[str]) -> list[RunRef]:
    """Nearest first, and within fixed limits. Only a file's contents make a run here, and never its name."""
    refs: list[RunRef] = []
    waiting, folders, files = deque([("", 0)]), _MAX_FOLDERS, _MAX_FILES
    while waiting and folders and files:
        path, depth = waiting.popleft()
        folders -= 1
        status = top.disk.stat(path) if path else None
        if status and status.st_size > _CROWDED:
            continue
        folder = top.disk.folder(path)
        if is_archive(top.disk.absolute(path), folder.files) or _ENVIRONMENT & (folder.files | folder.folders):
            continue
        names = _worth_a_look(folder)[:files]
        files -= len(names)
        if found := _runs_of(folder, [name for name in names if shows_a_job(folder, name)]):
            refs += found
            if not found[0].detached:
                # Its logs may grow without another search.
                top.disk.forget(path, but_folders=True)
                continue
        inner = sorted(name for name in folder.folders - folder.links if not _OTHERS_FILES.match(name))
        inner = [name for name in inner if name not in skipped][:_MAX_SIBLINGS]
        waiting += [(folder / name, depth + 1) for name in inner if depth < max_depth]
    return refs


def _is_named_as_log(name: str) -> bool:
    return is_surely_log(name) or may_be_log(name)


def _worth_a_look(folder: Folder) -> list[str]:
    names = sorted(folder.files - folder.links)
    logs = [name for name in names if is_surely_log(name)] or list(filter(may_be_log, names))[:_MAX_UNNAMED]
    others = [
        name
        for name in names
        if not (_NO_OUTPUT.search(name) or MEDIA.search(name) or is_checkpoint_file(name) or _is_named_as_log(name))
    ]
    return logs[:_MAX_UNNAMED] + others[:_MAX_SIBLINGS]


def _runs_of(folder: Folder, names: list[str]) -> list[RunRef]:
    if any(map(_is_named_as_log, names)):
        return separate_runs(folder) or [RunRef(folder.path, folder.path, doubt=_DOUBT)]
    # A job's other stream has the same stem, and a suffix as odd.
    stems = dict.fromkeys(name.rpartition(".")[0] for name in names)
    odd = _worth_a_look(folder) if stems else []
    return [file_run(folder, [folder / name for name in odd if name.rpartition(".")[0] == stem]) for stem in stems]
