"""A network's outputs for some rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lossmap.networks.architecture import build_network, feature_names, flat_weights, input_matrices
from lossmap.networks.axes import COORDINATES, check_coordinates
from lossmap.networks.directions import natural_count, plan_directions
from lossmap.schema.network import DirectionSettings, Layer, Network
from lossmap.settings import default_settings
from lossmap.tables import Table, require_column, select
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.network.activations import softmax
from lossmap_kernels.network.blas import one_blas_thread
from lossmap_kernels.network.dense import DenseNetwork
from lossmap_kernels.network.rows import join_inputs
from lossmap_kernels.network.subspace import Subspace
from lossmap_kernels.threads import check_cancelled

if TYPE_CHECKING:
    from lossmap.computation import Checkpoints
    from lossmap.landscape import Landscape


def predict(model: Network, table: Table, params: Mapping[str, float], checkpoints: Checkpoints) -> Array:
    """At the model's checkpoint; or, given alpha or beta, at that cell of the plane of its directions."""
    check_coordinates(list(params), "params")
    settings = model.directions or DirectionSettings()
    if model.train or (params and settings.kind == "hessian"):
        field, what = ("train", "weights") if model.train else ("directions", "directions")
        raise InputError(
            f"model.{field}: that needs the training rows, which a prediction lacks. Upload the {what} that "
            f"the landscape returned, and name them as {'the checkpoint' if model.train else 'given ones'}."
        )
    features = feature_names(model.features, table, {} if model.features else {"y": "target"})
    inputs, network = _inputs(model.layers, features, table)

    def load(checkpoint: str, field: str) -> Array:
        return flat_weights(network, checkpoints(checkpoint), field, features)

    weights = load(model.checkpoint, "model.checkpoint") if model.checkpoint else None
    if params or weights is None:
        size = network.layout.size
        count = 2 if "beta" in params else natural_count(settings, model, size)
        plan = plan_directions(settings, count, model, size, load)
        with one_blas_thread():
            subspace, _ = plan.subspace(network.layout, weights, [], "float64")
        weights = subspace.at([params.get(name, 0) for name in COORDINATES[:count]])
    return _outputs(network, model.layers, weights, inputs)


def predict_from(land: Landscape, table: Table, params: Mapping[str, float]) -> Array:
    """At a cell of a landscape's plane."""
    check_coordinates(list(params), "params")
    found = land.network
    assert found is not None
    if found.weights is None or found.directions is None:
        raise InputError(
            "predict: this landscape came as JSON, which leaves out a large network's tensors. Fetch it as "
            "npz."
        )
    if "beta" in params and len(found.directions) == 1:
        raise InputError("params: this landscape is a line, so it has no beta. Give alpha alone.")
    features = [require_column(table, name, "data") for name in land.model.columns]
    inputs, network = _inputs(found.layers, features, table)
    basis = [flat_weights(network, part, "data", features) for part in (found.weights, *found.directions)]
    coordinates = [params.get(name, 0) for name in COORDINATES[: len(found.directions)]]
    return _outputs(
        network, found.layers, Subspace.of(basis[0], basis[1:], "float64").at(coordinates), inputs
    )


def _inputs(
    layers: Sequence[Layer], features: list[str], table: Table
) -> tuple[tuple[Array, ...], DenseNetwork]:
    columns = select(table, features).columns
    inputs = input_matrices([columns[name] for name in features])
    return inputs, build_network(layers, sum(matrix.shape[1] for matrix in inputs), default_settings())


def _outputs(
    network: DenseNetwork, layers: Sequence[Layer], weights: Array, inputs: tuple[Array, ...]
) -> Array:
    """A value for each row, or a row of them if the last layer has several units."""
    if (values := len(inputs[0]) * layers[-1].units) > (limit := default_settings().max_cells):
        raise LimitError(
            f"data: {values:,} predicted values are over the limit of {limit:,} (LOSSMAP_MAX_CELLS). Predict "
            "fewer rows at a time."
        )
    weights, outputs = weights.astype(np.float64, copy=False), np.empty((len(inputs[0]), layers[-1].units))
    step = network.block_rows(1 << 19)
    for start in range(0, len(outputs), step):
        check_cancelled()
        rows = slice(start, start + step)
        with np.errstate(all="ignore"):
            block = network.outputs(np, weights, join_inputs(inputs, rows, "float64").T)
            outputs[rows] = (softmax(np, block) if layers[-1].activation == "softmax" else block).T
    return outputs[:, 0] if layers[-1].units == 1 else outputs
