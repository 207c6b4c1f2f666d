import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from lossmap import AuthenticationError, Client, InputError, UnavailableError
from lossmap_service.guard import Guard
from lossmap_service.memory import Claim, Memory
from lossmap_service.settings import ServiceSettings
from tests.servers import IMPATIENT, running_server, wait_for
from tests.service.workloads import SEVEN, SEVEN_CSV, line, refusal, submit, wave, wave_of

KEY = "correct-horse"

FAILING_DEVICE = """
import signal
from lossmap_kernels.backends import get_backend
signal.signal(signal.SIGUSR1, lambda *_: setattr(get_backend(), "failure", "an illegal memory access"))
"""


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {
        "BODY_BYTES": 500_000,
        "UPLOAD_BYTES": 100_000,
        "STORAGE_BYTES": 1_000_000,
        "MEMORY_BYTES": 100_000_000,
        "QUEUED_JOBS": 2,
        "QUEUED_REQUESTS": 1,
    }
    env = {f"LOSSMAP_MAX_{name}": value for name, value in limits.items()}
    with running_server(tmp_path_factory.mktemp("strict"), IMPATIENT, LOSSMAP_API_KEY=KEY, **env) as server:
        yield server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_the_servers_own_pages_may_call_it(server, headers, status):
    assert server.http.post("/v1/landscapes", json=line(), headers=headers).status_code == status


def test_the_key_guards_all_but_health_and_static_pages(strict):
    with httpx.Client(base_url=strict.url, trust_env=False) as stranger:
        for path in ("/", "/docs", "/docs/assets/swagger-ui.css", "/healthz", "/readyz"):
            assert stranger.get(path).is_success
        for path, operations in stranger.get("/openapi.json").json()["paths"].items():
            for method in operations if path not in ("/healthz", "/readyz") else ():
                for headers in ({}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": KEY}):
                    refusal(reply := stranger.request(method, path, headers=headers), 401)
                    assert reply.headers["www-authenticate"] == "Bearer"
    assert KEY not in strict.log + strict.http.get("/v1/info").text + strict.http.get("/metrics").text


def test_the_client_takes_its_key_from_the_argument_or_the_environment(strict, monkeypatch):
    monkeypatch.delenv("LOSSMAP_API_KEY", raising=False)
    with Client(strict.url) as client, pytest.raises(AuthenticationError, match="LOSSMAP_API_KEY"):
        client.info()
    with Client(strict.url, KEY) as client:
        assert client.info().limits["max_queued_jobs"] == 2
    monkeypatch.setenv("LOSSMAP_API_KEY", KEY)
    with Client(strict.url) as client:
        assert client.estimate(SEVEN).cells


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "lossmap.example"])
def test_any_address_but_loopback_gets_a_key_that_is_kept(tmp_path, host):
    settings = ServiceSettings(data_dir=tmp_path, api_key=None)
    assert Guard(settings, "127.0.0.1").key is None
    guard = Guard(settings, host)
    assert len(guard.key) >= 32
    assert Guard(settings, host).key == guard.key
    assert guard.key_file.stat().st_mode & 0o077 == 0
    guard.check("/v1/info", {b"host": b"any.example", b"authorization": f"Bearer {guard.key}".encode()})
    with pytest.raises(AuthenticationError):
        guard.check("/v1/info", {b"host": b"localhost"})


def test_behind_a_proxy_a_key_is_printed_and_a_failed_device_ends_readiness(tmp_path):
    with running_server(tmp_path, FAILING_DEVICE, LOSSMAP_ALLOWED_HOSTS="a.example, B.example") as server:
        refusal(server.http.get("/v1/info"), 401)
        key = re.search(r"API key: (\w+)", server.log)[1]
        server.http.headers.update({"Authorization": f"Bearer {key}", "Host": "b.example"})
        assert server.http.post("/v1/landscapes", json=line()).is_success

        server.process.send_signal(signal.SIGUSR1)
        wait_for(lambda: server.http.get("/readyz").status_code == 503)
        assert "illegal memory access" in refusal(server.http.post("/v1/landscapes", json=line()), 503)
        assert server.http.get("/healthz").is_success


def test_a_bad_setting_is_named_without_its_value(monkeypatch):
    monkeypatch.setenv("LOSSMAP_API_KEY", "my secret")
    with pytest.raises(InputError, match="LOSSMAP_API_KEY") as caught:
        ServiceSettings.from_environment()
    assert "secret" not in str(caught.value)


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "service.md").read_text()
    assert [name for name in ServiceSettings.model_fields if f"`LOSSMAP_{name.upper()}`" not in page] == []


def test_bodies_and_uploads_are_limited_with_or_without_a_length(strict):
    for content in (b" " * 600_000, iter([b" " * 300_000] * 2)):
        assert "MAX_BODY_BYTES" in refusal(strict.http.post("/v1/landscapes", content=content), 413)
    big = {"file": ("big.csv", SEVEN_CSV * 2000)}
    assert "MAX_UPLOAD_BYTES" in refusal(strict.http.post("/v1/datasets", files=big), 413)


def test_a_result_too_large_for_memory_is_pointed_to_jobs(strict):
    reply = strict.http.post("/v1/landscapes", json=line(4000, 4000))
    assert re.search("MAX_MEMORY_BYTES.*/v1/jobs", refusal(reply, 413))
    assert reply.json()["code"] == "too_slow"


def test_memory_is_shared_and_given_back():
    first, second = map(Claim, [Memory(100)] * 2)
    first.add(70, "grid", "")
    with pytest.raises(UnavailableError):
        second.add(40, "grid", "")
    first.release()
    second.add(100, "grid", "")


def test_past_the_quota_work_is_refused_until_something_is_deleted(strict):
    first = strict.ended_job(submit(strict, line(300, 300)))["id"]
    assert "MAX_STORAGE_BYTES" in refusal(strict.http.post("/v1/jobs", json=line(300, 300)), 413)
    dense = {"file": ("dense.csv", b"x,y\n" + b"1,2\n" * 24_000)}
    assert "MAX_STORAGE_BYTES" in refusal(strict.http.post("/v1/datasets", files=dense), 413)
    assert strict.http.get(f"/v1/jobs/{first}/result?slice=0").is_success
    strict.http.delete(f"/v1/jobs/{first}")
    wait_for(lambda: not strict.metric("lossmap_storage_bytes"))
    stored = strict.http.post("/v1/datasets", files=dense).raise_for_status().json()
    strict.http.delete(f"/v1/datasets/{stored['id']}")


def test_a_full_queue_of_jobs_says_when_to_come_back_and_the_client_does(strict):
    waiting = [
        submit(strict, wave(2, descent=[{"learning_rate": 1e-4, "steps": 10**7}], surface=False))
        for _ in range(2)
    ]
    reply = strict.http.post("/v1/jobs", json=line())
    assert "MAX_QUEUED_JOBS" in refusal(reply, 429)
    assert reply.headers["retry-after"] == "1"
    with Client(strict.url, KEY, patience=0) as client, pytest.raises(UnavailableError, match="QUEUED_JOBS"):
        client.submit(SEVEN)
    with Client(strict.url, KEY) as client, ThreadPoolExecutor() as pool:
        refused = strict.metric("lossmap_requests_total", status="429")
        patient = pool.submit(client.submit, SEVEN)
        wait_for(lambda: strict.metric("lossmap_requests_total", status="429") > refused)
        for id in waiting:
            client.cancel(id)
        assert client.result(patient.result()).run.rows == 7
        client.delete_job(patient.result())


def test_a_full_lane_refuses_more_and_sigterm_answers_what_is_running(strict):
    body = json.dumps(wave_of(strict, 25, surface=False))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(strict.http.post, "/v1/landscapes", content=body)
        wait_for(lambda: strict.metric("lossmap_queued_requests", lane="large"))
        assert "MAX_QUEUED_REQUESTS" in refusal(strict.http.post("/v1/landscapes", content=body), 429)
        assert strict.http.post("/v1/landscapes", json=line()).is_success
        assert strict.stop() == 0
        assert "stopping" in refusal(running.result(), 503)
    strict.start()
