"""What the pictures and the account of a network show."""

import json

import numpy as np
import pytest
from matplotlib import pyplot

import lossmap
from lossmap.charts.content import explorer_json
from lossmap.plots import compare, html_text
from tests.sdk.test_plots import drawn, legend_of, subtitle_of

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
DATA = {"x": RANDOM.normal(size=(40, 3)), "y": RANDOM.integers(3, size=40)}
STATES = [{"0.weight": RANDOM.normal(size=(4, 3)), "1.weight": RANDOM.normal(size=(3, 4))} for _ in range(10)]
LAYERS = [{"units": 4, "activation": "tanh", "bias": False}, {"units": 3, "bias": False}]
MODEL = {"kind": "network", "layers": LAYERS, "checkpoint": STATES[-1]}
GRID = {"alpha": (-1, 1, 5), "beta": (-1, 1, 5)}


def line_of(ax, start):
    return next(line for line in ax.lines if line.get_label().startswith(start))


@pytest.mark.parametrize("kind", ["contour", "surface", "train_test", "accuracy"])
def test_the_model_is_marked_on_every_plane(kind):
    land = lossmap.compute(DATA, MODEL, grid=GRID, split={}, directions={"seed": 7, "normalize": "layer"})
    for ax in np.ravel(drawn(land, kind)):
        ring = line_of(ax, "The model")
        assert np.ravel((ring.get_data_3d() if kind == "surface" else ring.get_data())[:2]).tolist() == [0, 0]
    assert subtitle_of(ax).endswith("layer-normalised random directions, seed 7")
    chart = json.loads(explorer_json(land, DATA))
    marks = chart["surfaces"][0]["frame"]["sheets"][0]["marks"]
    assert [mark["loss"] for mark in marks if mark["shape"] == "ring"] == [[land.network.centre.loss]]


def test_the_model_is_not_marked_on_a_line_that_misses_it():
    land = lossmap.compute(DATA, MODEL, fixed={"beta": 0.5})
    assert not any(label.startswith("The model") for label in legend_of(drawn(land)))


def test_a_trajectory_is_joined_in_order():
    land = lossmap.compute(DATA, MODEL, directions={"kind": "pca", "checkpoints": STATES})
    ax, places = drawn(land), [list(point.params.values()) for point in land.network.points]
    path = line_of(ax, "Trajectory, 10 checkpoints")
    assert path.get_xydata().tolist() == places and path.get_linestyle() == "-"
    names = {text.get_text(): list(text.xy) for text in ax.texts}
    assert (names["start"], names["end"]) == (places[0], places[-1])
    assert line_of(drawn(land, "steps"), "Traj").get_ydata().tolist() == [p.loss for p in land.network.points]


def test_an_interpolation_shows_its_barrier_and_its_checkpoints_names():
    flipped = {name: -tensor for name, tensor in STATES[0].items()}  # The same function, with tanh.
    data = {
        "x": DATA["x"],
        "y": (np.tanh(DATA["x"] @ flipped["0.weight"].T) @ flipped["1.weight"].T).argmax(1),
    }
    directions = {"kind": "checkpoints", "checkpoints": {"sgd": STATES[0], "$adam": flipped}}
    land = lossmap.compute(data, {**MODEL, "checkpoint": None}, directions=directions)
    ax = drawn(land)
    assert len(ax.figure.axes) == 1
    assert {"sgd", r"\$adam"} <= {text.get_text() for text in ax.texts}
    alphas, losses = line_of(ax, "Barrier").get_data()
    np.testing.assert_allclose([*alphas, *losses], [0.5, 0.5, land.network.centre.loss, np.log(3)])
    assert f"Barrier   {np.log(3) - land.network.centre.loss:.6g}" in str(land)


@pytest.mark.parametrize("density", [False, True])
def test_the_spectrum(density):
    land = lossmap.compute(DATA, MODEL, curvature={"density": density, "trace": True}, grid={"alpha": [0]})
    ax, spectrum = drawn(land), land.network.curvature
    assert list(line_of(ax, "Largest").get_data()[not density]) == spectrum.eigenvalues.tolist()
    assert f"trace {spectrum.trace:.5g}" in str(land) and "The spectrum plot" in html_text(land)
    if density:
        assert np.trapezoid(*line_of(ax, "Density").get_data()[::-1]) == pytest.approx(1, abs=0.01)
    with pytest.raises(lossmap.InputError, match="Compute it with curvature"):
        drawn(lossmap.compute(DATA, MODEL, grid=GRID), "spectrum")


@pytest.fixture
def compared():
    pyplot.switch_backend("agg")

    def compared(**fields):
        models = {"wide": MODEL, "$sharp": {**MODEL, "checkpoint": {n: 3 * w for n, w in STATES[0].items()}}}
        lands = {name: lossmap.compute(DATA, model, **fields) for name, model in models.items()}
        return list(lands.values()), compare(lands)

    yield compared
    pyplot.close("all")


def test_two_networks_share_a_panel_of_lines_and_one_of_eigenvalues(compared):
    lands, (lines, spectra) = compared(grid={"alpha": (-1, 1, 5)}, split={}, curvature={"top": 3})
    lines.figure.canvas.draw()
    assert legend_of(lines) == ["wide", "wide, test", r"\$sharp", r"\$sharp, test"]
    losses = [surface for land in lands for surface in (land.loss, land.test_loss)]
    np.testing.assert_array_equal([line.get_ydata() for line in lines.lines], losses)
    assert lines.get_ylim()[0] <= np.min(losses) and np.max(losses) <= lines.get_ylim()[1]
    for land, name in zip(lands, ["wide", r"\$sharp"], strict=True):
        line, values = line_of(spectra, name), land.network.curvature.eigenvalues
        assert list(line.get_ydata()) == list(values) and f"{values[0]:.5g}" in line.get_label()


def test_two_planes_share_a_colour_scale(compared):
    lands, panels = compared(grid=GRID)
    first, second = (ax.collections[0].levels for ax in panels)
    np.testing.assert_array_equal(first, second)
    assert first[-1] ** 2 == pytest.approx(np.ptp([land.loss for land in lands]))


def test_what_cannot_be_compared():
    plane, line, cell = (
        lossmap.compute(DATA, MODEL, grid=g) for g in (GRID, {"alpha": [0, 1]}, {"alpha": [0]})
    )
    for lands, message in [
        ([plane, plane], "give a dict"),
        ({"a": plane, "b": lossmap.compute({"x": [1], "y": [1]}, "a*x", grid={"a": [0, 1]})}, "give a dict"),
        ({"a": plane, "b": line}, "axes are alpha, beta, and another's alpha"),
        ({"a": cell}, "nothing to draw"),
    ]:
        with pytest.raises(lossmap.InputError, match=message):
            compare(lands)
