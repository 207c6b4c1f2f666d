"""What a network's pictures show beyond its surface: the model, its checkpoints, a barrier and a spectrum."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lossmap.account.networks import point_name
from lossmap.charts.captions import number
from lossmap.landscape import Landscape
from lossmap.schema.network_reply import Density, Projection
from lossmap_kernels.arrays import Array

MOST_NAMED = 8
"""More checkpoints than this would hide each other's names."""
MODEL_COLOUR = "#f2542d"


class Barrier(NamedTuple):
    ends: tuple[float, float]
    """The losses at alpha = 0 and 1."""
    alpha: float
    foot: float
    top: float

    @property
    def label(self) -> str:
        if self.top == self.foot:
            return "No barrier: nothing is above the chord"
        return f"Barrier {number(self.top - self.foot)}, at alpha = {number(self.alpha)}"

    def lines(self) -> list[tuple[Array, Array]]:
        """The alphas and losses of the chord, which is no straight line on a log axis, and of any rise."""
        steps = np.linspace(0, 1, 50)
        rise = np.full(2, self.alpha), np.array([self.foot, self.top])
        return [(steps, np.interp(steps, (0, 1), self.ends)), *[rise] * (self.top > self.foot)]


def model_point(land: Landscape) -> Projection | None:
    """Where the model's own weights lie. None if a coordinate is held elsewhere, which hides them."""
    if (network := land.network) is None:
        return None
    point = next((point for point in network.points if point.name == "model"), None)
    held = land.model.fixed | {name: axis[0] for name, axis in land.axes.items() if axis.min() == axis.max()}
    if point is None:
        params = dict.fromkeys([*land.axes, *held], 0.0)
        point = Projection(
            name="model", label=network.label, params=params, distance=0, **dict(network.centre)
        )
    return point if all(np.isclose(point.params[name], value) for name, value in held.items()) else None


def model_label(point: Projection, test: bool = False) -> str:
    loss, name = point.test_loss if test else point.loss, f" ({point.label})" if point.label else ""
    return f"The model{name}, {'test ' * test}loss {number(np.nan if loss is None else loss)}"


def trajectory(land: Landscape) -> list[Projection]:
    """The checkpoints of `pca`, in order."""
    if land.network is None or land.network.kind != "pca":
        return []
    return [point for point in land.network.points if point.name.startswith("directions.")]


def checkpoints(land: Landscape) -> list[Projection]:
    """Those to mark one by one: of a long trajectory, only the ends."""
    points = [point for point in land.network.points if point.name != "model"] if land.network else []
    path = trajectory(land)
    inner = {point.name for point in path[1:-1]} if len(points) > MOST_NAMED else set()
    return [point for point in points if point.name not in inner]


def checkpoint_names(land: Landscape, points: Sequence[Projection]) -> list[str]:
    path = trajectory(land)
    ends = {path[0].name: "start", path[-1].name: "end"} if path else {}
    return [point.label or ends.get(point.name) or point_name(point) for point in points]


def barrier(land: Landscape) -> Barrier | None:
    network = land.network
    if not (network and network.ends and network.barrier is not None and land.loss is not None):
        return None
    first, second = (end.loss or 0 for end in network.ends)
    alphas = land.axes["alpha"]
    chord = first + alphas * (second - first)
    rises = np.where((alphas > 0) & (alphas < 1), land.loss - chord, -np.inf)
    if rises.max() <= 0:
        return Barrier((first, second), 0, first, first)
    k = int(rises.argmax())
    return Barrier((first, second), float(alphas[k]), float(chord[k]), float(land.loss[k]))


def smoothed(density: Density, points: int = 600) -> tuple[Array, Array]:
    """Each spike as a Gaussian, a hundredth as wide as the spectrum."""
    low, high = density.eigenvalues[[0, -1]]
    width = (high - low or abs(high) or 1) / 100
    places = np.linspace(low - 5 * width, high + 5 * width, points)
    bells = (np.exp(-0.5 * ((place - density.eigenvalues) / width) ** 2) for place in places)
    return places, np.array([bell @ density.weights for bell in bells]) / (width * np.sqrt(2 * np.pi))
