"""The simulated trainer's files, and a disk with a clock of its own."""

import io
import json
import os
import pickle
import shutil
import struct
import time
import zipfile


def tensors(name, kind, fill, length=16):
    """One tensor, as safetensors or as a zip that torch.load accepts. Saves differ in `fill` alone."""
    key, data = f"{kind}.weight", struct.pack("<f", fill) * length
    if name.endswith(".safetensors"):
        header = json.dumps({key: {"dtype": "F32", "shape": [length], "data_offsets": [0, len(data)]}}).encode()
        return struct.pack("<Q", len(header)) + header + data

    def text(value):
        return pickle.BINUNICODE + struct.pack("<I", len(value)) + value.encode()

    size = pickle.BININT1 + bytes([length])
    storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text("0") + text("cpu") + size + b"tQ"
    arguments = b"(" + storage + b"K\0" + size + b"\x85K\1\x85\x89ccollections\nOrderedDict\n)Rt"
    index = b"\x80\2}" + text(key) + b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + b"Rs."
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for member, content in (("data.pkl", index), ("byteorder", "little"), ("data/0", data), ("version", "3\n")):
            archive.writestr(zipfile.ZipInfo(f"archive/{member}"), content)
    return buffer.getvalue()


def array(fill):
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (16,), }".ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + struct.pack("<f", fill) * 16


class Disk:
    """Paths are relative to the sweep. Whatever writes is a generator, which pauses wherever a kill could land.

    It yields whether it is inside a log's line.
    """

    def __init__(self, root):
        self.root, self.now = root, time.time() - 30 * 86400
        # The files that were written to their end and are still there.
        self.sound = set()
        # The true validation loss of the weights in each file or folder.
        self.scores = {}

    def _touch(self, path, is_new):
        self.now += 0.5
        os.utime(f"{self.root}/{path}", (self.now, self.now), follow_symlinks=False)
        if is_new:
            self._touch(os.path.dirname(path), False)

    def _make_folder(self, path):
        if not os.path.isdir(f"{self.root}/{path}"):
            self._make_folder(os.path.dirname(path))
            os.mkdir(f"{self.root}/{path}")
            self._touch(path, True)

    def exists(self, path):
        return os.path.lexists(f"{self.root}/{path}")

    def put(self, path, data, mode="wb"):
        if is_new := not self.exists(path):
            self._make_folder(os.path.dirname(path))
        with open(f"{self.root}/{path}", mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)
        self._touch(path, is_new)

    def write(self, path, data, rng):
        if data:
            self.sound.discard(path)
            # A short text reaches the disk in one piece, when its file is closed.
            cut = 0 if isinstance(data, str) else rng.choice((0, len(data) // 2, rng.randrange(len(data) - 8)))
            self.put(path, data[:cut])
            yield False
        self.put(path, data)
        self.sound.add(path)

    def rename(self, source, target):
        if os.path.isdir(f"{self.root}/{target}"):
            shutil.rmtree(f"{self.root}/{target}")
        os.replace(f"{self.root}/{source}", f"{self.root}/{target}")
        moved = {path for path in self.sound if f"{path}/".startswith(f"{source}/")}
        self.sound = self.sound - moved | {target + path.removeprefix(source) for path in moved}
        self._touch(os.path.dirname(target), False)

    def link(self, path, target):
        self._make_folder(os.path.dirname(path))
        if self.exists(path):
            os.unlink(f"{self.root}/{path}")
        os.symlink(target, f"{self.root}/{path}")
        self._touch(path, True)
