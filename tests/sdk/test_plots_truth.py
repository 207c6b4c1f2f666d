"""What both matplotlib and the browser are given to draw is true: paths, regions, scales and names."""

import json

import numpy as np
import pytest

import lossmap
from lossmap.charts.content import explorer_json
from lossmap.charts.levels import steps_scale
from lossmap.charts.regions import region_marks
from lossmap.charts.strokes import stroke
from lossmap.charts.tracks import OPTIMIZER_COLOURS, Track, tracks
from lossmap.charts.views import View, cell_params, lowest_view
from tests.sdk.test_plots import DECAY, MODEL, PLANE, T, drawn, legend_of, profile

pytestmark = pytest.mark.filterwarnings("error")

NOISE = np.random.default_rng(3).normal(size=60)
BOX = View(profile(), ["a", "b"], [np.array([1.0, 5]), np.array([0.1, 4])], np.zeros((2, 2)))


def track_of(points=None, loss=None, status="max_steps"):
    count = len(points if loss is None else loss)
    a, b = np.ones((2, count)) if points is None else np.transpose(points).astype(float)
    loss = np.ones(count) if loss is None else np.array(loss, float)
    return Track("gd", "", {"a": a, "b": b}, np.arange(count), loss, status=status)


def test_a_step_across_zero_is_drawn_to_the_edge_of_a_log_axis():
    cut = stroke(track_of([(4, 1.1), (2, -0.9), (3, 1.1), (3, 1e300), (np.nan, np.nan)]), BOX)
    expected = [(4, 1.1), (3, 0.1), (np.nan, np.nan), (2.5, 0.1), (3, 1.1), (3, 4), (np.nan, np.nan)]
    np.testing.assert_allclose(np.transpose(cut.places), expected)
    assert (cut.is_step.nonzero()[0].tolist(), cut.has_start, cut.has_end) == ([0, 4], True, False)


@pytest.mark.parametrize("seed", range(10))
def test_a_trail_is_as_long_as_the_part_of_its_path_that_is_inside(seed):
    points = np.random.default_rng(seed).normal([3, 2], 3, (12, 2))
    shares = (np.arange(4000)[:, None, None] + 0.5) / 4000
    along = points[:-1] + shares * np.diff(points, axis=0)
    inside = np.all((along >= [1, 0.1]) & (along <= [5, 4]), axis=-1).mean(axis=0)
    length = np.nansum(np.hypot(*np.diff(stroke(track_of(points), BOX).places)))
    assert length == pytest.approx(inside @ np.hypot(*np.diff(points.T)), abs=0.02)


@pytest.mark.parametrize("kind", ["contour", "surface"])
def test_a_figure_shows_the_step_that_leaves_a_log_axis(kind):
    run = {"optimizer": "adam", "learning_rate": 3, "steps": 1, "start": {"a": 2, "b": 2.5}}
    land = lossmap.compute(DECAY, MODEL, grid=PLANE, profile=["c"], descent=[run])
    (a, b), (next_a, next_b) = land.descent[0].path
    line = next(line for line in drawn(land, kind).lines if line.get_gid() == "path")
    x, y = np.array(line.get_data() if kind == "contour" else line.get_data_3d())[:2, 1]
    assert next_b < 0 and y == 0.1
    assert x == pytest.approx(a + (next_a - a) * (b - 0.1) / (b - next_b))


@pytest.mark.parametrize("status", ["max_steps", "diverged"])
@pytest.mark.parametrize(("best", "start"), [(0.054, 0.564), (-3, 2), (1e-30, 1), (0.05, 1e40)])
def test_a_blow_up_leaves_the_start_and_the_optimum_in_their_places(best, start, status):
    runs = [track_of(loss=[start, 1e34 * start, 1e250, np.inf], status=status), track_of(loss=[start] * 2)]
    height = steps_scale(best, runs)
    assert height.low == best and start <= height.high <= 200 * max(start, -best)
    assert np.diff(height.shares([best, start]))[0] > 0.3


def test_a_loss_of_zero_is_not_drawn_where_a_run_ends():
    run = {"learning_rate": 0.25, "steps": 9, "start": {"a": 1}}
    land = lossmap.compute(objective="a^2", grid={"a": (-1, 1, 3)}, descent=[run])
    steps = json.loads(explorer_json(land, None))["steps"]
    assert (steps["marks"][-1]["places"], steps["caption"]) == ([], "Lowest cell, 0, is below the axis")
    assert [line.get_linestyle() for line in drawn(land, "steps").lines] == ["-"]


def valley(x, model, predict, truth, scatter, **options):
    y = predict(*truth, x) + scatter * NOISE
    land = lossmap.compute({"x": x, "y": y}, model, polish=True, descent=[], **options)
    return land, lambda a, b: np.mean((predict(a[:, None], b[:, None], x) - y) ** 2, axis=1)


LINE, FALL = ("a + b*x", lambda a, b, x: a + b * x), ("a*exp(-b*x)", lambda a, b, x: a * np.exp(-b * x))
TWINS = "a^2*exp(-b*x)", lambda a, b, x: a**2 * np.exp(-b * x)


@pytest.mark.parametrize(
    ("start", "model", "grid", "pieces"),
    [
        (5, LINE, None, 1),
        (2000, LINE, None, 1),
        (50, LINE, {"a": {"num": 601}, "b": {"num": 601}}, 1),
        (50, LINE, {"a": (90, -90, 21), "b": (-1, 2, 21)}, 1),
        (3, FALL, {"a": (0.1, 30, 61, "log"), "b": (0.1, 1, 61)}, 1),
        (3, TWINS, {"a": (-3, 3, 101), "b": (0, 1, 101)}, 2),
    ],
)
def test_a_thin_region_is_one_closed_line_at_its_level(start, model, grid, pieces):
    land, loss_at = valley(np.linspace(start, start + 1, 60), *model, (2, 0.5), 0.02, grid=grid)
    *marks, _key = region_marks(lowest_view(land, ["a", "b"]))
    edges = [mark.places for mark in marks if mark.shape == "region"]
    for (a, b), level in zip(edges, land.confidence, strict=True):
        lines = np.split(np.c_[a, b], np.flatnonzero(np.isnan(a)))
        assert len(lines) == pieces and lines[0][0].tolist() == lines[0][-1].tolist()
        rises = loss_at(a[~np.isnan(a)], b[~np.isnan(a)]) - land.optimum.loss
        np.testing.assert_allclose(rises, level.loss - land.optimum.loss, rtol=0.1)


def test_a_region_that_the_cells_cannot_tell_is_not_guessed():
    grid = {"a": (0.1, 9, 6), "b": (-1, 3, 6)}
    land, _ = valley(np.linspace(3, 4, 60), *FALL, (2, 0.5), 0.02, grid=grid)
    ax = drawn(land)
    assert "Confidence regions too thin for these cells" in legend_of(ax)
    assert not [line for line in ax.lines if line.get_gid() == "region"]


def test_labels_stay_on_the_edges_that_a_zoom_cuts():
    x = np.linspace(-1, 2, 60)
    best = np.polyfit(x, 2 + 0.5 * x + NOISE, 1)
    grid = {"a": (best[1] - 0.6, best[1] + 0.6, 41), "b": (best[0] - 0.15, best[0] + 0.15, 41)}
    land, loss_at = valley(x, *LINE, (2, 0.5), 1, grid=grid)
    labels = {text.get_text(): text.get_position() for text in drawn(land).texts}
    for label, level in zip(["68.27%", "95.45%"], land.confidence, strict=False):
        assert loss_at(*np.array([labels[label]]).T) == pytest.approx(level.loss, rel=1e-3)


def side_valley(w, **options):
    x = np.linspace(0, 10, 50)
    run = {"optimizer": "adam", "learning_rate": 0.1, "steps": 150, "start": {"w": 2.3, "a": 0.8}}
    fields = {"grid": {"w": w, "a": (-1, 1, 21)}, "descent": [run], "intervals": True} | options
    return lossmap.compute({"x": x, "y": np.sin(2 * x) + NOISE[:50] / 9}, "a*sin(w*x)", **fields)


@pytest.mark.parametrize(
    ("w", "name", "heading"),
    [((2.3, 2.9, 21), "Local minimum", "Local"), ((2.1, 2.2, 9), "Best in range", "In range")],
)
def test_a_point_with_runs_far_below_it_is_no_optimum(w, name, heading):
    land = side_valley(w)
    assert land.descent[0].loss[-1] < land.optimum.loss / 5
    assert (land.confidence, land.optimum.stderr, land.optimum.intervals) == (None, None, None)
    assert f"\n{heading:<10}loss" in str(land) and "Optimum" not in str(land)
    assert legend_of(drawn(land))[0].startswith(f"{name}: w = ")
    assert legend_of(drawn(land, "steps"))[-1].startswith(name)
    chart = json.loads(explorer_json(land, land._data))
    assert chart["fit"]["best"][-1]["label"].startswith(name) and chart["values"]["title"] == name


def test_bounds_rule_a_lower_valley_out():
    land = side_valley((2.3, 2.9, 21), bounds={"w": [2.25, None]})
    assert land.confidence and land.optimum.intervals and "\nOptimum" in str(land)


def test_an_optimiser_has_its_colour_whichever_others_run():
    runs = [{"optimizer": name, "steps": 1} for name in ("adam", "gd", "adam")]
    first, second, third = tracks(lossmap.compute(DECAY, "a + b*t", grid=PLANE, descent=runs))
    assert (first.colour, second.colour) == (OPTIMIZER_COLOURS["adam"], OPTIMIZER_COLOURS["gd"])
    assert third.colour not in (first.colour, second.colour)


def test_a_figure_holds_a_long_title_and_the_refitted_parameters():
    model = "amplitude_of_the_decay*exp(-rate_of_the_decay*t) + level_of_the_background + 0*drift*t"
    grid = {"amplitude_of_the_decay": (1, 5, 5), "rate_of_the_decay": (0.1, 2, 5)}
    land = lossmap.compute(DECAY, model, grid=grid, profile="rest", fixed={"drift": 0}, descent=[])
    ax = drawn(land)
    assert ax.texts[0].get_text().replace("\n", " ") == f"y ≈ {model}"
    assert (
        f"level_of_the_background = {land.argmin.params['level_of_the_background']:.4g}" in legend_of(ax)[0]
    )
    for artist in (*ax.texts, ax.get_legend()):
        assert all(ax.figure.bbox.contains(*corner) for corner in artist.get_window_extent().corners())


def test_a_thinned_cell_names_the_parameters_that_have_its_loss():
    grid = {"a": (5, 1, 23), "c": (0, 1, 7), "b": (0.1, 4, 19, "log")}
    view = lowest_view(lossmap.compute(DECAY, f"{MODEL} + d*t", grid=grid, profile=["d"]), ["b", "a"], 6)
    a, b, c, d = (cell_params(view)[name][..., None] for name in "abcd")
    np.testing.assert_allclose(
        np.mean((a * np.exp(-b * T) + c + d * T - DECAY["y"]) ** 2, axis=-1), view.cells
    )


EXTREMES = {
    "log10(a)": ((1e-300, 1e300, 7, "log"), "contour steps", (-300, 300)),
    "log10(−a)": ((-1e300, -1e-300, 7, "log"), "surface", (-300, 300)),
    "(a − 1) / 1e−16": ((1, np.nextafter(1, 2), 5), "contour curve", (0, 2.220446)),
    "a / 1e307": ((-8e307, 8e307, 5), "curve surface", (-8, 8)),
    "a / 1e−300": ((0, 3e-300, 4), "basins", (0, 3)),
}


@pytest.mark.parametrize("label", EXTREMES)
def test_an_extreme_range_is_drawn_in_units_that_its_label_gives(label):
    axis, kinds, limits = EXTREMES[label]
    options = {"descent": [{"steps": 2, "learning_rate": 0.1}], "basins": {"steps": 1}}
    land = lossmap.compute(objective="a*(1 + b)", grid={"a": axis, "b": (0, 1, 3)}, **options)
    for kind in kinds.split():
        ax = drawn(land, kind, axes=["a"] if kind == "curve" else None)
        assert kind == "steps" or (ax.get_xlabel(), sorted(ax.get_xlim())) == (label, pytest.approx(limits))
    assert json.loads(explorer_json(land, None))["surfaces"][0]["frame"]["axes"][0]["label"] == label
