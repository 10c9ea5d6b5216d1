"""Finding a run's logs: job outputs and rotated pieces."""

import re
from collections.abc import Collection
from functools import lru_cache

from collectord.formats.format import Format
from collectord.logs.source import LogSource
from collectord.system.disk import Folder
from collectord.text.paths import natural_key

CONSOLE_NAME = re.compile(r"\.(?:log|out|err)(?:\.gz)?$|^std(?:out|err)(?:\.txt)?$|^workerlog\.0$|\.[oe]\d{3,}$")
# Folders in which a launcher or a script gathers job outputs.
OUTPUT_FOLDER = re.compile(r"(?:slurm|sbatch|console|submitit|job)[-_]?(?:logs?|out(?:put)?s?)?$|std(?:out|err)$")

_JOB_OUTPUT = re.compile(
    r"(?P<submitit>\d+(?:_\d+)??)_(?P<task>\d+)_log\.(?:out|err)"
    r"|slurm[-_.](?P<slurm>\d+(?:_\d+)?)\.(?:out|err|log)"
    r"|(?:.*[A-Za-z](?:[-_.]|=?\d[\d.]{0,5}(?:e-\d+)?[-_]))?(?!20[1-3]\d[01]\d[0-3]\d\b|20[1-3]\d{5}_)(?P<named>\d{4,9}(?:_\d{1,6})?)\.(?:out|err)"
)
_STDERR = re.compile(r"\.err(?:\.gz)?$|stderr|\.e(?:\d{3,})?$")


@lru_cache(maxsize=256)
def job_of(name: str) -> str | None:
    """The id of the job that an output is named for, such as `12_3` for `slurm-12_3.out`."""
    found = _JOB_OUTPUT.fullmatch(name.removesuffix(".gz"))
    return found["submitit"] or found["slurm"] or found["named"] if found else None


@lru_cache(maxsize=256)
def is_stderr(name: str) -> bool:
    """Whether a file is named as the error output of a job or a script."""
    return bool(_STDERR.search(name))


def rotated(folder: Folder, name: str, format: Format, source: str = "log") -> list[LogSource]:
    """A log after the pieces that rotation or gzip has taken off it, oldest first."""
    if [other for other in folder.files if other.startswith(name)] == [name]:
        return [LogSource(folder / name, format, source, is_stderr=is_stderr(name))]
    pieces = []
    for other in folder.files:
        if other.startswith(name) and (
            found := re.fullmatch(r"(?:\.(\d{1,4})|[-.](\d[\d_-]{7,}))?(\.gz)?", other[len(name) :])
        ):
            pieces.append(((not found[2], found[2] or "", -int(found[1] or -1), not found[3]), other))
    return [
        LogSource(folder / piece, format, source, begins_attempt=not place, is_stderr=is_stderr(name))
        for place, (_, piece) in enumerate(sorted(pieces))
    ]


def _by_job(path: str) -> tuple[object, ...]:
    return natural_key(job_of(path.rpartition("/")[2]) or ""), natural_key(path)


def as_outputs(paths: Collection[str], format: Format | None, is_fallback: bool = False) -> list[LogSource]:
    """Job outputs in the order of their jobs. Only the first task's are read for rows."""
    logs = []
    for path in sorted(paths, key=_by_job) if len(paths) > 1 else paths:
        name = path.rpartition("/")[2]
        stderr, job = is_stderr(name), job_of(name)
        found = _JOB_OUTPUT.fullmatch(name) if job else None
        is_other_task = found is not None and int(found["task"] or 0) > 0
        source = path if is_other_task or not job else "stderr" if stderr else "stdout"
        logs.append(LogSource(path, None if is_other_task else format, source, True, job, stderr, is_fallback))
    return logs


def console_files(folder: Folder) -> list[str]:
    """The paths of console output in a folder, and in its subfolders for job outputs."""
    folders = [folder, *(folder.child(name) for name in sorted(folder.folders) if OUTPUT_FOLDER.match(name))]
    return [holder / name for holder in folders for name in holder.files if CONSOLE_NAME.search(name)]
