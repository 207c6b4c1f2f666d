"""From a module to a `Graph`, on the caller's side."""

import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import replace
from io import StringIO
from typing import Any

import torch
from torch import fx, nn

from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.graph import (
    FEWEST_ROWS,
    MOST_ROWS,
    OUTPUTS,
    Constant,
    Graph,
    Operation,
    check_graph,
    state_name,
)
from lossmap_kernels.models.pytorch.module import ModuleProgram
from lossmap_kernels.models.pytorch.operators import is_allowed
from lossmap_kernels.models.pytorch.outline import Outline
from lossmap_kernels.models.pytorch.passes import take_batch
from lossmap_kernels.models.pytorch.replay import Replay
from lossmap_kernels.models.pytorch.session import CPU, Tensors, blaming, session
from lossmap_kernels.models.pytorch.workload import Workload

_SAMPLE_ROWS, _TRACED_ROWS, _FIXED_ROWS = 8, 4, 16
_LOCALLY = "A server needs a graph that holds for any rows and weights. lossmap.compute runs any module."
_ABOUT_LAYOUT = ("memory_format", "layout", "pin_memory", "non_blocking")
_ROWS_OF_AN_INPUT = re.compile(r"L\['batch'\]\[\d+\]\.size\(\)\[0\]")


@torch.inference_mode(False)  # type: ignore[untyped-decorator]
def export(workload: Workload, weights: Array, for_hessian: bool = False) -> Graph:
    """A graph that gave the module's own outputs on the workload's first rows."""
    outline, sample = workload.outline, take_batch(workload, workload.rows, slice(_SAMPLE_ROWS), CPU)
    # Each with memory of its own, or the export would take them for views of one another.
    state = {
        name: torch.tensor(part, dtype=getattr(torch, outline.dtype))
        for name, part in outline.tensor_map().split(weights).items()
    }
    with session(CPU), _quietly(), blaming("model: torch.export cannot trace the module", _LOCALLY):
        program = ModuleProgram(workload.network, outline, {}, CPU)
        graph = _trace(program, state, sample, None)
        graph = graph or _trace(program, state, sample, workload.batch_size or _FIXED_ROWS)
    assert graph is not None
    check_graph(graph, outline)
    # Away from the traced weights and rows, so that whatever was baked in shows.
    _disturb(state, outline)
    batch = _with_rows(sample, graph.rows or _TRACED_ROWS - 1, -1)
    with session(CPU), blaming("model: its exported graph fails", _LOCALLY):
        expected, replay = program.at(state)(batch), Replay(graph, outline, {}, CPU, "values")
        found = replay.at(state)(replay.read(batch))
    if differing := [key for key in found if not _agree(found[key], expected[key])]:
        raise InputError(f"model: its exported graph gives another {differing[0]} than it does. {_LOCALLY}")
    if for_hessian:
        return replace(graph, differentiable=_has_same_gradient(graph, workload, state, batch))
    return graph


def _has_same_gradient(graph: Graph, workload: Workload, state: Tensors, batch: Tensors) -> bool:
    """An export loses `no_grad` and a function's own `backward`."""
    outline, key = workload.outline, "loss" if workload.outline.loss else "prediction"

    def gradient(program: ModuleProgram | Replay) -> Any:
        size = program.at(state)(program.read(batch))[key].square().sum()
        return torch.cat([part.ravel() for part in torch.autograd.grad(size, leaves, materialize_grads=True)])

    with session(CPU, gradients=True), blaming("model: its gradient cannot be taken"):
        leaves = [state[name].requires_grad_() for name in outline.tensor_map().weight_names]
        expected = gradient(ModuleProgram(workload.network, outline, {}, CPU))
        found = gradient(Replay(graph, outline, {}, CPU, "derivatives"))
    # Loosely, since rounding may put a unit on the other side of its kink.
    return bool((found - expected).norm() <= 1e-2 * expected.norm())


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch warns of its own internals as it traces, and prints the partial graph if it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)


def _with_rows(sample: Tensors, count: int, step: int = 1) -> Tensors:
    return {key: rows[(step * torch.arange(1, count + 1)) % len(rows)] for key, rows in sample.items()}


def _disturb(state: Tensors, outline: Outline) -> None:
    generator = torch.Generator().manual_seed(0)
    for tensor in map(state.__getitem__, outline.tensor_map().weight_names):
        size = 0.02 * float(tensor.abs().mean() or 0.1)
        tensor += torch.empty_like(tensor).uniform_(-size, size, generator=generator)


def _agree(found: Any, expected: Any) -> bool:
    if found.shape != expected.shape or not expected.is_floating_point():
        return torch.equal(found, expected)
    size = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(found, expected, rtol=1e-4, atol=1e-4 * size, equal_nan=True)


def _trace(program: ModuleProgram, state: Tensors, sample: Tensors, rows: int | None) -> Graph | None:
    """For batches of just so many rows. Without `rows` for any number, unless the module's code cares."""
    feeds, keys = _with_rows(sample, rows or _TRACED_ROWS), list[str]()

    class Function(nn.Module):
        """It has no tensors of its own: they are its arguments, so that tied ones stay one."""

        def forward(self, tensors: Any, batch: Any) -> Any:
            outputs = program.at(dict(zip(state, tensors, strict=True)))(dict(zip(feeds, batch, strict=True)))
            keys[:] = [key for key in outputs if key in OUTPUTS]
            return tuple(outputs[key] for key in keys)

    shapes = ((None,) * len(state), ({0: torch.export.Dim.AUTO},) * len(feeds))
    arguments = (tuple(state.values()), tuple(feeds.values()))
    exported = torch.export.export(Function(), arguments, dynamic_shapes=None if rows else shapes)
    if not rows and not _takes_any_rows(exported):
        return None
    return _written(_decomposed(exported), [*map(state_name, state), *feeds], keys, rows)


def _takes_any_rows(exported: Any) -> bool:
    """Each branch on a size leaves a guard, which PyTorch writes as a Python expression."""
    guards = " and ".join(f"({_ROWS_OF_AN_INPUT.sub('rows', guard)})" for guard in exported._guards_code)
    try:
        holds = eval(f"lambda rows: {guards or True}", {"math": math})
        return all(map(holds, range(FEWEST_ROWS, MOST_ROWS + 1)))
    except NameError:  # It asks about more than the rows.
        return False


def _decomposed(exported: Any) -> Any:
    """Without writes in place. An operator is broken into simpler ones only if it is off the list."""
    table = torch.export.default_decompositions()
    return exported.run_decompositions({op: table[op] for op in list(table) if not is_allowed(str(op))})


def _op_name(node: Any) -> str:
    return str(node.target) if hasattr(node.target, "_schema") else node.target.__name__


def _written(exported: Any, inputs: list[str], keys: list[str], rows: int | None) -> Graph:
    # The assertions that an export adds go, with all that only they read.
    exported.graph.eliminate_dead_code(is_impure_node=lambda node: node.op != "call_function")
    signature = exported.graph_signature
    nodes = [node for node in exported.graph.nodes if node.op == "call_function"]
    names = dict(zip(signature.user_inputs, inputs, strict=True))

    def written(argument: Any) -> Any:
        if isinstance(argument, fx.Node):
            return {"ref": names.get(argument.name, argument.name)}
        if isinstance(argument, list | tuple):
            return list(map(written, argument))
        if isinstance(argument, torch.dtype):
            return {"dtype": str(argument).removeprefix("torch.")}
        if isinstance(argument, torch.device):
            return {"device": "own"}
        is_unspellable = isinstance(argument, float) and not math.isfinite(argument)
        return {"float": str(argument)} if is_unspellable else argument

    def operation(node: Any) -> Operation:
        keywords = {key: written(value) for key, value in node.kwargs.items() if key not in _ABOUT_LAYOUT}
        return Operation(node.name, _op_name(node), written(node.args), keywords)

    read = {source.name for node in nodes for source in node.all_input_nodes} | set(signature.user_outputs)
    constants = {
        name: Constant.of(exported.constants[target].detach().cpu().numpy())
        for name, target in signature.inputs_to_lifted_tensor_constants.items()
        if name in read
    }
    outputs = {key: names.get(name, name) for key, name in zip(keys, signature.user_outputs, strict=True)}
    return Graph(tuple(map(operation, nodes)), outputs, constants, rows)
