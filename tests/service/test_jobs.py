import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.servers import wait_for
from tests.service.workloads import (
    KINDS,
    SEVEN,
    contents,
    endless,
    line,
    line_loss,
    refusal,
    result_of,
    submit,
)


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_gives_what_a_request_gives(server, kind):
    job = server.ended_job(submit(server, KINDS[kind]))
    assert (job["status"], job["progress"], job["error"]) == ("done", 1, None)
    assert result_of(server, job["id"]) == contents(
        server.http.post("/v1/landscapes?format=npz", json=KINDS[kind])
    )
    assert server.http.get(f"/v1/jobs/{job['id']}/result?slice=::2,1").is_success


def test_a_job_with_many_groups_keeps_their_surfaces_in_one_file(server):
    x, group = np.tile([1.0, 2.0], 300), np.repeat(np.arange(300), 2)
    data = {"x": x.tolist(), "group": group.tolist(), "y": (group + x).tolist()}
    id = submit(server, line(data=data, model="a*x + b*x^2 + c[group]", profile="rest"))
    assert server.ended_job(id)["status"] == "done"
    profiled = server.http.get(f"/v1/jobs/{id}/result?slice=1,0").json()["profiled"]  # At a = 1, b = −1.
    assert {name: value for name, (value,) in profiled.items()} == pytest.approx(
        {f"c[{k}]": k + np.mean(x**2) for k in range(300)}
    )
    assert len(list(server.data_dir.glob(f"jobs/{id}/*.npy"))) == 1


@pytest.fixture(scope="module")
def done(server):
    return f"/v1/jobs/{server.ended_job(submit(server, line(120, 9)))['id']}/result"


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("0:100:2,5", np.s_[0:100:2, 5]),
        ("::7", np.s_[::7]),
        ("-1, 1:", np.s_[-1, 1:]),
        ("::-3,:999", np.s_[::-3, :999]),
        ("3,4", np.s_[3, 4:5]),
    ],
)
def test_a_result_is_sliced_as_in_numpy(server, done, text, index):
    reply = server.http.get(done, params={"slice": text}).json()
    np.testing.assert_allclose(reply["loss"], line_loss(120, 9)[index], strict=True)
    assert tuple(len(each["values"]) for each in reply["axes"]) == np.shape(reply["loss"])
    as_npz = server.http.get(done, params={"slice": text, "format": "npz"})
    np.testing.assert_array_equal(np.load(io.BytesIO(as_npz.content))["loss"], reply["loss"])


@pytest.mark.parametrize(
    "text", ["", "a", "1,2,3", "120", "5:5", "::0", "1:2:3:4", "9" * 5000, "1.5"], ids=len
)
def test_a_bad_slice_is_refused(server, done, text):
    assert refusal(server.http.get(done, params={"slice": text}), 422).startswith("slice: ")


def test_a_result_comes_as_a_picture_too(server, done):
    assert server.http.get(f"{done}?format=png").content.startswith(b"\x89PNG")


def test_bad_input_is_refused_at_once_or_else_fails_the_job(server):
    assert "Did you mean 'x'" in refusal(server.http.post("/v1/jobs", json=line(model="a + b*xx")), 422)
    job = server.ended_job(submit(server, line(model="log(-1 - a*a) + b*x")))
    assert (job["status"], job["error"]["status"]) == ("failed", 422)
    assert job["error"]["detail"] in refusal(server.http.get(f"/v1/jobs/{job['id']}/result"), 409)


def test_one_idempotency_key_makes_one_job(server):
    key = {"Idempotency-Key": "order-1"}
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: submit(server, line(), **key), range(8)))
    assert len(ids) == 1
    server.ended_job(*ids)
    other = line(data={**SEVEN, "y": SEVEN["x"]})
    assert "another request" in refusal(server.http.post("/v1/jobs", json=other, headers=key), 422)


def test_a_running_job_is_listed_and_can_be_deleted(server):
    running, done = submit(server, endless()), server.ended_job(submit(server, line()))["id"]
    wait_for(lambda: server.job(running)["status"] == "running")
    listed = [server.http.get(f"/v1/jobs?{query}").json() for query in ("limit=2", "status=running")]
    for id in (done, running):
        assert server.http.delete(f"/v1/jobs/{id}").status_code == 204
        refusal(server.http.get(f"/v1/jobs/{id}"), 404)
    assert [[job["id"] for job in jobs] for jobs in listed] == [[done, running], [running]]
    wait_for(lambda: not {running, done} & {path.name for path in (server.data_dir / "jobs").iterdir()})


def test_the_example_of_another_service(server):
    example = Path(__file__).parents[2] / "examples" / "service_client.py"
    run = subprocess.run([sys.executable, example, server.url], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert "1,000,000 rows" in run.stdout
    assert "best cell: a = 2, b = 0.7" in run.stdout
