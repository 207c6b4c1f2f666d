import io
import json
import re
import sys
from itertools import islice

import numpy as np
import psutil
import pytest

import lossmap
from tests.servers import wait_for
from tests.service.workloads import SEVEN, SEVEN_CSV, axis, call, endless, line, line_loss, refusal, wave_of


def post(server, request, query="", **headers):
    return server.http.post(f"/v1/landscapes{query}", json=request, headers=headers)


@pytest.mark.parametrize("shape", [(3, 5), (700, 900)], ids=["whole", "streamed"])
def test_json_and_npz_hold_the_surface_in_axis_order(server, shape):
    as_json, as_npz = post(server, line(*shape)), post(server, line(*shape), "?format=npz")
    np.testing.assert_allclose(as_json.json()["loss"], line_loss(*shape), rtol=1e-10)
    np.testing.assert_array_equal(np.load(io.BytesIO(as_npz.content))["loss"], as_json.json()["loss"])
    assert [each["name"] for each in as_json.json()["axes"]] == ["a", "b"]
    assert ("content-length" in as_npz.headers) == (shape == (3, 5))


def test_the_example_in_the_reference_does_what_its_text_says(server):
    schema = server.http.get("/openapi.json").json()
    reply = post(server, schema["components"]["schemas"]["Request"]["examples"][0]).json()
    assert reply["argmin"]["params"] == {"theta0": -1, "theta1": 5}
    assert reply["argmin"]["loss"] == pytest.approx(1.4)


def test_a_pasted_curl_call_needs_no_content_type(server):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.http.post("/v1/landscapes", content=json.dumps(line()), headers=headers)
    np.testing.assert_allclose(reply.json()["loss"], line_loss())


@pytest.mark.parametrize(
    ("query", "accept", "expected", "start"),
    [
        ("", "*/*", "application/json", b"{"),
        ("", "application/x-npz", "application/x-npz", b"PK"),
        ("", "*/*, application/x-npz", "application/x-npz", b"PK"),
        ("", "application/x-npz;q=0.2, application/json", "application/json", b"{"),
        ("", "application/x-npz, application/json", "application/x-npz", b"PK"),
        ("", "application/json, application/x-npz", "application/json", b"{"),
        ("", "image/png;q=0, nonsense", "application/json", b"{"),
        ("", "text/plain;q=what", "application/json", b"{"),
        ("?format=json", "image/png", "application/json", b"{"),
        ("", "image/png", "image/png", b"\x89PNG"),
        ("?format=html", "*/*", "text/html", b"<!"),
    ],
)
def test_the_format_comes_from_the_query_or_else_from_accept(server, query, accept, expected, start):
    reply = post(server, line(), query, Accept=accept)
    assert reply.headers["content-type"].startswith(expected)
    assert reply.content.startswith(start)
    assert ("content-security-policy" in reply.headers) == (expected == "text/html")


def test_the_chart_of_a_large_grid_comes_without_its_surfaces(server):
    small, large = (post(server, line(1001, num), "?format=chart").json()["landscape"] for num in (2, 1002))
    assert (len(small["loss"]), large["loss"], large["run"]["cells"]) == (1001, None, 1001 * 1002)


def test_a_file_may_come_along_and_is_not_stored(server):
    before = server.http.get("/v1/datasets").json()
    form = {"request": (None, json.dumps(line(data=None))), "file": ("seven.csv", b"# one-off\n" + SEVEN_CSV)}
    np.testing.assert_allclose(server.http.post("/v1/landscapes", files=form).json()["loss"], line_loss())
    assert server.http.get("/v1/datasets").json() == before


def test_cells_that_are_not_finite_are_null(server):
    reply = post(server, {"data": SEVEN, "model": "log(a)*x", "grid": [axis("a", -1, 3, 5)]}).json()
    assert [cell is None for cell in reply["loss"]] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("", 422, "body: this is not JSON"),
        ('{"data": ', 422, "body: this is not JSON"),
        (b"\xff\xfe", 422, "body: this is not JSON"),
        ("[" * 100_000, 422, "body: this is not JSON"),
        ("[1]", 422, "request: "),
        ("{}", 422, "data: there is none"),
        (line(dataset="f" * 64), 422, "both 'data' and 'dataset'"),
        (line(data=None, dataset="../lossmap.sqlite"), 404, "dataset: there is none"),
        (line(data="points.csv"), 422, "data: "),
        (line(data={"x": [1, 2], "y": [1]}), 422, "differ in length"),
        (line(data={"x": [], "y": []}), 422, "no rows"),
        (line(data={"x": [1, float("nan")], "y": [1, 2]}), 422, "'x'.*row 2"),
        (line(data={"x": [1, 10**400], "y": [1, 2]}), 422, "'x'.*row 2"),
        (line(gird=[]), 422, "gird: unknown field. Did you mean 'grid'"),
        (line(model="a + b*xx"), 422, "Did you mean 'x'"),
        (line(model="a + b*x.real"), 422, "model: "),
        (line(10**6, 10**6), 413, "1,000,000,000,000 cells.*LOSSMAP_MAX_CELLS"),
        (endless(), 413, "/v1/jobs"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_names_its_field_and_cause(server, body, status, words):
    reply = server.http.post("/v1/landscapes", content=json.dumps(body) if isinstance(body, dict) else body)
    assert re.search(words, refusal(reply, status))


def test_every_other_error_is_a_problem_document_too(server):
    assert refusal(post(server, line(), "?format=gif"), 422).startswith("format: ")
    assert refusal(post(server, line(), "?fromat=npz"), 422).startswith("fromat: unknown")
    form = {"content": b"--other\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}
    assert re.search(r"multipart form\. \w", refusal(server.http.post("/v1/datasets", **form), 422))
    assert "/docs" in refusal(server.http.get("/v1/nothing"), 404)
    assert "/docs" in refusal(wrong := server.http.get("/v1/landscapes"), 405)
    assert wrong.headers["allow"] == "POST"


def test_an_estimate_gives_the_size_and_computes_nothing(server):
    before = server.metric("lossmap_cells_total")
    estimate = server.http.post("/v1/estimates", json=line(10_000, 20_000)).json()
    assert (estimate["cells"], estimate["method"]) == (200_000_000, "quadratic")
    assert estimate["bytes"] == pytest.approx(8 * 200_000_000, rel=0.01)
    assert server.metric("lossmap_cells_total") == before


def test_predictions(server):
    request = {"data": {"x": [0, 1, 4]}, "model": "a + b*log(x)", "params": {"a": 1, "b": 2}}
    found = server.http.post("/v1/predictions", json=request).json()["predictions"]
    assert found == [None, 1, pytest.approx(1 + 2 * np.log(4))]


def test_small_requests_pass_a_long_one_and_hanging_up_stops_it(server):
    cells = server.metric("lossmap_cells_total")
    with call(server, "/v1/landscapes", wave_of(server, 25)):
        wait_for(lambda: server.metric("lossmap_queued_requests", lane="large"))
        assert post(server, line()).is_success
        assert server.metric("lossmap_queued_requests", lane="large") == 1
    wait_for(lambda: not server.metric("lossmap_queued_requests"))
    wait_for(lambda: not server.metric("lossmap_memory_held_bytes"))
    assert server.metric("lossmap_cells_total") == cells + 15
    assert server.metric("lossmap_requests_total", status="499")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems give memory back lazily")
@pytest.mark.parametrize(("format", "pieces"), [("npz", None), ("npz", 1), ("json", 1)])
def test_a_large_reply_is_held_once_and_freed_even_if_cut_off(server, format, pieces):
    post(server, line(2000, 2000), "?format=npz")
    memory = psutil.Process(server.process.pid).memory_info
    before, size = memory().rss, 8 * 4000 * 4000
    with server.http.stream("POST", f"/v1/landscapes?format={format}", json=line(4000, 4000)) as reply:
        assert (
            0.5 * size < max(memory().rss for _ in islice(reply.iter_bytes(), pieces)) - before < 1.5 * size
        )
    wait_for(lambda: memory().rss - before < 0.5 * size)


def test_a_request_can_be_followed_through_headers_log_and_metrics(server):
    before = server.metric("lossmap_requests_total", route="/v1/landscapes", status="200")
    reply = post(server, line(), **{"X-Request-ID": "trace-7"})
    assert reply.headers["x-request-id"] == "trace-7"
    assert {"parse", "plan", "compute", "total"} <= set(
        re.findall(r"(\w+);dur=", reply.headers["server-timing"])
    )
    found = wait_for(lambda: [text for text in server.log.splitlines() if "trace-7" in text])
    assert json.loads(found[0]).items() >= {"path": "/v1/landscapes", "status": 200}.items()
    assert server.metric("lossmap_requests_total", route="/v1/landscapes", status="200") == before + 1
    assert post(server, line(), **{"X-Request-ID": 'a" b'}).headers["x-request-id"].isalnum()


def test_info_and_the_log_say_why_the_back_end_was_chosen(server):
    info = server.http.get("/v1/info").json()
    assert info["version"] == lossmap.__version__
    assert f"{info['backend']} runs on" in info["reason"]
    assert json.dumps(info["reason"], ensure_ascii=False) in server.log
    assert info["limits"]["max_request_seconds"] == 30
    assert server.http.get("/readyz").is_success


def test_the_reference_loads_nothing_from_elsewhere(server):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert len(addresses) == 3
    assert all(address.startswith("/docs/") and server.http.get(address).is_success for address in addresses)
