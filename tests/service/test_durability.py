import sqlite3
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from lossmap import LossmapError
from lossmap_service.store.database import FORMAT
from lossmap_service.store.folder import Folder
from tests.servers import PAUSING, running_server, wait_for
from tests.service.workloads import (
    SEVEN_CSV,
    endless,
    line,
    line_loss,
    query,
    refusal,
    result_of,
    submit,
    wave_of,
)

RESTORED = {"source": "restored"}
OFTEN_EXPIRING = "from lossmap_service import service; service._EXPIRY_SECONDS = 0.02"

# One job kills the process once the fuse is there. Another runs beside it, and saves nothing.
DEADLY_JOBS = """
import os, pathlib, signal, time
from lossmap_kernels.sweep import TileTask
run, fuse = TileTask.__call__, pathlib.Path(os.environ["LOSSMAP_DATA_DIR"], "fuse")

def tile(task, number):
    if task.tiling.shape[0] != 13:
        return run(task, number)
    while not (task.tiling.shape == (13, 13) and fuse.exists()):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)

TileTask.__call__ = tile
"""


def test_jobs_and_uploads_outlive_a_kill_and_a_clean_stop(tmp_path):
    (gate := tmp_path / "gate").touch()
    with running_server(tmp_path, PAUSING, LOSSMAP_MAX_RUNNING_JOBS=1) as server:
        dataset = server.http.post("/v1/datasets", files={"file": ("seven.csv", SEVEN_CSV)}).json()["id"]
        request = wave_of(server, 0.2, descent=[{"steps": 5}])
        long, queued = submit(server, request), submit(server, line(data=None, dataset=dataset))
        saved = server.await_saved_tiles()
        server.kill()

        server.start()
        server.await_saved_tiles()
        assert server.metric("lossmap_job_tiles_total", **RESTORED) >= saved
        assert server.stop() == 0
        assert '"message":"stopped"' in server.log

        gate.unlink()
        server.start()
        server.ended_job(queued)
        resumed = result_of(server, long)
        tiles, restored = (server.metric("lossmap_job_tiles_total", **kind) for kind in ({}, RESTORED))
        np.testing.assert_allclose(server.http.get(f"/v1/jobs/{queued}/result").json()["loss"], line_loss())

        for id in (submit(server, request), submit(server, line())):
            server.ended_job(id)
        assert server.metric("lossmap_job_tiles_total") == 2 * tiles, "no tile was both restored and redone"
        assert restored > saved
        assert resumed == result_of(server, server.http.get("/v1/jobs").json()[1]["id"])


def test_a_job_that_kills_the_process_fails_after_a_few_tries_and_takes_no_other_with_it(tmp_path):
    with running_server(tmp_path, DEADLY_JOBS, LOSSMAP_MAX_JOB_ATTEMPTS=2) as server:
        deadly, innocent = submit(server, line(13, 13)), submit(server, line(13, 2))
        wait_for(lambda: server.metric("lossmap_jobs", status="running") == 2)
        (tmp_path / "fuse").touch()
        server.process.wait(60)
        server.launch()
        server.process.wait(60)
        server.prelude = ""
        server.start()
        assert server.ended_job(innocent)["status"] == "done"
        assert server.job(deadly)["status"] == "failed"
        assert "died 2 times" in server.job(deadly)["error"]["detail"]


def test_jobs_that_share_the_machine_are_not_all_blamed_for_its_death(tmp_path):
    with running_server(tmp_path, DEADLY_JOBS, LOSSMAP_MAX_JOB_ATTEMPTS=1) as server:
        jobs = [submit(server, line(13, 13)), submit(server, line(13, 2))]
        wait_for(lambda: server.metric("lossmap_jobs", status="running") == 2)
        server.kill()
        server.prelude = ""
        server.start()
        assert [server.ended_job(id)["status"] for id in jobs] == ["done", "done"]


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on a running process")
def test_a_disk_without_room_fails_the_work_and_damages_nothing(tmp_path):
    with running_server(tmp_path) as server:
        earlier = server.ended_job(submit(server, line()))["id"]
        before = result_of(server, earlier)
        process, unlimited = psutil.Process(server.process.pid), psutil.RLIM_INFINITY
        process.rlimit(psutil.RLIMIT_FSIZE, (2 << 20, unlimited))
        job = server.ended_job(submit(server, line(1000, 1000)))
        assert (job["status"], job["error"]["code"]) == ("failed", "disk_full")
        upload = server.http.post("/v1/datasets", files={"file": ("big.csv", b"x,y\n" + b"1,2\n" * 10**6)})
        assert "disk is full" in refusal(upload, 503)

        process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        assert server.ended_job(submit(server, line(1000, 1000)))["status"] == "done"
        wait_for(lambda: not (tmp_path / "jobs" / job["id"]).exists())
        assert result_of(server, earlier) == before


def test_retention_deletes_what_has_ended_and_nothing_that_is_needed(tmp_path):
    def upload(row):
        return server.http.post("/v1/datasets", files={"file": SEVEN_CSV + row}).json()["id"]

    def listed(route):
        return {each["id"] for each in server.http.get(route).json()}

    with running_server(tmp_path, OFTEN_EXPIRING, LOSSMAP_RETENTION_DAYS=1) as server:
        ended, lately_ended = (server.ended_job(submit(server, line()))["id"] for _ in range(2))
        needed, _, recent = map(upload, [b"1,1", b"2,2", b"3,3"])
        running = submit(server, {**endless(), "data": None, "dataset": needed})
        query(server, "UPDATE uploads SET renewed = renewed - 90000 WHERE id != ?", recent)
        query(server, "UPDATE jobs SET created = 0, finished = finished - 90000 WHERE id != ?", lately_ended)
        wait_for(lambda: listed("/v1/datasets") == {needed, recent})
        wait_for(lambda: listed("/v1/jobs") == {running, lately_ended})
        wait_for(lambda: not (tmp_path / "jobs" / ended).exists())


def test_a_second_server_on_a_folder_is_refused(server):
    with pytest.raises(LossmapError, match="another server is using"):
        Folder(server.data_dir, quota=1)


def test_a_newer_store_is_refused_and_left_as_it_is(tmp_path):
    Folder(tmp_path, quota=1).close()
    with closing(sqlite3.connect(tmp_path / "lossmap.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = (tmp_path / "lossmap.sqlite").read_bytes()
    with pytest.raises(LossmapError, match="Upgrade lossmap"):
        Folder(tmp_path, quota=1)
    assert (tmp_path / "lossmap.sqlite").read_bytes() == before
