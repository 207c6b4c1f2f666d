"""The kinds of plot: which suits a landscape, what each needs, and the panels it is drawn on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from lossmap.charts.captions import swept_axes
from lossmap.charts.samples import CLASS_TARGETS, Sample
from lossmap.charts.sampling import any_sample, obstacle_to_fit, take_sample
from lossmap.charts.tracks import tracks
from lossmap.landscape import Landscape
from lossmap.plots.curves import draw_curve, draw_steps
from lossmap.plots.fit_figure import draw_fit_figure
from lossmap.plots.fit_options import FitOptions
from lossmap.plots.fits import draw_beside, sweep_candidates
from lossmap.plots.maps import draw_accuracy, draw_basins, draw_contour, draw_corner, draw_train_test
from lossmap.plots.relief import draw_surface
from lossmap.plots.spectrum import draw_spectrum
from lossmap.plots.style import ONE_PANEL, TWO_PANELS
from lossmap_kernels.errors import InputError, did_you_mean, listing
from lossmap_kernels.symbolic.losses import LOSSES

Names = Sequence[str] | None

_DRAWERS: dict[str, Callable[..., Any]] = {
    "contour": draw_contour,
    "surface": draw_surface,
    "curve": draw_curve,
    "steps": draw_steps,
    "fit": draw_fit_figure,
    "train_test": draw_train_test,
    "accuracy": draw_accuracy,
    "basins": draw_basins,
    "corner": draw_corner,
    "spectrum": draw_spectrum,
}
"""All but that of the fit take their panels, the landscape and the names of the axes to show."""
KINDS = tuple(_DRAWERS)
_CLASS_LOSSES = " or ".join(name for name, kind in LOSSES.items() if kind.target in CLASS_TARGETS)


def plot(
    land: Landscape,
    kind: str | None = None,
    *,
    ax: Any = None,
    data: Any = None,
    axes: Names = None,
    **options: Any,
) -> Any:
    """Draw a landscape, and return the matplotlib axes: an array of them where there are several panels.

    `kind` is one of `KINDS`; by default a curve for one axis, contours for two and a corner plot for more.
    `ax` is where to draw; by default a new pyplot figure. `data` is for pictures of the fit; by default
    what the landscape was computed from. `axes` names the grid's axes to show, horizontal first.
    `options` are for `fit`, and are those of `FitOptions`. It returns the axes that hold the data.
    """
    return draw(land, kind, ax, data, axes, pyplot_figure, **options)


def pyplot_figure(**options: Any) -> Figure:
    from matplotlib import pyplot  # Only here: it picks a GUI and keeps global state.

    return pyplot.figure(**options)


def draw(
    land: Landscape,
    kind: str | None,
    ax: Any,
    data: Any,
    axes: Names,
    new: Callable[..., Figure],
    **options: Any,
) -> Any:
    kind, names = choose(land, kind, axes, data)
    if ax is not None and (np.ravel(ax)[0].name == "3d") != (kind == "surface"):
        having = "with" if kind == "surface" else "without"
        raise InputError(f"ax: a {kind} plot needs axes made {having} projection='3d'.")
    if kind == "fit":
        chosen = FitOptions.parse(options)
        return draw_fit_figure(ax, take_sample(land, data, fold=chosen.fold), chosen, new)
    if options:
        raise InputError(f"{next(iter(options))}: a {kind} plot has no such option. Only fit has its own.")

    sample = _sample_beside(land, data, ax) if kind == "curve" else None
    shape = (len(names),) * 2 if kind == "corner" else (1, 2 if sample or kind == "train_test" else 1)
    if ax is None:
        side = max(7.5, 2.4 * shape[0])
        size = (side + 0.8, side) if kind == "corner" else ONE_PANEL if shape[1] == 1 else TWO_PANELS
        spatial = {"projection": "3d"} if kind == "surface" else None
        layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1)
        ax = new(figsize=size, layout=layout, facecolor="white").subplots(*shape, subplot_kw=spatial)
    if np.size(ax) != shape[0] * shape[1]:
        raise InputError(f"ax: a {kind} plot needs {shape[0] * shape[1]} axes. Pass that many, or none.")

    panels = list(np.ravel(ax))
    if sample:
        draw_beside(panels.pop(), sample, sweep_candidates(land, names[0]))
    _DRAWERS[kind](*panels, land=land, names=names)
    return ax


def _sample_beside(land: Landscape, data: Any, ax: Any) -> Sample | None:
    """The rows for a curve's second panel. Unasked, a network has one only where its fit is a curve too."""
    if ax is not None:
        return any_sample(land, data) if np.size(ax) == 2 else None
    if land.network and (land.network.ends or land.network.outline):
        return None
    sample = any_sample(land, data)
    return sample if sample and (sample.has_curve or not land.network) else None


def choose(land: Landscape, kind: str | None, axes: Names, data: Any) -> tuple[str, list[str]]:
    """The kind to draw and the axes it shows, or why it cannot be drawn."""
    swept, obstacle = swept_axes(land), obstacle_to_fit(land, data)
    names = swept if axes is None else [axes] if isinstance(axes, str) else list(axes)
    if not set(names) <= set(swept) or len(set(names)) < len(names):
        raise InputError(f"axes: name each at most once, from those with several values: {listing(swept)}.")
    kind = kind or _usual_kind(land, names, can_fit=not obstacle)
    if kind not in KINDS:
        raise InputError(f"kind: unknown plot {kind!r}. Kinds: {listing(KINDS)}.{did_you_mean(kind, KINDS)}")

    if kind == "fit" and obstacle:
        raise InputError(f"kind: a fit plot cannot be drawn. {obstacle}")

    needed = {"steps": 0, "fit": 0, "spectrum": 0, "curve": 1, "corner": max(2, len(names))}.get(kind, 2)
    if needed and land.loss is None:
        raise InputError(f"kind: a {kind} plot needs a surface. Compute it with surface set to true.")
    if lack := _lack(land, kind):
        raise InputError(f"kind: a {kind} plot needs {lack}.")
    if len(names) < needed or (axes is not None and len(names) > needed):
        field, count = "kind" if axes is None else "axes", f"{needed} {'axis' if needed == 1 else 'axes'}"
        raise InputError(f"{field}: a {kind} plot shows {count} with several values, not {len(names)}.")
    return kind, names[:needed]


def _usual_kind(land: Landscape, names: list[str], can_fit: bool) -> str:
    if land.loss is not None and names:
        return {1: "curve", 2: "contour"}.get(len(names), "corner")
    if not _lack(land, "spectrum"):
        return "spectrum"
    if land.descent:
        return "steps"
    return "fit" if can_fit else "curve"


def _lack(land: Landscape, kind: str) -> str | None:
    """What the landscape would need for that kind, and how to get it."""
    match kind:
        case "steps" if not tracks(land):
            return "a descent. Compute one with descent"
        case "spectrum" if not (land.network and land.network.curvature):
            return "a network's Hessian. Compute it with curvature"
        case "train_test" if land.test_argmin is None:
            return "test rows. Compute them with split"
        case "accuracy" if land.accuracy is None:
            return f"a model of classes, with {_CLASS_LOSSES}"
        case "basins" if land.basins is None:
            return "a basin map. Compute one with basins"
    return None
