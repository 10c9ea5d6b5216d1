"""What the layout cases are built from: file formats, a run with a clock, and expectations.

Unless a case says otherwise, a run saves four times and its second save has the best validation score. The endings:
    _last    finished, keep_last = 1
    _best    finished, keep_last = 1 and keep_best = 1
    _none    finished, with an end line or a plan in the files, keep = "none"
    _killed  killed during the fourth save, keep_last = 1; the third must stay
"""

import io
import json
import os
import pickle
import struct
import time
import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import google_crc32c

# From a name to a function that builds folder/"sweep" and returns what is Expected.
CASES = {}
LAST, BEST, NONE = "keep_last = 1", "keep_last = 1\nkeep_best = 1", 'keep = "none"'
STEPS, EPOCHS = (100, 200, 300, 400), (1, 2, 3, 4)
LOSS, ACC = (2.5, 1.5, 2.0, 2.2), (0.61, 0.93, 0.85, 0.8)
USUAL = ("last", "best", "killed")
STAMP = "2026-01-05 10:00:00"


# File formats.


def archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, data in members.items():
            zipped.writestr(name, data)
    return buffer.getvalue()


def torch_zip(value=None):
    index = pickle.dumps(value or {}, 2)
    return archive(
        {
            "archive/data.pkl": index,
            "archive/byteorder": "little",
            "archive/data/0": b"\1" * 4096,
            "archive/version": "3\n",
        }
    )


def safetensors(name="w", size=1024):
    header = json.dumps({name: {"dtype": "F32", "shape": [size], "data_offsets": [0, 4 * size]}}).encode()
    return struct.pack("<Q", len(header)) + header + b"\1" * 4 * size


def hdf5():
    return (b"\x89HDF\r\n\x1a\n".ljust(40, b"\0") + struct.pack("<Q", 4096)).ljust(4096, b"\0")


PT, ST, PKL, BLOB = torch_zip(), safetensors(), pickle.dumps({"w": [0.5] * 400}, 4), b"\x0c\xdb\x3a\x2a" * 1024
CUT = PT[:2000]


def dcp(prefix="", whole=True):
    """torch.distributed.checkpoint from two ranks. Rank 0 writes .metadata once every shard is done."""
    shards = [f"__{rank}_0.distcp" for rank in (0, 1)]
    if not whole:
        return {prefix + shards[0]: PT, prefix + shards[1]: CUT}
    index = {"storage_data": {name: {"relative_path": name, "offset": 0, "length": len(PT)} for name in shards}}
    return {**{prefix + name: PT for name in shards}, prefix + ".metadata": pickle.dumps(index, 4)}


def zero(prefix=""):
    files = {
        "mp_rank_00_model_states.pt": PT,
        **{f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt": PT for rank in range(8)},
    }
    return {prefix + name: data for name, data in files.items()}


ACCELERATE = {"model.safetensors": ST, "optimizer.bin": PT, "scheduler.bin": PT, "random_states_0.pkl": PT}


def _masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _record(data):
    length = struct.pack("<Q", len(data))
    return length + _masked_crc(length) + data + _masked_crc(data)


class Run:
    """A run's folder, with a clock that starts two days ago. Each write takes a second."""

    def __init__(self, folder, name="run"):
        self.sweep, self.name = Path(folder) / "sweep", name
        self.now = time.time() - 2 * 86400

    def _path(self, name):
        path = self.sweep / self.name / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def put(self, name, data=PT, mode="wb"):
        path = self._path(name)
        with open(path, mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)
        self.now += 1
        os.utime(path, (self.now, self.now))
        return f"{self.name}/{name}"

    def tree(self, name, files):
        for inner, data in files.items():
            self.put(f"{name}/{inner}", data)
        return f"{self.name}/{name}"

    def log(self, text, name="train.log"):
        self.put(name, text + "\n", "ab")

    def scalars(self, folder, step, values):
        name = os.path.join(folder, "events.out.tfevents.1767607200.node1.77.0")
        wall = b"\x09" + struct.pack("<d", self.now)
        if not self._path(name).exists():
            self.put(name, _record(wall + _field(3, b"brain.Event:2")))
        for tag, value in values.items():
            summary = _field(1, _field(1, tag.encode()) + b"\x15" + struct.pack("<f", value))
            self.put(name, _record(wall + b"\x10" + _varint(step) + _field(5, summary)), "ab")

    def link(self, name, target, hard=False):
        path = self._path(name)
        path.unlink(missing_ok=True)
        if hard:
            os.link(path.parent / target, path)
        else:
            path.symlink_to(target)
            os.utime(path, (self.now, self.now), follow_symlinks=False)
        return f"{self.name}/{name}"

    def saves(self, numbers, how="last"):
        """Yields (index, number, whether this save is the one that is cut off), after ten minutes of training."""
        for index, number in enumerate(numbers):
            self.now += 600
            yield index, number, how.startswith("killed") and index == len(numbers) - 1


def flat(items):
    return [path for item in items for path in ([item] if isinstance(item, str) else item)]


@dataclass(frozen=True)
class Expected:
    """Paths are relative to the sweep. One that is in neither list may do either."""

    retention: str
    stay: list[str]
    go: list[str]
    # Lines for [sweep]: the metric, or a layout.
    sweep: str = ""
    debris: bool = False

    def but(self, **changes):
        return replace(self, **changes)


def expect(retention, stay, go=(), **more):
    return Expected(retention, flat(stay), flat(go), **more)


def usual(how, saved, stay=(), **more):
    """`saved` has one path, or one list of paths, for each of the four saves."""
    a, b, c, d = saved
    if how == "best":
        return expect(BEST, [b, d, *stay], [a, c], **more)
    if how == "none":
        return expect(NONE, stay, saved, **more)
    if how.startswith("killed"):
        return expect(LAST, [c, *stay], [a, b], **more)
    return expect(LAST, [d, *stay], [a, b, c], **more)


def without(files, *words):
    return {name: data for name, data in files.items() if not any(word in name for word in words)}


def _build(function, arguments, folder):
    result = function(Run(folder), *arguments)
    for place, _, _ in os.walk(Path(folder) / "sweep", topdown=False):
        times = [os.lstat(os.path.join(place, name)).st_mtime for name in os.listdir(place)]
        os.utime(place, (max(times, default=time.time() - 86400),) * 2)
    return result


def add(name, function, *arguments):
    assert name not in CASES, name
    CASES[name] = partial(_build, function, arguments)


def case(*endings):
    def register(function):
        for how in endings:
            add(f"{function.__name__}_{how}", function, how)
        if not endings:
            add(function.__name__, function)
        return function

    return register


def step_line(run, index, step):
    run.log(f"step {step} train_loss {3 - index / 4} val_loss {LOSS[index]}")


def epoch_line(run, index, epoch):
    run.log(f"Epoch {epoch}/4 train_loss {3 - index / 4} val_loss {LOSS[index]}")
