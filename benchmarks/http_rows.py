"""A line's surface over HTTP, beside a plain FastAPI route."""

import asyncio
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import orjson

import lossmap
from benchmarks.timing import Row, medians
from tests.servers import free_port, running_server, wait_for
from tests.service.workloads import line, line_loss

PEER = "plain FastAPI"
CONNECTIONS = 8
JSON = {"Content-Type": "application/json"}


@contextmanager
def running_peer():
    port = free_port()
    command = (
        f"-m uvicorn benchmarks.http_peer:app --port {port} --log-level warning --timeout-keep-alive 600"
    )
    with (
        subprocess.Popen([sys.executable, *command.split()], cwd=Path(__file__).parents[1]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):

        def answers():
            try:
                return http.get("/docs").is_success
            except httpx.TransportError:
                return False

        try:
            wait_for(answers)
            yield http
        finally:
            process.terminate()


def points(rows):
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, rows)
    return {"x": x, "y": 1 + 2 * x + random.normal(0, 0.5, rows)}


def encode(request):
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def fetch_json(http, body):
    reply = http.post("/v1/landscapes", content=body, headers=JSON).raise_for_status()
    return np.array(orjson.loads(reply.content)["loss"])


def hammer(port, body, count):
    """Send `count` requests over bare sockets: httpx would take longer than either server does."""
    head = b"POST /v1/landscapes HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    message = head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(count // CONNECTIONS):
            writer.write(message)
            headers = await reader.readuntil(b"\r\n\r\n")
            assert headers.startswith(b"HTTP/1.1 200"), headers
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
        writer.close()

    async def together():
        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))

    asyncio.run(together())


@contextmanager
def both_servers():
    with tempfile.TemporaryDirectory() as folder, running_server(folder) as server, running_peer() as peer:
        yield server, peer


def _small_requests(server, peer, request, count=800):
    """The seconds of one, from each."""
    body = encode(request)
    for http in (server.http, peer):
        reply = http.post("/v1/landscapes", content=body, headers=JSON).raise_for_status().json()
        np.testing.assert_allclose(reply["loss"], line_loss(50, 50), rtol=1e-9)
        for run in reply.get("descent", ()):
            np.testing.assert_allclose(run["loss"][-1], 0.94836, rtol=1e-3)
    times = medians(lambda: hammer(server.port, body, count), lambda: hammer(peer.base_url.port, body, count))
    return [seconds / count for seconds in times]


def measure() -> list[Row]:
    with both_servers() as (server, peer), lossmap.Client(server.url) as client:
        large = line(1000, 1000, data=points(10_000))
        ways = (
            lambda: client.landscape(**large).loss,
            lambda: fetch_json(server.http, encode(large)),
            lambda: fetch_json(peer, encode(large)),
        )
        for way in ways[:2]:
            np.testing.assert_allclose(way(), ways[2](), rtol=1e-9)
        as_npz, as_json, plain = medians(*ways)

        bare, descending = (_small_requests(server, peer, line(50, 50, descent=runs)) for runs in ([], None))
        body = encode(line(50, 50, data=points(1_000_000)))
        np.testing.assert_allclose(fetch_json(server.http, body), fetch_json(peer, body), rtol=1e-9)
        inline = medians(lambda: fetch_json(server.http, body), lambda: fetch_json(peer, body), runs=3)
    return [
        Row("1,000 × 1,000 line surface over HTTP, as npz", as_npz, PEER, plain, 20),
        Row("1,000 × 1,000 line surface over HTTP, as JSON", as_json, PEER, plain, 3),
        Row("7 rows, 50 × 50 over HTTP, a request", bare[0], PEER, bare[1], 2),
        Row("the same with the default descent", descending[0], PEER, descending[1], 2),
        Row("a million rows inside a JSON request", inline[0], PEER, inline[1], 1),
    ]
