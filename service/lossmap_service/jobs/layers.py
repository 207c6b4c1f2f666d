"""The arrays of a job's sweeps, mapped from files."""

import hashlib
import mmap
import os
import zlib
from collections.abc import Iterable
from math import prod
from pathlib import Path

import numpy as np

from lossmap import UnavailableError
from lossmap_kernels.arrays import Array
from lossmap_kernels.tiles import Tile
from lossmap_service.store.disk import make_durable, take_room


class LostTilesError(UnavailableError):
    """The job goes back in the queue, and its next attempt finds which tiles to compute again."""

    def __init__(self) -> None:
        super().__init__("job: its saved tiles were damaged while it ran.")


def file_stem(name: str) -> str:
    """A layer may be named after a parameter, and that is the user's text."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


class LayerFile:
    """A `.npy` file, made or mended to fit. It keeps whatever cells it had, right or wrong."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: str) -> None:
        self.path, kind = path, np.dtype(dtype)
        path.touch()
        with path.open("r+b") as file:
            header = {"descr": kind.str, "fortran_order": False, "shape": tuple(map(int, shape))}
            np.lib.format.write_array_header_1_0(file, header)
            file.flush()
            take_room(path, file.tell() + prod(shape) * kind.itemsize)
            self._file, self._mapping = os.fstat(file.fileno()), mmap.mmap(file.fileno(), 0)
            self.cells: Array = np.ndarray(shape, kind, self._mapping, file.tell())
        make_durable(path.parent)

    def flush(self) -> None:
        if not (self.path.exists() and os.path.samestat(self._file, self.path.stat())):
            raise LostTilesError
        make_durable(self.path, self._mapping)


def tile_checksum(layers: Iterable[LayerFile], tile: Tile) -> int:
    checksum = 0
    for layer in layers:
        checksum = zlib.crc32(np.ascontiguousarray(layer.cells[tile]).data, checksum)
    return checksum
