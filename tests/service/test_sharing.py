"""Jobs share the machine, within its limits."""

from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest

from tests.servers import running_server, wait_for
from tests.service.damage import altered, removed, replaced
from tests.service.workloads import (
    NETWORK,
    PLANE,
    contents,
    endless,
    line,
    line_loss,
    query,
    refusal,
    result_of,
    submit,
    wave,
    wave_of,
)

LEAN = wave(50_000, surface=False)
"""As good as endless, with axes that take little memory."""
ENDLESS = {
    "tiles": endless(),
    "descent": wave(2, rows=20_000, descent=[{"learning_rate": 1e-3, "steps": 10**7}]),
    "profile": wave(2000, model="sin(a*x + b*c)*exp(c*x)", profile=["c"], surface=False),
    "training": wave(2, model={**NETWORK, "train": {"epochs": 10**7}}, grid=PLANE),
}

# On a grid that is 601 long, every tile but the first waits while there is a gate. So does any descent.
HURRIED = """
import os, pathlib, time
from lossmap_kernels.sweep import TileTask
from lossmap_service.jobs import runner, saving, seats, tiles, turns
seats._LEAST_SECONDS, turns._TURN_SECONDS, runner._RETRY_SECONDS = 0.1, 0.01, 0
tiles._CHECKED_BYTES_A_SECOND, saving._FIRST_SAVE = 1e18, 0
run, gate = TileTask.__call__, pathlib.Path(os.environ["LOSSMAP_DATA_DIR"], "gate")

def tile(task, number):
    while task.tiling.shape[0] == 601 and number and gate.exists():
        time.sleep(0.01)
    return run(task, number)

def recalled(execution, stage):
    while stage.startswith("descent") and gate.exists():
        gate.with_name("reached").touch()
        time.sleep(0.01)
    return recall(execution, stage)

recall = saving.SavingExecution.recall
TileTask.__call__, saving.SavingExecution.recall = tile, recalled
"""


@contextmanager
def submitted(server, *requests):
    ids = [submit(server, request) for request in requests]
    try:
        yield ids
    finally:
        for id in ids:
            server.http.delete(f"/v1/jobs/{id}")


def statuses(server, ids):
    return [server.job(id)["status"] for id in ids]


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_tiny_job_passes_a_long_one_which_shows_progress_and_can_be_cancelled(server, kind):
    with submitted(server, ENDLESS[kind]) as (long,):
        assert wait_for(lambda: (job := server.job(long))["progress"] > 0 and job)["seconds_left"] > 0
        short = server.ended_job(submit(server, line()))
        assert short["status"] == "done"
        assert "running" in refusal(server.http.get(f"/v1/jobs/{long}/result"), 409)
        assert server.http.post(f"/v1/jobs/{long}/cancel").json()["status"] == "cancelled"
        wait_for(lambda: not (server.data_dir / "jobs" / long).exists())
    assert server.http.post(f"/v1/jobs/{short['id']}/cancel").json()["status"] == "done"


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """With three seats, short turns, and 10 MB for the guests."""
    limits = {"MAX_RUNNING_JOBS": 3, "MAX_MEMORY_BYTES": 20_000_000, "MAX_STORAGE_BYTES": 60_000_000}
    env = {f"LOSSMAP_{name}": value for name, value in limits.items()}
    with running_server(tmp_path_factory.mktemp("cramped"), HURRIED, **env) as started:
        yield started


def test_jobs_get_past_long_ones_that_take_every_seat(cramped):
    request = wave_of(cramped, 0.1, rows=20_000, backend="cpu")
    with submitted(cramped, *[LEAN] * 3, request, line()) as ids:
        *long, middling, tiny = ids
        assert cramped.metric("lossmap_jobs", status="running") <= 3
        assert cramped.ended_job(tiny)["status"] == cramped.ended_job(middling)["status"] == "done"
        wait_for(lambda: statuses(cramped, long) == ["running"] * 3)
        wait_for(lambda: all(cramped.job(id)["progress"] > 0 for id in long))
        in_turns = result_of(cramped, middling)
    assert in_turns == contents(cramped.http.post("/v1/landscapes?format=npz", json=request))
    wait_for(lambda: cramped.metric("lossmap_memory_held_bytes") == 0)


def test_a_job_too_large_to_be_a_guest_waits_to_be_the_oldest_and_holds_nobody_up(cramped):
    with submitted(cramped, LEAN, line(1200, 1200), LEAN) as (first, large, guest):
        assert cramped.ended_job(submit(cramped, line()))["status"] == "done"
        wait_for(lambda: statuses(cramped, [first, large, guest]) == ["running", "queued", "running"])
        assert cramped.metric("lossmap_memory_held_bytes") > 0
        cramped.http.post(f"/v1/jobs/{first}/cancel")
        assert cramped.ended_job(large)["status"] == "done"
        wait_for(lambda: cramped.metric("lossmap_memory_held_bytes") == 0)
        assert cramped.job(guest)["status"] == "running"


def test_saved_states_count_as_stored_and_are_skipped_where_they_do_not_fit(cramped):
    def training(units, epochs):
        layers = [{"units": units}, {"units": units}, {"units": 1}]
        return wave(2, rows=10, model={**NETWORK, "layers": layers, "train": {"epochs": epochs}}, grid=PLANE)

    def stored(id):
        with suppress(FileNotFoundError):  # A newer one has just taken its place.
            return next((path.stat().st_size for path in cramped.data_dir.glob(f"jobs/{id}/*.state")), 0)

    def has_ended_within_the_limit(id):
        assert cramped.metric("lossmap_storage_bytes") <= 60_000_000
        return cramped.job(id)["finished"]

    with submitted(cramped, training(300, 85)) as (id,):
        wait_for(partial(has_ended_within_the_limit, id), seconds=300)
        assert cramped.job(id)["status"] == "done"
    wait_for(lambda: not query(cramped, "SELECT 1 FROM discarded UNION SELECT 1 FROM jobs WHERE NOT tidy"))
    before = cramped.metric("lossmap_storage_bytes")
    with submitted(cramped, training(100, 10**6)) as (id,):
        size = wait_for(partial(stored, id))
        assert cramped.metric("lossmap_storage_bytes") >= before + size


@pytest.mark.parametrize(
    "harm", [removed, replaced, partial(altered, at=134)], ids=["removed", "replaced", "altered"]
)
def test_tiles_that_are_damaged_while_their_job_runs_are_computed_again(cramped, harm):
    (gate := cramped.data_dir / "gate").touch()
    with submitted(cramped, line(601, 500)) as (id,):
        wait_for(lambda: query(cramped, "SELECT 1 FROM tiles WHERE job = ? AND number = 0", id))
        harm(next(cramped.data_dir.glob(f"jobs/{id}/*.npy")))
        gate.unlink()
        cramped.ended_job(id)
        shape, cells = result_of(cramped, id)[0]["loss"]
    np.testing.assert_allclose(np.frombuffer(cells).reshape(shape), line_loss(601, 500), rtol=1e-12)


def test_so_are_those_damaged_after_their_lowest_cell_was_confirmed(cramped):
    request = wave(120, rows=6000, method="auto", backend="numpy", descent=[{"steps": 3}])
    (gate := cramped.data_dir / "gate").touch()
    with submitted(cramped, request) as (id,):
        wait_for(gate.with_name("reached").exists)
        altered(next(cramped.data_dir.glob(f"jobs/{id}/*.npy")), at=134)
        gate.unlink()
        cramped.ended_job(id)
        found = result_of(cramped, id)
    assert found[1]["run"]["method"] == "condensed"
    assert found == contents(cramped.http.post("/v1/landscapes?format=npz", json=request))
