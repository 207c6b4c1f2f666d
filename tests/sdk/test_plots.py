"""The matplotlib pictures: what they show, and what they refuse."""

import io
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageColor

import lossmap
from lossmap.charts.levels import Height, contour_levels, height_scale
from lossmap.charts.tracks import OPTIMIZER_COLOURS
from lossmap.charts.views import lowest_view, sampled_view
from lossmap.plots import KINDS, png_bytes, save_plot, summary_html
from lossmap.plots.kinds import draw

pytestmark = pytest.mark.filterwarnings("error")

T = np.linspace(0, 4, 25)
DECAY = {"t": T, "y": 3 * np.exp(-0.8 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.2, 25)}
MODEL = "a*exp(-b*t) + c"
PLANE = {"a": (1, 5, 31), "b": (0.1, 4, 33, "log")}


def drawn(land, kind=None, data=None, axes=None, **options):
    """The axes of a figure that has been laid out."""
    ax = draw(land, kind, None, data, axes, Figure, **options)
    np.ravel(ax)[0].figure.savefig(io.BytesIO(), format="raw", dpi=40)
    return ax


def subtitle_of(ax):
    lines = next((text.get_text() for text in ax.texts if getattr(text, "xyann", None) == (0, 8)), "")
    return lines.replace("\n", " ")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@cache
def profile():
    return lossmap.compute(DECAY, MODEL, grid=PLANE, profile=["c"], polish=True)


@cache
def classifier():
    random = np.random.default_rng(1)
    u, v = random.normal(size=(2, 80))
    data = {"u": u, "v": v, "y": np.where(u - v + random.logistic(size=80) > 0, "yes", "no")}
    grid = {"a": (-2, 4, 15), "b": (-4, 2, 15)}
    options = {"loss": "log_loss", "split": {}, "basins": {"steps": 100}, "polish": True}
    return lossmap.compute(data, "sigmoid(a*u + b*v)", grid=grid, **options)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "spectrum"])
def test_every_kind_is_drawn_and_says_what_became_of_the_other_parameters(kind):
    panels = np.ravel(drawn(classifier(), kind, axes=["a"] if kind == "curve" else None))
    assert panels[0].has_data()
    subtitles = " ".join(subtitle_of(ax) for ax in panels)
    assert {"curve": "Lowest loss over b", "fit": "80 rows"}.get(kind, "Surface") in subtitles


def test_contours_name_a_slice_or_a_profile_and_keep_log_axes():
    ax = drawn(profile())
    assert subtitle_of(ax) == "Profile: c refitted at every cell"
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert {"95.45%", "99.73%"} <= {text.get_text() for text in ax.texts}
    star = next(line for line in ax.lines if line.get_marker() == "*")
    assert star.get_xydata().tolist() == [[profile().optimum.params[name] for name in "ab"]]
    held = lossmap.compute(DECAY, MODEL, grid=PLANE, fixed={"c": 0.5})
    assert subtitle_of(drawn(held)) == "Slice: c = 0.5 held fixed"


def test_a_diverged_path_moves_no_limit():
    runs = [{"learning_rate": rate, "steps": 400, "start": {"a": 1, "b": 1}} for rate in (0.02, 3)]
    land = lossmap.compute(DECAY, "a + b*t", grid={"a": (0, 4, 21), "b": (-2, 2, 21)}, descent=runs)
    ax = drawn(land)
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 4), (-2, 2))
    assert legend_of(ax)[-1].startswith("gd 2, diverged after")
    assert drawn(land, "steps").get_ylim()[1] < 2 * land.descent[0].loss[0]
    assert drawn(land, "surface").get_xlim() == (0, 4)


def test_cells_without_a_finite_loss_are_blank():
    land = lossmap.compute(DECAY, "sqrt(a) + b*t", grid={"a": (-4, 4, 41), "b": (-2, 2, 41)}, descent=[])
    ax = drawn(land)
    ax.figure.savefig(file := io.BytesIO(), format="png")
    image = Image.open(file).convert("HSV")

    def saturation(a):
        x, y = ax.transData.transform((a, 1))
        return image.getpixel((int(x), image.height - int(y)))[1]

    assert saturation(-2) < 30 < 100 < saturation(2)
    assert "Loss not finite" in legend_of(ax)


@pytest.mark.parametrize("decades", [0.001, 1, 10, 250])
def test_levels_show_the_valley_however_many_decades_the_loss_spans(decades):
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, 101), np.linspace(-1, 1, 101)))
    cells = 10 ** (decades * radius**2 / 2)
    levels = contour_levels(cells)
    assert np.all(np.diff(levels) > 0)
    assert (levels[0], levels[-1]) == (cells.min(), cells.max())
    assert np.sum(levels < 10 ** (decades * 0.3**2 / 2)) >= 4  # Within 0.3 of the centre.
    assert height_scale(cells).log == (decades >= 10)


def test_an_exact_fit_is_drawn_below_every_other_cell():
    assert height_scale(np.array([4.0, 1, 0, 1, 4])) == Height(0, 4, log=False)
    steep = height_scale(np.array([0, 1e-3, 1, 10, 1e3, 1e6]))
    assert steep.log
    assert 0 < steep.low < 1e-4


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_the_minimum_in_its_place(seed):
    random = np.random.default_rng(seed)
    orders = [np.sort, lambda values: np.sort(values)[::-1], lambda values: values]
    axes = {name: orders[random.integers(3)](random.normal(size=random.integers(2, 60))) for name in "abc"}
    loss = random.random([len(values) for values in axes.values()])
    loss[loss > 0.9] = np.nan
    index = np.unravel_index(np.nanargmin(loss), loss.shape)
    params = {name: axes[name][k] for name, k in zip(axes, index, strict=True)}
    argmin = profile().argmin.model_copy(update={"index": index, "params": params})
    fields = {"axes": axes, "scales": dict.fromkeys(axes, "linear"), "loss": loss, "argmin": argmin}
    land = profile().model_copy(update=fields)

    view = lowest_view(land, ["c", "a"], 9)
    i, j = np.unravel_index(np.nanargmin(view.cells), view.cells.shape)
    assert (view.points[0][i], view.points[1][j], view.cells[i, j]) == (params["c"], params["a"], loss[index])
    assert all(len(points) <= 9 and np.all(np.diff(points) > 0) for points in view.points)
    assert [(at[0], at[-1]) for at in view.points] == [(axes[name].min(), axes[name].max()) for name in "ca"]
    through = loss[np.argsort(axes["a"]), index[1]][:, np.argsort(axes["c"])].T
    np.testing.assert_array_equal(sampled_view(land, loss, ["c", "a"], 60).cells, through)


def test_a_sweep_has_its_candidates_beside_it():
    curve, fit = drawn(lossmap.compute(DECAY, "2 + b*t", grid={"b": (-3, 3, 61)}, descent=[]))
    np.testing.assert_allclose(
        curve.lines[0].get_ydata(), [np.mean((2 + b * T - DECAY["y"]) ** 2) for b in np.linspace(-3, 3, 61)]
    )
    assert next(line for line in curve.lines if line.get_marker() == "*").get_xdata() == pytest.approx(
        np.sum((DECAY["y"] - 2) * T) / np.sum(T * T), abs=0.05
    )
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in fit.lines]
    assert slopes[:-1] == pytest.approx(range(-3, 4), abs=1e-9)


def test_the_fit_follows_the_descent_with_its_refitted_parameters():
    run, ax = profile().descent[0], drawn(profile(), "fit", descent=True)
    (a, b), (t, y) = run.path[0], ax.lines[0].get_data()
    np.testing.assert_allclose(y, a * np.exp(-b * t) + np.mean(DECAY["y"] - a * np.exp(-b * T)))
    assert legend_of(ax)[0].startswith("gd step 0")


def test_a_network_shows_its_training_in_epochs():
    layers = [{"units": 4, "activation": "tanh"}, {"units": 1}]
    network = {"kind": "network", "layers": layers, "train": {"optimizer": "adam", "epochs": 12}}
    land = lossmap.compute(DECAY, network | {"directions": "pca"})
    ax = drawn(land)
    assert f"adam, loss {land.descent[0].loss[-1]:.4g} after 12 epochs" in legend_of(ax)
    assert subtitle_of(ax).startswith("Slice through 13 weights")
    assert ax.get_xlabel().endswith("of the variance)")


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        ("0*a + 0*b", {"a": (0, 1, 3), "b": (0, 1, 2)}),
        ("a + b*t", {"a": [2.0], "b": (0, 1, 5)}),
        ("a + b*t", {"a": [2.0], "b": [1.0]}),
        ("a*exp(b*t)", {"a": (5, 1, 9), "b": (-10, -0.01, 9, "log")}),
        ("a*exp(b*t)", {"a": (0, 1, 9), "b": (-100, 100, 41)}),
        ("a + b*t", {"a": (-1, 1, 5), "b": (-1, 1, 5)}),
    ],
    ids=["flat", "one held axis", "one cell", "descending and negative log", "overflow", "exact fit"],
)
def test_awkward_surfaces_are_drawn_without_a_warning(model, grid):
    land = lossmap.compute({"t": T, "y": T}, model, grid=grid)
    assert np.ravel(drawn(land))[0].has_data()
    if min(land.loss.shape) > 1:
        assert np.isfinite(drawn(land, "surface").get_zlim()).all()


def test_names_are_not_read_as_mathematics(tmp_path):
    column, parameter = r"$\nope{$ <b>", r"_cost in $ or \$^"
    land = lossmap.compute(
        {column: T, "y": DECAY["y"]}, f"`{parameter}` * `{column}`", grid={parameter: None}
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save_plot(land, tmp_path / "curve.svg")
    labels = [node.text for node in ElementTree.parse(tmp_path / "curve.svg").iterfind(".//{*}text")]
    assert {column, parameter} <= set(labels)
    assert sum(str(label).startswith(f"{parameter} = ") for label in labels) == 6  # The candidates' legend.
    html = summary_html(land)
    assert "&lt;b&gt;" in html
    assert column not in html


def test_files_take_the_format_of_their_suffix(tmp_path):
    for name, start in {"a.PNG": b"\x89PNG", "a.pdf": b"%PDF", "a.html": b"<!doctype"}.items():
        save_plot(profile(), tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    land = lossmap.compute(DECAY, MODEL, grid=PLANE, fixed={"c": 0.5}, descent=[{"steps": 4}])
    save_plot(land, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "countour"}, "kind: unknown plot 'countour'.*Did you mean 'contour'"),
        ({"kind": "basins"}, "kind: .*Compute one with basins"),
        ({"kind": "train_test"}, "kind: .*split"),
        ({"axes": ["a", "c"]}, "axes: .*a, b"),
        ({"kind": "contour", "axes": ["a"]}, "axes: a contour plot shows 2 axes"),
        ({"kind": "surface", "ax": Figure().subplots()}, "ax: .*projection='3d'"),
        ({"kind": "corner", "ax": Figure().subplots()}, "ax: a corner plot needs 4 axes"),
        ({"kind": "fit", "data": {"y": [1.0]}}, "data: there is no column 't'"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_a_remedy(options, words):
    with pytest.raises(lossmap.InputError, match=words):
        profile().plot(**options)


def test_the_race_on_rosenbrocks_valley_shows_who_wins(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rosenbrock.py"))
    assert legend_of(found["left"])[1:] == [
        "gd, loss 0.4535 after 1,000 steps",
        "momentum, loss 2.505e−5 after 1,000 steps",
    ]
    with Image.open("rosenbrock.gif") as animation:
        animation.seek(animation.n_frames - 1)
        colours = np.array(animation.convert("RGB")).reshape(-1, 3).astype(int)
    for name in ("gd", "momentum"):
        assert np.abs(colours - ImageColor.getrgb(OPTIMIZER_COLOURS[name])).max(axis=1).min() < 16


def test_plot_returns_the_axes_it_was_given():
    ax = Figure().subplots()
    assert profile().plot(ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_threads_draw_the_same_picture():
    land = profile()
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(png_bytes, [land] * 3))) == 1


def test_files_are_drawn_without_pyplot():
    script = (
        "import sys, lossmap, lossmap.plots as plots\n"
        "plots.png_bytes(lossmap.compute({'x': [0, 1, 2], 'y': [1, 3, 4]}), 'surface')\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
