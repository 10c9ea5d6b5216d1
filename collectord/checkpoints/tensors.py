"""Where the tensors of a checkpoint file lie, found by reading its index as data."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import orjson

from collectord.checkpoints.structure import LEGACY_MAGIC, ZIP_MAGIC, element_bytes, index_name, open_member
from collectord.core.pickles import DataUnpickler, Foreign, Stored

CHUNK = 32 << 20

_STORAGE_DTYPES = {
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
}
_SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


class Unsupported(Exception):
    pass


@dataclass(frozen=True)
class Tensor:
    name: str
    # None for integers and flags, which cannot be NaN.
    dtype: str | None
    shape: tuple[int, ...]
    # Its storage, and the bytes of that which it spans.
    storage: str
    start: int
    size: int


@dataclass(frozen=True)
class TensorFile:
    tensors: list[Tensor]
    open_storage: Callable[[str], IO[bytes]]
    archive: zipfile.ZipFile | None = None

    def chunks(self, tensor: Tensor) -> Iterator[bytes]:
        source = self.open_storage(tensor.storage)
        source.seek(tensor.start, io.SEEK_CUR)
        for done in range(0, tensor.size, CHUNK):
            wanted = min(CHUNK, tensor.size - done)
            if len(data := source.read(wanted)) < wanted:
                raise EOFError(f"{tensor.name} is cut short")
            yield data


def open_tensors(file: IO[bytes]) -> TensorFile:
    head = file.read(9)
    file.seek(0)
    if head[8:] == b"{":
        return _safetensors(file)
    if head.startswith(ZIP_MAGIC):
        return _zip(zipfile.ZipFile(file))
    if head.startswith(LEGACY_MAGIC):
        return _legacy(file)
    raise Unsupported("it is not a torch or safetensors file")


def torch_index(archive: zipfile.ZipFile) -> str:
    name = index_name(archive.namelist())
    if name is None:
        raise Unsupported("it is not a torch file")
    return name


def _zip(archive: zipfile.ZipFile) -> TensorFile:
    index = torch_index(archive)
    tree = DataUnpickler(io.BytesIO(open_member(archive, index).read())).load()
    folder = index.removesuffix("data.pkl")
    return TensorFile(list(tensors_in(tree)), lambda key: open_member(archive, f"{folder}data/{key}"), archive)


def _legacy(file: IO[bytes]) -> TensorFile:
    for _ in range(3):
        DataUnpickler(file).load()
    unpickler = DataUnpickler(file)
    tree = unpickler.load()
    sizes = {
        ref[2]: ref[4] * element_bytes(ref[1])
        for ref in (item.reference for item in unpickler.stored)
        if ref[0] == "storage"
    }
    keys, offsets = DataUnpickler(file).load(), {}
    at = file.tell()
    for key in keys:
        offsets[key], at = at + 8, at + 8 + sizes[key]
    return TensorFile(list(tensors_in(tree)), lambda key: _at(file, offsets[key]))


def _safetensors(file: IO[bytes]) -> TensorFile:
    length = struct.unpack("<Q", file.read(8))[0]
    header = orjson.loads(file.read(length))
    tensors = [
        Tensor(name, _SAFETENSORS_DTYPES.get(item["dtype"]), tuple(item["shape"]), "", start, end - start)
        for name, item in header.items()
        if name != "__metadata__"
        for start, end in [item["data_offsets"]]
    ]
    return TensorFile(tensors, lambda _: _at(file, 8 + length))


def _at(file: IO[bytes], offset: int) -> IO[bytes]:
    file.seek(offset)
    return file


def children(node: Any) -> list[tuple[Any, Any]]:
    """What a value in a pickle holds, each with its key; None where it has no key of its own."""
    if isinstance(node, dict):
        return list(node.items())
    if isinstance(node, list | tuple):
        return list(enumerate(node))
    if isinstance(node, Foreign):
        return [
            *node.entries,
            *enumerate(node.elements),
            (None, node.state),
            *((None, part) for part in node.args),
        ]
    return []


def tensors_in(tree: Any) -> Iterator[Tensor]:
    pending, seen = [("", tree)], set()
    while pending:
        name, node = pending.pop()
        if id(node) in seen or not isinstance(node, dict | list | tuple | Foreign):
            continue
        seen.add(id(node))
        if (
            isinstance(node, Foreign)
            and node.origin[1].startswith("_rebuild_tensor")
            and isinstance(node.args[0], Stored)
        ):
            yield _tensor(name, node)
        else:
            pending += [
                (name if key is None else f"{name}.{key}".lstrip("."), child) for key, child in reversed(children(node))
            ]


def _tensor(name: str, call: Foreign) -> Tensor:
    stored, offset, shape, strides = call.args[:4]
    storage_type, key = stored.reference[1:3]
    dtype, width = _STORAGE_DTYPES.get(storage_type.origin[1]), element_bytes(storage_type)
    if call.origin[1] == "_rebuild_tensor_v3":
        named = call.args[6].origin[1]
        dtype, width = (named, 1) if named.startswith("float8") else (None, 1)
    shape = tuple(shape.args[0] if isinstance(shape, Foreign) else shape)
    span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True)) if all(shape) else 0
    return Tensor(name, dtype, shape, key, offset * width, span * width)
