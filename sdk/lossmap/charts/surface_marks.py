"""The marks of a map, a curve and the loss by step. Paths are not among them, since they can be played."""

from collections.abc import Sequence

import numpy as np

from lossmap.account.verdict import verdict
from lossmap.charts.captions import assignments, best_label, number
from lossmap.charts.confidence import interval_marks
from lossmap.charts.marks import ACCENT, MUTED, Mark, point_mark
from lossmap.charts.networks import barrier_marks, network_marks
from lossmap.charts.regions import region_marks
from lossmap.charts.tracks import Track
from lossmap.charts.views import View
from lossmap.landscape import Landscape


def point_marks(view: View) -> list[Mark]:
    best = view.land.optimum or view.land.argmin
    return [point_mark("star", view, [best], label=best_label(view.land)), *network_marks(view)]


def map_marks(view: View) -> list[Mark]:
    return [*point_marks(view), *region_marks(view), *_blank_key(view)]


def tested_marks(test: View, land: Landscape) -> list[Mark]:
    """The training's best point is on the test surface too, to compare with its own."""
    best = land.optimum or land.argmin
    there = "" if best.test_loss is None else f": test loss {number(best.test_loss)}"
    trained = best.model_copy(update={"loss": best.test_loss})
    star = point_mark("star", test, [trained], label=f"Best in training{there}")
    return [_lowest_tested(test), star, *network_marks(test, "test loss")]


def curve_marks(view: View, test: View | None = None) -> list[Mark]:
    marks = [Mark("line", view.places, view.cells, "Training" if test else "", ACCENT, 1.8)]
    marks += point_marks(view)
    if test:
        marks += [Mark("dashed", test.places, test.cells, "Test", "#35a779"), _lowest_tested(test)]
    return [*marks, *_blank_key(view), *interval_marks(view), *barrier_marks(view)]


def step_marks(land: Landscape, paths: Sequence[Track], low: float) -> list[Mark]:
    """The last is the line at the best loss, unless that is below `low`, as zero is on a log axis."""
    marks = []
    for track in paths:
        marks.append(Mark("line", [track.step], track.loss, track.label, track.colour))
        if track.test_loss is not None:
            label = f"{track.name}, test loss"
            marks.append(Mark("dashed", [track.step], track.test_loss, label, track.colour))
    best, ends = (land.optimum or land.argmin).loss, np.array([0, max(1, *(each.step[-1] for each in paths))])
    label = f"{verdict(land).point}, {number(best)}"
    if best < low:
        return [*marks, Mark("none", label=f"{label}, is below the axis")]
    return [*marks, Mark("dotted", [ends], np.full(2, best), label, MUTED, 1)]


def _lowest_tested(test: View) -> Mark:
    lowest = test.land.argmin
    label = f"Lowest test cell: {assignments(lowest.params, 6)}, loss {number(lowest.loss)}"
    return point_mark("diamond", test, [lowest], label=label)


def _blank_key(view: View) -> list[Mark]:
    return [Mark("blank", label="Loss not finite")] if np.isnan(view.cells).any() else []
