import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lossmap
from lossmap.engine.cluster import ClusterExecution, _connections
from lossmap_kernels import backends
from lossmap_kernels.sweep import TileTask, run_sweep
from lossmap_kernels.threads import cancellable
from lossmap_kernels.tiles import Tiling
from tests.clusters import running_cluster
from tests.emulator.plugin import emulate
from tests.servers import PAUSING, running_server, wait_for
from tests.service.combinations.mixes import CROWDS, Mix
from tests.service.workloads import KINDS, SHORTCUTS, endless, line, line_loss, result_of, submit, wave_of


@pytest.fixture(scope="module")
def dask():
    with running_cluster(2) as client:
        yield client


@pytest.fixture
def cluster(dask):
    """With both workers back, if a test has killed any."""
    dask.wait_for_workers(2, timeout=60)
    return dask


def held(cluster):
    return cluster.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


REQUESTS = KINDS | SHORTCUTS | {text: Mix(text).fields for text in CROWDS}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_cluster_gives_what_one_machine_gives(cluster, kind):
    there, here = lossmap.compute(**REQUESTS[kind], cluster=cluster), lossmap.compute(**REQUESTS[kind])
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
    cluster.amm.stop()  # Tiles this short leave a worker idle, and the manager may then drop its copy.
    run_sweep("test", task, ClusterExecution(cluster), 1)
    cluster.amm.start()
    arrivals = [int(pid) for pid in (tmp_path / "arrivals").read_text().split()]
    assert sorted(pid for pid in arrivals if pid != os.getpid()) == sorted(first)

    arrays = run_sweep("test", task, Killing(cluster), 1).arrays
    np.testing.assert_array_equal(arrays["loss"], np.arange(200))
    wait_for(lambda: not held(cluster))


def test_every_worker_gets_tiles_though_none_may_steal_and_idle_copies_are_dropped(cluster):
    class Whose:
        backend, layers = "numpy", {"pid": "int64"}

        def evaluate(self, tile):
            return {"pid": np.array([os.getpid()])}

    class Tidying(ClusterExecution):
        def record(self, stage, number, summary):
            cluster.amm.run_once()

    async def set_stealing(dask_scheduler, action):
        await getattr(dask_scheduler.extensions["stealing"], action)()

    cluster.run_on_scheduler(set_stealing, action="stop")
    try:
        pids = run_sweep("test", TileTask(Whose(), Tiling((30,), (1,))), Tidying(cluster), 1)[1]["pid"]
    finally:
        cluster.run_on_scheduler(set_stealing, action="start")
    assert set(pids) == set(cluster.run(os.getpid).values())


@pytest.mark.gpu
def test_a_networks_tiles_take_each_workers_own_back_end(card, monkeypatch, pytestconfig):
    random = np.random.default_rng(0)
    data = {"x": random.random((4000, 2)), "y": random.random(4000)}
    layers = [{"units": 30, "activation": "sigmoid"}, {"units": 1}]
    model = {"kind": "network", "layers": layers, "train": {"epochs": 1}, "directions": "random"}
    request = {"data": data, "model": model, "grid": {"alpha": (-1, 1, 4), "beta": (-1, 1, 4)}}
    expected, folder = lossmap.compute(**request, backend="numpy"), pytestconfig.cache.mkdir("emulator")

    def fit_a_card():
        emulate(folder)
        backends._probed.clear()

    def surface_by(worker):
        land = lossmap.compute(**request, cluster=worker)
        np.testing.assert_allclose(land.loss, expected.loss, rtol=1e-9)
        return land.run.backend

    with running_cluster(1) as worker:
        assert backends.get_backend().name == lossmap.compute(**request).run.backend == "cuda"
        assert surface_by(worker) == "cpu"
        worker.run(fit_a_card)
        monkeypatch.setattr(backends, "_probed", {"cuda": "this server has none"})
        assert surface_by(worker) == "cuda"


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
    request = wave_of(server, 0.3, backend="cpu")
    (gate := tmp_path / "gate").touch()
    with running_server(tmp_path, PAUSING, LOSSMAP_SCHEDULER=cluster.scheduler.address) as head:
        victim, job = next(iter(cluster.run(os.getpid).values())), submit(head, request)
        head.await_saved_tiles()
        assert held(cluster)
        os.kill(victim, signal.SIGKILL)
        gate.unlink()
        assert head.ended_job(job)["status"] == "done"
        assert result_of(head, job) == result_of(server, server.ended_job(submit(server, request))["id"])


def test_what_is_no_cluster_is_refused():
    with pytest.raises(lossmap.InputError, match="cluster: "):
        lossmap.compute(**line(), cluster=4)
