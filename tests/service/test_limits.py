"""The server's promises hold where its estimates are wrong, and where callers misbehave."""

import gzip
import io
import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import pytest

from tests.servers import IMPATIENT, running_server, wait_for
from tests.service.workloads import SEVEN, axis, call, line, line_loss, refusal

MEMORY = 100_000_000
LONG_FORMULA = "+".join(f"sin(a*x+b/{k})" for k in range(1, 580))
STUCK = {"data": SEVEN, "model": "stuck", "params": {"stuck": 1}}

# An Intel Mac's lack of llvmlite, a Windows registry's types, and a library call that never returns.
AWKWARD_MACHINE = f"""
import mimetypes, sys, threading
sys.modules["llvmlite"] = None
mimetypes.add_type("text/plain", ".js")
from lossmap.engine import prediction
{IMPATIENT}
predict = prediction.predict
def stick(asked, rows):
    return threading.Event().wait() if asked.model == "stuck" else predict(asked, rows)
prediction.predict = stick
"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tight")
    with running_server(folder, AWKWARD_MACHINE, LOSSMAP_MAX_MEMORY_BYTES=MEMORY) as server:
        yield server


@pytest.fixture
def tight(awkward):
    """Started again if a test has stopped it."""
    if awkward.process.poll() is not None:
        awkward.start()
    return awkward


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    """Apart from the other, whose large uploads a busy machine could stall for as long."""
    with running_server(tmp_path_factory.mktemp("hasty"), LOSSMAP_MAX_STALL_SECONDS=1) as server:
        yield server


def answer(caller):
    with HTTPResponse(caller) as reply:
        reply.begin()
        return reply.status, json.load(reply)["code"]


def upload(server, route="datasets", **arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return server.http.post(f"/v1/{route}", files={"file": file.getvalue()}).raise_for_status().json()["id"]


def in_lanes(server, *lanes):
    return sum(server.metric("lossmap_queued_requests", lane=lane) for lane in lanes)


def held(server):
    return server.metric("lossmap_memory_held_bytes")


@pytest.mark.parametrize("work", ["predictions", "landscapes"])
def test_long_work_lets_small_requests_pass_and_ends_when_its_callers_leave(tight, work):
    if work == "predictions":
        dataset = upload(tight, x=np.linspace(0, 9, 490_000))
        request = {"dataset": dataset, "model": LONG_FORMULA, "params": {"a": 1, "b": 2}}
    else:
        request = line(2, 2, model=LONG_FORMULA + " + exp(c*x)", profile=["c"], polish=True, intervals=True)
    left = tight.metric("lossmap_requests_total", status="499")
    with ExitStack() as callers:
        for _ in range(3):
            callers.enter_context(call(tight, f"/v1/{work}", request))
        wait_for(lambda: in_lanes(tight, "large", "overdue") == 3)
        np.testing.assert_allclose(tight.http.post("/v1/landscapes", json=line()).json()["loss"], line_loss())
    # Work that ran on to its end would count as answered.
    wait_for(lambda: tight.metric("lossmap_requests_total", status="499") == left + 3)
    assert tight.metric("lossmap_queued_requests") == held(tight) == 0


def test_a_networks_predictions_count_by_their_outputs(tight):
    weight, x = np.arange(1000.0)[:, None], np.linspace(0, 1, 50_000)
    checkpoint = upload(tight, "checkpoints", **{"0.weight": weight, "0.bias": np.ones(1000)})
    model = {"kind": "network", "layers": [{"units": 1000}], "checkpoint": checkpoint}
    reply = tight.http.post("/v1/predictions", json={"dataset": upload(tight, x=x), "model": model})
    assert re.search(r"about 400,\d{3},\d{3} bytes.*MAX_MEMORY_BYTES", refusal(reply, 413))

    reply = tight.http.post("/v1/predictions", json={"data": {"x": x[:200].tolist()}, "model": model})
    assert "content-length" not in reply.headers
    np.testing.assert_allclose(reply.json()["predictions"], 1 + x[:200, None] * weight.T, rtol=1e-14)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of memory from /proc")
def test_a_compressed_file_counts_by_what_it_holds(tight):
    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])

    def send(content):
        return tight.http.post("/v1/datasets", files={"file": gzip.compress(content, 1)})

    process = Path("/proc", str(tight.process.pid))
    assert send(b"x,y\n" + b"1,2\n" * 10_000).json()["rows"] == 10_000
    before = peak()
    large = [b"x,y\n" + b"1,2\n" * 6_000_000, b"x,y\n" + b"1,a\n" * 6_000_000, b"[" + b"[1,2]," * 3_000_000]
    with ThreadPoolExecutor() as pool:
        assert {reply.status_code for reply in pool.map(send, large)} <= {413, 503}
    assert "MAX_MEMORY_BYTES" in refusal(send(large[0]), 413)
    assert peak() - before < MEMORY


def test_json_counts_by_its_values_and_not_its_length(tight):
    reply = tight.http.post("/v1/landscapes", content=b'{"data": {"x": [' + b"[]," * 1_000_000 + b"[]]}}")
    assert re.match("body: .*MAX_MEMORY_BYTES", refusal(reply, 413))


def test_a_fit_counts_its_working_copies_and_is_pointed_to_jobs(tight):
    x = np.linspace(0, 1, 2_000_000)
    request = line(data=None, dataset=upload(tight, x=x, y=1 + x))
    assert tight.http.post("/v1/landscapes", json=request).json()["argmin"]["params"] == {"a": 1, "b": 1}
    reply = tight.http.post("/v1/landscapes", json=request | {"model": "a*exp(b*x)", "polish": True})
    assert re.match("data: .*MAX_MEMORY_BYTES.*/v1/jobs", refusal(reply, 413))


def test_a_caller_that_stops_reading_is_cut_off(hasty):
    with call(hasty, "/v1/landscapes?format=npz", line(2500, 2500)) as caller:
        assert caller.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: not held(hasty))
        with pytest.raises(ConnectionError):
            while caller.recv(1 << 20):
                pass
            raise ConnectionError  # Systems differ in whether the end comes as a reset.


def test_a_slow_reader_gets_it_all(hasty):
    with hasty.http.stream("POST", "/v1/landscapes?format=npz", json=line(2000, 2000)) as reply:
        pieces = [time.sleep(0.04) or piece for piece in reply.iter_bytes(1 << 20)]
    np.testing.assert_allclose(np.load(io.BytesIO(b"".join(pieces)))["loss"][::1999, ::1999], line_loss(2, 2))


def test_a_caller_that_stops_sending_gets_408(hasty):
    with call(hasty, "/v1/landscapes", line(), held_back=1) as caller:
        assert answer(caller) == (408, "stalled")
        assert held(hasty) == 0


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_axes_one_ulp_wide_are_polished(tight, start):
    grid = [axis(name, start, float(np.nextafter(start, 9)), 2) for name in "ab"]
    reply = tight.http.post("/v1/landscapes", json=line(grid=grid, polish=True)).raise_for_status()
    expected = np.mean((start + start * np.array(SEVEN["x"]) - SEVEN["y"]) ** 2)
    assert reply.json()["optimum"]["loss"] == pytest.approx(expected, rel=1e-14)


def test_without_llvmlite_the_server_runs_on_numpy(tight):
    assert tight.http.get("/v1/info").json()["backend"] == "numpy"
    assert "llvmlite" in refusal(tight.http.post("/v1/landscapes", json=line(backend="cpu")), 422)


@pytest.mark.parametrize("path", ["/static/main.js", "/docs/assets/swagger-ui-bundle.js"])
def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(tight, path):
    assert tight.http.head(path).headers["content-type"].startswith("text/javascript")


def test_work_that_cannot_be_stopped_holds_up_neither_others_nor_the_exit(tight):
    with ExitStack() as stack:
        callers = [stack.enter_context(call(tight, "/v1/predictions", STUCK)) for _ in range(6)]
        wait_for(lambda: in_lanes(tight, "overdue") == 6)
        assert tight.http.post("/v1/landscapes", json=line()).is_success
        assert tight.stop() == 0
        assert {answer(caller) for caller in callers} == {(503, "unavailable")}
