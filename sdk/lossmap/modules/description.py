"""Looking at a module and trying it on a few rows, to write the model and the fields of its request."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch

from lossmap.modules.criteria import check_criterion, same_named_loss, title
from lossmap.modules.feeds import feed_of, find_target, sample_workload, ways_to_call
from lossmap.schema.base import RequestPart
from lossmap.settings import default_settings
from lossmap.tables import Table, find_column
from lossmap.tables.batches import Batched
from lossmap.weights.chains import Chain, chain_of, unwrapped
from lossmap.weights.references import Translation, tensors_in
from lossmap.weights.states import conformed, without_settled
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.export import export
from lossmap_kernels.models.pytorch.module import ModuleCall
from lossmap_kernels.models.pytorch.outline import IGNORED, Outline
from lossmap_kernels.models.pytorch.probe import Probed, probe
from lossmap_kernels.models.pytorch.session import exclusive
from lossmap_kernels.models.pytorch.state import state_of, variables


class Described(NamedTuple):
    model: dict[str, Any]
    fields: dict[str, Any]
    translation: Translation
    call: ModuleCall | None
    """What `compute` runs, unless the module is a dense chain."""


def describe(
    model: Mapping[str, Any], data: Batched, fields: Mapping[str, Any], exports: bool, predicts: bool = False
) -> Described:
    """`model` has the `module`, with any other fields of the model. A server needs it exported."""
    model, fields, table = dict(model), dict(fields), data.table
    module, features = unwrapped(model.pop("module")), model.pop("features", None)
    outline, state = _outline_of(module, fields.get("dtype"))
    translation = Translation(
        partial(without_settled, outline=outline, own=state), 4 * outline.tensor_map().size
    )
    tensors = conformed(tensors_in(state, "model", translation), outline, "model")
    weights = outline.tensor_map().flatten(tensors)
    model.setdefault("checkpoint", state)
    fields["dtype"] = outline.dtype

    target = find_target(module, data, fields)
    if target and not predicts:
        fields["target"], outline = target, replace(outline, target=feed_of(table, target, outline.dtype))
    sizes = [find_column(table, str(fields[name]), name) for name in ("weights", "sigma") if fields.get(name)]
    ways = ways_to_call(module, data, [*filter(None, [target, *sizes])], features, outline.dtype)
    backend = "cpu" if exports else fields.get("backend") or default_settings().backend
    outlines = [replace(outline, inputs=way) for way in ways]
    outline, rows, is_tensor = _first_that_runs(module, outlines, weights, table, backend)

    criterion = fields.pop("loss") if callable(fields.get("loss")) else None
    check_criterion(criterion)
    if is_tensor and (named := same_named_loss(criterion, outline)):
        fields["loss"], criterion = named, None
    if criterion is not None or (target is None and not predicts):
        outline = replace(outline, loss=title(criterion))
    if chain := _dense_chain(module, outline, rows, table):
        model.pop("batch_size", None)
        model |= {"kind": "network", "layers": chain.named_layers(), "features": outline.columns()}
        return Described(model, fields, translation, None)

    call, size = ModuleCall(module, criterion), model.get("batch_size") or data.batch_size
    model |= {"kind": "torch", "outline": outline, "batch_size": size}
    if exports:
        workload = sample_workload(outline, call, table, batch_size=size if isinstance(size, int) else None)
        model["graph"] = export(workload, weights, _needs_hessian(model, fields))
    return Described(model, fields, translation, call)


def _outline_of(module: Any, dtype: Any) -> tuple[Outline, dict[str, Any]]:
    """As far as it is known without data; and the module's state."""
    with exclusive:
        tensors, state = variables(module), state_of(module)
    is_double = any(state[each.name].dtype == torch.float64 for each in tensors if each.role == "weight")
    dtype = dtype or ("float64" if is_double else "float32")
    if dtype not in ("float32", "float64"):
        raise InputError(f"dtype: {dtype!r} is neither 'float32' nor 'float64'. Give one of those.")
    names = {name for each in tensors for name in (each.name, *each.aliases)}
    settled = tuple(name for name in state if name not in names)
    return Outline(tensors, (), dtype=dtype, settled=settled), state


def _first_that_runs(
    module: Any, outlines: list[Outline], weights: Array, table: Table, backend: str
) -> Probed:
    failures = []
    for outline in outlines:
        try:
            return probe(sample_workload(outline, ModuleCall(module), table, backend=backend), weights)
        except InputError as error:
            failures.append(error)
    raise failures[0]


def _dense_chain(module: Any, outline: Outline, rows: Any, table: Table) -> Chain | None:
    """The module as dense layers, where those give the same. On a GPU they would need CuPy."""
    (feed, *others), target = outline.inputs, outline.target
    if outline.loss or target is None or target.shape[1:] or others or feed.dtype != outline.dtype:
        return None
    are_classes = prod(outline.output or ()) > prod(target.shape)
    has_ignored_labels = are_classes and (table.column(target.columns[0]).values == np.int64(IGNORED)).any()
    if has_ignored_labels or rows.is_cuda or outline.tensor_map().size > default_settings().max_weights:
        return None
    chain = chain_of(module)
    return chain if chain and chain.gives_own_outputs(rows) else None


def _needs_hessian(model: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    directions = model.get("directions") or fields.get("directions")
    kind = dict(directions).get("kind") if isinstance(directions, Mapping | RequestPart) else directions
    return kind == "hessian" or any(part.get("curvature") is not None for part in (model, fields))
