import asyncio
import inspect
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import lossmap
from lossmap import AsyncClient, Client
from tests.servers import PAUSING, running_server, wait_for
from tests.service.workloads import SEVEN, SEVEN_CSV, endless, line_loss, wave, wave_of

GRID = {"a": (-1, 3, 3), "b": (-1, 3, 5)}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as opened:
        yield opened


def points(rows, seed):
    x = np.random.default_rng(seed).normal(size=rows)
    return {"x": x, "y": 1 + 2 * x}


def calls(server, action):
    """The requests that an action makes, from the server's log."""

    def mark(name):
        server.http.get(f"/{name}")
        wait_for(lambda: f"/{name}" in server.log)
        return [json.loads(text) for text in server.log.splitlines() if '"request_id"' in text]

    start = len(mark(f"start-{len(server.log)}"))
    action()
    return [
        (each["method"], each["path"].split("/")[2], each["status"])
        for each in mark(f"end-{start}")[start:-1]
    ]


@pytest.mark.parametrize("form", ["dict", "frame", "path"])
def test_the_same_arguments_give_the_same_landscape(client, form, tmp_path):
    (tmp_path / "seven.csv").write_bytes(SEVEN_CSV)
    data = {"dict": SEVEN, "frame": pd.DataFrame(SEVEN), "path": tmp_path / "seven.csv"}[form]
    grid = {"a": np.array([-1, 0.1, 3]), "b": (0.1, 3, 5, "log")}
    remote, local = (
        way(data, "a + b*x", grid=grid, polish=True, backend="numpy")
        for way in (client.landscape, lossmap.compute)
    )
    remote.run.seconds = local.run.seconds
    assert remote.to_json() == local.to_json()
    assert remote._data is data
    assert remote.loss.flags.writeable


@pytest.mark.parametrize(
    ("data", "model", "fields"),
    [
        (SEVEN, "a + b*xx", {}),
        (SEVEN, "a + b*x", {"gird": 1}),
        (SEVEN, "a + b*x", {"grid": {"a": (0, 1, 10**6), "b": (0, 1, 10**6)}}),
        ({"x": [1, np.nan], "y": [1, 2]}, "a + b*x", {}),
        ({"x": [1, "one"], "y": [1, 2]}, "a + b*x", {}),
        ("no-such-file.csv", "a + b*x", {}),
        (7, "a + b*x", {}),
    ],
)
def test_the_same_mistake_gives_the_same_error(client, data, model, fields):
    errors = []
    for way in (client.landscape, lossmap.compute):
        with pytest.raises(lossmap.LossmapError) as caught:
            way(data, model, **{"grid": GRID, **fields})
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (100, [("POST", "landscapes", 200)]),
        (10_000, [("POST", "landscapes", 404), ("POST", "landscapes", 200)]),
        (
            100_000,
            [
                ("POST", "landscapes", 404),
                ("GET", "datasets", 404),
                ("POST", "datasets", 200),
                ("POST", "landscapes", 200),
            ],
        ),
    ],
)
def test_data_is_sent_once_and_only_large_tables_are_stored(server, client, rows, first):
    data, stored = points(rows, seed=rows), len(client.datasets())

    def ask():
        np.testing.assert_allclose(
            client.landscape(data, "a + b*x", grid=GRID).loss, line_loss(data=data), atol=1e-12
        )

    assert calls(server, ask) == first
    assert calls(server, ask) == [("POST", "landscapes", 200)]
    assert len(client.datasets()) == stored + (rows == 100_000)
    data["y"][0] += 1
    ask()


def test_weights_are_uploaded_once(server, client):
    weights = {"0.weight": np.array([[1.25]]), "0.bias": np.array([0.75])}
    model = {"kind": "network", "layers": [{"units": 1}], "checkpoint": weights}
    fields = {"grid": {"alpha": (-1, 1, 3)}, "directions": {"seed": 3}, "backend": "numpy"}
    land = client.landscape(SEVEN, model, **fields)
    np.testing.assert_array_equal(land.loss, lossmap.compute(SEVEN, model, **fields).loss)
    assert calls(server, lambda: client.landscape(SEVEN, model, **fields)) == [("POST", "landscapes", 200)]
    np.testing.assert_allclose(client.predict({"x": [0, 1]}, model).ravel(), [0.75, 2])
    stored = client.upload_checkpoint(weights)
    assert stored in client.checkpoints()
    client.delete_checkpoint(stored)
    assert stored not in client.checkpoints()


def test_uploads_jobs_and_predictions(client):
    dataset = client.upload(pd.DataFrame(SEVEN))
    assert dataset == client.upload(SEVEN)
    assert client.estimate(dataset, "a + b*x", grid=GRID).cells == 15
    job = client.submit(dataset=dataset.id, model="a + b*x", grid=GRID)
    np.testing.assert_allclose(client.result(job, "::2,1").loss, line_loss()[::2, 1])
    assert client.job(job) in client.jobs()
    np.testing.assert_allclose(client.predict(dataset, "a*x", {"a": 2}), 2 * np.array(SEVEN["x"]))
    client.delete_job(job)
    client.delete_dataset(dataset)
    for gone in (lambda: client.job(job), lambda: client.landscape(dataset), lambda: client.job("../info")):
        with pytest.raises(lossmap.NotFoundError):
            gone()
    with pytest.raises(lossmap.CancelledError):
        client.result(client.cancel(client.submit(**endless())))
    with pytest.raises(lossmap.InputError, match="finite"):
        client.result(client.submit(SEVEN, "log(-1 - a*a) + b*x", grid=GRID))


def test_long_work_becomes_a_job_that_is_followed_through_a_restart(tmp_path, capsys):
    (gate := tmp_path / "gate").touch()
    with (
        running_server(tmp_path, PAUSING, LOSSMAP_MAX_REQUEST_SECONDS=0.01) as server,
        Client(server.url, progress=True) as client,
        ThreadPoolExecutor() as pool,
    ):
        request = wave_of(server, 0.1, backend="cpu")
        asked = pool.submit(client.landscape, **request)
        server.await_saved_tiles()
        wait_for(lambda: "running" in capsys.readouterr().err)
        server.kill()
        gate.unlink()
        server.start()
        np.testing.assert_array_equal(asked.result().loss, lossmap.compute(**request).loss)
        assert client.jobs() == client.datasets() == []


def test_ctrl_c_cancels_the_job(server):
    program = f"""
import signal, sys, time, lossmap
signal.signal(signal.SIGINT, signal.default_int_handler)
time.sleep = lambda seconds: print("waiting", flush=True) or sys.stdin.read()
lossmap.Client({server.url!r}).landscape(**{wave(500_000, rows=500, surface=False)!r})
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        # Not at any moment, since Python drops a Ctrl-C that comes during a finaliser.
        assert process.stdout.readline() == "waiting\n"
        (job,) = wait_for(lambda: server.http.get("/v1/jobs?status=running").json())
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert server.job(job["id"])["code"] == "not_found"


def test_the_async_client_does_the_same_and_cancels_with_its_task(server):
    async def use():
        async with AsyncClient(server.url) as client:
            tables = [points(rows, seed=1) for rows in (10, 5000, 80_000)]
            lands = await asyncio.gather(*(client.landscape(data, "a + b*x", grid=GRID) for data in tables))
            for land, data in zip(lands, tables, strict=True):
                np.testing.assert_allclose(land.loss, line_loss(data=data), atol=1e-12)
            with pytest.raises(lossmap.InputError, match="Did you mean"):
                await client.landscape(SEVEN, "a + b*xx", grid=GRID)

            task = asyncio.create_task(client.landscape(**endless()))
            (job,) = await asyncio.to_thread(
                wait_for, lambda: server.http.get("/v1/jobs?status=running").json()
            )
            await asyncio.to_thread(wait_for, lambda: f'"/v1/jobs/{job["id"]}"' in server.log)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert job["id"] not in [each.id for each in await client.jobs()]

    asyncio.run(use())
    assert [name for name in dir(Client) if name[0] != "_"] == [
        name for name in dir(AsyncClient) if name[0] != "_"
    ]
    assert inspect.iscoroutinefunction(AsyncClient.landscape)


def test_a_wrong_address_is_said_plainly(server):
    with pytest.raises(lossmap.InputError, match="http://"):
        Client("127.0.0.1:8000")
    with socket.socket() as reserved:  # Ours, and not listening.
        reserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with Client(address) as client, pytest.raises(lossmap.UnavailableError, match="lossmap serve"):
            client.info()


def test_the_client_imports_no_server_and_no_compiler():
    heavy = "{'fastapi', 'llvmlite', 'scipy', 'pandas', 'pyarrow', 'matplotlib', 'distributed'}"
    program = f"import sys; from lossmap import Client; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


NEVER_CLOSED = {
    "dropped": "Client(url).info()",
    "in a cycle": "client = Client(url); client.me = client; client.info(); del client",
    "async, dropped last": "async def main():\n await AsyncClient(url).info()\nasyncio.run(main())",
    "async, outliving its loop": "client = AsyncClient(url); asyncio.run(client.info())",
    "async, in a loop that goes on": """
async def main():
    before = sockets()
    client = AsyncClient(url)
    client.me = client
    await asyncio.gather(client.info(), client.info())
    del client
    while sockets() > before:
        await asyncio.sleep(0.01)
asyncio.run(main())""",
}


@pytest.mark.parametrize("way", NEVER_CLOSED)
def test_a_client_that_is_never_closed_leaves_no_socket_and_no_warning(server, way):
    program = f"""
import asyncio, gc, psutil
from lossmap import AsyncClient, Client
url = {server.url!r}
def sockets():
    gc.collect()
    return len(psutil.Process().net_connections("tcp"))
{NEVER_CLOSED[way]}
print(sockets())
"""
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("0\n", "")


def test_the_client_and_the_server_refuse_a_python_function(server):
    why = "model: a Python function is for lossmap.compute alone, since a server never runs"
    with lossmap.Client(server.url) as client:
        for fields in ({"data": SEVEN, "model": lambda x, a: a * x}, {"objective": lambda a: a * a}):
            with pytest.raises(lossmap.InputError, match=why):
                client.landscape(**fields)
        assert client.landscape(objective="(a - 2)^2").optimum.params == pytest.approx({"a": 2})
    reply = server.http.post("/v1/landscapes", json={"data": SEVEN, "model": {"kind": "function"}})
    assert reply.status_code == 422 and why in reply.json()["detail"]
