"""The certified shortcuts away from home: estimates, and jobs that resume."""

import numpy as np
import pytest

from tests.servers import PAUSING, running_server
from tests.service.workloads import AUTO, SHORTCUTS, contents, result_of, submit, wave

SAVING_KNOTS = "from lossmap_kernels.surfaces import knots; knots._LONG_SECONDS = 0"


@pytest.mark.parametrize("kind", SHORTCUTS)
def test_an_estimate_follows_the_planner(server, kind):
    request = SHORTCUTS[kind]
    estimate, direct = (
        server.http.post("/v1/estimates", json=request | {"method": method}).json()
        for method in ("auto", "direct")
    )
    reply = server.http.post("/v1/landscapes", json=request).raise_for_status().json()
    assert (estimate["method"], reply["run"]["method"], direct["method"]) == (kind.split()[0],) * 2 + (
        "direct",
    )
    assert estimate["seconds"] < direct["seconds"]


@pytest.mark.parametrize("kind", SHORTCUTS)
def test_a_job_gives_what_a_request_gives(server, kind):
    job = server.ended_job(submit(server, SHORTCUTS[kind]))
    assert result_of(server, job["id"]) == contents(
        server.http.post("/v1/landscapes?format=npz", json=SHORTCUTS[kind])
    )


def test_a_job_saves_its_knots_and_resumes_to_the_same_bits(tmp_path):
    request = wave(200, rows=3000, model="sin(a*x + b*z)", **AUTO)
    request["data"]["z"] = np.random.default_rng(1).normal(size=3000).tolist()
    (gate := tmp_path / "gate").touch()
    with running_server(tmp_path, PAUSING + SAVING_KNOTS) as server:
        stopped = submit(server, request)
        server.await_saved_tiles()
        server.kill()
        gate.unlink()
        server.start()
        whole = submit(server, request)
        server.ended_job(stopped)
        server.ended_job(whole)
        assert server.metric("lossmap_job_tiles_total", source="restored")
        assert result_of(server, stopped) == result_of(server, whole)
        reply = server.http.get(f"/v1/jobs/{stopped}/result").json()
    (a, b), (x, y, z) = reply["argmin"]["params"].values(), map(np.array, request["data"].values())
    assert reply["run"]["method"] == "interpolated"
    assert reply["argmin"]["loss"] == pytest.approx(np.mean((np.sin(a * x + b * z) - y) ** 2), rel=1e-13)
    assert reply["loss"][0][0] == pytest.approx(np.mean((np.sin(-z) - y) ** 2), rel=1e-9)
