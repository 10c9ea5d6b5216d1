"""Making small sweeps, and running the installed command on them."""

import errno
import io
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from collectord.config.settings import ReadSettings
from collectord.reading.run import read_run
from collectord.reading.task import ReadTask
from collectord.runs.run import RunRef
from collectord.series.streams import streams_of
from collectord.store.sweep_file import unpack_entry

REPOSITORY = Path(__file__).resolve().parent.parent
SAMPLES = REPOSITORY.parent / "shared/samples"
COLLECTORD = str(Path(sys.executable).with_name("collectord"))
HOUR = 3600


def need(condition, reason):
    """Skips on a user's machine, and fails in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def cli(*arguments, status=0, prefix=(), **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run(
        [*prefix, COLLECTORD, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def entries(root):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return {
        entry["run"]["name"]: entry for entry in json.loads((root / "sweep.json").read_bytes(), parse_constant=refuse)
    }


def collect(root, *arguments):
    cli("collect", root, *arguments)
    return entries(root)


def states(root):
    return (
        {name: entry["run"]["state"] for name, entry in entries(root).items()} if (root / "sweep.json").exists() else {}
    )


def values(entry, metric):
    stream, _, column = metric.partition(".")
    streams = streams_of(entry)
    return dict(streams[stream].points(column)) if stream in streams else {}


def read(folder, files=None, **read_settings):
    """Read one folder as a run, in this process. Returns its entry and its reading."""
    for name, content in (files or {}).items():
        write(folder / name, content)
    outcome = read_run(ReadTask(str(folder), RunRef("run", ""), ReadSettings(**read_settings)))
    return unpack_entry(outcome.entry), outcome.reading


def write(path, content, age=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if age is not None:
        set_age(path, age)
    return path


def write_training(folder, log, epochs=5):
    """A log and a save for each epoch, minutes apart. Written at once, their times would tie or not by chance."""
    for epoch in range(1, epochs + 1):
        write(folder / f"epoch_{epoch}.safetensors", weights(), age=100 * (1 + epochs - epoch))
    write(folder / "train.log", log, age=101)


def append(path, content):
    with open(path, "ab") as file:
        file.write(content if isinstance(content, bytes) else content.encode())


def set_age(path, seconds):
    """Of a file, or of all in a folder."""
    moment = time.time() - seconds
    for item in (path, *(path.rglob("*") if path.is_dir() else ())):
        os.utime(item, (moment, moment), follow_symlinks=False)


def fill_quota(disk, beyond=False):
    """Use up `quota_disk`, until creating and renaming fail with EDQUOT. Removing `disk / "filler"` makes room again.

    With `beyond`, the limit is then lowered below what is used, and even a file's times and size cannot be set.
    """

    def is_refused(action, *arguments):
        try:
            action(*arguments)
        except OSError as error:
            if error.errno != errno.EDQUOT:
                raise
            return True
        return False

    def add(size):
        with open(filler / str(len(os.listdir(filler))), "xb", buffering=0) as file:
            file.write(bytes(size))
            os.fsync(file.fileno())

    filler = disk / "filler"
    filler.mkdir(exist_ok=True)
    for size in (1 << 18, 1 << 14, 1 << 12, 1 << 10, 0):
        # btrfs reserves more than it needs, and gives the rest back at a sync.
        while not is_refused(add, size):
            while not is_refused(add, size):
                pass
            subprocess.run(["btrfs", "filesystem", "sync", disk], check=True, capture_output=True)
    if beyond:
        subprocess.run(["btrfs", "qgroup", "limit", "7900K", disk], check=True, capture_output=True)
    assert is_refused(add, 0) and is_refused(os.rename, filler / "0", filler / "renamed")


def weights(size=64, fill=0):
    """A whole safetensors file."""
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes([fill % 256]) * size


def torch_bytes(value, **options):
    import torch

    torch.save(value, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def stats_line(kind, **fields):
    return f"[meters.py: 1]: json_stats: {json.dumps({'_type': kind, **fields}, sort_keys=True)}\n"


def epoch_lines(epoch, total, error, loss=1.0):
    place = f"{epoch}/{total}"
    return stats_line("train_epoch", epoch=place, loss=loss) + stats_line("test_epoch", epoch=place, top1_err=error)


def launch_lines(total, start=1, **cfg):
    return stats_line("cfg", OPTIM={"MAX_EPOCH": total}, **cfg) + f"[trainer.py: 2]: Start epoch: {start}\n"


def pycls_run(root, name, errors, total=None, losses=None, size=64, **cfg):
    """A run with one checkpoint per score, each a minute after the last and all long ago."""
    write(root / "sweep_cfg.yaml", f"ROOT_DIR: {root.parent}\nNAME: {root.name}\n")
    folder, total = root / "logs" / name, total or len(errors)
    lines = [
        epoch_lines(epoch, total, error, losses[epoch - 1] if losses else 1.0) for epoch, error in enumerate(errors, 1)
    ]
    write(folder / "stdout.log", launch_lines(total, **cfg) + "".join(lines), age=20 * HOUR)
    for epoch in range(1, len(errors) + 1):
        write(checkpoint(root, name, epoch), weights(size, epoch), age=24 * HOUR - 60 * epoch)
    return folder


def checkpoint(root, name, epoch):
    return root / f"logs/{name}/checkpoints/model_epoch_{epoch:04}.pyth"


def epochs_left(root, name):
    return sorted(int(path.stem[-4:]) for path in (root / f"logs/{name}/checkpoints").glob("model_epoch_????.pyth"))


def configure(root, text="", sweep=""):
    return write(root.parent / "sweep.toml", f'[sweep]\npath = "{root.name}"\n{sweep}\n{text}\n')


def prune(root, retention, *arguments, sweep="", **options):
    return cli("prune", "--config", configure(root, f"[retention]\n{retention}", sweep), *arguments, **options)


def verdicts(root, retention, *arguments, sweep=""):
    (plan,) = json.loads(prune(root, retention, "--dry-run", "--json", *arguments, sweep=sweep).stdout)
    return {item["path"]: item for item in plan["checkpoints"]}


def eventually(condition, seconds=30):
    """The limit only keeps a failure from hanging. Speed is measured in benchmarks/."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Daemon:
    def __init__(self, log, *arguments, prefix=(), **options):
        self._log = log
        with open(log, "wb") as file:
            command = [*prefix, COLLECTORD, "run", *map(str, arguments)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text, seconds=30):
        try:
            eventually(lambda: text in self.output, seconds)
        except AssertionError:
            pytest.fail(f"the daemon never said {text!r}:\n{self.output}")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        status = self.process.wait(20)
        assert "Traceback" not in self.output, self.output
        return status


class Mount:
    """bindfs: what is written behind it raises no event, as from another node."""

    def __init__(self, behind, place):
        self.behind, self.place = behind, place
        place.mkdir()
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            ["bindfs", "-f", "-o", "attr_timeout=1,entry_timeout=1", self.behind, self.place]
        )
        eventually(lambda: os.path.ismount(self.place))

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        subprocess.run(["umount", "--lazy", self.place], capture_output=True)
        self.process.kill()
        self.process.wait()
