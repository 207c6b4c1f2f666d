"""Rewriting a graph so that it is cheap to evaluate, and stays finite in the same cells."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

from lossmap_kernels.symbolic.chains import Link, links_of
from lossmap_kernels.symbolic.graph import ONE, Node, apply, rewrite, walk, whole_power
from lossmap_kernels.symbolic.operators import OPERATORS

LoopsOf = Callable[[Node], int]
"""The loops that a node varies in, as bits."""

_LARGEST_UNROLLED_POWER = 32
_PRODUCTS = ("mul", "div", "neg", "abs", "sqrt")
_SAFE_SIGNS = {"div": 2, "log": 2, "log2": 2, "log10": 2, "lgamma": 2, "sqrt": 1, "log1p": 1}
_EDGE_AT_ZERO = ("div", "log", "log2", "log10", "sqrt")
_CHAINS = {"add": ("add", "sub"), "sub": ("add", "sub"), "mul": ("mul", "div"), "div": ("mul", "div")}


@lru_cache(maxsize=256)
def expand(roots: tuple[Node, ...], form: str = "numpy") -> tuple[Node, ...]:
    """The same in the operators that have this form, with whole and half powers as products and roots."""
    return rewrite(roots, lambda node: _expand(node, form))


def _expand(node: Node, form: str) -> Node:
    if node.args and not getattr(OPERATORS[node.op], form) and (definition := OPERATORS[node.op].definition):
        return definition(*node.args)
    if node.op == "pow" and node.args[1].op == "constant":
        base, exponent = node.args[0], node.args[1].value
        if abs(exponent) <= _LARGEST_UNROLLED_POWER and (2 * exponent).is_integer():
            power = whole_power(base, int(abs(exponent))) * (apply("sqrt", base) if exponent % 1 else ONE)
            return power if exponent >= 0 else 1 / power
    return node


def exact_nodes(roots: Sequence[Node]) -> frozenset[Node]:
    """The nodes that must round exactly as written, because they feed the edge of a domain.

    sqrt(1 - a*x) is 0 at a = 0.1 and x = 10, but NaN if the product is fused into the subtraction.
    """
    nodes = walk(roots)
    signs: dict[Node, int] = {}
    for node in nodes:
        signs[node] = _sign(node, [signs[arg] for arg in node.args])
    whole: list[Node] = []
    at_zero: list[Node] = []
    for node in (node for node in nodes if node.args):
        for place in OPERATORS[node.op].edges:
            if signs[edge := node.args[place]] < _SAFE_SIGNS.get(node.op, 3):
                crosses_zero = node.op in _EDGE_AT_ZERO or (node.op, place) == ("pow", 0)
                (at_zero if crosses_zero else whole).append(edge)
    # Rounding cannot take a product or a power through zero, so only their factors matter.
    factors = walk(at_zero, lambda node: node.op in _PRODUCTS)
    return frozenset(walk(whole + [n for n in factors if n.op not in (*_PRODUCTS, "pow") and signs[n] < 2]))


def _sign(node: Node, args: list[int]) -> int:
    """2 where the node is positive however it rounds, 1 where rounding cannot make it negative, else 0."""
    if node.op == "constant":
        return (node.value > 0) + (node.value >= 0)
    if node.op == "add":
        return max(args) if min(args) else 0
    if node.op == "mul":
        return max(min(args), node.args[0] is node.args[1])
    return {"exp": 2, "cosh": 2, "abs": 1, "relu": 1, "sqrt": 1, "pow": 1}.get(node.op, 0)


def hoist_powers(roots: Sequence[Node], level: LoopsOf) -> tuple[Node, ...]:
    """Write uᵛ as exp(v·log|u|) times its sign, where v changes less often than the power does.

    That adds no more error than rounding v does, and takes a tenth of the time.
    """
    exact = exact_nodes(roots)

    def rule(node: Node) -> Node:
        if node.op != "pow" or node in exact or level(node.args[1]) == level(node):
            return node
        base, exponent = node.args
        size = apply("exp", apply("times", apply("log", apply("abs", base)), exponent))
        return size * apply("where", apply("lt", base, 0), apply("pow", -1, exponent), 1)

    return rewrite(roots, rule)


def regroup(roots: Sequence[Node], level: LoopsOf) -> tuple[Node, ...]:
    """Reorder sums and products so that as much as can be is computed outside the inner loop.

    `a + b*x - y` becomes `(b*x - y) + a`, and division by something hoisted becomes a multiplication.
    """
    nodes, exact = walk(roots), exact_nodes(roots)
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    inside = {  # Links of a longer chain, which its last link regroups.
        arg
        for node in nodes
        for arg in node.args
        if node not in exact and arg not in exact and uses[arg] == 1 and level(arg) == level(node)
        if arg.op in _CHAINS.get(node.op, ())
    }
    new: dict[Node, Node] = {}
    for node in nodes:
        new[node] = apply(node.op, *(new[arg] for arg in node.args)) if node.args else node
        if node.op in _CHAINS and node not in exact and node not in inside:
            links = [(new[link], inverted) for link, inverted in links_of(node, inside.__contains__)]
            new[node] = _regrouped(links, _CHAINS[node.op], level(node), level) or new[node]
    return tuple(new[root] for root in roots)


def _regrouped(links: list[Link], ops: tuple[str, str], full: int, level: LoopsOf) -> Node | None:
    """The chain with its hoistable links gathered, or None where that would gain nothing."""
    groups: list[tuple[int, list[int]]] = []
    for place in sorted(range(len(links)), key=lambda place: -level(links[place][0]).bit_count()):
        own = level(links[place][0])
        for number, (shared, places) in enumerate(groups):
            if shared | own != full:
                groups[number] = (shared | own, [*places, place])
                break
        else:
            groups.append((own, [place]))
    divides = ops[1] == "div" and any(inverted and level(link) != full for link, inverted in links)
    if len(groups) == len(links) and not divides:
        return None
    gathered = [
        links[places[0]]
        if shared == full
        else (_fold([links[place] for place in sorted(places)], ops), False)
        for shared, places in sorted(groups, key=lambda group: min(group[1]))
    ]
    return _fold(gathered, ops)


def _fold(links: list[Link], ops: tuple[str, str]) -> Node:
    plain = next((place for place, (_, inverted) in enumerate(links) if not inverted), None)
    if plain is None:
        first, rest = (1 / links[0][0] if ops[1] == "div" else -links[0][0]), links[1:]
    else:
        first, rest = links[plain][0], links[:plain] + links[plain + 1 :]
    return reduce(lambda left, link: apply(ops[link[1]], left, link[0]), rest, first)
