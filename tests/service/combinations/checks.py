"""Each part of a reply against the reference. A part that no field asked for must be absent."""

import numpy as np
import pytest

from tests.service.combinations.reference import Reference

_WHY_NOT = {"no_uncertainty", "optimum_at_bound", "no_optimum", "lower_outside"}


def check(mix, land):
    reference = Reference(mix, land)
    for each in (_run, _grid, _cells, _accuracy, _roles, _descent, _basins, _optimum, _network):
        each(mix.fields, land, reference)
    if land.optimum:
        for each in (_uncertainty, _intervals, _derived, _statistics):
            each(mix.fields, land, reference)


def _near(expected, fields=()):
    precision = 1e-4 if "dtype" in fields else 1e-9
    return pytest.approx(expected if np.isfinite(expected) else np.nan, precision, 1e-14, nan_ok=True)


def _no_lower(found, least):
    assert found <= least + 1e-7 * abs(least)


def _codes(land):
    return {note.code for note in land.notes}


def _run(fields, land, reference):
    run, counts = land.run, [rows and len(rows["x"]) for rows in (reference.train, reference.test)]
    assert (run.rows if counts[0] else None, run.test_rows) == tuple(counts)
    assert run.dtype == fields.get("dtype", "float64")
    assert run.backend == fields["backend"] or reference.mix.name == "torch"
    assert run.method in ("direct", "network", "module") or "method" not in fields


def _grid(fields, land, reference):
    assert list(land.axes) == list(fields["grid"])
    for name, axis in fields["grid"].items():
        if isinstance(axis, dict):
            low, high = reference.ends(name)
            assert len(land.axes[name]) == axis["num"]
            assert low <= land.axes[name][0] < land.axes[name][-1] <= high
        else:
            assert land.axes[name] == pytest.approx(np.geomspace(*axis[:3]) if "log" in axis else axis)


def _cells(fields, land, reference):
    assert land.argmin.loss == _near(reference.loss(land.argmin.params), fields)
    assert (land.test_argmin is None) == (reference.test is None)
    if reference.test:
        assert land.argmin.test_loss == _near(reference.test_loss(land.argmin.params), fields)
    assert (land.loss is None) == ("surface" in fields)
    if land.loss is None:
        return
    assert land.loss.dtype == land.run.dtype
    assert land.argmin.loss == _near(np.nanmin(land.loss), fields)
    for index in np.ndindex(land.loss.shape):
        cell = {name: values[at] for (name, values), at in zip(land.axes.items(), index, strict=True)}
        cell |= {name: values[index] for name, values in (land.profiled or {}).items()}
        if reference.is_never_called(cell):
            assert np.isnan(land.loss[index])
            continue
        assert land.loss[index] == _near(reference.loss(cell), fields)
        if reference.test:
            assert land.test_loss[index] == _near(reference.test_loss(cell), fields)
        if land.profiled and np.isfinite(land.loss[index]):
            ranges = {name: reference.ends(name) for name in land.profiled}
            assert all(low <= cell[name] <= high for name, (low, high) in ranges.items())
            _no_lower(reference.loss(cell), reference.least(cell, ranges))


def _accuracy(fields, land, reference):
    if land.network:  # It has one only where the targets are 0 or 1.
        return
    best, classifies = land.argmin, reference.mix.loss == "log_loss"
    for found, rows in ((best.accuracy, reference.train), (best.test_accuracy, reference.test)):
        if classifies and rows and np.isfinite(reference.loss(best.params, rows)):
            assert found == _near(reference.accuracy(best.params, rows), fields)
        else:
            assert found is None


def _roles(fields, land, reference):
    fixed = reference.members("fixed")
    assert land.model.fixed == fixed
    assert land.kind == (
        "profile" if "profile" in fields else "slice" if fixed or land.network else "surface"
    )
    if reference.mix.subject.is_mirrored:
        assert all(land.best_params[name] < 1e-6 for name in reference.members("guess"))


def _descent(fields, land, reference):
    if land.network:  # Its path is that of its training.
        return
    runs = [{}] if fields["descent"] is None else fields["descent"]
    for asked, run in zip(runs, land.descent, strict=True):
        assert run.optimizer == asked.get("optimizer", "gd")
        assert run.step[-1] <= asked.get("steps", 200)
        assert run.loss[-1] == _near(reference.loss(run.params))
        if reference.test:
            assert run.test_loss[-1] == _near(reference.test_loss(run.params))
        assert reference.holds(run.params)
        if "learning_rate" in asked:
            first = dict(zip(land.axes, run.path[0], strict=True))
            assert first.items() >= asked["start"].items()
            first |= {name: values[0] for name, values in (run.profiled or {}).items()}
            for name, step in zip(land.axes, run.path[1] - run.path[0], strict=True):
                slope = reference.slope(first, name, list(run.profiled or ()))
                assert -step / asked["learning_rate"] == pytest.approx(slope, 1e-3, 1e-6)


def _basins(fields, land, reference):
    assert (land.basins is None) == ("basins" not in fields)
    if land.basins:
        assert land.basins.index.shape == land.loss.shape
        assert land.basins.index.max() < len(land.minima)
        assert land.basins.steps.max() <= fields["basins"]["steps"]
    for minimum in land.minima or ():
        assert minimum.loss == _near(reference.loss(minimum.params))


def _optimum(fields, land, reference):
    is_chosen = not land.network and any(isinstance(axis, dict) for axis in fields["grid"].values())
    is_wanted = is_chosen or fields.keys() & {"polish", "levels", "intervals", "derived"}
    best = land.optimum
    assert bool(best) == bool(is_wanted)
    if not best:
        return
    assert best.loss == _near(reference.loss(best.params))
    if reference.test:
        assert best.test_loss == _near(reference.test_loss(best.params))
    ranges = {name: reference.ends(name) for name in best.params}
    if not is_chosen:
        ranges |= {name: np.clip(values[[0, -1]], *ranges[name]) for name, values in land.axes.items()}
    assert all(low <= best.params[name] <= high for name, (low, high) in ranges.items())
    if "no_optimum" not in _codes(land):
        _no_lower(best.loss, reference.least(best.params, ranges))


def _is_on_edge(land, reference):
    given = [axis for axis in land.axes if not isinstance(reference.fields["grid"][axis], dict)]
    params = land.optimum.params
    return any(params[name] in land.axes[name][[0, -1]] for name in given)


def _is_on_bound(land, reference):
    return any(value in reference.ends(name) for name, value in land.optimum.params.items())


def _uncertainty(fields, land, reference):
    best = land.optimum
    if not reference.has_likelihood or _is_on_edge(land, reference):
        assert (best.stderr, land.confidence, best.intervals) == (None, None, None)
        is_asked = reference.mix.has_rows or fields.keys() & {"levels", "intervals"}
        assert _codes(land) & _WHY_NOT or not is_asked
        return
    if _is_on_bound(land, reference):
        assert best.stderr is None and "optimum_at_bound" in _codes(land)
    else:
        assert best.stderr == pytest.approx(reference.stderr(best), 1e-3)
    probabilities = fields.get("levels", [0.6827, 0.9545, 0.9973])
    assert [level.probability for level in land.confidence] == pytest.approx(probabilities, 1e-4)
    for level in land.confidence:
        assert level.loss == _near(reference.level(best.loss, level.probability, len(land.axes)))


def _along_the_valley(best, name, value):
    """Moving one parameter alone could leave the model's domain, where SciPy cannot start."""
    if best.covariance is None:
        return best.params | {name: value}
    slopes = dict(zip(best.params, best.covariance[list(best.params).index(name)], strict=True))
    step = (value - best.params[name]) / slopes[name]
    return {other: at + step * slopes[other] for other, at in best.params.items()} | {name: value}


def _intervals(fields, land, reference):
    best = land.optimum
    assert bool(best.intervals) == bool("intervals" in fields and land.confidence)
    if not best.intervals:
        return
    rise = reference.level(best.loss, fields["intervals"], 1) - best.loss
    for name in best.params:
        others = {other: reference.ends(other) for other in best.params if other != name}
        for end, side in zip(best.intervals[name], (-1, 1), strict=True):
            far = best.params[name] + side if end is None else end
            reached = reference.least(_along_the_valley(best, name, far), others) - best.loss
            if end is None or end in reference.ends(name):
                assert reached < rise
            else:
                assert reached == pytest.approx(rise, 1e-3), name


def _derived(fields, land, reference):
    best, name = land.optimum, next(iter(land.axes))
    assert bool(best.derived) == ("derived" in fields)
    if best.derived:
        grown = best.derived["grown"]
        assert grown.value == _near(np.exp(best.params[name]))
        assert grown.stderr == (best.stderr and _near(grown.value * best.stderr[name]))
        if best.intervals and None not in best.intervals[name]:
            assert best.intervals["grown"] == pytest.approx(np.exp(best.intervals[name]), 1e-5)


def _statistics(fields, land, reference):
    found = land.optimum.statistics
    assert bool(found) == reference.mix.has_rows
    if found and "penalty" not in fields:
        expected = reference.statistics(land.optimum.params)
        assert found.model_dump(include=set(expected)) == pytest.approx(expected)


def _network(fields, land, reference):
    network = land.network
    assert bool(network) == reference.mix.subject.is_network
    if not network:
        return
    directions = reference.mix.labels.get("directions")
    assert network.kind == ("hessian" if directions == "hessian" else "random")
    moved = {name for name, tensor in network.directions[0].items() if tensor.any()}
    assert (moved == {"1.weight", "1.bias"}) == (directions == "some")
    has_statistics = "norm.running_mean" in network.weights
    assert network.batch_norm == (fields.get("batch_norm", "frozen") if has_statistics else None)
    assert (network.curvature is None) == ("curvature" not in fields)
    if network.curvature or directions == "hessian":
        expected = reference.eigenvalues()
        close = {"rel": 1e-3, "abs": 1e-4 * abs(expected).max()}
    if network.curvature:
        assert network.curvature.eigenvalues == pytest.approx(expected[:2], **close)
        assert network.curvature.trace == pytest.approx(expected.sum(), **close)
    if directions == "hessian":
        assert network.eigenvalues == pytest.approx(expected[: len(network.directions)], **close)
