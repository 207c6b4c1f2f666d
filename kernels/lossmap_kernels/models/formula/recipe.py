"""Reading each parameter's scale off the graph, as steps that draw plausible values one after another.

Two facts give nearly all of them. A function matters where its argument changes by about one, and a term
of a sum matters where it is as large as the others. Neither depends on the units or on the origin.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

from lossmap_kernels.symbolic.anatomy import WAVES, leaves, slope_in_column
from lossmap_kernels.symbolic.calculus import derivative
from lossmap_kernels.symbolic.chains import terms
from lossmap_kernels.symbolic.graph import ZERO, Node, apply, column, parameter, rewrite, total

Goal = Literal["any", "power", "number", "change", "frequency", "cancel", "match"]

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne", "min", "max")
BREAKS_AT_ZERO = ("abs", "relu", "sign")
_SCALE_FREE = ("add", "sub", "mul", "div", "neg", "where", "sqrt", "log", "log10", "log2", "arctan2")


class Step(NamedTuple):
    parameter: int
    goal: Goal
    """What `node` should do: be of order one, as a `power` or a `number`; `change` by about one between two
    rows; be a `frequency` of the data; `cancel` the reference in some row, or `match` its size."""
    node: Node = ZERO
    reference: Node = ZERO


@lru_cache(maxsize=256)
def recipe(model: Node, unknown: int, linear: int) -> tuple[Step, ...]:
    """A step for each parameter in the mask `unknown`. Those in `linear` only scale the result."""
    reader = _Reader(unknown, linear)
    reader.visit(model, crosses=False, outermost=True)
    for term in terms(model):
        reader.settle(term, "match", column(0))
    return tuple(reader.steps)


class _Reader:
    def __init__(self, unknown: int, linear: int) -> None:
        self.unknown, self.linear = unknown, linear
        self.steps: list[Step] = []
        self._seen: set[tuple[Node, int]] = set()

    def visit(self, node: Node, crosses: bool, outermost: bool = False) -> None:
        """Take the steps that need nothing outside this node. `crosses`: it is meant to pass zero."""
        if not node.parameters & self.unknown or (node, node.parameters & self.unknown) in self._seen:
            return
        if node.op in ("add", "sub"):
            self._sum(terms(node), crosses, outermost)
        elif node.op in COMPARISONS:
            self._sum([*terms(node.args[0]), *(-term for term in terms(node.args[1]))], crosses=True)
            if node.op not in ("min", "max"):  # Nothing outside a comparison can give its sides a scale.
                self.settle(node.args[0] - node.args[1], "number", crosses=True)
        elif node.op == "pow":
            self._power(*node.args)
        elif node.op in BREAKS_AT_ZERO:
            self.visit(node.args[0], crosses=True)
        elif node.op in _SCALE_FREE:
            for place, arg in enumerate(node.args):
                shares_zeros = node.op in ("mul", "neg", "where") or (node.op, place) == ("div", 0)
                self.visit(arg, crosses and shares_zeros)
        elif node.args:
            self._function(node.op, node.args[0])
        self._seen.add((node, node.parameters & self.unknown))

    def _sum(self, parts: list[Node], crosses: bool, outermost: bool = False) -> None:
        for part in parts:
            self.visit(part, crosses and len(parts) == 2)
        # The terms of the model itself take their size from the target.
        if not outermost and (known := [part for part in parts if not part.parameters & self.unknown]):
            for part in parts:
                self.settle(part, "cancel" if crosses else "match", total(known))

    def _power(self, base: Node, exponent: Node) -> None:
        if exponent.has_rows:
            self.visit(base, crosses=False)
            self.settle(base, "power")
            self._function("exp", exponent * apply("log", apply("abs", base)))
        else:
            self.visit(exponent, crosses=False)
            self.settle(exponent, "power" if base.has_rows or base.parameters else "number")
            is_even = exponent.op == "constant" and exponent.value > 0 and exponent.value % 2 == 0
            self.visit(base, crosses=is_even)

    def _function(self, op: str, argument: Node) -> None:
        self.visit(argument, crosses=True)
        if op in WAVES and (line := slope_in_column(argument)):
            self.settle(line[1], "frequency", column(line[0]))
            self.visit(argument, crosses=True)
        self.settle(argument, "change" if argument.has_rows else "number", crosses=True)

    def settle(self, node: Node, goal: Goal, reference: Node = ZERO, crosses: bool = False) -> None:
        """Take steps for all the unknown parameters of a node. One of them meets the goal."""
        while names := [k for k in leaves([node], "parameter") if self.unknown >> k & 1]:
            able = [k for k in names if goal != "change" or derivative(node, k).has_rows]
            chosen = next((k for k in able if self.linear >> k & 1), (able or names)[0])
            alone = self._alone(node, chosen)
            if partners := [k for k in leaves([alone], "parameter") if self.unknown >> k & 1 and k != chosen]:
                self._take(Step(partners[-1], "any"))  # Only their product has a scale.
            else:
                self._take(Step(chosen, goal if able else "number", alone, reference))
            self.visit(node, crosses)

    def _take(self, step: Step) -> None:
        self.steps.append(step)
        self.unknown &= ~(1 << step.parameter)

    def _alone(self, root: Node, chosen: int) -> Node:
        """Without the terms that stand beside the chosen parameter's and are not known yet."""

        def drop(node: Node) -> Node:
            if node.op in ("add", "sub") and node.parameters >> chosen & 1:
                first, second = (
                    ZERO if arg.parameters & self.unknown and not arg.parameters >> chosen & 1 else arg
                    for arg in node.args
                )
                return first + second if node.op == "add" else first - second
            return node

        return rewrite([root], drop)[0] if root is not parameter(chosen) else root
