"""What is known of an operator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lossmap_kernels.symbolic.enclosures import Rule
from lossmap_kernels.symbolic.graph import Node


@dataclass(frozen=True)
class Operator:
    arity: int
    slopes: Callable[..., tuple[Node, ...]]
    """From the node and its arguments to its derivative by each argument."""
    numpy: Callable[..., Any] | None = None
    cuda: str = ""
    llvm: str = ""
    """Instructions separated by `;`, where $n is the n-th one's result; `T` is the vector type, `B` its
    mask, `V` its suffix in an intrinsic's name and `ONES` a constant. Or, after `@`, the name of a libm
    function."""
    cost: float = 1
    """Roughly, in vector instructions."""
    definition: Callable[..., Node] | None = None
    """For an operator that back ends never see: the same in simpler ones."""
    edges: tuple[int, ...] = ()
    """The arguments where a last-digit change can make the result jump or stop being finite."""
    enclosure: Rule | None = None
    """From where its complex arguments lie to where its values do. By default that of its definition."""
