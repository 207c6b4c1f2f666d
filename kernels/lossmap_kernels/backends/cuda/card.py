"""What is known of a GPU: what it says of itself, and how fast it was found to be."""

from collections.abc import Mapping
from dataclasses import dataclass

_BLOCKS_HELD = 4
"""About how many blocks one multiprocessor runs at once. The kernels' registers leave room for 3 or more."""


@dataclass(frozen=True)
class Card:
    name: str
    multiprocessors: int
    memory: int
    """In bytes."""

    @property
    def blocks(self) -> int:
        """How many it runs at once."""
        return _BLOCKS_HELD * self.multiprocessors

    @property
    def working_bytes(self) -> int:
        """The most for one launch's partial sums, or for the rows that are streamed to it."""
        return min(self.memory // 64, 1 << 30)

    @property
    def column_bytes(self) -> int:
        """The most that one table may keep there."""
        return self.memory // 2

    @property
    def kept_bytes(self) -> int:
        """The most that stays there between requests."""
        return self.memory // 4


@dataclass(frozen=True)
class Rates:
    """Seconds for each of these."""

    work: Mapping[str, float]
    """A unit of `Program.work` on a full card, by precision."""
    call: float
    """A kernel's points sent, its launch, and its sums fetched."""
    upload: float
    download: float
    """A byte."""
    launch: float
    """A kernel that is not waited for."""
    memory: float
    """A byte that a kernel reads or writes."""
    product: Mapping[str, float]
    """A multiplication and an addition within a large product of matrices, by precision."""

    def __str__(self) -> str:
        work, products = (
            ", ".join(f"{1e-9 / seconds:,.0f} G/s in {dtype}" for dtype, seconds in by_dtype.items())
            for by_dtype in (self.work, self.product)
        )
        copies = f"{1e-9 / self.upload:.1f} GB/s up, {1e-9 / self.download:.1f} GB/s down"
        calls = f"{1e6 * self.call:.0f} us a call, {1e6 * self.launch:.0f} us a launch"
        return f"work {work}; products {products}; memory {1e-9 / self.memory:,.0f} GB/s; {copies}; {calls}"
