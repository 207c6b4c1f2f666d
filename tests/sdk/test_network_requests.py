"""What a network's request may say, with answers worked out by hand. None of it needs PyTorch."""

import json
import tracemalloc
from math import exp, log, log1p

import numpy as np
import pytest

import lossmap

LINE = {"x": [0, 1, 2, 3, 4], "y": [1, 3, 7, 13, 21]}
CENTRE = {"alpha": [0]}
UNIT = {"0.weight": [[2.0]], "0.bias": [1.0]}
SLOPE, LEVEL = {"0.weight": [[1]], "0.bias": [0]}, {"0.weight": [[0]], "0.bias": [1]}
AXES = {"kind": "given", "checkpoints": [SLOPE, LEVEL]}


def network(*layers, **fields):
    """Layers are given as (units, activation)."""
    described = [{"units": units, "activation": name} for units, name in layers or [(1, "linear")]]
    return {"kind": "network", "layers": described, **fields}


def codes(land):
    return [note.code for note in land.notes]


@pytest.mark.parametrize("activation", ["sigmoid", "linear"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_log_loss_is_exact_at_large_logits(activation, dtype):
    model = network((1, activation), checkpoint={"0.weight": [[0]], "0.bias": [0]})
    logits = [-1000, -40, 0, 40, 1000]
    directions = {"kind": "given", "checkpoints": [SLOPE]}
    land = lossmap.compute(
        {"x": [1, -1], "y": [1, 0]},
        model,
        loss="log_loss",
        directions=directions,
        grid={"alpha": logits},
        dtype=dtype,
    )
    np.testing.assert_allclose(
        land.loss, [1000, 40, log(2), exp(-40), 0], 1e-6 if dtype == "float32" else 1e-14
    )
    np.testing.assert_array_equal(land.accuracy, [0, 0, 0.5, 1, 1])
    assert ("logits" in codes(land)) == (activation == "linear")


@pytest.mark.parametrize("labels", [[0, 0, 2, 1], ["a", "a", "c", "b"], np.eye(3)[[0, 0, 2, 1]]])
def test_cross_entropy_is_exact_at_large_logits_and_the_first_class_wins_a_tie(labels):
    zero = {"0.weight": np.zeros((3, 3)), "0.bias": np.zeros(3)}
    directions = {"kind": "given", "checkpoints": [{**zero, "0.weight": np.eye(3)}]}
    model = network((3, "softmax"), checkpoint=zero, directions=directions)
    land = lossmap.compute(
        {"x": np.eye(3)[[0, 0, 2, 1]], "y": labels}, model, grid={"alpha": [-1000, 0, 50, 1000]}
    )
    np.testing.assert_allclose(land.loss, [1000 + log(2), log(3), log1p(2 * exp(-50)), 0], 1e-14)
    np.testing.assert_array_equal(land.accuracy, [0, 0.5, 1, 1])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 184 / 5),
        ({"loss": "half_mse"}, 92 / 5),
        ({"loss": "sse"}, 184),
        ({"loss": "chi2", "sigma": "s"}, 4 + 9 + 9),
        ({"weights": "s"}, (4 + 72 + 576) / 9),
    ],
)
def test_squared_losses(fields, expected):
    data = {**LINE, "s": [1, 1, 1, 2, 4]}  # The residuals are 0, 0, 2, 6 and 12.
    land = lossmap.compute(data, network(features=["x"], checkpoint=UNIT), grid=CENTRE, **fields)
    assert land.loss.item() == pytest.approx(expected) == land.network.centre.loss


def test_axes_may_be_swapped_or_held_and_the_surface_left_out():
    model, alpha, beta = network(checkpoint=UNIT, directions=AXES), [0, 1, 3, 4], [-3, -2, 5]
    x, y = map(np.array, LINE.values())
    expected = np.array([[np.mean(((2 + a) * x + 1 + b - y) ** 2) for b in beta] for a in alpha])
    swapped = lossmap.compute(LINE, model, grid={"beta": beta, "alpha": alpha})
    np.testing.assert_allclose(swapped.loss, expected.T)
    held = lossmap.compute(LINE, model, grid={"beta": beta}, fixed={"alpha": 3})
    np.testing.assert_allclose(held.loss, expected[2])
    np.testing.assert_allclose(held.predict({"x": [10]}), [49])
    bare = lossmap.compute(LINE, model, grid={"alpha": alpha, "beta": beta}, surface=False)
    assert bare.loss is None
    assert bare.argmin.params == {"alpha": 3, "beta": -2}


def test_missing_rows_are_dropped_and_overflowing_cells_marked():
    data = {"x": [*LINE["x"], None], "y": [*LINE["y"], 1]}
    model = network(checkpoint=UNIT)
    land = lossmap.compute(data, model, grid={"alpha": [0, 1e30]}, missing="drop", dtype="float32")
    np.testing.assert_allclose(land.loss, [184 / 5, np.nan], 1e-6)
    assert {"rows_dropped", "non_finite_cells"} <= set(codes(land))


@pytest.mark.parametrize(
    "train",
    [
        {"epochs": 400},
        {"optimizer": "adam", "learning_rate": 0.1, "epochs": 1500},
        {"batch_size": 2, "epochs": 400},
    ],
)
def test_a_linear_unit_arrives_at_the_line_and_the_default_grid_holds_its_path(train):
    land = lossmap.compute({"x": LINE["x"], "y": [-1, 4, 9, 14, 19]}, network(train=train, directions="pca"))
    assert [tensor.item() for tensor in land.network.weights.values()] == pytest.approx([5, -1], abs=1e-5)
    (run,) = land.descent
    assert (run.step[0], run.step[-1], len(run.step)) == (0, train["epochs"], min(1001, train["epochs"] + 1))
    assert len(land.network.training.loss) == train["epochs"] + 1
    for values, along in zip(land.axes.values(), run.path.T, strict=True):
        assert values[0] < along.min() <= along.max() < values[-1]


def test_an_epoch_of_mini_batches_takes_each_row_once():
    # Each row has an input of its own, so one step at this rate fits exactly the rows that it sees.
    data = {"x": np.eye(6), "y": np.arange(6.0)}
    model = {
        "kind": "network",
        "layers": [{"units": 1, "bias": False}],
        "checkpoint": {"0.weight": np.zeros((1, 6))},
        "train": {"learning_rate": 0.5, "batch_size": 2, "epochs": 1},
    }
    np.testing.assert_allclose(
        lossmap.compute(data, model, grid=CENTRE).network.weights["0.weight"], [data["y"] / 2]
    )


def test_training_is_seeded():
    def trained(**fields):
        train = {"optimizer": "adam", "epochs": 3, "batch_size": 2, "seed": fields.pop("order", 0)}
        land = lossmap.compute(LINE, network((3, "tanh"), (1, "linear"), train=train, **fields), grid=CENTRE)
        return tuple(land.network.training.loss)

    assert trained() == trained(seed=0)
    assert trained(order=1) == trained(order=1, seed=1) != trained(seed=1)
    assert trained(seed=1)[0] != trained()[0]


def test_training_that_diverges_keeps_its_best_weights():
    land = lossmap.compute(LINE, network(checkpoint=UNIT, train={"learning_rate": 10}), grid=CENTRE)
    assert land.descent[0].status == land.network.training.status == "diverged"
    assert "diverged" in codes(land)
    assert land.loss.item() == pytest.approx(184 / 5)


def test_parallel_directions_are_noted():
    assert "flat_direction" in codes(lossmap.compute(LINE, network(checkpoint=UNIT)))
    free = network(checkpoint=UNIT, directions={"normalize": "none"})
    assert "flat_direction" not in codes(lossmap.compute(LINE, free))


def test_json_leaves_out_only_a_large_networks_tensors(tmp_path):
    small = lossmap.compute(
        LINE, network(checkpoint=UNIT, directions=AXES), grid={"alpha": [3], "beta": [-2]}
    )
    assert json.loads(small.to_json())["network"]["directions"] == [SLOPE, LEVEL]
    np.testing.assert_allclose(
        lossmap.Landscape.model_validate_json(small.to_json()).predict({"x": [10]}), [49]
    )

    layers = (5000, "relu"), (1, "linear")
    trained = lossmap.compute(LINE, network(*layers, train={"epochs": 1}), grid=CENTRE)
    reply = json.loads(trained.to_json())["network"]
    assert reply.get("directions") is None
    large = lossmap.compute(LINE, network(*layers, checkpoint=reply["weights"]), grid=CENTRE)
    assert large.loss == trained.loss
    assert len(large.to_json()) < 2000
    with pytest.raises(lossmap.InputError, match="Fetch it as npz"):
        lossmap.Landscape.model_validate_json(large.to_json()).predict(LINE)
    large.save(tmp_path / "large.npz")
    np.testing.assert_array_equal(lossmap.load(tmp_path / "large.npz").predict(LINE), large.predict(LINE))


@pytest.mark.parametrize(("rows", "units"), [(100_000, 256), (300, 100_000)])
def test_memory_is_bounded_when_the_first_layers_products_do_not_fit(rows, units):
    generator = np.random.default_rng(0)
    data = {"x": generator.normal(size=rows), "y": generator.normal(size=rows)}
    model = network((units, "relu"), (1, "linear"), train={"epochs": 0})  # The products take over 600 MB.
    tracemalloc.start()
    land = lossmap.compute(data, model, grid={"alpha": [0], "beta": [0, 1]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert land.loss[0, 0] == pytest.approx(
        np.mean((land.predict(data, {"beta": 0}) - data["y"]) ** 2), rel=1e-12
    )


def listed(kind, *checkpoints):
    return {"directions": {"kind": kind, "checkpoints": list(checkpoints)}}


def scaled(factor):
    return {name: factor * np.array(tensor) for name, tensor in UNIT.items()}


def test_a_straight_trajectory_still_has_a_plane():
    found = lossmap.compute(LINE, network(**listed("pca", UNIT, scaled(2), scaled(4)))).network
    basis = [[tensor.item() for tensor in direction.values()] for direction in found.directions]
    np.testing.assert_allclose(basis, np.array([[2, 1], [-1, 2]]) / 5**0.5)
    np.testing.assert_allclose(found.explained_variance, [1, 0])


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        ({"checkpoint": None}, {}, "model: the network has no weights"),
        ({"checkpoint": {**UNIT, "0.weight": [[1, 2]]}}, {}, r"layer 0 .* shape \(1, 1\), .* shape \(1, 2\)"),
        ({"checkpoint": {"0.weight": [[1]]}}, {}, "needs a tensor '0.bias'.*'bias': false"),
        ({"checkpoint": {"fc.weight": [[1]]}}, {}, "but the checkpoint has fc.weight"),
        ({"checkpoint": {**UNIT, "1.weight": [[1]]}}, {}, "no place for 1.weight"),
        ({"checkpoint": {**UNIT, "0.bias": [np.nan]}}, {}, "model.checkpoint: tensor '0.bias' holds NaN"),
        ({"checkpoint": {**UNIT, "0.weight": [[1], []]}}, {}, "'0.weight' is not a tensor"),
        ({"checkpoint": 3}, {}, "is not a checkpoint"),
        ({"checkpoint": "absent.npz"}, {}, "model.checkpoint: cannot read 'absent.npz'"),
        ({"features": ["xx"]}, {}, "model.features: there is no column 'xx'"),
        ({"features": ["y"]}, {}, "is also the target"),
        ({"seed": 1}, {}, "'seed' draws the first weights"),
        ({"train": {"steps": 5}}, {}, "Give 'epochs'"),
        ({"directions": "pca"}, {"directions": "pca"}, "Give them once"),
        ({"directions": {"kind": "pca", "normalize": "none"}}, {}, "'normalize' is an option of random"),
        ({"directions": "pca"}, {}, "trajectory of at least 2 points"),
        (listed("pca", UNIT, UNIT, UNIT), {}, "never moves"),
        (listed("checkpoints", UNIT, UNIT), {}, "same weights"),
        (listed("checkpoints", UNIT, scaled(2), scaled(0.3)), {}, "lie on one line"),
        (listed("checkpoints", UNIT, SLOPE, LEVEL), {"grid": CENTRE}, "one axis needs 2 checkpoints"),
        (listed("given", SLOPE), {"grid": {"alpha": [0], "beta": [0]}}, "two axes need 2 given"),
        (listed("given", {**UNIT, "0.bias": [1, 2]}), {}, r"directions.checkpoints\[0\]: layer 0"),
        ({}, {"grid": {"w": [0]}}, "grid: a network has no parameter 'w'"),
        ({}, {"grid": {"beta": [0]}}, "Name the axis alpha"),
        ({}, {"grid": CENTRE, "fixed": {"alpha": 1}}, "named twice"),
        ({}, {"fixed": {"alpha": 1, "beta": 1}}, "leaves no axis"),
        ({}, {"profile": ["beta"]}, "profile: this does not apply"),
        ({}, {"guess": {"beta": 1}}, "guess: this does not apply"),
        ({}, {"descent": [{}]}, "descent: .* Use model.train"),
        ({}, {"basins": {}}, "basins: this does not apply"),
        ({}, {"polish": True}, "polish: this does not apply"),
        ({}, {"loss": "mae"}, "loss: mae is for formulas"),
        ({}, {"loss": "chi2"}, "sigma: chi2 needs"),
        ({}, {"loss": "log_loss"}, "holds 3 in row 2, but log_loss needs values from 0 to 1"),
        ({}, {"loss": "cross_entropy"}, "a unit for each class"),
        ({"features": ["x"]}, {"sigma": "x"}, "sigma: column 'x' holds 0 in row 1"),
        (network((1, "relu")), {"loss": "log_loss"}, "needs a probability"),
        (network((3, "linear")), {}, "holds 3 in row 2, but .* classes 0 to 2"),
        (network((3, "linear")), {"loss": "mse"}, "has 3 units and column 'y' has 1"),
        (network((3, "softmax")), {"loss": "mse"}, "takes cross_entropy"),
        (network((3, "softmax"), (1, "linear")), {}, "only the last layer"),
    ],
)
def test_refusals(model, fields, message):
    with pytest.raises(lossmap.InputError, match=message):
        lossmap.compute(LINE, {**network(checkpoint=UNIT), **model}, **fields)


def test_text_classes_must_fill_the_last_layer():
    data = {"x": [1, 2, 3], "y": ["cat", "dog", "cat"]}
    with pytest.raises(lossmap.InputError, match=r"2 classes \(cat, dog\), but the last layer tells 3 apart"):
        lossmap.compute(data, network((3, "linear"), train={}))


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (network((10**6, "relu"), (10**6, "relu"), (1, "linear"), train={}), "MAX_WEIGHTS"),
        (network(train={"epochs": 10**15}), "MAX_STEPS"),
    ],
)
def test_limits(model, setting):
    with pytest.raises(lossmap.LimitError, match=setting):
        lossmap.compute(LINE, model)
