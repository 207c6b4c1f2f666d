"""A network's outputs for some rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmap.engine.model import Sources
from lossmap.engine.network.architecture import Architecture
from lossmap.engine.network.axes import COORDINATES, check_coordinates
from lossmap.engine.network.directions import check_directions, natural_count, plane_of
from lossmap.landscape import Landscape
from lossmap.schema.network import DirectionSettings, Network
from lossmap.tables import select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.models.dense.activations import softmax
from lossmap_kernels.models.dense.batches import side_by_side
from lossmap_kernels.models.dense.layers import DenseNetwork
from lossmap_kernels.threads import check_cancelled


def predict(model: Network, params: Mapping[str, float], sources: Sources) -> Array:
    """At the model's checkpoint; or, given alpha or beta, at that cell of the plane of its directions."""
    check_coordinates(list(params), "params")
    settings = model.directions or DirectionSettings()
    if model.train or (params and settings.kind == "hessian"):
        field, what = ("train", "weights") if model.train else ("directions", "directions")
        raise InputError(
            f"model.{field}: that needs the training rows, which a prediction lacks. Upload the {what} that "
            f"the landscape returned, and name them as {'the checkpoint' if model.train else 'given ones'}."
        )
    architecture = Architecture(model, {} if model.features else {"target": "y"}, sources)
    network, inputs = architecture.network, architecture.inputs(select(sources.table, architecture.features))
    values, what = sources.table.rows * model.layers[-1].units, "data: it would get {} predicted values"
    sources.settings.check("max_cells", values, what, "Predict fewer rows at a time")
    weights = architecture.load_own()
    if params or weights is None:
        count = 2 if "beta" in params else natural_count(settings, model, architecture.size)
        check_directions(settings, count, model, architecture.size)
        listed = list(architecture.load_each(settings.checkpoints, "directions.checkpoints").values())
        plane, _ = plane_of(settings, count, network.tensors, weights, listed, "float64")
        weights = plane.at([params.get(name, 0) for name in COORDINATES[:count]])
    return _outputs(network, weights.astype(np.float64, copy=False), inputs, model.layers[-1].activation)


def restore(land: Landscape, params: Mapping[str, float]) -> tuple[Any, Mapping[str, Any]]:
    found = land.network
    if found is None or found.weights is None or found.directions is None:
        raise InputError(
            "predict: this landscape came as JSON, which leaves out a large network's tensors. Fetch it as "
            "npz."
        )
    if "beta" in params and len(found.directions) == 1:
        raise InputError("params: this landscape is a line, so it has no beta. Give alpha alone.")
    tensors = dict(zip(COORDINATES, found.directions, strict=False))
    model = {"kind": "network", "layers": found.layers, "features": land.model.columns}
    given = {"kind": "given", "checkpoints": list(tensors)}
    return model | {"checkpoint": "centre", "directions": given}, {"centre": found.weights, **tensors}


def _outputs(network: DenseNetwork, weights: Array, inputs: tuple[Array, ...], activation: str) -> Array:
    """A value for each row, or a row of them if the last layer has several units."""
    outputs, step = np.empty((len(inputs[0]), network.layers[-1].units)), network.block_rows(1 << 19)
    for start in range(0, len(outputs), step):
        check_cancelled()
        rows = slice(start, start + step)
        with np.errstate(all="ignore"):
            block = network.outputs(np, weights, side_by_side([part[rows] for part in inputs], "float64").T)
            outputs[rows] = (softmax(np, block) if activation == "softmax" else block).T
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
