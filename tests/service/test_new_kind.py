"""A kind of model that lossmap has never heard of, and that gives nothing but its loss."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import lossmap
from lossmap.engine.kinds import KINDS
from lossmap.engine.model import Model
from lossmap.engine.roles import assign_roles
from lossmap_kernels.objective import Objective
from lossmap_kernels.symbolic.losses import LOSSES
from tests.servers import running_server


def temperature(t, rate, room):
    return room + (90 - room) * np.exp(-rate * t)


class CoolingLoss(Objective):
    def losses(self, points):
        t, measured = self.rows.take(self.rows.inputs[0]), self.rows.take(self.rows.targets)
        return self.scale * ((temperature(t, *points[:, :, None]) - measured) ** 2).sum(axis=1)


class Cooling(Model):
    def __init__(self, request, sources, taken):
        super().__init__(request, sources, taken)
        self.columns, self.roles = ["t"], assign_roles(request, ["rate", "room"])

    def objective(self, rows, loss, reference):
        return CoolingLoss(rows, LOSSES[loss.name], reference)


@pytest.mark.parametrize("grid", [{"rate": (0.01, 0.2, 9), "room": (10, 30, 8)}, None])
def test_it_gets_a_surface_descent_polish_and_a_job(grid, monkeypatch, tmp_path):
    t = np.linspace(0, 60, 25)
    data = {"t": t, "y": temperature(t, 0.07, 21) + np.random.default_rng(0).normal(0, 0.5, 25)}
    fields = {"model": {"kind": "cooling"}, "grid": grid, "polish": True, "descent": [{"steps": 50}]}
    monkeypatch.setitem(KINDS, "cooling", Cooling)
    land = lossmap.compute(data, **fields)

    rate, room = np.meshgrid(*land.axes.values(), indexing="ij")
    residuals = temperature(t, rate[..., None], room[..., None]) - data["y"]
    np.testing.assert_allclose(land.loss, np.mean(residuals**2, axis=-1))
    assert land.optimum.loss < land.descent[0].loss[-1] < land.descent[0].loss[0]
    best, covariance = curve_fit(temperature, t, data["y"], [0.1, 20], xtol=1e-14, ftol=1e-14)
    np.testing.assert_allclose(list(land.optimum.params.values()), best, rtol=1e-7)
    np.testing.assert_allclose(land.optimum.covariance, covariance, rtol=0.02)  # It drops f's curvature.

    added = "import tests.service.test_new_kind as new; new.KINDS['cooling'] = new.Cooling"
    with running_server(tmp_path, added) as server, lossmap.Client(server.url) as client:
        job = client.result(client.submit(data, **fields))
    assert np.array_equal(job.loss, land.loss) and job.optimum.params == land.optimum.params
