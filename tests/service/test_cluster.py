import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lossmap
from lossmap.engine.cluster import ClusterExecution, _connections
from lossmap_kernels.sweep import TileTask, run_sweep
from lossmap_kernels.threads import cancellable
from lossmap_kernels.tiles import Tiling
from tests.clusters import running_cluster
from tests.servers import running_server, wait_for
from tests.service.workloads import KINDS, endless, line, line_loss, result_of, submit, wave_of


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(2) as client:
        yield client


def held(cluster):
    return cluster.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


@pytest.mark.parametrize("kind", KINDS)
def test_a_cluster_gives_what_one_machine_gives(cluster, kind):
    there, here = lossmap.compute(**KINDS[kind], cluster=cluster), lossmap.compute(**KINDS[kind])
    there.run.seconds = here.run.seconds
    assert there.to_json() == here.to_json()


def test_a_python_function_runs_on_the_workers_and_its_exceptions_come_back(cluster, tmp_path):
    def model(x, a, b):
        (tmp_path / str(os.getpid())).touch()
        if b > 5:
            raise ZeroDivisionError("too steep")
        return a + b * x

    land = lossmap.compute(**line(20, 30, model=model), cluster=cluster)
    np.testing.assert_allclose(land.loss, line_loss(20, 30))
    assert {int(path.name) for path in tmp_path.iterdir()} > {os.getpid()}
    with pytest.raises(ZeroDivisionError, match="too steep") as caught:
        lossmap.compute(**line(model=model, grid={"a": [0], "b": [1, 2, 7]}), cluster=cluster)
    assert "a = 0.0, b = 7.0" in caught.value.__notes__[0]


def test_the_data_reaches_each_worker_once_and_is_sent_again_if_all_of_them_die(cluster, tmp_path):
    class Counting:
        backend, layers = "numpy", {"loss": "float64"}

        def __getstate__(self):
            return {"data": np.arange(200.0)}

        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / "arrivals").open("a") as file:
                print(os.getpid(), file=file)

        def evaluate(self, tile):
            return {"loss": self.data[tile].copy()}

    class Killing(ClusterExecution):
        def record(self, stage, number, summary):
            if number == 50:
                for pid in first:
                    os.kill(pid, signal.SIGKILL)

    task, first = TileTask(Counting(), Tiling((200,), (1,))), list(cluster.run(os.getpid).values())
    run_sweep("test", task, ClusterExecution(cluster), 1)
    arrivals = [int(pid) for pid in (tmp_path / "arrivals").read_text().split()]
    assert sorted(pid for pid in arrivals if pid != os.getpid()) == sorted(first)

    _, arrays = run_sweep("test", task, Killing(cluster), 1)
    np.testing.assert_array_equal(arrays["loss"], np.arange(200))
    cluster.wait_for_workers(2)
    wait_for(lambda: not held(cluster))


def test_cancelling_leaves_nothing_on_the_cluster(cluster):
    stop = threading.Event()

    def compute():
        with cancellable(stop):
            lossmap.compute(**endless(), cluster=cluster.scheduler.address)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(compute)
        try:
            wait_for(lambda: held(cluster) > 1)
        finally:
            stop.set()
        with pytest.raises(lossmap.CancelledError):
            running.result()
    wait_for(lambda: not held(cluster))
    _connections.pop(cluster.scheduler.address).close()  # lossmap keeps it for the next computation.


def test_a_servers_job_is_unchanged_by_killing_a_worker(cluster, server, tmp_path):
    request = wave_of(server, 0.8)
    with running_server(tmp_path, LOSSMAP_SCHEDULER=cluster.scheduler.address) as head:
        victim, job = next(iter(cluster.run(os.getpid).values())), submit(head, request)
        wait_for(lambda: head.metric("lossmap_job_tiles_total"))
        assert held(cluster)
        os.kill(victim, signal.SIGKILL)
        assert head.ended_job(job)["status"] == "done"
        assert result_of(head, job) == result_of(server, server.ended_job(submit(server, request))["id"])


def test_what_is_no_cluster_is_refused():
    with pytest.raises(lossmap.InputError, match="cluster: "):
        lossmap.compute(**line(), cluster=4)
