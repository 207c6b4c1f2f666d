"""The certified shortcuts away from home: estimates, jobs that resume, and a cluster."""

import numpy as np
import pytest

import lossmap
from tests.clusters import running_cluster
from tests.servers import running_server, wait_for
from tests.service.workloads import result_of, submit, wave

PROFILE = {"model": "sin(w*x + p) + a*0.01*x + b*0.1", "profile": "rest", "guess": {"w": 1.5}}
AUTO = {"method": "auto", "backend": "numpy"}
KINDS = {
    "condensed": wave(120, rows=6000, split={"test_size": 0.5}, **AUTO),
    "interpolated": wave(700, rows=12, surface=False, **AUTO),
    "condensed profile": wave(25, rows=6000, **PROFILE, **AUTO),
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_estimate_follows_the_planner(server, kind):
    request = KINDS[kind]
    estimate, direct = (
        server.http.post("/v1/estimates", json=request | {"method": method}).json()
        for method in ("auto", "direct")
    )
    reply = server.http.post("/v1/landscapes", json=request).raise_for_status().json()
    assert (estimate["method"], reply["run"]["method"], direct["method"]) == (kind.split()[0],) * 2 + (
        "direct",
    )
    assert estimate["seconds"] < direct["seconds"]


def test_a_job_in_pieces_resumes_to_the_same_bits(tmp_path):
    request = wave(40_000, rows=3000, method="auto", surface=False)
    request["grid"][1]["num"] = 4000
    with running_server(tmp_path) as server:
        stopped = submit(server, request)
        wait_for(lambda: server.metric("lossmap_job_tiles_total", source="computed"))
        server.kill()
        server.start()
        whole = submit(server, request)
        server.ended_job(whole)
        assert server.metric("lossmap_job_tiles_total", source="restored")
        assert result_of(server, stopped) == result_of(server, whole)
        reply = server.http.get(f"/v1/jobs/{stopped}/result").json()
    (a, b), (x, y) = reply["argmin"]["params"].values(), map(np.array, request["data"].values())
    assert reply["run"]["method"] == "condensed"
    expected = np.mean((np.sin(a * x * x / (x + b * b + 1) + b) - y) ** 2)
    assert reply["argmin"]["loss"] == pytest.approx(expected, rel=1e-13)


def test_a_cluster_gives_what_one_machine_gives():
    with running_cluster(2) as cluster:
        for request in KINDS.values():
            there, here = lossmap.compute(**request, cluster=cluster), lossmap.compute(**request)
            there.run.seconds = here.run.seconds
            assert there.to_json() == here.to_json()
