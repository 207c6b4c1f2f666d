"""A PyTorch module through a server and on a cluster, and the server's guards around its graph."""

import copy
import os
import random
import re
import signal
import threading
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import psutil
import pytest
from matplotlib import pyplot

import lossmap
from lossmap.arguments import take_arguments
from tests.clusters import running_cluster
from tests.servers import PAUSING, running_server, wait_for

pytestmark = pytest.mark.references
torch = pytest.importorskip("torch")
nn = torch.nn

from tests.modules import (  # noqa: E402
    CASES,
    CENTRE,
    GRID,
    TOLERANCES,
    assert_cells,
    assert_spectrum,
    doubled,
    hessian_of,
    moved,
    own_loss,
    residual,
)

LIMITS = {
    "LOSSMAP_MAX_WEIGHTS": 10_000,
    "LOSSMAP_MAX_GRAPH_NODES": 300,
    "LOSSMAP_MAX_ACTIVATION_BYTES": 50_000_000,
    "LOSSMAP_MAX_REPLAY_BYTES": 1 << 30,
    "LOSSMAP_MAX_BATCH_SECONDS": 4,
}
SMALL_TILES = "import lossmap_kernels.models.pytorch.objective as objective; objective.TILE_CELLS = 2"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(
        tmp_path_factory.mktemp("store"), PAUSING + SMALL_TILES, OMP_NUM_THREADS=1, **LIMITS
    ) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with lossmap.Client(server.url) as opened:
        yield opened


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("case", CASES)
def test_cells_and_curvature_match_plain_pytorch(client, case, dtype):
    module, data, criterion = CASES[case]()
    curvature = {"top": 5, "trace": True, "probes": 300}
    land = client.landscape(data, module, loss=criterion, grid=GRID, dtype=dtype, curvature=curvature)
    assert (land.run.method, land.run.dtype) == ("graph", dtype)
    assert_cells(land, module, data, criterion)
    assert_spectrum(land.network.curvature, hessian_of(case), dtype)


def test_a_line_with_its_ends_and_predictions(client):
    (first, data, criterion), second = residual(), residual(1)[0]
    model = lossmap.from_torch(first, directions={"kind": "checkpoints", "checkpoints": {"other": second}})
    land = client.landscape(data, model, grid={"alpha": (0, 1, 3)})
    ends = [own_loss(doubled(each), data, criterion).item() for each in (first, second)]
    np.testing.assert_allclose(land.loss[::2], ends, 1e-5)
    assert land.network.points[0].label == "other"
    expected = moved(first, land, 0.5)(data[0].double()).detach()
    np.testing.assert_allclose(land.predict(data[0], {"alpha": 0.5}), expected, 1e-4, 1e-6)
    np.testing.assert_allclose(client.predict(data[0], model, {"alpha": 0.5}), expected, 1e-4, 1e-6)


def test_filters_of_a_transposed_convolution(client):
    module, data = nn.ConvTranspose2d(2, 3, 2), (torch.randn(3, 2, 2, 2), torch.randn(3, 3, 3, 3))
    land = client.landscape(data, module, grid=GRID)
    norms = [np.square(w["weight"]).sum((0, 2, 3)) for w in (land.network.weights, *land.network.directions)]
    np.testing.assert_allclose(norms[1:], [norms[0]] * 2, 1e-5)
    assert_cells(land, module, data, nn.MSELoss())


def test_a_job_resumes_after_a_kill(server, client):
    module, data, _ = residual()
    fields = {"grid": {"alpha": (-1, 1, 10), "beta": (-1, 1, 8)}, "split": {}, "batch_norm": "recomputed"}
    (gate := server.data_dir / "gate").touch()
    job = client.submit(data, module, **fields)
    server.await_saved_tiles()
    children = psutil.Process(server.process.pid).children()
    server.kill()
    gate.unlink()
    wait_for(lambda: all(not each.is_running() or each.status() == "zombie" for each in children))
    server.start()
    found, expected = client.result(job), lossmap.compute(data, module, **fields)
    assert all(server.metric("lossmap_job_tiles_total", source=each) for each in ("restored", "computed"))
    np.testing.assert_allclose([found.loss, found.test_loss], [expected.loss, expected.test_loss], 1e-4)


def test_on_a_cluster():
    module, data, criterion = CASES["recurrent"]()
    with running_cluster(1) as cluster:
        land = lossmap.compute(data, module, loss=criterion, grid=GRID, cluster=cluster)
    assert_cells(land, module, data, criterion)


def test_what_has_no_faithful_graph_is_refused(client):
    class Odd(nn.Linear):
        def forward(self, x):
            return self.change(super().forward(x))

    def without_gradient(z):
        with torch.no_grad():
            size = z.abs().mean(1, keepdim=True)
        return z / size

    module, data, calls = Odd(3, 2), (torch.randn(6, 3), torch.randn(6, 2)), iter(range(1, 100))
    for change, message in [
        (lambda z: z if z.sum() > 0 else -z, "cannot trace the module: .* lossmap.compute runs any"),
        (lambda z: z + torch.rand_like(z), r"aten\.rand_like"),
        (lambda z: z * next(calls), "gives another prediction"),
        (without_gradient, "gradients of its own"),
    ]:
        module.change = change
        with pytest.raises(lossmap.InputError, match=message):
            client.landscape(data, module, grid=CENTRE, curvature=True)


@cache
def exported():
    module, data, _ = residual(rows=4)
    given = take_arguments(data, module, {"grid": CENTRE}, for_server=True)
    request = given.request.model_dump(mode="json", exclude_unset=True)
    return request | {"data": {"x": data[0].tolist(), "y": data[1].tolist()}}, given.checkpoints


@pytest.fixture
def body(client):
    """A good request, as REST takes it."""
    request, checkpoints = exported()
    client.upload_checkpoint(*checkpoints.values())
    return copy.deepcopy(request)


def with_steps(body, *steps):
    """Each step may read the one before as `BEFORE`. The last is added to the prediction."""
    graph = body["model"]["graph"]
    for k, (op, *args) in enumerate(
        [*steps, ("aten.add.Tensor", BEFORE, {"ref": graph["outputs"]["prediction"]})]
    ):
        args = [{"ref": f"added{k - 1}"} if each is BEFORE else each for each in args]
        graph["nodes"].append({"name": f"added{k}", "op": op, "args": args})
    graph["outputs"]["prediction"] = graph["nodes"][-1]["name"]
    return body


BEFORE, SUM = object(), "aten.sum.default"


def refusal(server, body):
    reply = server.http.post("/v1/landscapes", json=body)
    return reply.status_code, reply.json().get("detail")


def assert_well(server):
    assert server.http.post("/v1/landscapes", json=exported()[0]).status_code == 200


@pytest.mark.parametrize(
    ("steps", "status", "words"),
    [
        ([("aten.empty.memory_format", [1])], 422, "aten.empty.memory_format, which is not on the list"),
        ([("aten.as_strided.default", {"ref": "input.0"}, [1], [1])], 422, "aten.as_strided"),
        ([("print", "hello")], 422, "print, which is not on the list"),
        ([("aten.relu.out", {"ref": "input.0"})], 422, "no pure function"),
        ([("aten.mul.left_t", [1], 2)], 422, "no pure function"),
        ([("aten.relu.__class__", 1)], 422, "has no operator"),
        ([("mul", [1], 5)], 422, "takes only sizes"),
        ([("aten.relu.default", {"ref": "later"})], 422, "reads 'later', which nothing before it makes"),
        ([("aten.relu.default", {"dtype": "load"})], 422, "argument of no known form"),
        ([("aten.mm.default", {"ref": "input.0"}, 3)], 422, "node 'added0' (aten.mm.default) fails"),
        ([("aten.ones.default", [1])] * 300, 413, "LOSSMAP_MAX_GRAPH_NODES"),
        ([("aten.ones.default", [20_000_000]), (SUM, BEFORE)], 413, "LOSSMAP_MAX_ACTIVATION_BYTES"),
        ([("aten.ones.default", [1]), ("aten.expand.default", BEFORE, [1 << 50])], 413, "ACTIVATION_BYTES"),
        ([("aten.ones.default", [1 << 29]), (SUM, BEFORE)], 413, "LOSSMAP_MAX_REPLAY_BYTES"),
    ],
)
def test_a_bad_graph_is_refused_by_name(server, body, steps, status, words):
    found, detail = refusal(server, with_steps(body, *steps))
    assert found == status and words in detail, detail


def test_limits_on_weights_and_constants(server, body):
    body["model"]["graph"]["constants"] = {"large": {"shape": [1 << 30], "dtype": "int8", "data": ""}}
    assert "its constants take" in refusal(server, body)[1]
    body["model"]["graph"]["constants"]["large"]["shape"] = [4]
    assert "a constant's data is not that of the shape" in refusal(server, body)[1]
    body["model"]["outline"]["tensors"][0]["shape"] = [1 << 20]
    status, detail = refusal(server, body)
    assert status == 413 and "LOSSMAP_MAX_WEIGHTS" in detail


def test_odd_values_never_give_a_server_error(server, body):
    from tests.service.test_schema import ODD_VALUES, places

    chance, statuses = random.Random(0), []
    for _ in range(150):
        request = copy.deepcopy(body)
        container, key = chance.choice(list(places(request["model"])))
        container[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        statuses.append(server.http.post("/v1/landscapes", json=request).status_code)
        assert statuses[-1] in (200, 404, 413, 422), (key, container)
    assert 200 in statuses


def endless(body):
    """Hours of pooling, in a few megabytes."""
    image = ("aten.ones.default", [1, 1, 2000, 2000])
    return with_steps(body, image, ("aten.avg_pool2d.default", BEFORE, [1000, 1000], [1, 1]), (SUM, BEFORE))


def test_a_runaway_is_stopped(server, body):
    status, detail = refusal(server, endless(body))
    assert status == 413 and "LOSSMAP_MAX_BATCH_SECONDS" in detail
    assert_well(server)


def test_a_crash_leaves_the_server_well(server, body):
    assert_well(server)
    replies = []
    asking = threading.Thread(target=lambda: replies.append(refusal(server, endless(body))))
    children = psutil.Process(server.process.pid).children()
    asking.start()
    for child in wait_for(lambda: [each for each in children if each.cpu_percent(0.2) > 20]):
        os.kill(child.pid, signal.SIGKILL)
    asking.join()
    assert replies[0][0] == 422 and "crashed (Killed)" in replies[0][1]
    assert_well(server)


def test_the_manuals_snippets_run(server):
    matplotlib.use("agg")
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    script, names = "\n".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {}
    exec(script.replace("http://127.0.0.1:8000", server.url), names)
    pyplot.close("all")
    assert names["land"].run.method == "graph"
    assert names["run"].network.points[-1].loss < names["run"].network.points[0].loss
