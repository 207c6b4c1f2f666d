"""The fit's figure, and the pictures of objectives, densities, groups and functions."""

import io
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib import rc_context
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import stats

import lossmap
from lossmap.charts.fit_marks import rows_caption
from lossmap.charts.levels import height_scale
from lossmap.charts.sampling import take_sample
from lossmap.plots import html_text, save_plot
from lossmap.plots.kinds import draw
from tests.sdk.test_plots import legend_of

pytestmark = pytest.mark.filterwarnings("error")

X, NOISE = np.linspace(0, 5, 24), np.random.default_rng(0).normal(size=24)
ERRORS = 0.3 + 0.1 * X
DATA = {"x": X, "y": 1 + 2 * X + ERRORS * NOISE, "e": ERRORS}
NORMAL = "exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))"


def fitted(data, model, first, **fields):
    return lossmap.compute(data, model, grid={first: {"num": 5}}, profile="rest", **fields)


@cache
def line():
    return fitted(DATA, "a + b*x", "b")


def figure(land, kind="fit", ax=None, data=None, **options):
    return draw(land, kind, ax, data, None, Figure, **options)


def bands(ax):
    """Each one's x, low end and high end."""
    found = []
    for band in (each for each in ax.collections if isinstance(each, PolyCollection)):
        x, y = band.get_paths()[0].vertices.T
        places = np.unique(x)
        found.append((places, *np.transpose([(y[x == at].min(), y[x == at].max()) for at in places])))
    return found


def residuals(ax):
    return np.array(ax.figure.axes[1].collections[0].get_offsets()).T


@pytest.mark.parametrize(
    ("options", "label"),
    [({}, "95% confidence band"), ({"band": "prediction", "level": 0.9545}, "95.45% prediction band")],
)
def test_the_band_and_the_residuals_are_statsmodels(options, label):
    ax, peer = figure(line(), **options), sm.OLS(DATA["y"], sm.add_constant(X)).fit()
    ((x, *ends),) = bands(ax)
    expected = peer.get_prediction(sm.add_constant(x)).conf_int(bool(options), 1 - options.get("level", 0.95))
    np.testing.assert_allclose(np.transpose(ends), expected, rtol=1e-6)
    np.testing.assert_allclose(residuals(ax), [X, peer.resid], atol=1e-9)
    assert legend_of(ax)[1:] == [label]  # And no stage of the descent.
    values = [text.get_text() for text in ax.figure.axes[2].texts]
    assert {f"{peer.params[1]:.3f}", f"± {peer.bse[1]:.3f}"} <= set(values)


def test_errors_give_bars_pulls_and_the_scatter_of_new_rows():
    ax = figure(fitted(DATA, "a + b*x", "b", loss="chi2", sigma="e"), band="prediction")
    (bars,) = (each.get_segments() for each in ax.collections if isinstance(each, LineCollection))
    np.testing.assert_allclose(np.array(bars)[..., 1], np.c_[DATA["y"] - ERRORS, DATA["y"] + ERRORS])
    best, covariance = np.polyfit(X, DATA["y"], 1, w=1 / ERRORS, cov="unscaled")
    np.testing.assert_allclose(residuals(ax)[1], (DATA["y"] - np.polyval(best, X)) / ERRORS, atol=1e-9)
    ((x, low, high),) = bands(ax)
    variance = np.sum(np.vander(x, 2) @ covariance * np.vander(x, 2), axis=1) + (0.3 + 0.1 * x) ** 2
    np.testing.assert_allclose((high - low) / 2, stats.norm.isf(0.025) * np.sqrt(variance), rtol=1e-6)


def test_parts_can_be_left_out():
    ax = figure(line(), band=None, residuals=False, values=False, title="")
    assert (ax.figure.axes, bands(ax), list(ax.texts), ax.get_xlabel()) == ([ax], [], [], "x")


def test_given_axes_are_all_that_is_drawn_on():
    ax = Figure().subplots()
    assert line().plot("fit", ax=ax) is ax and ax.figure.axes == [ax]
    assert any(label.startswith("b = ") for label in legend_of(ax))
    pair = Figure().subplots(2)
    assert line().plot("fit", ax=pair, xscale="log") is pair
    assert (pair[1].get_ylabel(), pair[1].get_xscale()) == ("residual", "symlog")


@pytest.mark.parametrize(
    ("model", "column", "names"),
    [
        ("a[g] + b*x", ["$\\nope{$", "_<b>"], ["$\\nope{$", "_<b>"]),
        ('a*(g == "north") + b*x + c', ["north", "south"], ["north", "south"]),
        ("a[g] + b*x", [1.5, 20], ["g = 1.5", "g = 20"]),
        ("a[g] + b*x", [False, True], ["g = False", "g = True"]),
    ],
)
def test_each_group_has_its_colour_curve_and_band(model, column, names):
    second = np.arange(24) % 2
    data = {"x": X, "g": column * 12, "y": DATA["y"] + 4 * second}
    ax = figure(fitted(data, model, "b"))
    peer = sm.OLS(data["y"], np.c_[1 - second, second, X]).fit()
    assert len({to_hex(each.get_color()) for each in ax.lines}) == 2
    for k, (curve, (x, *ends)) in enumerate(zip(ax.lines, bands(ax), strict=True)):
        expected = peer.get_prediction(np.c_[0 * x + 1 - k, 0 * x + k, x])
        np.testing.assert_allclose(curve.get_ydata(), expected.predicted_mean)
        np.testing.assert_allclose(np.transpose(ends), expected.conf_int(), rtol=1e-6)
        assert to_hex(ax.collections[0].get_facecolors()[k]) == to_hex(curve.get_color())
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    assert set(names) <= {
        node.text for node in ElementTree.fromstring(file.getvalue()).iterfind(".//{*}text")
    }


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (np.geomspace(1e-9, 1e-4, 24), "log"),
        (np.append(0, np.geomspace(1e-9, 1e-4, 23)), "symlog"),
        (np.linspace(1e-3, 10, 24), "linear"),
        (np.append(-1, np.geomspace(1e-2, 1e4, 23)), "linear"),
    ],
)
def test_x_is_logarithmic_where_the_rows_are_spread_over_decades(x, scale):
    ax = figure(line(), data={"x": x, "y": NOISE})
    assert [each.get_xscale() for each in ax.figure.axes[:2]] == [scale] * 2
    assert np.diff(ax.xaxis.get_transform().transform(ax.lines[0].get_xdata()), 1).max() < 0.02 * np.ptp(
        ax.xaxis.get_transform().transform(x)
    )


def variable_star(model, trend=0):
    t = np.sort(np.random.default_rng(0).uniform(5e4, 5.1e4, 300))
    data = {"t": t, "y": np.sin(2 * np.pi * t / 0.7) + trend * (t - 5e4)}
    return t, lossmap.compute(data, model, grid={"a": (0.5, 1.5, 3)}, fixed={"P": 0.7}, descent=[])


def test_many_cycles_are_folded_into_one():
    t, land = variable_star("a*sin(2*pi/P*t) + 0*cos(4*pi/P*t)")
    ax = figure(land, residuals=False)
    (x, y), rows = ax.lines[0].get_data(), ax.collections[0].get_offsets()
    assert ax.get_xlabel() == "t modulo 0.7"
    np.testing.assert_allclose(rows[:, 0], t % 0.7, atol=1e-9)
    np.testing.assert_allclose(y, np.sin(2 * np.pi * x / 0.7), atol=1e-9)
    assert figure(land, residuals=False, fold=False).get_xlabel() == "t"


def test_a_faint_wave_is_shown_by_the_means_of_its_rows():
    random = np.random.default_rng(0)
    t, e = random.uniform(0, 100, 5000), random.uniform(1, 3, 5000)
    data = {"t": t, "y": random.normal(0.5 * np.sin(2 * np.pi * t / 0.7), e), "e": e}
    land = fitted(data, "a*sin(2*pi/P*t)", "a", fixed={"P": 0.7}, sigma="e")
    means, first = take_sample(land, data), t % 0.7 < 0.7 / 50
    assert rows_caption(means) == "50 means of 5,000 rows"
    assert means.observed[0] == pytest.approx(np.average(data["y"][first], weights=e[first] ** -2))
    assert means.error_bars[0] == pytest.approx(np.sum(e[first] ** -2) ** -0.5)


def test_a_fast_wave_on_a_trend_is_not_folded_and_its_curve_meets_every_row():
    t, land = variable_star("a*sin(2*pi/P*t) + t/1000 - 50", 1e-3)
    ax = figure(land, residuals=False)
    assert ax.get_xlabel() == "t"
    np.testing.assert_allclose(np.interp(t, *ax.lines[0].get_data()), ax.collections[0].get_offsets()[:, 1])


def test_a_density_is_drawn_over_a_histogram_of_every_row():
    x = np.random.default_rng(1).normal(3, 0.01, 5000)
    ax = figure(fitted({"x": x}, NORMAL, "m", loss="nll"))
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(x, edges, density=True)[0])
    peer = stats.norm(*stats.norm.fit(x))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), peer.pdf(ax.lines[0].get_xdata()), rtol=1e-6)
    expected = len(x) * np.diff(peer.cdf(edges))
    pulls = (np.histogram(x, edges)[0] - expected) / np.sqrt(expected)
    np.testing.assert_allclose(residuals(ax)[1], pulls, atol=5e-3)


def test_counts_have_a_bin_each_and_weights_count_rows():
    data = {"k": [0, 1, 2, 4, 90], "n": [3, 4, 2, 1, 0]}
    ax = figure(fitted(data, "exp(k*log(m) - m - lgamma(k + 1))", "m", loss="nll", weights="n"))
    np.testing.assert_allclose(ax.patches[0].get_data()[0], [0.3, 0.4, 0.2, 0, 0.1])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), stats.poisson.pmf(range(5), 1.2), rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "points"),
    [(lambda x, a=1: a * x, 300), (lambda x, a=1: a * np.cumsum(x), 24), (lambda x, a=1: a * x * ERRORS, 24)],
    ids=["of each row", "of the rows before", "of these rows alone"],
)
def test_a_function_is_drawn_between_the_rows_only_if_it_means_something_there(function, points):
    land = lossmap.compute(DATA, function, grid={"a": {"num": 5}}, descent=[])
    x, y = figure(land).lines[0].get_data()
    assert len(x) == points
    np.testing.assert_allclose(y, function(x, function(X) @ DATA["y"] / np.sum(function(X) ** 2)), rtol=1e-6)


def saved_function():
    land = lossmap.compute(DATA, lambda x, a: a * x, grid={"a": (1, 3, 5)})
    return lossmap.load(io.BytesIO(b"".join(land.npz_chunks())))


def one_axis(model, loss):
    return lossmap.compute(DATA, model, loss=loss, grid={"a": (1, 3, 5)})


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: lossmap.compute(objective="a^2 - 3", grid={"a": (1, 3, 5)}), "An objective has no data"),
        (saved_function, "Python function lambda"),
        (lambda: one_axis("x - a", {"formula": "prediction^2"}), "reads no target"),
        (lambda: one_axis("exp(-(y - a*x)^2)/sqrt(pi)", "nll"), "one column, and this one reads y, x"),
    ],
)
def test_a_fit_that_cannot_be_drawn_is_refused_and_the_rest_does_without(make, reason):
    land = make()
    with pytest.raises(lossmap.InputError, match=reason):
        figure(land, data=DATA)
    np.testing.assert_allclose(figure(land, "curve", data=DATA).lines[0].get_ydata(), land.loss)
    assert '"fit":null' in html_text(land, DATA)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"band": "wide"}, "band: input should be 'confidence', 'prediction' or 'none'"),
        ({"level": 95}, "level: input should be less than 1"),
        ({"residual": False}, "residual: unknown field. Did you mean 'residuals'"),
        ({"residuals": True, "ax": Figure().subplots()}, "ax: the residuals take the second of two"),
        ({"xscale": "log", "data": {"x": [-1, 1], "y": [0, 1]}}, "xscale: column 'x' goes down to -1"),
        ({"kind": "curve", "band": None}, "band: a curve plot has no such option"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(lossmap.InputError, match=words):
        figure(line(), **options)


def test_a_band_that_is_not_known_is_left_out_unless_it_is_asked_for():
    land = one_axis("a*x", "mae")
    assert bands(figure(land)) == []
    with pytest.raises(lossmap.InputError, match="band: it needs standard errors"):
        figure(land, band="confidence")


def test_a_steep_negative_loss_keeps_its_valley_and_its_true_values(tmp_path):
    grid, run = {"a": (-3, 3, 21), "b": (-3, 3, 21)}, {"steps": 3}
    land = lossmap.compute(objective="exp(a^2 + b^2) - 5", grid=grid, descent=[run], polish=True)
    relief = height_scale(land.loss).relief(land.loss)
    assert relief[10, 10] == 0 and 0.1 < relief[10, 15] < relief[10, 20] < relief[20, 20] == 1
    steps = figure(land, "steps")
    np.testing.assert_allclose(steps.lines[0].get_ydata(), land.descent[0].loss)
    assert steps.get_ylim()[0] < -4 and steps.get_ylim()[1] > land.descent[0].loss[0]
    ax = figure(land, "surface")
    labelled = [float(label.get_text().replace("−", "-")) for label in ax.get_zticklabels()]
    assert labelled[0] < 0
    np.testing.assert_allclose(height_scale(land.loss).relief(labelled), ax.get_zticks())
    save_plot(land, tmp_path / "descent.gif")
    assert (tmp_path / "descent.gif").read_bytes().startswith(b"GIF")


def test_a_descent_that_falls_for_ever_leaves_through_the_bottom():
    run = {"learning_rate": 0.5, "steps": 2000}
    land = lossmap.compute(objective="-a^2 - 1", grid={"a": (1, 2, 5)}, descent=[run])
    ax = figure(land, "steps")
    assert -1e3 < ax.get_ylim()[0] < -5 and np.nanmin(ax.lines[0].get_ydata()) < ax.get_ylim()[0]


@pytest.mark.parametrize(
    ("grid", "label"),
    [({"m": None}, "Confidence"), ({"m": {"num": 41}, "s": {"num": 41}}, "Joint confidence")],
)
def test_sixteen_levels_of_a_negative_likelihood_are_drawn(grid, label):
    levels = np.linspace(0.95, 0.2, 16).tolist()
    land = lossmap.compute({"x": NOISE / 100}, NORMAL, loss="nll", grid=grid, profile="rest", levels=levels)
    ax = np.ravel(figure(land, None))[0]
    assert land.optimum.loss < 0 and f"{label} at 16 levels, 20% to 95%" in legend_of(ax)
    assert (
        len(ax.patches if len(grid) == 1 else [line for line in ax.lines if line.get_gid() == "region"]) == 16
    )


def test_only_the_training_surface_is_said_to_hold_the_penalty():
    land = lossmap.compute(DATA, "a + b*x", penalty="b^2", split={}, grid={"a": (0, 2, 5), "b": (1, 3, 5)})
    assert figure(land, "contour").figure.axes[-1].get_ylabel() == "mean squared error + penalty"
    train, test = (" ".join(text.get_text() for text in ax.texts) for ax in figure(land, "train_test"))
    assert "penalty" in train and "enalty" not in test


def test_a_network_of_several_outputs_has_a_residual_for_each():
    network = {"kind": "network", "layers": [{"units": 2}], "train": {"epochs": 1}}
    data = {"x": X, "y": np.c_[X, NOISE], "e": ERRORS}
    land = lossmap.compute(data, network, sigma="e", grid={"alpha": (-1, 1, 3)})
    predicted, left = residuals(figure(land))
    np.testing.assert_allclose(predicted + left, data["y"].ravel(), atol=1e-6)
