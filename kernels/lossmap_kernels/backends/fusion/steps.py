"""Calling a solver's methods as kernels, whose results stay packed where they were made."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from lossmap_kernels.arrays import DeviceArray
from lossmap_kernels.backends.base import KERNELS_KEPT
from lossmap_kernels.backends.fusion.machines import Block, Machine, StepKernel
from lossmap_kernels.backends.fusion.packing import Packing, packing, packing_of
from lossmap_kernels.backends.fusion.source import Listing
from lossmap_kernels.backends.fusion.stand_ins import Trace, traced
from lossmap_kernels.threads import Pending

Observer = Callable[[DeviceArray], Sequence[DeviceArray]]


class Packed:
    """In place of a named tuple of arrays. Its flags read as 0 and 1."""

    __slots__ = ("block", "machine", "packing")

    def __init__(self, machine: Machine, packing: Packing, block: Block) -> None:
        self.machine, self.packing, self.block = machine, packing, block

    def __getattr__(self, name: str) -> Any:
        rows, part = field_of(self.packing, name)
        return _unpacked(self.machine, part, self.block[rows])


@lru_cache(maxsize=1024)
def field_of(whole: Packing, name: str) -> tuple[slice, Packing]:
    start, part = list(whole.parts())[whole.kind._fields.index(name)]
    return slice(start, start + part.rows), part


def _unpacked(machine: Machine, packing: Packing, block: Block) -> Any:
    if packing.kind not in (float, bool):
        return Packed(machine, packing, block)
    array = machine.array(block)
    return array.reshape(*packing.content[:-1], array.shape[-1])


def _load(
    kind: type[Machine], backend: Any, rules: Packing, name: str, *inputs: Any
) -> tuple[StepKernel, Packing]:
    """An input is given by its packing or, for an array, by its shape without the runs."""
    packings = [each if isinstance(each, Packing) else packing(float, (*each, 1)) for each in inputs]
    listing, result = listed(rules, name, packings)
    return kind(backend).load(listing), result


_steps = lru_cache(KERNELS_KEPT)(partial(Pending, _load))


def listed(rules: Packing, name: str, inputs: list[Packing]) -> tuple[Listing, Packing]:
    """What a method does to one run, and how its result is packed."""
    trace, arrays = Trace(), list[DeviceArray]()

    def stand_in(source: tuple[str, ...], array: Packing, first: int) -> Any:
        values = [trace.add(*source, str(first + row)) for row in range(array.rows)]
        values = [trace.add("not_equal", value, 0) for value in values] if array.kind is bool else values
        return traced(values).reshape(array.content)

    method = getattr(rules.built(partial(stand_in, ("shared",))), name)
    stand_ins = [each.built(partial(stand_in, ("load", f"input{k}"))) for k, each in enumerate(inputs)]
    result = packing_of(method(*stand_ins), arrays)
    for row, value in enumerate(value for array in arrays for value in array.flat):
        trace.add("store", "output", str(row), value)
    return Listing(trace.needed(), len(inputs), result.rows), result


class Fused:
    """In place of the rules. Their numbers are inputs of the kernels, so new ones compile nothing."""

    def __init__(self, rules: Any, machine: Machine) -> None:
        arrays: list[DeviceArray] = []
        self._machine, self._packing = machine, packing_of(rules, arrays)
        numbers = np.concatenate([*arrays, [0.0]], axis=None)  # One more, so that there is a block.
        self._shared = machine.block(machine.backend.to_device(numbers))

    def __getattr__(self, name: str) -> "FusedMethod":
        setattr(self, name, method := FusedMethod(self._machine, self._packing, name, self._shared))
        return method


class FusedMethod:
    def __init__(self, machine: Machine, rules: Packing, name: str, shared: Block) -> None:
        self._machine, self._shared = machine, shared
        self._steps = partial(_steps, type(machine), machine.backend, rules, name)

    def _step(self, inputs: tuple[Any, ...]) -> tuple[StepKernel, Packing]:
        forms = [each.packing if type(each) is Packed else each.shape[:-1] for each in inputs]
        return self._steps(*forms).value

    def __call__(self, *inputs: Any) -> Any:
        (step, result), machine = self._step(inputs), self._machine
        blocks = [each.block if type(each) is Packed else machine.block(each) for each in inputs]
        return _unpacked(machine, result, step(self._shared, *blocks))

    def iterated(self, state: Packed, times: int, observe: Observer | None) -> tuple[Any, Any]:
        """As `iterate`, with all but the kernel itself kept out of the loop."""
        machine, shared, block, blocks = self._machine, self._shared, state.block, []
        names = state.packing.kind._fields
        (kept, first), seen = field_of(state.packing, names[0]), field_of(state.packing, names[-1])[0]
        if observe is None:
            step = self._step((state,))[0]
            blocks = [(block := step(shared, block))[kept] for _ in range(times)]
        else:
            for number in range(times):
                inputs = observe(machine.array(block[seen]))
                if not number:
                    step = self._step((state, *inputs))[0]
                block = step(shared, block, *map(machine.block, inputs))
                blocks.append(block[kept])
        return Packed(machine, state.packing, block), first.unpacked(machine.stacked(blocks))
