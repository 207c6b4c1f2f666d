"""A network's outputs for some rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lossmap.engine.model import Sources
from lossmap.engine.network.axes import COORDINATES, check_coordinates
from lossmap.engine.network.dense import DenseArchitecture
from lossmap.engine.network.directions import centre_of, check_directions, natural_count, plane_of
from lossmap.engine.network.pytorch import TorchArchitecture
from lossmap.landscape import Landscape
from lossmap.modules.feeds import sample_workload
from lossmap.schema.network import Network, TorchNetwork
from lossmap.schema.network_reply import NetworkResult
from lossmap_kernels.arrays import Array
from lossmap_kernels.claims import claim_memory
from lossmap_kernels.errors import InputError

_LACKS_ROWS = "that needs the training rows, which a prediction lacks"
_COPIES = 3
"""Of the weights: as a checkpoint's tensors, as a vector, and in double precision."""


def predict(model: Network | TorchNetwork, params: Mapping[str, float], sources: Sources) -> Array:
    """At the model's checkpoint; or, given alpha or beta, at that cell of the plane of its directions."""
    check_coordinates(list(params), "params")
    is_trained = isinstance(model, Network) and model.train
    if is_trained or (params and model.directions and model.directions.kind == "hessian"):
        field, what = ("train", "weights") if is_trained else ("directions", "directions")
        raise InputError(
            f"model.{field}: {_LACKS_ROWS}. Upload the {what} that the landscape returned, and name them as "
            f"{'the checkpoint' if is_trained else 'given ones'}."
        )
    if isinstance(model, Network):
        network: Any = DenseArchitecture(model, {} if model.features else {"target": "y"}, sources)
    else:
        network = TorchArchitecture(model, sources)
    if network.batch_norm == "recomputed" and network.variances:
        raise InputError(
            f"batch_norm: it is recomputed, and {_LACKS_ROWS}. Load the cell's weights into the module, and "
            "call torch.optim.swa_utils.update_bn."
        )
    claim_memory(_COPIES * 8 * network.tensors.size, "model", "Use a smaller network")
    if network.own and not params:
        return network.outputs(network.own.weights)
    count = 2 if "beta" in params else natural_count(network)
    check_directions(network, count)
    plane, _ = plane_of(network, count, centre_of(network, count, network.own).weights)
    return network.outputs(plane.at([params.get(name, 0) for name in COORDINATES[:count]]))


def restore(land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
    found = land.network
    if not (found and found.weights and found.directions and (found.layers or found.outline)):
        raise InputError(
            "predict: this landscape came as JSON, which leaves out a large network's tensors and any "
            "module's graph. Fetch it as npz."
        )
    if "beta" in params and len(found.directions) == 1:
        raise InputError("params: this landscape is a line, so it has no beta. Give alpha alone.")
    tensors = dict(zip(COORDINATES, found.directions, strict=False))
    plane = {"checkpoint": "centre", "directions": {"kind": "given", "checkpoints": list(tensors)}}
    if found.layers:
        model: dict[str, Any] = {"kind": "network", "layers": found.layers, "features": land.model.columns}
        return model | plane, {"centre": found.weights, **tensors}
    if found.graph is None and land._function is None:
        raise InputError(
            "predict: the module could not be exported, so the saved landscape does not hold it. Load "
            "network.weights into the module, moved along network.directions."
        )
    batch_norm = "recomputed" if found.batch_norm == "recomputed" else "frozen"
    outline = found.outline and replace(found.outline, loss=None)
    model = {"kind": "torch", "outline": outline, "graph": found.graph, "batch_norm": batch_norm}
    return model | plane, {"centre": found.weights | _buffers_at(found, params), **tensors}


def _buffers_at(found: NetworkResult, params: Mapping[str, float]) -> dict[str, Array]:
    """Those that were interpolated."""
    assert found.outline and found.weights and found.directions
    buffers, steps = {}, [params.get(name, 0) for name in COORDINATES]
    for name in set(found.outline.tensor_map().buffer_names) & set(found.directions[0]):
        moved = sum(step * direction[name] for step, direction in zip(steps, found.directions, strict=False))
        buffers[name] = np.maximum(found.weights[name] + moved, (found.floors or {}).get(name, -np.inf))
    return buffers


def add_graph(land: Landscape) -> None:
    """Export the caller's module, where that can be done, so that the landscape predicts without it."""
    from lossmap_kernels.models.pytorch.export import export

    found = land.network
    assert found and found.outline and found.weights
    outline = replace(found.outline, target=None, loss=None)
    with suppress(InputError):
        workload = sample_workload(outline, land._function, land._data)
        found.graph = export(workload, outline.tensor_map().flatten(found.weights))
