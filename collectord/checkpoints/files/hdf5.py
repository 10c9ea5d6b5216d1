"""HDF5, whose superblock says where the file ends."""

import struct
from typing import IO

from collectord.checkpoints.files.findings import CUT_SHORT
from collectord.retention.saves import Finding


def starts(head: bytes) -> bool:
    return head.startswith(b"\x89HDF\r\n\x1a\n")


def inspect(file: IO[bytes], size: int) -> Finding:
    head = file.read(64)
    if len(head) < 64:
        return CUT_SHORT
    end = struct.unpack_from("<Q", head, {0: 40, 1: 44}.get(head[8], 28))[0]
    return Finding() if size >= end else CUT_SHORT
