"""Runs of one optimiser from several points. They move the parameters of a grid's axes."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from lossmap_kernels.arrays import Array, DeviceArray
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.base import Backend
from lossmap_kernels.backends.fusion import MOST_FUSED, fused, iterate, on_host, only
from lossmap_kernels.objective import Objective
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.solvers.optimizers import RunSettings
from lossmap_kernels.solvers.stepping import Place, Stepping
from lossmap_kernels.threads import check_cancelled

_LONGEST_STEP = 0.1
"""A backtracking step crosses at most this share of an axis, so it follows the surface that is drawn."""


def walking_backend(objective: Objective, axes: int, settings: RunSettings, is_alone: bool) -> Backend:
    """Where the state is kept."""
    if objective.moving > MOST_FUSED:
        return get_backend("numpy")
    if _is_in_closed_form(objective, axes, settings):
        return get_backend("numpy" if is_alone else objective.backend)
    name = objective.workplace(objective.everything[:axes])
    needs_host = axes < objective.moving or _has_batches(objective, settings)  # To refit, or to draw rows.
    return get_backend("numpy" if name == "cuda" and needs_host else name)


def _is_in_closed_form(objective: Objective, axes: int, settings: RunSettings) -> bool:
    return objective.has_closed_form and axes == objective.moving and not _has_batches(objective, settings)


def _has_batches(objective: Objective, settings: RunSettings) -> bool:
    return bool(settings.batch_size and settings.batch_size < len(objective.rows))


def _batches(objective: Objective, settings: RunSettings) -> Iterator[Objective]:
    shuffle = np.random.default_rng(settings.seed).permutation
    while True:
        check_cancelled()
        yield from objective.epoch(settings.batch_size or 0, shuffle)


class Walkers:
    def __init__(self, grid: Grid, settings: RunSettings, is_alone: bool = False) -> None:
        """The last digits of a run that `is_alone` may differ from those of one among others."""
        self.grid, self.objective, self.axes = grid, grid.objective, grid.swept
        self._has_batches = _has_batches(self.objective, settings)
        self._batches = _batches(self.objective, settings)
        self.is_in_closed_form = _is_in_closed_form(self.objective, len(self.axes), settings)
        closed_form = self.objective.closed_form if self.is_in_closed_form else None
        bounds = self.objective.bounds
        self._bounds = None if bounds.unbounded(self.axes) == self.axes else bounds
        rate, reach = settings.rule.rate and float(settings.rule.rate), _LONGEST_STEP * grid.spans[:, None]
        self.backend = walking_backend(self.objective, len(self.axes), settings, is_alone)
        rules = Stepping(settings.rule, rate, reach, self._bounds, closed_form)
        self._rules = fused(rules, self.backend, is_alone and self.objective.moving <= MOST_FUSED)

    def begin(self, points: Array) -> Place:
        """Like `advance`, for the start alone."""
        points = points if self._bounds is None else np.clip(points.T, *self._bounds).T
        sent = points if self.is_in_closed_form else self.backend.xp.asarray(points)
        self._walk = self._rules.begin(*self._observe(sent))
        return self._with_losses(Place(*(part[None] for part in on_host(self._walk.place))))

    def advance(self, tries: int) -> Place:
        """Where each run stood after each try, on the host and with a first dimension for the tries."""
        check_cancelled()
        if self.is_in_closed_form:
            self._walk, places = iterate(self._rules.try_in_closed_form, self._walk, tries, None)
        else:
            self._walk, places = iterate(self._rules.land, self._walk, tries, self._observe)
        return self._with_losses(places)

    def keep(self, runs: Array) -> None:
        self._walk = only(self._walk, runs)

    def state(self) -> dict[str, Array]:
        place, gradient, rates, memory, trial = on_host(self._walk)
        memories = np.reshape(memory, (-1, *gradient.shape))
        return place._asdict() | {"gradient": gradient, "rates": rates, "memory": memories, "trial": trial}

    def resume(self, state: Mapping[str, Array]) -> None:
        """In place of `begin`."""
        names = "gradient", "rates", "memory", "trial", *Place._fields
        self._walk = self._rules.resume(*(state[name] for name in names))
        self._batches = islice(self._batches, int(state["step"][0]) + 1, None)

    def _observe(self, points: DeviceArray) -> tuple[DeviceArray, ...]:
        check_cancelled()
        if self._has_batches:
            return points, *next(self._batches).slopes(points, self.axes)
        points = self.grid.refitted(points) if len(self.axes) < len(points) else points
        return points, *self.grid.slopes(points)

    def _with_losses(self, places: Place) -> Place:
        """Over all the rows, where the steps saw only batches. One call serves all the steps."""
        if not self._has_batches:
            return places
        every = places.points.swapaxes(0, 1).reshape(self.objective.moving, -1)
        return places._replace(loss=self.objective.losses(every).reshape(places.loss.shape))
