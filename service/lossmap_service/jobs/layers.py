"""The arrays of a job's sweeps, mapped from files."""

import hashlib
import mmap
import os
import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np

from lossmap import UnavailableError
from lossmap_kernels.arrays import Array
from lossmap_kernels.tiles import Tile
from lossmap_service.store.disk import make_durable, take_room

StackIndex = tuple[str, int]
"""The name of a file, and the index of one array in its stack."""


class LostTilesError(UnavailableError):
    """The job goes back in the queue, and its next attempt finds which tiles to compute again."""

    def __init__(self) -> None:
        super().__init__("job: its saved tiles were damaged while it ran.")


def file_stem(name: str) -> str:
    """A stage's name may be long, and hold signs that a file's may not."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


class _MappedFile:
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


class Layers:
    """The arrays of one sweep. Those of one dtype are stacked in one file, as there may be thousands."""

    def __init__(self, home: Path, stage: str, dtypes: Mapping[str, str], shape: tuple[int, ...]) -> None:
        self._files: list[_MappedFile] = []
        self.places: dict[str, StackIndex] = {}
        found: dict[str, Array] = {}
        for dtype in dict.fromkeys(dtypes.values()):
            names = [name for name in dtypes if dtypes[name] == dtype]
            file = _MappedFile(home / f"{file_stem(f'{stage} {names}')}.npy", (len(names), *shape), dtype)
            self._files.append(file)
            self.places |= {name: (file.path.name, place) for place, name in enumerate(names)}
            found |= zip(names, file.cells, strict=True)
        self.arrays = {name: found[name] for name in dtypes}

    def flush(self) -> None:
        for file in self._files:
            file.flush()

    def checksum(self, tile: Tile) -> int:
        checksum = 0
        for file in self._files:
            checksum = zlib.crc32(np.ascontiguousarray(file.cells[:, *tile]).data, checksum)
        return checksum
