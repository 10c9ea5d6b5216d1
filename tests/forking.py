"""Runs each real training in a process of its own, and pays for importing its trainer only once.

The tests talk to one server, which imports a script and forks for each call. It ends when its input closes.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

# Only keeps a failure from hanging.
LIMIT = 180
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "offline",
    "JAX_PLATFORMS": "cpu",
    "GLOO_SOCKET_IFNAME": "lo",
    "CUDA_VISIBLE_DEVICES": "",
    # Thread pools do not survive a fork.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def _environment():
    """Inside a real Slurm job, Lightning would name every version after that job."""
    return {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")} | _ENVIRONMENT


@functools.cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-u", "-m", __name__],
        cwd=Path(__file__).resolve().parent.parent,
        env=_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def call(function, folder, console=None, killed=False, environment=None, **options):
    """Returns what `module.function(folder, **options)` does. `console` names the file in `folder` for its output."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        log = folder / console if console else Path(scratch, "output")
        result = Path(scratch, "result")
        request = {
            "function": function,
            "folder": folder,
            "options": options,
            "log": log,
            "result": result,
            "directory": Path.cwd(),
            "environment": _environment() | {"TMPDIR": scratch} | (environment or {}),
        }
        print(json.dumps(request, default=str), file=_server().stdin, flush=True)
        status = _server().stdout.readline()
        assert status, f"{function} could not be imported"
        assert int(status) == (-signal.SIGKILL if killed else 0), f"exit status {status}{log.read_text()}"
        return None if killed else json.loads(result.read_text())


def die():
    """SIGKILL for this training and its other ranks, which have a process group to themselves."""
    os.killpg(os.getpgrp(), signal.SIGKILL)


def _run(function, request):
    os.setsid()
    signal.alarm(LIMIT)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(request["directory"])
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    Path(request["result"]).write_text(json.dumps(function(Path(request["folder"]), **request["options"])))


def _serve():
    # What an import prints must not pass for an answer.
    answers = os.dup(1)
    os.dup2(2, 1)
    # Orbax installs this cloud client, and Lightning would spend a second on importing it in every training.
    sys.modules["gcsfs"] = None
    for line in sys.stdin:
        request = json.loads(line)
        module, _, name = request["function"].rpartition(".")
        function = getattr(importlib.import_module(module), name)
        # Or each child's first collection would walk, and so copy, all that was imported.
        gc.freeze()
        if not (child := os.fork()):
            try:
                _run(function, request)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    # Unloading the trainers takes seconds.
    os._exit(0)


if __name__ == "__main__":
    _serve()
