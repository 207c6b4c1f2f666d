"""What a network's pictures show beyond its surface: the model, its checkpoints, a barrier and a spectrum."""

from dataclasses import replace

import numpy as np

from lossmap.account.networks import point_name
from lossmap.charts.captions import held_axes, number
from lossmap.charts.marks import MUTED, Mark, point_mark
from lossmap.charts.views import View
from lossmap.landscape import Landscape
from lossmap.schema.network_reply import Density, Projection
from lossmap_kernels.arrays import Array

_MOST_NAMED = 8
"""More checkpoints than this would hide each other's names."""
MODEL_COLOUR = "#f2542d"


def network_marks(view: View, measure: str = "loss") -> list[Mark]:
    """The model as a ring, which leaves a star at the same place in sight, and then the checkpoints."""

    def label(name: str, point: Projection) -> str:
        return f"{name}, {measure} {number(np.nan if point.loss is None else point.loss)}"

    marks, points = [], _checkpoints(view.land)
    if model := _model_point(view.land):
        name = f"The model ({model.label})" if model.label else "The model"
        marks.append(point_mark("ring", view, [model], label=label(name, model), colour=MODEL_COLOUR))
    if len(points) > _MOST_NAMED:
        return [*marks, point_mark("square", view, points, label="Checkpoints")]
    path = trajectory(view.land)
    ends = {path[0].name: "start", path[-1].name: "end"} if path else {}
    for point in points:
        name = point.label or ends.get(point.name) or point_name(point)
        marks.append(point_mark("square", view, [point], label=label(name[:24], point), text=name))
    return marks


def _model_point(land: Landscape) -> Projection | None:
    """Where the model's own weights lie. None if a coordinate is held elsewhere, which hides them."""
    if (network := land.network) is None:
        return None
    point = next((point for point in network.points if point.name == "model"), None)
    held = land.model.fixed | held_axes(land)
    if point is None:
        params = dict.fromkeys([*land.axes, *held], 0.0)
        point = Projection(
            name="model", label=network.label, params=params, distance=0, **dict(network.centre)
        )
    return point if all(np.isclose(point.params[name], value) for name, value in held.items()) else None


def trajectory(land: Landscape) -> list[Projection]:
    """The checkpoints of `pca`, in order."""
    if land.network is None or land.network.kind != "pca":
        return []
    return [point for point in land.network.points if point.name.startswith("directions.")]


def _checkpoints(land: Landscape) -> list[Projection]:
    """Those to mark one by one: of a long trajectory, only the ends."""
    points = [point for point in land.network.points if point.name != "model"] if land.network else []
    path = trajectory(land)
    inner = {point.name for point in path[1:-1]} if len(points) > _MOST_NAMED else set()
    return [point for point in points if point.name not in inner]


def barrier_marks(view: View) -> list[Mark]:
    """The chord between two checkpoints, which bends on a log axis, and the highest rise above it."""
    land, network, (ruler,) = view.land, view.land.network, view.rulers
    if not (network and network.ends and network.barrier is not None and land.loss is not None):
        return []
    ends, steps, alphas = [end.loss or 0 for end in network.ends], np.linspace(0, 1, 50), land.axes["alpha"]
    feet = np.interp(alphas, (0, 1), ends)
    rises = np.where((alphas > 0) & (alphas < 1), land.loss - feet, 0)
    k = rises.argmax()
    chord = Mark("dotted", [ruler.place(steps)], np.interp(steps, (0, 1), ends), "Chord", MUTED, 1.2)
    if rises[k] <= 0:
        return [replace(chord, label="No barrier: nothing is above the chord")]
    label = f"Barrier {number(rises[k])}, at alpha = {number(alphas[k])}"
    heights = np.array([feet[k], land.loss[k]])
    return [chord, Mark("line", [ruler.place(alphas[[k, k]])], heights, label, "#d6249f")]


def smoothed(density: Density, points: int = 600) -> tuple[Array, Array]:
    """Each spike as a Gaussian, a hundredth as wide as the spectrum."""
    low, high = density.eigenvalues[[0, -1]]
    width = (high - low or abs(high) or 1) / 100
    places = np.linspace(low - 5 * width, high + 5 * width, points)
    bells = (np.exp(-0.5 * ((place - density.eigenvalues) / width) ** 2) for place in places)
    return places, np.array([bell @ density.weights for bell in bells]) / (width * np.sqrt(2 * np.pi))
