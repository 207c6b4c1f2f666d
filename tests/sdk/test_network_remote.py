"""A network gives the same landscape here, through a server, as a job that is killed, and on a cluster."""

import numpy as np
import pytest

import lossmap
from tests.clusters import running_cluster
from tests.servers import PAUSING, running_server

GENERATOR = np.random.default_rng(0)
DATA = {"x": GENERATOR.normal(size=(3000, 20)), "y": GENERATOR.choice(["a", "b", "c"], 3000)}
LAYERS = [{"units": 64, "activation": "tanh"}, {"units": 3, "activation": "softmax"}]
TRAINED = {
    "kind": "network",
    "layers": LAYERS,
    "train": {"optimizer": "adam", "epochs": 2, "batch_size": 100},
}
FIELDS = {"grid": {"alpha": (-1, 1, 5), "beta": (-1, 1, 4)}, "split": {"test_size": 0.2}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("store"), PAUSING) as running:
        yield running


def assert_same(found, expected):
    np.testing.assert_equal(found.surfaces(), expected.surfaces())
    np.testing.assert_equal(found.network.model_dump(), expected.network.model_dump())


def test_through_a_server(server):
    client = lossmap.Client(server.url)
    trained = client.landscape(DATA, TRAINED, directions="pca", **FIELDS)
    assert_same(trained, lossmap.compute(DATA, TRAINED, directions="pca", **FIELDS))

    model = {"kind": "network", "layers": LAYERS, "checkpoint": trained.network.weights}
    model["directions"] = {"kind": "given", "checkpoints": trained.network.directions}
    np.testing.assert_array_equal(client.landscape(DATA, model, **FIELDS).loss, trained.loss)
    rows, params = {"x": DATA["x"][:5]}, {"alpha": 0.5, "beta": -1}
    np.testing.assert_allclose(client.predict(rows, model, params), trained.predict(rows, params), 1e-12)
    with pytest.raises(lossmap.NotFoundError):
        client.landscape(DATA, {**model, "checkpoint": "0" * 64})


def test_a_job_resumes_after_a_kill(server):
    client = lossmap.Client(server.url)
    fields = {**FIELDS, "grid": {"alpha": (-1, 1, 25), "beta": (-1, 1, 25)}, "dtype": "float32"}
    (gate := server.data_dir / "gate").touch()
    job = client.submit(DATA, TRAINED, **fields)
    server.await_saved_tiles()
    server.kill()
    gate.unlink()
    server.start()
    assert_same(client.result(job), lossmap.compute(DATA, TRAINED, **fields))
    assert server.metric("lossmap_job_tiles_total", source="restored")


def test_on_a_cluster():
    with running_cluster(2) as cluster:
        assert_same(
            lossmap.compute(DATA, TRAINED, cluster=cluster, **FIELDS),
            lossmap.compute(DATA, TRAINED, **FIELDS),
        )


def test_a_server_without_pytorch_says_what_to_install(tmp_path):
    feed = {"columns": ["x"], "shape": [1], "dtype": "float32"}
    outline = {"tensors": [{"name": "w", "shape": [1]}], "inputs": [feed]}
    request = {"data": {"x": [1]}, "model": {"kind": "torch", "outline": outline}}
    with running_server(tmp_path, prelude="import sys; sys.modules['torch'] = None") as bare:
        reply = bare.http.post("/v1/landscapes", json=request)
    assert reply.status_code == 422 and 'pip install ".[torch]"' in reply.json()["detail"]
