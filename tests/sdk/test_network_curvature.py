"""The spectrum and the barrier of dense networks whose Hessians are known. None of it needs PyTorch."""

import numpy as np
import pytest

import lossmap
from lossmap_kernels.claims import granted_by

CENTRE = {"alpha": [0]}


def regression(seed, inputs, outputs):
    """Under mse the Hessian is 2·XᵀX/(rows × outputs), once for each output."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(2 * inputs + 3, inputs)) * random.uniform(0.2, 3, inputs)
    layers, weights = [{"units": outputs, "bias": False}], {"0.weight": random.normal(size=(outputs, inputs))}
    values = np.repeat(np.linalg.eigvalsh(2 * x.T @ x / len(x) / outputs), outputs)[::-1]
    data = {"x": x, "y": random.normal(size=(len(x), outputs))}
    return data, {"kind": "network", "layers": layers, "checkpoint": weights}, values


@pytest.mark.parametrize("seed", range(12))
def test_seeded_spectra_with_repeated_eigenvalues(seed):
    random = np.random.default_rng(seed)
    data, model, values = regression(seed, int(random.choice([1, 2, 7, 60])), int(random.integers(1, 4)))
    top, dtype = int(random.integers(0, 8)), ["float32", "float64"][seed % 2]
    land = lossmap.compute(data, model, curvature={"top": top, "trace": True}, grid=CENTRE, dtype=dtype)
    found, tolerance = land.network.curvature, 1e-4 if dtype == "float32" else 1e-8
    np.testing.assert_allclose(found.eigenvalues, values[:top], tolerance)
    assert found.lowest == pytest.approx(values[-1], rel=tolerance, abs=0.01 * tolerance * values[0])
    assert abs(found.trace - values.sum()) <= 4 * found.trace_stderr + tolerance * values.sum()
    assert found.density is None and not land.notes


@pytest.mark.parametrize("seed", range(12))
def test_seeded_spectra_with_no_room_for_a_basis(seed, monkeypatch):
    """One eigenvalue far above the rest is found again and again, and must be listed once."""
    monkeypatch.setattr("lossmap_kernels.solvers.lanczos._BLOCK_BYTES", 0)
    data, model, _ = regression(seed, [8, 40, 150][seed % 3], 1)
    data["x"][:, 0] *= 1 + seed
    values, dtype = (
        np.linalg.eigvalsh(2 * data["x"].T @ data["x"] / len(data["x"]))[::-1],
        ["float32", "float64"][seed % 2],
    )
    land = lossmap.compute(data, model, curvature={"trace": True}, grid=CENTRE, dtype=dtype)
    found, tolerance = land.network.curvature, 1e-4 if dtype == "float32" else 1e-8
    np.testing.assert_allclose(found.eigenvalues, values[:5], tolerance)
    assert found.lowest == pytest.approx(values[-1], rel=tolerance, abs=0.01 * tolerance * values[0])
    assert abs(found.trace - values.sum()) <= 4 * found.trace_stderr + tolerance * values.sum()
    assert [note.code for note in land.notes] == ["distinct_eigenvalues"]


@pytest.mark.parametrize("has_room", [True, False])
def test_a_close_neighbour_is_not_taken_for_either_end(has_room, monkeypatch):
    monkeypatch.setattr("lossmap_kernels.solvers.lanczos._BLOCK_BYTES", has_room << 20)
    values = np.concatenate([[5, 4.995], np.linspace(1.5, 2, 20), [1.001, 1]])
    data = {"x": np.diag(np.sqrt(values * len(values) / 2)), "y": np.zeros(len(values))}
    layers, weights = [{"units": 1, "bias": False}], {"0.weight": np.ones((1, len(values)))}
    model = {"kind": "network", "layers": layers, "checkpoint": weights}

    def spectra(**asked):
        for seed in range(20):
            fields = {"curvature": {**asked, "seed": seed}, "grid": CENTRE, "dtype": "float32"}
            yield lossmap.compute(data, model, **fields).network.curvature

    np.testing.assert_allclose([each.eigenvalues for each in spectra(top=1, lowest=False)], 5, 2e-5)
    # Once in a hundred, a single start is too nearly orthogonal to an eigenvector to show it.
    assert sum(abs(each.lowest - 1) > 2e-5 for each in spectra(top=0)) <= 1


def test_a_server_is_asked_for_the_memory_of_the_sharpest_directions():
    (data, model, values), claims = regression(0, 60, 3), []
    with granted_by(lambda size, field, remedy: claims.append((field, size))):
        lossmap.compute(data, model, directions="hessian", grid={"alpha": [0], "beta": [0]})
    assert dict(claims)["directions"] >= 12 * values.nbytes


def test_the_traces_error_is_as_large_as_it_says():
    data, model, values = regression(0, 60, 3)
    asked = [{"top": 2, "lowest": False, "trace": True, "probes": 30, "seed": seed} for seed in range(30)]
    found = [lossmap.compute(data, model, curvature=each, grid=CENTRE).network.curvature for each in asked]
    scores = [(each.trace - values.sum()) / each.trace_stderr for each in found]
    assert abs(np.mean(scores)) < 0.6 and 0.6 < np.std(scores) < 1.5


@pytest.mark.parametrize("inputs", [1, 3, 100])
def test_the_density_has_the_spectrums_distribution(inputs):
    data, model, values = regression(1, inputs, 2)
    curvature = {"top": 0, "lowest": False, "density": True, "density_probes": 64}
    density = lossmap.compute(data, model, curvature=curvature, grid=CENTRE).network.curvature.density
    assert density.weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(density.eigenvalues[[0, -1]], values[[-1, 0]], 0.02)
    for edge in np.linspace(0, 0.99 * values[0], 9):
        assert density.weights[density.eigenvalues < edge].sum() == pytest.approx(
            np.mean(values < edge), abs=0.05
        )


def test_the_barrier_between_two_equal_fits():
    """a·b·x fits y = x at (1, 1) and at (−1, −1). Midway it predicts zero."""
    layers = [{"units": 1, "bias": False}] * 2
    first, second = ({"0.weight": [[sign]], "1.weight": [[sign]]} for sign in (1.0, -1.0))
    model = {"kind": "network", "layers": layers}
    directions = {"kind": "checkpoints", "checkpoints": {"plus": first, "minus": second}}
    fields = {"directions": directions, "test_data": {"x": [3], "y": [3]}}
    land = lossmap.compute({"x": [1, 2], "y": [1, 2]}, model, **fields)
    assert (land.network.barrier, land.network.test_barrier) == pytest.approx((2.5, 9))
    assert [point.label for point in land.network.points] == ["plus", "minus"]
    ends_alone = lossmap.compute({"x": [1, 2], "y": [1, 2]}, model, grid={"alpha": [0, 1]}, **fields)
    assert ends_alone.network.barrier is None


def test_only_a_network_has_a_curvature():
    with pytest.raises(lossmap.InputError, match="are for networks"):
        lossmap.compute({"x": [1, 2], "y": [1, 2]}, "a*x", curvature=True)
