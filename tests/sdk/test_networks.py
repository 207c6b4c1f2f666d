"""Network landscapes against PyTorch."""

import copy
import pickle
import threading

import numpy as np
import pytest

import lossmap
from lossmap.arguments import build_request
from lossmap.engine.computation import Computation
from lossmap.engine.model import Sources
from lossmap.engine.prediction import predict
from lossmap.schema.request import PredictionRequest
from lossmap.settings import Settings
from lossmap.tables import as_table
from lossmap_kernels.sweep import Execution
from lossmap_kernels.threads import cancellable, one_thread

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

GRID = {"alpha": (-1, 1, 5), "beta": (-0.5, 1, 4)}
HIDDEN = [nn.Identity, nn.ReLU, nn.Sigmoid, nn.Tanh, nn.GELU]
# For each loss: the output units, what ends the module, and PyTorch's loss of each row.
LOSSES = {
    "mse": (2, nn.Identity, lambda out, y: F.mse_loss(out, y, reduction="none").mean(1)),
    "log_loss": (1, nn.Sigmoid, lambda out, y: F.binary_cross_entropy(out[:, 0], y, reduction="none")),
    "cross_entropy": (4, nn.Identity, lambda out, y: F.cross_entropy(out, y, reduction="none")),
}


def case(loss="cross_entropy", hidden=nn.Tanh, rows=60, seed=0, widths=(5, 4)):
    generator = np.random.default_rng(seed)
    torch.manual_seed(seed)
    units, last, _ = LOSSES[loss]
    layers, inputs = [], 3
    for width in widths:
        layers, inputs = [*layers, nn.Linear(inputs, width), hidden()], width
    targets = {
        "mse": generator.normal(size=(rows, units)),
        "log_loss": generator.integers(2, size=rows).astype(float),
        "cross_entropy": generator.integers(units, size=rows),
    }
    data = {"x": generator.normal(size=(rows, 3)), "y": targets[loss]}
    return data, nn.Sequential(*layers, nn.Linear(inputs, units), last()).double()


def flat(tensors):
    return np.concatenate([np.ravel(tensor) for tensor in tensors.values()]).astype(float)


def weights_of(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach().numpy()


def at(module, weights):
    module = copy.deepcopy(module)
    nn.utils.vector_to_parameters(torch.tensor(weights), module.parameters())
    return module


def torch_loss(module, data, loss="cross_entropy"):
    rows = LOSSES[loss][2](module(torch.tensor(data["x"])), torch.tensor(data["y"]))
    return (rows * torch.tensor(data["w"])).sum() / data["w"].sum() if "w" in data else rows.mean()


def torch_loop(land, module, score):
    directions = np.array([flat(direction) for direction in land.network.directions])
    cells = np.stack(np.meshgrid(*land.axes.values(), indexing="ij"), axis=-1)
    with torch.no_grad():
        return np.apply_along_axis(
            lambda c: float(score(at(module, weights_of(module) + c @ directions))), -1, cells
        )


def prepared(data, model, **fields):
    request, checkpoints = build_request(model, fields)
    return Computation(request, Sources(as_table(data, Settings()), Settings(), checkpoints.__getitem__))


@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-9), ("float32", 1e-4)])
def test_every_cell_matches_a_torch_loop(loss, hidden, dtype, rtol):
    data, module = case(loss, hidden)
    land = lossmap.compute(data, lossmap.from_torch(module), loss=loss, grid=GRID, dtype=dtype)
    np.testing.assert_allclose(land.loss, torch_loop(land, module, lambda m: torch_loss(m, data, loss)), rtol)
    own = torch_loss(module, data, loss).item()
    assert land.loss[2, 1] == pytest.approx(own, rel=rtol)
    assert land.network.centre.loss == pytest.approx(own, rel=rtol)


@pytest.mark.parametrize("seed", range(8))
def test_shapes_weights_and_splits_drawn_from_a_seed(seed):
    from sklearn.model_selection import train_test_split

    generator = np.random.default_rng(seed)
    loss, widths = list(LOSSES)[seed % 3], generator.integers(1, 300, size=seed % 4).tolist()
    data, module = case(loss, HIDDEN[seed % 5], int(generator.integers(8, 1500)), seed, widths)
    data["w"] = generator.integers(3, size=len(data["x"])).astype(float)
    grid = {
        name: generator.normal(size=generator.integers(1, 6)) for name in ["alpha", "beta"][: 2 - seed // 6]
    }
    split = {"test_size": 0.3, "seed": seed}
    land = lossmap.compute(data, lossmap.from_torch(module), loss=loss, grid=grid, weights="w", split=split)

    indices = train_test_split(np.arange(len(data["x"])), test_size=0.3, random_state=seed)
    assert (land.run.rows, land.run.test_rows) == tuple(map(len, indices))
    for prefix, index in zip(("", "test_"), indices, strict=True):
        part = {name: column[index] for name, column in data.items()}

        def accuracy(module, part=part):
            outputs = module(torch.tensor(part["x"])).numpy()
            said = outputs[:, 0] > 0.5 if loss == "log_loss" else outputs.argmax(1)
            return np.average(said == part["y"], weights=part["w"])

        expected = torch_loop(land, module, lambda m, part=part: torch_loss(m, part, loss))
        np.testing.assert_allclose(getattr(land, f"{prefix}loss"), expected, 1e-9)
        if loss == "mse":
            assert land.accuracy is None
        else:
            np.testing.assert_allclose(getattr(land, f"{prefix}accuracy"), torch_loop(land, module, accuracy))


@pytest.mark.parametrize("normalize", ["filter", "layer", "none"])
def test_random_directions_are_normalised(normalize):
    data, module = case(widths=(200,))
    model = lossmap.from_torch(module, directions={"normalize": normalize, "seed": 3})
    found = lossmap.compute(data, model, grid=GRID).network
    for direction in found.directions:
        if normalize == "none":
            assert flat(direction).std() == pytest.approx(1, abs=0.1)
            continue
        axis = 1 if normalize == "filter" else None
        for k in "01":
            norms = [np.linalg.norm(part[f"{k}.weight"], axis=axis) for part in (direction, found.weights)]
            np.testing.assert_allclose(*norms, 1e-12)
            assert not direction[f"{k}.bias"].any()
    assert abs(np.corrcoef(*map(flat, found.directions))[0, 1]) < 0.1


def test_a_seed_gives_the_same_directions_on_any_back_end_and_for_one_axis():
    data, module = case()

    def first(seed, **fields):
        land = lossmap.compute(data, lossmap.from_torch(module), directions={"seed": seed}, **fields)
        return flat(land.network.directions[0])

    np.testing.assert_array_equal(first(1, grid=GRID), first(1, grid={"alpha": [0]}, backend="numpy"))
    assert not np.allclose(first(1, grid=GRID), first(2, grid=GRID))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_saved_directions_given_back_reproduce_the_surface(dtype, tmp_path):
    data, module = case()
    land = lossmap.compute(data, lossmap.from_torch(module), directions="hessian", grid=GRID, dtype=dtype)
    land.save(tmp_path / "land.npz")
    given = {"kind": "given", "checkpoints": lossmap.load(tmp_path / "land.npz").network.directions}
    again = lossmap.compute(data, lossmap.from_torch(module), directions=given, grid=GRID, dtype=dtype)
    np.testing.assert_array_equal(again.loss, land.loss)


def test_the_ends_of_a_line_are_the_checkpoints():
    (data, first), (_, second) = case(), case(seed=1)
    losses = [torch_loss(module, data).item() for module in (first, second)]
    for listed in ([first.state_dict(), lossmap.from_torch(second)], [second.state_dict()]):
        directions = {"kind": "checkpoints", "checkpoints": listed}
        land = lossmap.compute(data, lossmap.from_torch(first), directions=directions)
        alpha = land.axes["alpha"].tolist()
        assert (alpha[0], alpha[-1]) == pytest.approx((-0.25, 1.25))
        ends = [np.abs(land.axes["alpha"] - end).argmin() for end in (0, 1)]
        np.testing.assert_allclose(land.loss[ends], losses, 1e-9)
        assert land.network.points[-1].params == pytest.approx({"alpha": 1})


def test_the_plane_through_three_checkpoints_is_orthonormal_and_the_default_grid_covers_them():
    data, modules = case()[0], [case(seed=seed)[1] for seed in range(3)]
    model = lossmap.from_torch(modules[0], checkpoint=None)
    directions = {"kind": "checkpoints", "checkpoints": [module.state_dict() for module in modules]}
    land = lossmap.compute(data, model, directions=directions)
    basis = np.array([flat(direction) for direction in land.network.directions])
    np.testing.assert_allclose(basis @ basis.T, np.eye(2), atol=1e-14)
    for module, point in zip(modules, land.network.points, strict=True):
        assert point.distance < 1e-13
        assert point.loss == pytest.approx(torch_loss(module, data).item(), rel=1e-9)
        assert all(land.axes[name][0] < value < land.axes[name][-1] for name, value in point.params.items())
        grid = {name: [value] for name, value in point.params.items()}
        cell = lossmap.compute(data, model, directions=directions, grid=grid)
        assert cell.loss.item() == pytest.approx(point.loss, rel=1e-9)
    assert all(0 in values for values in land.axes.values())


@pytest.mark.parametrize("skew", [1, 1e-6])
def test_projection_on_skewed_directions(skew):
    data, module = case()
    centre = weights_of(module)
    first, other, normal = np.linalg.qr(np.random.default_rng(0).normal(size=(len(centre), 3)))[0].T
    second = 5 * (first + skew * other)
    off_plane = at(module, centre + 2 * first + 3 * second + 0.25 * normal)
    given = {"kind": "given", "checkpoints": [at(module, vector).state_dict() for vector in (first, second)]}
    model = lossmap.from_torch(module, directions=given, project=[off_plane.state_dict()])
    (point,) = lossmap.compute(data, model, grid=GRID).network.points
    assert point.params == pytest.approx({"alpha": 2, "beta": 3}, rel=1e-9 if skew == 1 else 1e-5)
    assert point.distance == pytest.approx(0.25)
    assert point.loss == pytest.approx(torch_loss(off_plane, data).item(), rel=1e-9)


@pytest.mark.parametrize("widths", [(5,), (400, 300)])
def test_pca_matches_scikit_learn(widths):
    from sklearn.decomposition import PCA

    data, module = case(widths=widths, rows=5)
    walk = np.random.default_rng(0).normal(0, 0.01, (6, len(weights_of(module)))).cumsum(0) + weights_of(
        module
    )
    directions = {"kind": "pca", "checkpoints": [at(module, point).state_dict() for point in walk]}
    found = lossmap.compute(
        data, lossmap.from_torch(module, checkpoint=None), directions=directions, grid=GRID
    ).network
    expected, basis = PCA(2, svd_solver="full").fit(walk), np.array([flat(d) for d in found.directions])
    np.testing.assert_allclose(found.explained_variance, expected.explained_variance_ratio_, 1e-9)
    np.testing.assert_allclose(abs(basis @ expected.components_.T), np.eye(2), atol=1e-9)
    places = [list(point.params.values()) for point in found.points]
    np.testing.assert_allclose(places, (walk - walk[-1]) @ basis.T, atol=1e-9)


@pytest.mark.parametrize("hidden", HIDDEN)
@pytest.mark.parametrize("loss", LOSSES)
def test_eigenpairs_match_a_dense_hessian(loss, hidden):
    data, module = case(loss, hidden, widths=(8, 4))
    data["w"] = np.linspace(0.5, 2, 60)
    names, shapes = zip(*((name, p.shape) for name, p in module.named_parameters()), strict=True)

    def loss_at(vector):
        parts = [p.reshape(s) for p, s in zip(vector.split([s.numel() for s in shapes]), shapes, strict=True)]
        tensors = dict(zip(names, parts, strict=True))
        return torch_loss(lambda x: torch.func.functional_call(module, tensors, x), data, loss)

    hessian = torch.autograd.functional.hessian(loss_at, torch.tensor(weights_of(module))).numpy()
    expected = np.linalg.eigvalsh(hessian)[:-3:-1]
    for dtype, rtol in (("float32", 1e-4), ("float64", 1e-9)):
        model = lossmap.from_torch(module, directions="hessian")
        land = lossmap.compute(data, model, loss=loss, weights="w", grid=GRID, dtype=dtype)
        np.testing.assert_allclose(land.network.eigenvalues, expected, rtol)
        assert "not_converged" not in [note.code for note in land.notes]
    for value, direction in zip(expected, map(flat, land.network.directions), strict=True):
        np.testing.assert_allclose(hessian @ direction, value * direction, atol=1e-7 * value)


def test_a_repeated_eigenvalue_is_found_twice():
    generator = np.random.default_rng(0)
    data = {"x": generator.normal(size=(200, 40)), "y": generator.normal(size=(200, 3))}
    land = lossmap.compute(data, lossmap.from_torch(nn.Linear(40, 3)), directions="hessian", grid=GRID)
    design = np.column_stack([data["x"], np.ones(200)])
    top = np.linalg.eigvalsh(2 * design.T @ design / 600)[-1]
    np.testing.assert_allclose(land.network.eigenvalues, [top, top], 1e-9)


@pytest.mark.parametrize(
    ("name", "build", "options"),
    [
        ("gd", torch.optim.SGD, {}),
        ("momentum", torch.optim.SGD, {"momentum": 0.9}),
        ("nesterov", torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        ("adagrad", torch.optim.Adagrad, {}),
        ("rmsprop", torch.optim.RMSprop, {}),
        ("adam", torch.optim.Adam, {}),
    ],
)
@pytest.mark.parametrize(("loss", "hidden"), list(zip(LOSSES, [nn.GELU, nn.ReLU, nn.Sigmoid], strict=True)))
def test_training_follows_torch(name, build, options, loss, hidden):
    data, module = case(loss, hidden, rows=9000 if name == "gd" else 60)
    model = lossmap.from_torch(module, train={"optimizer": name, "learning_rate": 0.02, "epochs": 12})
    land = lossmap.compute(data, model, loss=loss, grid=GRID)

    optimizer, losses, path = build(module.parameters(), lr=0.02, **options), [], []
    for _ in range(13):
        optimizer.zero_grad()
        path.append(weights_of(module))
        (value := torch_loss(module, data, loss)).backward()
        losses.append(value.item())
        optimizer.step()
    found, basis = land.network, np.array([flat(direction) for direction in land.network.directions])
    np.testing.assert_allclose(found.training.loss, losses, 1e-9)
    np.testing.assert_allclose(flat(found.weights), path[-1], atol=1e-9)
    places, squares, _, _ = np.linalg.lstsq(basis.T, (path - path[-1]).T)
    np.testing.assert_allclose(land.descent[0].path, places.T, atol=1e-9)
    np.testing.assert_allclose(found.training.distance, squares**0.5, atol=1e-9)


def test_cells_do_not_depend_on_tiles_threads_or_being_sent_to_a_worker():
    class Distant(Execution):
        workers = 1000

        def map(self, task, numbers, deliver):
            assert len(task.tiling) > 20
            for number in reversed(list(numbers)):
                deliver(number, *pickle.loads(pickle.dumps(task))(number))

    data, module = case(rows=9000, widths=(40, 30))
    model = lossmap.from_torch(module, train={"optimizer": "adam", "epochs": 2}, directions="pca")
    fields = {
        "grid": {"alpha": (-1, 1, 5), "beta": (-1, 1, 7)},
        "dtype": "float32",
        "split": {"test_size": 0.05},
    }
    here = lossmap.compute(data, model, **fields)
    with one_thread():
        there = prepared(data, model, **fields).run(Distant())
    assert here.surfaces().keys() == {"loss", "test_loss", "accuracy", "test_accuracy"}
    for name, surface in here.surfaces().items():
        np.testing.assert_array_equal(there.surfaces()[name], surface)


def test_progress_adds_up_to_the_estimate_and_every_stage_can_be_cancelled():
    class Watched(Execution):
        def __init__(self, stop_at):
            self.stop, self.stop_at, self.done = threading.Event(), stop_at, []

        def advance(self, seconds):
            self.done.append(seconds)
            if len(self.done) == self.stop_at:
                self.stop.set()

    data, module = case()
    model = lossmap.from_torch(module, train={"epochs": 3, "batch_size": 16}, directions="hessian")
    computation = prepared(data, model, grid={"alpha": (-1, 1, 99), "beta": (-1, 1, 99)})
    computation.run(whole := Watched(None))
    assert sum(whole.done) == pytest.approx(computation.estimate.seconds)
    for stop_at in (1, 14, len(whole.done) - 4):
        stopped = Watched(stop_at)
        with cancellable(stopped.stop), pytest.raises(lossmap.CancelledError):
            computation.run(stopped)
        assert len(stopped.done) <= stop_at + stopped.workers


def test_predictions_are_the_modules_outputs():
    data, module = case()
    module.append(nn.Softmax(dim=1))
    land = lossmap.compute(data, lossmap.from_torch(module), grid=GRID)
    moved = at(module, weights_of(module) + [0.5, -2] @ np.array([flat(d) for d in land.network.directions]))
    expected = moved(torch.tensor(data["x"])).detach().numpy()
    np.testing.assert_allclose(land.predict({"x": data["x"]}, {"alpha": 0.5, "beta": -2}), expected, 1e-12)

    request, checkpoints = build_request(lossmap.from_torch(module), {})
    sources = Sources(as_table(data, Settings()), Settings(), checkpoints.__getitem__)
    found = predict(PredictionRequest(model=request.model, params={"alpha": 0.5, "beta": -2}), sources)
    np.testing.assert_allclose(found, expected, 1e-12)
    own = module(torch.tensor(data["x"])).detach().numpy()
    np.testing.assert_allclose(predict(PredictionRequest(model=request.model), sources), own, 1e-12)
