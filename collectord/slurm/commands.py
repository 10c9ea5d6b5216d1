"""Running Slurm's programs: argument lists, a time-out, and never a shell."""

import os
import re
import subprocess
from collections.abc import Sequence

from collectord.core.errors import CollectordError
from collectord.core.text import excerpt

# Any of these in the user's environment can silently hide jobs.
_FILTERS = ("SQUEUE_", "SACCT_", "SCANCEL_")
_SUBMIT_TIMEOUT = 120.0


class SlurmError(CollectordError):
    pass


class Refused(SlurmError):
    """The program did not start, or ran and said no."""


def run(arguments: Sequence[str], timeout: float, workdir: str | None = None, plain: bool = True) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}
    if plain:
        environment.update(SLURM_TIME_FORMAT="%s", SLURM_BITSTR_LEN="0")
    program = os.path.basename(arguments[0])
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=workdir,
            env=environment,
        )
    except (OSError, ValueError) as error:
        raise Refused(f"cannot run {program}: {getattr(error, 'strerror', error)}") from error
    with process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise SlurmError(f"{program} gave no answer in {timeout:g} s") from None
    if process.returncode:
        said = (
            errors.decode("utf-8", "replace").strip().rpartition("\n")[2]
            or f"{program} exited with status {process.returncode}"
        )
        # After a time-out or a signal, the controller may have acted all the same.
        is_unsure = (
            process.returncode < 0 or "timed out" in said or b"Submitted batch job" in output or output[:1].isdigit()
        )
        raise (SlurmError if is_unsure else Refused)(excerpt(said))
    return output.decode("utf-8", "replace")


def submit(arguments: Sequence[str], token: str, workdir: str) -> str:
    """The new job's id. After Refused there is no job; after any other SlurmError there may be one."""
    if os.path.basename(arguments[0]) == "sbatch":
        arguments = [arguments[0], f"--comment={token}", *arguments[1:]]
    output = run(arguments, _SUBMIT_TIMEOUT, workdir, plain=False)
    ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", output, re.MULTILINE)
    if not ids:
        raise SlurmError(f"{arguments[0]} printed no job id; with sbatch, add --parsable")
    return str(ids[-1])


def cancel(ids: Sequence[str], timeout: float) -> None:
    run(["scancel", f"--user={os.getuid()}", *ids], timeout)
