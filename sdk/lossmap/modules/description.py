"""Looking at a module and trying it on a few rows, to write the model and the fields of its request."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from lossmap.modules.criteria import check_criterion, same_named_loss, title
from lossmap.modules.feeds import feed_of, find_target, sample_workload, ways_to_call
from lossmap.settings import default_settings
from lossmap.tables import Table, find_column
from lossmap.tables.batches import TARGET, Batched
from lossmap.weights.chains import Chain, chain_of, unwrapped
from lossmap.weights.references import Translation, tensors_in
from lossmap.weights.states import conformed, without_settled
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.pytorch.module import ModuleCall
from lossmap_kernels.models.pytorch.outline import Outline
from lossmap_kernels.models.pytorch.probe import Probed, probe
from lossmap_kernels.models.pytorch.session import exclusive
from lossmap_kernels.models.pytorch.state import variables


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
    with exclusive:
        tensors, state = variables(module), module.state_dict()
    is_double = any(state[each.name].dtype == torch.float64 for each in tensors if each.role == "weight")
    dtype: Any = fields.get("dtype") or ("float64" if is_double else "float32")
    fields["dtype"] = dtype
    if dtype not in ("float32", "float64"):
        raise InputError(f"dtype: {dtype!r} is neither 'float32' nor 'float64'. Give one of those.")
    names = {name for each in tensors for name in (each.name, *each.aliases)}
    outline = Outline(tensors, (), dtype=dtype, settled=tuple(name for name in state if name not in names))
    translation = Translation(
        partial(without_settled, outline=outline, own=state), 4 * outline.tensor_map().size
    )
    model.setdefault("checkpoint", state)
    weights = _some_weights(state, outline, translation)

    if target := None if predicts else find_target(table, fields):
        fields["target"], outline = target, replace(outline, target=feed_of(table, target, dtype))
    elif predicts:
        target = find_column(table, TARGET, "target")  # It is no input either.
    sizes = [find_column(table, str(fields[name]), name) for name in ("weights", "sigma") if fields.get(name)]
    ways = ways_to_call(module, data, [*filter(None, [target, *sizes])], features, dtype)
    outline, probed = _first_that_runs(module, [replace(outline, inputs=way) for way in ways], weights, table)

    criterion = fields.pop("loss") if callable(fields.get("loss")) else None
    check_criterion(criterion)
    if probed.is_tensor and (named := same_named_loss(criterion, outline)):
        fields["loss"], criterion = named, None
    if criterion is not None or (target is None and not predicts):
        outline = replace(outline, loss=title(criterion))
    if chain := _dense_chain(module, outline, probed, table, exports):
        dense = {"kind": "network", "layers": chain.named_layers(), "features": outline.columns()}
        return Described(_without(model, "batch_size") | dense, fields, translation, None)

    call = ModuleCall(module, criterion)
    model |= {"kind": "torch", "outline": outline, "batch_size": model.get("batch_size") or data.batch_size}
    if exports:
        from lossmap_kernels.models.pytorch.export import export

        size = model["batch_size"] if isinstance(model["batch_size"], int) else None
        model["graph"] = export(
            sample_workload(outline, call, table, size), weights, _needs_hessian(model, fields)
        )
    return Described(model, fields, translation, call)


def _without(model: Mapping[str, Any], field: str) -> dict[str, Any]:
    return {name: value for name, value in model.items() if name != field}


def _some_weights(state: Any, outline: Outline, translation: Translation) -> Array:
    tensors = conformed(tensors_in(state, "model", translation), outline, "model")
    return outline.tensor_map().flatten(tensors)


def _first_that_runs(
    module: Any, outlines: list[Outline], weights: Array, table: Table
) -> tuple[Outline, Probed]:
    failures = []
    for outline in outlines:
        try:
            probed = probe(sample_workload(outline, ModuleCall(module), table), weights)
            return replace(outline, output=probed.output, ending=probed.ending), probed
        except InputError as error:
            failures.append(error)
    raise failures[0]


def _dense_chain(module: Any, outline: Outline, probed: Probed, table: Table, exports: bool) -> Chain | None:
    """The module as dense layers, where those give the same and give it sooner."""
    (feed, *others), target = outline.inputs, outline.target
    if outline.loss or target is None or others or feed.dtype != outline.dtype or target.shape[1:]:
        return None
    if outline.tensor_map().size > default_settings().max_weights or (
        torch.cuda.is_available() and not exports
    ):
        return None
    values = table.column(target.columns[0]).values
    has_ignored_labels = (
        values.dtype.kind == "i" and outline.output not in (target.shape, (1,)) and values.min() < 0
    )
    chain = chain_of(module)
    return chain if chain and not has_ignored_labels and chain.gives_own_outputs(probed.inputs[0]) else None


def _needs_hessian(model: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    directions = model.get("directions") or fields.get("directions")
    kind = (
        directions.get("kind") if isinstance(directions, Mapping) else getattr(directions, "kind", directions)
    )
    return kind == "hessian" or any(part.get("curvature") is not None for part in (model, fields))
