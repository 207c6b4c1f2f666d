"""Getting bytes onto the disk, and telling later that they are the same."""

import mmap
import os
import sys
import zlib
from pathlib import Path

from lossmap_kernels.threads import check_cancelled

_BLOCK = 1 << 20

_SYNC_COVERS_MAPPINGS = sys.platform == "linux"
"""There a flush would add nothing, and Python holds the GIL for as long as one takes."""


def make_durable(path: Path, mapping: mmap.mmap | None = None) -> None:
    """Wait until a folder's names, or a file's bytes and those of its `mapping`, are on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    if mapping is not None and not _SYNC_COVERS_MAPPINGS:
        mapping.flush()
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


if sys.platform == "darwin":
    import fcntl

    def _sync(descriptor: int) -> None:
        """On macOS, `fsync` leaves the bytes in the drive's cache."""
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError:  # Not every file system has it.
            os.fsync(descriptor)

else:
    _sync = os.fsync


def checksum_of(path: Path) -> int:
    """CRC-32, which guards against accidents at the speed of memory."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            check_cancelled()
            checksum = zlib.crc32(block, checksum)
    return checksum


def take_room(path: Path, size: int) -> None:
    """Bring a file to this size with no holes: on a full disk, writing to a mapped hole kills the process."""
    with path.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            for at in range(file.seek(0, os.SEEK_END), size, _BLOCK):
                file.write(bytes(min(_BLOCK, size - at)))
        file.truncate(size)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
