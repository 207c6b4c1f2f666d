"""A saved landscape in another format, and what a job was asked."""

import io
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lossmap

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
REQUEST = {
    "objective": "(a - 1)^2 + b^2",
    "grid": [{"name": n, "start": 0, "stop": 2, "num": 5} for n in "ab"],
}


def convert(server, content, format="chart"):
    return server.http.post("/v1/conversions", params={"format": format}, files={"file": ("l.npz", content)})


@pytest.fixture(scope="module")
def saved():
    return b"".join(lossmap.compute(**REQUEST).npz_chunks())


def altered(saved, change=lambda meta: None, **arrays):
    with np.load(io.BytesIO(saved)) as found:
        entries = dict(found) | arrays
    change(meta := json.loads(entries["meta"].item()))
    np.savez_compressed(file := io.BytesIO(), **entries | {"meta": json.dumps(meta)})
    return file.getvalue()


@pytest.mark.parametrize("name", ["basins", "network", "profile"])
def test_a_released_file_is_drawn(server, name):
    path = RELEASED / f"{name}.npz"
    land = convert(server, path.read_bytes()).json()["landscape"]
    with np.load(path) as arrays:
        np.testing.assert_array_equal(np.array(land["loss"], float), arrays["loss"])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda saved: b"x,y\n1,2\n", "no saved landscape"),
        (lambda saved: saved[:-40], "damaged"),
        (lambda saved: altered(saved, loss=np.zeros((2, 2))), "damaged"),
        (lambda saved: altered(saved, lambda meta: meta["argmin"].update(params={})), "damaged"),
        (lambda saved: altered(saved, lambda meta: meta.update(format_version=99)), "Upgrade"),
    ],
)
def test_a_file_that_is_no_landscape_is_refused(server, saved, damage, words):
    reply = convert(server, damage(saved))
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_damage_at_random_is_never_the_servers_error(server, saved):
    draw = random.Random(0)
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        assert archive.namelist()[0] == "argmin_index.npy"  # The page knows a landscape by this.
    for _ in range(30):
        content = bytearray(saved)
        content[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
        assert convert(server, bytes(content), "json").status_code in (200, 413, 422)


def test_an_array_counts_as_often_as_it_would_be_loaded(server, saved):
    many = altered(
        saved, lambda meta: meta.update(more=[{"$array": "large"}] * 10_000), large=np.zeros(10**6)
    )
    assert convert(server, many).json()["code"] == "over_limit"


def test_a_job_gives_its_request_back(server):
    id = server.http.post("/v1/jobs", json=REQUEST).json()["id"]
    assert server.http.get(f"/v1/jobs/{id}/request").json() == REQUEST
    server.http.delete(f"/v1/jobs/{id}")
    assert server.http.get(f"/v1/jobs/{id}/request").status_code == 404
