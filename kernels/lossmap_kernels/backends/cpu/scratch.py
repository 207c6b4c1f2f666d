"""The scratch memory of a CPU kernel, where its outer loops leave values for the loops further in."""

from dataclasses import dataclass, replace
from functools import partial

from lossmap_kernels.backends.cpu.assembly import Assembly, Term
from lossmap_kernels.backends.cpu.expressions import Readers, Values
from lossmap_kernels.symbolic.graph import Node


@dataclass(frozen=True)
class Stash:
    """Room for the values of some nodes."""

    code: Assembly
    start: str
    offsets: dict[Node, int]

    @property
    def nodes(self) -> list[Node]:
        return list(self.offsets)

    def at(self, *place: Term) -> "Stash":
        """The same from a later value on."""
        return replace(self, start=self.code.at(self.start, "R", *place)) if self.offsets else self

    def _address(self, node: Node, copy: int = 0) -> str:
        return self.code.at(self.start, "R", self.offsets[node] + copy * self.code.lanes)

    def _vectors(self, node: Node, copies: int) -> list[str]:
        return [self.code.let(f"load T, ptr {self._address(node, copy)}") for copy in range(copies)]

    def _broadcast(self, node: Node) -> list[str]:
        return [self.code.splat(self.code.let(f"load R, ptr {self._address(node)}"))]

    def vectors(self, copies: int) -> Readers:
        return {node: partial(self._vectors, node, copies) for node in self.offsets}

    def broadcasts(self) -> Readers:
        """Each node's first value, in every lane."""
        return {node: partial(self._broadcast, node) for node in self.offsets}

    def store(self, values: Values) -> None:
        for node in self.offsets:
            for copy, vector in enumerate(values[node]):
                self.code.do(f"store T {vector}, ptr {self._address(node, copy)}")
