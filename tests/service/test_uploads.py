import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from tests.service.workloads import SEVEN_CSV, endless, line, line_loss, refusal, submit


def upload(server, content, name="points.csv", route="datasets"):
    return server.http.post(f"/v1/{route}", files={"file": (name, content)})


def test_a_data_set_is_stored_once_used_and_deleted(server):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: upload(server, SEVEN_CSV).json(), range(4))
    id = hashlib.sha256(SEVEN_CSV).hexdigest()
    assert others == [first] * 3
    assert (first["id"], first["rows"]) == (id, 7)
    assert first["columns"][0].items() >= {"name": "x", "min": 0.1, "max": 6.5, "missing": 0}.items()
    assert server.http.get("/v1/datasets").json().count(first) == 1
    assert server.http.get(f"/v1/datasets/{id}").json() == first
    request = line(data=None, dataset=id)
    np.testing.assert_allclose(server.http.post("/v1/landscapes", json=request).json()["loss"], line_loss())

    assert server.http.delete(f"/v1/datasets/{id}").status_code == 204
    assert not (server.data_dir / "datasets" / id).exists()
    refusal(server.http.post("/v1/landscapes", json=request), 404)
    refusal(server.http.delete(f"/v1/datasets/{id}"), 404)


def test_rows_are_thinned_evenly(server):
    text = "n,half,colour\n" + "".join(f"{n},{n / 2 if n else ''},{'rb'[n % 2]}\n" for n in range(101))
    route = f"/v1/datasets/{upload(server, text.encode()).json()['id']}/rows"
    assert server.http.get(f"{route}?limit=5").json()["data"] == {
        "n": [0, 25, 50, 75, 100],
        "half": [None, 12.5, 25, 37.5, 50],
        "colour": ["r", "b", "r", "b", "r"],
    }
    assert server.http.get(f"{route}?columns=n").json()["data"] == {"n": list(range(101))}
    assert "Did you mean 'half'" in refusal(server.http.get(f"{route}?columns=halff"), 422)


@pytest.mark.parametrize("name", ["../../up.csv", "C:\\data\\up.csv", "x" * 300 + "up.csv"])
def test_a_files_name_is_only_a_label(server, name):
    reply = upload(server, SEVEN_CSV + f"{len(name)},1\n".encode(), name).json()
    assert reply["rows"] == 8
    assert reply["name"].lstrip("x") == "up.csv"
    files = (file for _, _, files in os.walk(server.data_dir.parent) for file in files)
    assert not any(file.endswith("up.csv") for file in files)


@pytest.mark.parametrize("route", ["datasets", "checkpoints"])
def test_a_bad_upload_says_why_and_leaves_nothing(server, route):
    def post(**parts):
        return refusal(server.http.post(f"/v1/{route}", **parts), 422)

    assert "-F file=@" in post(content=SEVEN_CSV)
    assert "-F file=@" in post(files={"file": (None, "points.csv")})
    assert "'data' is unknown" in post(files={"data": ("a.csv", SEVEN_CSV)})
    assert "repeated" in post(files=[("file", ("a.csv", SEVEN_CSV))] * 2)
    assert "multipart" in post(content=b"--", headers={"Content-Type": "multipart/form-data"})
    for content in (b"", b"PK\x03\x04" + bytes(100)):
        assert str(server.data_dir) not in post(files={"file": ("a.npz", content)})
    assert not list(server.data_dir.rglob("upload*"))


def test_a_data_set_stays_while_a_job_needs_it(server):
    id = upload(server, SEVEN_CSV + b"9,9\n").json()["id"]
    job = submit(server, {**endless(), "data": None, "dataset": id})
    assert job in refusal(server.http.delete(f"/v1/datasets/{id}"), 409)
    server.http.delete(f"/v1/jobs/{job}")
    assert server.http.delete(f"/v1/datasets/{id}").is_success


def test_a_checkpoint_is_stored_used_and_deleted(server):
    content = safetensors.numpy.save({"0.weight": np.array([[2.0]]), "0.bias": np.array([1.0])})
    stored = upload(server, content, "line.safetensors", "checkpoints").json()
    assert stored["id"] == hashlib.sha256(content).hexdigest()
    assert stored["tensors"]["0.weight"] == {"shape": [1, 1], "dtype": "float64"}
    assert stored in server.http.get("/v1/checkpoints").json()
    model = {"kind": "network", "layers": [{"units": 1}], "checkpoint": stored["id"]}
    request = {"data": {"x": [0, 3]}, "model": model}
    assert np.ravel(server.http.post("/v1/predictions", json=request).json()["predictions"]).tolist() == [
        1,
        7,
    ]
    assert server.http.delete(f"/v1/checkpoints/{stored['id']}").status_code == 204
    refusal(server.http.post("/v1/predictions", json=request), 404)
