"""The one primitive: for each of many parameter points, sum some expressions over the rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.threads import cores

if TYPE_CHECKING:
    from lossmap_kernels.backends.program import Program


class Kernel(Protocol):
    def __call__(self, outer: Array, inner: Array) -> DeviceArray:
        """The K sums at each pairing of I outer with J inner points, as float64 of shape (K, I, J).

        `outer` and `inner` have a row for each parameter in that role, and a column for each point.
        """


class Backend(ABC):
    name: str
    device: str
    """The hardware, in words."""

    xp: Any = np
    """The namespace of the arrays that its kernels return."""

    @property
    def threads(self) -> int:
        """How many tiles are worth running at once."""
        return cores()

    @abstractmethod
    def bind(self, program: Program, columns: Sequence[DeviceArray], scalars: Array) -> Kernel:
        """The kernel for a program, over columns from `xp.asarray`, with its fixed parameters."""

    def to_host(self, array: DeviceArray) -> Array:
        return array

    def session(self) -> AbstractContextManager[object]:
        """Surrounds a thread's work on the device."""
        return nullcontext()

    def memory_used(self) -> int:
        """Bytes of device memory in use."""
        return 0

    failure: str | None = None
    """Set once the device has failed in a way that only a new process cures."""
