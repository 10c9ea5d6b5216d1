"""Whole or broken, without torch and reading little."""

import io
import os
import pickletools
import struct
import zipfile
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import orjson

from collectord.core.pickles import DataUnpickler, Foreign, load_data
from collectord.core.runs import Health
from collectord.system.files import open_regular

SLIMMED = b"slimmed by collectord"
ZIP_MAGIC = b"PK\x03\x04"
LEGACY_MAGIC = b"\x80\x02\x8a\x0a"
MAX_INDEX_BYTES = 64 << 20

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_ELEMENT_BYTES = {
    **dict.fromkeys(("DoubleStorage", "LongStorage", "ComplexFloatStorage"), 8),
    **dict.fromkeys(("FloatStorage", "IntStorage", "QInt32Storage"), 4),
    **dict.fromkeys(("HalfStorage", "BFloat16Storage", "ShortStorage"), 2),
    "ComplexDoubleStorage": 16,
}


class Finding(NamedTuple):
    health: Health = "whole"
    flaw: str | None = None
    slimmed: bool = False


def broken(flaw: str) -> Finding:
    return Finding("broken", flaw)


def inspect_file(path: str) -> Finding:
    """Raises OSError if the file cannot be read."""
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(64)
        file.seek(0)
        if not head.strip(b"\0"):
            return broken("it is empty" if not size else "it starts with a hole")
        if head[8:9] == b"{" and struct.unpack("<Q", head[:8])[0] < 1 << 32:
            return _safetensors(file, size)
        if ZIP_MAGIC.startswith(head[:4]):
            return _zip(file)
        if LEGACY_MAGIC.startswith(head[:4]):
            return _legacy(file, size)
        if head[0] == 0x80 and 2 <= head[1] <= 5:
            return _plain_pickle(file)
        if head.startswith(_HDF5_MAGIC) and len(head) == 64:
            end = struct.unpack_from("<Q", head, {0: 40, 1: 44}.get(head[8], 28))[0]
            return Finding() if size >= end else broken("it is cut short")
        if size < 16:
            return broken("it is cut short")
    return Finding("unreadable", "its format is not one that can be checked")


def element_bytes(storage_type: object) -> int:
    is_foreign = isinstance(storage_type, type) and issubclass(storage_type, Foreign)
    return _ELEMENT_BYTES.get(storage_type.origin[1], 1) if is_foreign else 1  # type: ignore[attr-defined]


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Reading a member to its end checks its CRC, unless torch was told to write zeros there."""
    member = archive.open(name)
    if archive.getinfo(name).CRC == 0:
        member._expected_crc = None  # type: ignore[attr-defined]
    return member


def index_name(names: Iterable[str]) -> str | None:
    return next((name for name in names if name.endswith("/data.pkl") and name.count("/") == 1), None)


def read_index(path: str) -> Any:
    """What a torch zip file holds beside its tensors, as data. Raises OSError or ValueError."""
    try:
        with open_regular(path) as file, zipfile.ZipFile(file) as archive:
            return load_data(open_member(archive, index_name(archive.namelist()) or "").read(MAX_INDEX_BYTES))
    except (zipfile.BadZipFile, KeyError, EOFError) as error:
        raise ValueError("not a torch zip file") from error


def _zip(file: IO[bytes]) -> Finding:
    try:
        archive = zipfile.ZipFile(file)
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error):
        return broken("it is cut short")
    index = index_name(sizes)
    if index is None:
        is_torch = all(name.rpartition("/")[2] in ("version", "byteorder", "serialization_id") for name in sizes)
        return broken("it holds no data") if is_torch else Finding()
    if sizes[index] > MAX_INDEX_BYTES:
        return Finding("unreadable", "its index is past the limit of 64 MiB")
    # An exception during torch.save still closes the zip, with tensors missing.
    try:
        unpickler = DataUnpickler(io.BytesIO(open_member(archive, index).read()))
    except (zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError, ValueError):
        return broken("its index is damaged")
    try:
        unpickler.load()
        wanted = {ref[2]: ref[4] * element_bytes(ref[1]) for ref in (item.reference for item in unpickler.stored)}
        folder = index.removesuffix("data.pkl")
        missing = sum(sizes.get(f"{folder}data/{key}", -1) < needed for key, needed in wanted.items())
    except Exception:  # Damage can surface as almost any exception.
        return Finding("unreadable", "its index cannot be understood")
    if missing:
        return broken(f"{missing} of its {len(wanted)} tensors are missing")
    return Finding(slimmed=archive.comment == SLIMMED)


def _legacy(file: IO[bytes], size: int) -> Finding:
    """Three small pickles, the object, the storages' keys, and then each storage after its length."""
    try:
        for _ in range(3):
            DataUnpickler(file).load()
        unpickler = DataUnpickler(file)
        unpickler.load()
        references = [item.reference for item in unpickler.stored if item.reference[0] == "storage"]
        lengths = {reference[2]: reference[4] * element_bytes(reference[1]) for reference in references}
        keys = DataUnpickler(file).load()
        end = file.tell() + sum(8 + lengths[key] for key in keys)
    except OSError:
        raise
    except Exception:  # Damage can surface as almost any exception.
        return (
            broken("it is cut short")
            if file.tell() >= size
            else Finding("unreadable", "its index cannot be understood")
        )
    return Finding() if size >= end else broken("it is cut short")


def _plain_pickle(file: IO[bytes]) -> Finding:
    if os.fstat(file.fileno()).st_size > MAX_INDEX_BYTES:
        file.seek(-1, os.SEEK_END)
        return Finding() if file.read(1) == b"." else broken("it is cut short")
    try:
        for _ in pickletools.genops(io.BytesIO(file.read())):
            pass
    except (ValueError, OverflowError):
        return broken("it is cut short")
    return Finding()


def _safetensors(file: IO[bytes], size: int) -> Finding:
    length = struct.unpack("<Q", file.read(8))[0]
    if 8 + length > size:
        return broken("it is cut short")
    if length > MAX_INDEX_BYTES:
        return Finding("unreadable", "its header is past the limit of 64 MiB")
    try:
        tensors = orjson.loads(file.read(length))
        end = max(
            (tensor["data_offsets"][1] for name, tensor in tensors.items() if name != "__metadata__"),
            default=0,
        )
        return Finding() if 8 + length + end <= size else broken("it is cut short")
    except (ValueError, LookupError, TypeError):
        return broken("its header is damaged")
