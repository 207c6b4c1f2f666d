"""Running a graph, each operation no more often than what it reads changes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.graph import Graph, state_name
from lossmap_kernels.models.pytorch.outline import TARGET, Outline
from lossmap_kernels.models.pytorch.rewrites import sped_up
from lossmap_kernels.models.pytorch.session import Tensors, on_device
from lossmap_kernels.models.pytorch.steps import GraphStep, Ref, decode

_WEIGHTS, _ROWS = 1, 2
"""What a value depends on. These add as bits."""
_COUNT = ":rows"


class Replay:
    """A graph with the interface of `ModuleProgram`."""

    def __init__(self, graph: Graph, outline: Outline, still: Tensors, device: Any, purpose: str) -> None:
        """`purpose` is `values`, `derivatives` or `statistics`. It says which rewrites are safe."""
        self._outputs = graph.outputs if outline.loss else {"prediction": graph.outputs["prediction"]}
        results = set(self._outputs.values())
        feeds = outline.feeds().keys() | {TARGET}
        steps = _needed([_counting(decode(node, device), feeds) for node in graph.nodes], results)
        moving = {state_name(tensor.name) for tensor in outline.tensors if tensor.name not in still}
        sources = dict.fromkeys(moving, _WEIGHTS) | dict.fromkeys([*feeds, _COUNT], _ROWS)
        varying = {name for name, bits in _dependences(steps, sources).items() if bits == _WEIGHTS | _ROWS}
        steps = _needed(sped_up(steps, results, varying, purpose, outline.dtype), results)

        depends = _dependences(steps, sources)
        fixed, self._by_cell, self._by_batch, self._by_both = (
            _Stage(bits, steps, depends, results) for bits in range(4)
        )
        values = {name: on_device(constant.array(), device) for name, constant in graph.constants.items()}
        self._fixed = fixed.run(values | {state_name(name): tensor for name, tensor in still.items()})
        self._inputs = {name for step in steps for name in step.reads if name in feeds}

    def read(self, batch: Tensors) -> Tensors:
        """All that lies before the first moving tensor."""
        if absent := self._inputs - set(batch):
            raise InputError(f"data: it lacks the columns of {min(absent)}, which the network reads.")
        values = self._by_batch.run(self._fixed | batch | {_COUNT: len(next(iter(batch.values())))})
        return {name: value for name, value in values.items() if name not in self._fixed}

    def at(self, moving: Tensors) -> Callable[[Tensors], Tensors]:
        given = {state_name(name): tensor for name, tensor in moving.items()}
        return partial(self._run, self._fixed | self._by_cell.run(self._fixed | given))

    def _run(self, of_cell: Tensors, of_batch: Tensors) -> Tensors:
        values = self._by_both.run(of_cell | of_batch)
        return {key: values[name] for key, name in self._outputs.items()}


class _Stage:
    """The steps that depend on the same things. Each value is let go once nothing more will read it."""

    def __init__(
        self, bits: int, steps: Sequence[GraphStep], depends: dict[str, int], results: set[str]
    ) -> None:
        self._steps = [step for step in steps if depends[step.name] == bits]
        later = (step for step in steps if depends[step.name] > bits and depends[step.name] & bits == bits)
        self._kept = results | {name for step in later for name in step.reads}
        last = {name: step.name for step in self._steps for name in step.reads if name not in self._kept}
        self._spent = [{name for name in step.reads if last.get(name) == step.name} for step in self._steps]

    def run(self, values: Tensors) -> Tensors:
        for step, spent in zip(self._steps, self._spent, strict=True):
            values[step.name] = step(values)
            for name in spent:
                del values[name]
        return {name: value for name, value in values.items() if name in self._kept}


def _counting(step: GraphStep, feeds: Collection[str]) -> GraphStep:
    """An export reads the number of rows off any of its inputs, which may be one that a prediction lacks."""
    if step.op == "aten.sym_size.int" and any(step.args == [Ref(feed), 0] for feed in feeds):
        return GraphStep(step.name, step.op, int, [Ref(_COUNT)])
    return step


def _needed(steps: Sequence[GraphStep], results: Iterable[str]) -> list[GraphStep]:
    read = set(results)
    for step in reversed(steps):
        if step.name in read:
            read.update(step.reads)
    return [step for step in steps if step.name in read]


def _dependences(steps: Sequence[GraphStep], sources: dict[str, int]) -> dict[str, int]:
    depends = dict(sources)
    for step in steps:
        depends[step.name] = 0
        for name in step.reads:
            depends[step.name] |= depends.get(name, 0)
    return depends
