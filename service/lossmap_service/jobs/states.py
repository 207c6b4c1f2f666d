"""The saved states of a job's stages that go by steps, such as descent and training."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lossmap import LimitError
from lossmap.formats import stream_npz
from lossmap_kernels.arrays import Array
from lossmap_service.jobs.layers import file_stem
from lossmap_service.store.disk import checksum_of, make_durable
from lossmap_service.store.folder import Folder

_ARRAY_OVERHEAD = 512
"""Bytes of an array's headers in an npz file."""


@dataclass
class States:
    """Each is an npz file with its checksum in its name, so one rename saves both."""

    folder: Folder
    home: Path

    def load(self, stage: str) -> dict[str, Array] | None:
        for path in self._files(stage):
            if path == self._path(stage, checksum_of(path)):
                with np.load(path, allow_pickle=False) as arrays:
                    return dict(arrays)
        return None

    def save(self, stage: str, state: Mapping[str, Array]) -> bool:
        """Whether it was new. Without room under the storage limit, the job goes on from its last state."""
        earlier = self._files(stage)
        others = sum(path.stat().st_size for path in self.home.glob("*.state") if path not in earlier)
        try:
            self._charge(others + sum(np.asarray(array).nbytes + _ARRAY_OVERHEAD for array in state.values()))
        except LimitError:
            return False
        with self.folder.draft() as draft:
            with (written := draft / "state").open("wb") as file:
                file.writelines(stream_npz(state))
            make_durable(written)
            path = written.replace(self._path(stage, checksum_of(written)))
        make_durable(self.home)
        for old in set(earlier) - {path}:
            old.unlink()
        return path not in earlier

    def _charge(self, size: int) -> None:
        with self.folder.transaction():
            for (charged,) in self.folder.query("SELECT state_bytes FROM jobs WHERE id = ?", self.home.name):
                if size > charged:
                    self.folder.check_room(size - charged)
                    self.folder.query("UPDATE jobs SET state_bytes = ? WHERE id = ?", size, self.home.name)

    def _files(self, stage: str) -> list[Path]:
        return list(self.home.glob(f"{file_stem(stage)}-*.state"))

    def _path(self, stage: str, checksum: int) -> Path:
        return self.home / f"{file_stem(stage)}-{checksum:08x}.state"
