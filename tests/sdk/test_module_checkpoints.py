"""Lines and planes through a PyTorch module's checkpoints, and what becomes of BatchNorm on them."""

import copy
from argparse import Namespace

import numpy as np
import pytest

import lossmap

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn = torch.nn

from torch.utils.data import DataLoader, TensorDataset  # noqa: E402

from tests.modules import (  # noqa: E402
    CASES,
    CENTRE,
    GRID,
    assert_cells,
    doubled,
    moved,
    own_loss,
    plain_loop,
    residual,
    transformer,
)

LINE = {"alpha": (0, 1, 5)}


def between(*checkpoints):
    return {"kind": "checkpoints", "checkpoints": list(checkpoints)}


@pytest.mark.parametrize("case", CASES)
def test_a_line_ends_at_its_checkpoints_own_losses(case):
    (first, data, criterion), second = CASES[case](), CASES[case](1)[0]
    land = lossmap.compute(
        data, first, loss=criterion, directions=between(second), grid=LINE, dtype="float64"
    )
    ends = [doubled(each).state_dict() for each in (first, second)]
    expected = []
    for alpha in land.axes["alpha"]:
        module = doubled(first)
        module.load_state_dict(
            {n: w if n == "mask" else w + alpha * (ends[1][n] - w) for n, w in ends[0].items()}
        )
        expected.append(own_loss(module, data, criterion).item())
    np.testing.assert_allclose(land.loss, expected, 1e-9)
    assert land.network.points[0].loss == pytest.approx(expected[-1], 1e-9)
    rise = np.max(expected - np.linspace(expected[0], expected[-1], 5))
    assert land.network.barrier == pytest.approx(rise, abs=1e-9)


def test_variances_stay_positive_beyond_the_ends():
    (first, data, _), second = residual(), residual(1)[0]
    land = lossmap.compute(data, first, directions=between(second), grid={"alpha": (-8, 8, 3)})
    far = moved(first, land, 8)
    for name, variance in far.named_buffers():
        if name.endswith("running_var"):
            variance.clamp_(min=torch.minimum(first.get_buffer(name), second.get_buffer(name)))
    assert min(moved(first, land, 8).norm.running_var) < 0
    assert land.loss[2] == pytest.approx(own_loss(far, data, nn.CrossEntropyLoss()).item(), 1e-4)
    np.testing.assert_allclose(land.predict(data[0], {"alpha": 8}), far(data[0].double()).detach(), 1e-3)
    again = {"kind": "given", "checkpoints": land.network.directions}
    repeated = lossmap.compute(data, first, directions=again, batch_norm="interpolated", grid=land.axes)
    np.testing.assert_allclose(repeated.loss, land.loss, 1e-5)


def test_frozen_and_recomputed_statistics():
    (first, data, criterion), second = residual(), residual(1)[0]
    loader, test = DataLoader(TensorDataset(*data), 8), residual(rows=5)[1]
    fields = {"directions": between(second), "grid": LINE, "dtype": "float64", "test_data": test}
    frozen = lossmap.compute(loader, first, batch_norm="frozen", **fields)
    assert "norm.running_var" not in frozen.network.directions[0]
    assert_cells(frozen, first, data, criterion)

    def recomputed(module, rows):
        module.drop = nn.Identity()
        torch.optim.swa_utils.update_bn([images.double() for images, _ in loader], module)
        return own_loss(module, rows, criterion)

    land = lossmap.compute(loader, lossmap.from_torch(first, batch_norm="recomputed"), **fields)
    np.testing.assert_allclose(land.loss, plain_loop(land, first, lambda each: recomputed(each, data)), 1e-9)
    np.testing.assert_allclose(
        land.test_loss, plain_loop(land, first, lambda each: recomputed(each, test)), 1e-9
    )
    with pytest.raises(lossmap.InputError, match="needs the training rows"):
        land.predict(data)


def test_a_plane_has_each_of_three_checkpoints_own_loss():
    modules, (_, data, criterion) = [residual(seed)[0] for seed in range(3)], residual()
    fields = {"directions": between(*modules), "dtype": "float64"}
    for point, module in zip(
        lossmap.compute(data, modules[0], grid=GRID, **fields).network.points, modules, strict=True
    ):
        fixed, grid = {"alpha": point.params["alpha"]}, {"beta": [point.params["beta"]]}
        cell = lossmap.compute(data, modules[0], fixed=fixed, grid=grid, **fields).loss[0]
        assert [cell, point.loss] == pytest.approx(
            [own_loss(doubled(module), data, criterion).item()] * 2, 1e-9
        )


def test_a_recorded_run_feeds_pca():
    module, data, criterion = residual()
    optimizer, states = torch.optim.Adam(module.parameters(), 0.05), []
    for _ in range(5):
        optimizer.zero_grad()
        criterion(module(data[0]), data[1]).backward()
        optimizer.step()
        states.append(copy.deepcopy(module.state_dict()))
    land = lossmap.compute(data, module, directions={"kind": "pca", "checkpoints": states}, grid=GRID)
    path = np.array(
        [np.concatenate([state[name].ravel() for name, _ in module.named_parameters()]) for state in states]
    )
    _, spreads, components = np.linalg.svd(path - path.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(land.network.explained_variance, spreads[:2] ** 2 / sum(spreads**2), 1e-4)
    places = [list(point.params.values()) for point in land.network.points]
    np.testing.assert_allclose(np.abs(places), np.abs((path - path[-1]) @ components[:2].T), atol=1e-4)
    assert_cells(land, module, data, criterion)
    module.load_state_dict(states[0])
    assert land.network.points[0].loss == pytest.approx(
        own_loss(doubled(module), data, criterion).item(), 1e-5
    )


def test_every_form_of_checkpoint_under_its_own_name(tmp_path):
    from safetensors.torch import save_model

    (first, data, _), others = transformer(), [transformer(seed)[0] for seed in range(1, 6)]
    save_model(others[0], tmp_path / "tied.safetensors")  # It keeps one of two tied names.
    torch.save(others[1].state_dict(), tmp_path / "state.pt")
    wrapped = {f"module.{name}": tensor for name, tensor in others[2].state_dict().items()}
    torch.save({"model": wrapped, "epoch": 3}, tmp_path / "run.pth")
    files = [tmp_path / "tied.safetensors", str(tmp_path / "state.pt"), tmp_path / "run.pth"]
    named = {"module": others[3], "converted": lossmap.from_torch(others[4])}
    model = lossmap.from_torch(first, project=named)
    nn.init.zeros_(first.places)  # The model is a snapshot.
    land = lossmap.compute(data, model, directions={"kind": "pca", "checkpoints": files}, grid=CENTRE)
    assert [point.label for point in land.network.points] == ["tied", "state", "run", *named]
    found = [each.loss for each in (land.network.centre, *land.network.points)]
    np.testing.assert_allclose(
        found, [own_loss(doubled(each), data, None).item() for each in (transformer()[0], *others)], 1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("places"), "lacks places"),
        (lambda state: state.update(stray=torch.ones(2)), "has stray"),
        (lambda state: state.update(places=torch.ones(2)), r"'places' has the shape \(2,\)"),
        (
            lambda state: state.update({"head.weight": torch.ones(7, 4)}),
            "ties 'embedding.weight' to 'head.weight'",
        ),
        (lambda state: state.update(places=state["places"].to_sparse()), "'places' is not a tensor of real"),
        (lambda state: state.update(mask=torch.zeros(5, 5)), "'mask' differs from the module's"),
    ],
)
def test_a_checkpoint_of_another_module_is_refused(change, message):
    module, data, _ = transformer()
    change(state := transformer(1)[0].state_dict())
    with pytest.raises(lossmap.InputError, match=rf"directions.checkpoints\[0\]: .*{message}"):
        lossmap.compute(data, module, directions=between(state))


@pytest.mark.parametrize(
    ("key", "prefix"), [("net", ""), ("state_dict", "model."), ("module", "module._orig_mod.")]
)
def test_the_weights_are_found_in_what_a_training_script_saves(key, prefix, tmp_path):
    (module, data, criterion), trained = residual(), residual(1)[0]
    optimizer = torch.optim.Adam(trained.parameters())
    criterion(trained(data[0]), data[1]).backward()
    optimizer.step()
    state = {prefix + name: tensor for name, tensor in trained.state_dict().items()}
    saved = {key: state, "optimizer": optimizer.state_dict(), "random": torch.get_rng_state(), "epoch": 3}
    torch.save(saved | {"args": Namespace(rate=0.1)}, tmp_path / "last.pth")
    model = lossmap.from_torch(module, checkpoint=tmp_path / "last.pth", project=[saved])
    found, expected = (
        lossmap.compute(data, model, grid=CENTRE).network,
        own_loss(doubled(trained), data, criterion),
    )
    assert [found.centre.loss, found.points[0].loss] == pytest.approx([expected.item()] * 2, 1e-5)


def test_an_average_of_weights_is_a_checkpoint():
    (module, data, criterion), other = residual(), residual(1)[0]
    model = lossmap.from_torch(module, checkpoint=torch.optim.swa_utils.AveragedModel(other))
    found = lossmap.compute(data, model, grid=CENTRE).network.centre.loss
    assert found == pytest.approx(own_loss(doubled(other), data, criterion).item(), 1e-5)


def test_one_of_two_sets_of_weights_is_not_picked_by_chance():
    module, data, _ = residual()
    saved = {"student": module.state_dict(), "teacher": residual(1)[0].state_dict()}
    with pytest.raises(lossmap.InputError, match="several sets of weights, under 'student', 'teacher'"):
        lossmap.compute(data, lossmap.from_torch(module, checkpoint=saved))


def test_a_pickled_module_is_not_loaded(tmp_path):
    module, data, _ = residual()
    torch.save(module, tmp_path / "whole.pt")
    with pytest.raises(lossmap.InputError, match="holds more than tensors"):
        lossmap.compute(data, module, directions=between(tmp_path / "whole.pt"))
