"""Comparing a fit that takes a shortcut with the same by `direct`."""

import numpy as np
import pytest

from lossmap import compute


def assert_alike(data, model, method="condensed", **fields):
    land, direct = (compute(data, model, method=each, backend="cpu", **fields) for each in ("auto", "direct"))
    assert (land.run.method, direct.run.method) == (method, "direct")
    for name, values in land.axes.items():
        np.testing.assert_allclose(values, direct.axes[name], rtol=0, atol=1e-5 * np.ptp(values))
    same_grid = compute(
        data, model, method="direct", backend="cpu", **fields | {"grid": land.axes, "profile": "rest"}
    )
    np.testing.assert_allclose(land.loss, same_grid.loss, rtol=1e-9)
    for name in ("test_loss", "accuracy"):
        if getattr(land, name) is not None:
            np.testing.assert_allclose(getattr(land, name), getattr(same_grid, name), rtol=1e-4)
    if land.optimum:
        assert land.optimum.params == pytest.approx(direct.optimum.params, rel=1e-7)
        assert (land.optimum.stderr or {}) == pytest.approx(direct.optimum.stderr or {}, rel=1e-6)
    assert [note.code for note in land.notes] == [note.code for note in direct.notes]
    return land, direct
