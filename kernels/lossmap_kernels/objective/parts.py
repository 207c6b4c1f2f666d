"""The training and the test part of one loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lossmap_kernels.objective.protocol import Objective


class Parts(NamedTuple):
    """One loss over the training rows, and over any test rows."""

    train: Objective
    test: Objective | None = None

    @property
    def by_prefix(self) -> dict[str, Objective]:
        """Under the prefix of their scores' names."""
        return {"": self.train} if self.test is None else {"": self.train, "test_": self.test}

    @property
    def score_names(self) -> list[str]:
        return [prefix + name for prefix in self.by_prefix for name in self.train.score_names]

    def map(self, change: Callable[[Objective], Objective]) -> Parts:
        return Parts(*map(change, self.by_prefix.values()))
