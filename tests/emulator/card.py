"""The emulated device: what it says of itself, and what has been asked of it."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from math import prod

from lossmap_kernels.backends.cuda.card import Rates

RATES = Rates(
    work={"float64": 2e-13, "float32": 1e-13},
    call=1e-4,
    upload=1e-10,
    download=1e-10,
    launch=2e-5,
    memory=1e-12,
    product={"float64": 4e-13, "float32": 2e-13},
)
"""Made up. They stand in for measuring the emulator, so that work is planned as for a fast card."""


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple
    block: tuple

    @property
    def blocks(self):
        return prod(self.grid)

    @property
    def threads(self):
        return self.blocks * prod(self.block)


@dataclass
class Card:
    name: str = "an emulated GPU"
    capability: tuple = (9, 0)
    multiprocessors: int = 132
    memory: int = 80 << 30
    rates: Rates | None = RATES
    """With None, the back end measures them."""
    runs_kernels: bool = True
    """If not, launches are only counted, so that they may be of any size."""

    counts: Counter = field(default_factory=Counter)
    """Of launches, blocks, synchronisations, modules, products, and the number and the bytes of uploads,
    downloads and moves within the device."""
    launches: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    """What went wrong where no exception could be raised. Any fails the test."""

    def count(self, **amounts):
        with _counting:
            self.counts.update(amounts)

    def launches_of(self, kernel):
        return [launch for launch in self.launches if launch.kernel == kernel]

    def forget(self):
        """Count from now."""
        self.counts.clear()
        self.launches.clear()

    def reset(self):
        vars(self).update(vars(Card()))


_counting = threading.Lock()
CARD = Card()
