"""Jobs of every kind are caught midway by one `kill -9`, and some have their files damaged."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from tests.servers import running_server, wait_for
from tests.service import damage
from tests.service.workloads import NETWORK, PLANE, contents, line, line_loss, query, result_of, submit, wave

# A sweep of many tiles ends with its first, and a stage of steps with its third. Neither heeds a cancel.
STALLING = """
import collections, threading
from lossmap_kernels.sweep import TileTask
from lossmap_service.jobs import turns
from lossmap_service.jobs.saving import SavingExecution
turns._TURN_SECONDS = turns._GRACE_SECONDS = 0
run, remember, forever = TileTask.__call__, SavingExecution.remember, threading.Event().wait
steps = collections.Counter()

def step(execution, stage, state, now=False):
    steps[execution.home, stage] += 1
    if steps[execution.home, stage] == 3:
        remember(execution, stage, state)
        forever()

TileTask.__call__ = lambda task, number: forever() if number else run(task, number)
SavingExecution.remember, SavingExecution._is_save_due = step, lambda execution: True
"""
AS_ON_MACOS = """
import os
from lossmap_service.store import disk
disk._SYNC_COVERS_MAPPINGS = False
del os.posix_fallocate
"""

HEADER = 128
SHAPE = (600, 500)
LAYER_HARMS = {
    "intact": lambda path: None,
    "header altered": partial(damage.altered, at=20),
    "removed": damage.removed,
    "cut": partial(damage.cut, size=HEADER + 100),
    "emptied": damage.emptied,
    "zeroed": partial(damage.zeroed, start=HEADER),
    "one bit altered": partial(damage.altered, at=HEADER + 6),
}
TRAINING = {"optimizer": "adam", "epochs": 20, "batch_size": 16}
STEPS = {
    "training": wave(2, rows=100, model={**NETWORK, "train": TRAINING}, grid=PLANE, backend="numpy"),
    "descent": line(descent=[{"optimizer": "adam", "steps": 3000, "batch_size": 3}], backend="numpy"),
}


def resumed_stages(server, id):
    events = (json.loads(text) for text in server.log.splitlines() if "job resumes" in text)
    return [event["stage"] for event in events if event["job"] == id]


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("crash"), STALLING, LOSSMAP_MAX_RUNNING_JOBS=20) as server:
        names = [*LAYER_HARMS, "no checksum", "data", "deleted"]
        sweeps = {name: submit(server, line(*SHAPE, backend="numpy")) for name in names}
        steps = {
            name: submit(server, request) for name, request in {**STEPS, "state": STEPS["training"]}.items()
        }
        ids = sweeps | steps
        homes = {name: server.data_dir / "jobs" / id for name, id in ids.items()}
        saved = "SELECT id FROM jobs WHERE progress > 0 AND NOT attempts"
        wait_for(lambda: len(query(server, saved)) == len(ids))
        wait_for(lambda: all(list(homes[name].glob("*.state")) for name in steps))
        progress = {name: server.job(id)["progress"] for name, id in ids.items()}
        used = server.metric("lossmap_storage_bytes")
        server.http.delete(f"/v1/jobs/{ids['deleted']}").raise_for_status()
        freed_early = used - server.metric("lossmap_storage_bytes")
        server.kill()

        for name, harm in LAYER_HARMS.items():
            harm(next(homes[name].glob("*.npy")))
        query(server, "UPDATE tiles SET checksum = 0 WHERE job = ?", ids["no checksum"])
        damage.zeroed(next(homes["no checksum"].glob("*.npy")), HEADER)
        damage.altered(homes["data"] / "table" / "values.bin", at=6)
        damage.altered(next(homes["state"].glob("*.state")))
        assert homes["deleted"].exists()

        server.prelude = AS_ON_MACOS
        server.start()
        jobs = {name: server.ended_job(id) for name, id in ids.items() if name != "deleted"}
        restored = server.metric("lossmap_job_tiles_total", source="restored")
        yield SimpleNamespace(**locals())


@pytest.mark.parametrize("name", [*LAYER_HARMS, "no checksum"])
def test_a_sweep_resumes_to_the_right_cells_whatever_befell_its_file(crash, name):
    shape, cells = result_of(crash.server, crash.ids[name])[0]["loss"]
    np.testing.assert_allclose(np.frombuffer(cells).reshape(shape), line_loss(*SHAPE), rtol=1e-12)


def test_only_tiles_whose_cells_are_intact_are_restored(crash):
    assert crash.restored == len(["intact", "header altered", "descent"])


def test_a_job_whose_data_is_damaged_fails_and_says_so(crash):
    error = crash.jobs["data"]["error"]
    assert error["code"] == "damaged"
    assert error["detail"].startswith(
        f"job: the server's copy of the data of job {crash.ids['data']} is damaged"
    )


def test_a_deleted_job_counts_until_its_files_are_gone(crash):
    assert crash.freed_early == 0
    assert not crash.homes["deleted"].exists()
    wait_for(lambda: not query(crash.server, "SELECT 1 FROM jobs WHERE NOT tidy"))
    stored = sum(path.stat().st_size for path in crash.server.data_dir.glob("jobs/**/*") if path.is_file())
    assert crash.server.metric("lossmap_storage_bytes") == stored


@pytest.mark.parametrize("name", STEPS)
def test_a_stage_of_steps_shows_progress_and_resumes_to_the_same_bits(crash, name):
    assert 0 < crash.progress[name] < 0.99
    assert any(stage.startswith(name) for stage in resumed_stages(crash.server, crash.ids[name]))
    unbroken = crash.server.http.post("/v1/landscapes?format=npz", json=STEPS[name])
    assert result_of(crash.server, crash.ids[name]) == contents(unbroken)
    wait_for(lambda: not list(crash.homes[name].glob("*.state")))


def test_a_stage_whose_state_is_damaged_starts_again(crash):
    assert not resumed_stages(crash.server, crash.ids["state"])
    assert result_of(crash.server, crash.ids["state"]) == result_of(crash.server, crash.ids["training"])
