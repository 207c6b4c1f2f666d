"""A solver's arithmetic between two passes over the rows, as one kernel.

A solver keeps its *rules* (settings and bounds) in a named tuple, whose methods are pure NumPy from arrays
and a *state* to the next state. A state is a named tuple of arrays, each with the runs as its last
dimension. On `numpy` that code simply runs. Elsewhere `fused` traces each method once for each shape, and
the state stays in one block on the device. The functions here take either form.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from lossmap_kernels.arrays import Array
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.fusion.machines import Cuda, Machine, Native, Python
from lossmap_kernels.backends.fusion.stand_ins import Traced, eliminated, looped
from lossmap_kernels.backends.fusion.steps import Fused, FusedMethod, Observer, Packed

Rules = TypeVar("Rules")
Nested = TypeVar("Nested", bound=tuple[Any, ...])

MOST_FUSED = 10
"""With more parameters a kernel would be long to compile, and NumPy's calls are a small part of the work."""

_MACHINES: dict[str, Callable[[Backend], Machine]] = {"cpu": Native, "cuda": Cuda}


def fused(rules: Rules, backend: Backend, is_alone: bool = False) -> Rules:
    """Python and arrays in the rules may change without a new kernel.

    A run that `is_alone` on the host takes Python's own floats, which need no compiler.
    """
    machine = Python if is_alone and backend.xp is np else _MACHINES.get(backend.name)
    return cast(Rules, Fused(rules, machine(backend))) if machine else rules


def _mapped(change: Callable[..., Array], *states: Any) -> Any:
    if not isinstance(states[0], tuple):
        return change(*states)
    parts = [_mapped(change, *each) for each in zip(*states, strict=True)]
    return tuple(parts) if type(states[0]) is tuple else type(states[0])(*parts)


def on_host(state: Nested) -> Nested:
    """In one copy."""
    if not isinstance(packed := cast(Any, state), Packed):
        return state
    return packed.packing.unpacked(packed.machine.to_host(packed.block))


def only(state: Nested, runs: Array) -> Nested:
    """Some of the runs, by their numbers."""
    if not isinstance(packed := cast(Any, state), Packed):
        return _mapped(lambda array: array.take(runs, -1), state)
    block = packed.block.take(packed.machine.backend.xp.asarray(runs), 1)
    return cast(Nested, Packed(packed.machine, packed.packing, block))


def iterate(
    method: Callable[..., Nested], state: Nested, times: int, observe: Observer | None
) -> tuple[Nested, Any]:
    """The state after so many calls, and on the host its first field after each, stacked.

    Each call takes the last one's result, and what `observe` makes of that state's last field.
    """
    if isinstance(method, FusedMethod):
        return method.iterated(cast(Packed, state), times, observe)
    kept = []
    for _ in range(times):
        state = method(state, *observe(state[-1])) if observe else method(state)
        kept.append(state[0])
    return state, _mapped(lambda *arrays: np.array(arrays), *kept)


# For use within the rules, in place of a branch on the runs' values.


def among(chosen: Array, function: Callable[..., Array], *arrays: Array) -> Array:
    """A number for each of the chosen runs. Those of the others mean nothing."""
    if isinstance(chosen, Traced):
        return function(*arrays)
    found = np.full(len(chosen), np.nan)
    if len(runs := chosen.nonzero()[0]):
        found[runs] = function(*(array.take(runs, -1) for array in arrays))
    return found


def repeat(body: Callable[..., Sequence[Array]], times: int, *carried: Array) -> Sequence[Array]:
    """At most so many times. The body gives which runs need another turn, then what it carries there."""
    if isinstance(carried[0], Traced):
        return looped(body, times, carried)
    for _ in range(times):
        goes_on, *carried = body(*carried)  # type: ignore[assignment]
        if not goes_on.any():
            break
    return carried


def curves_more_than(matrices: Array, *margins: float) -> list[Array]:
    """For each margin, which of some finite symmetric matrices have no eigenvalue as low."""
    if not isinstance(matrices, Traced):
        least = np.linalg.eigvalsh(matrices)[:, 0]
        return [least > margin for margin in margins]
    shifted = (matrices - margin * np.eye(matrices.shape[1]) for margin in margins)
    return [(eliminated(each).diagonal(0, 1, 2) > 0).all(axis=1) for each in shifted]
