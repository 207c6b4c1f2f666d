"""What an earlier release wrote opens whole. tests/released holds it, and must never be written again."""

import io
import json
import shutil
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

import lossmap
from lossmap_service.store.folder import Folder
from tests.servers import running_server
from tests.service.damage import cut, removed, zeroed
from tests.service.workloads import damage_named

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
JOBS = EXPECTED["jobs"]
SAVED_TILES = 103
ROWS = np.linspace(0, 5, 7)


def as_far_as(found, expected):
    """What was found, without the fields that later releases have added."""
    if isinstance(found, dict) and isinstance(expected, dict) and expected:
        return {key: as_far_as(found[key], expected[key]) for key in expected}
    if isinstance(found, list) and isinstance(expected, list):
        return [as_far_as(*pair) for pair in zip(found, expected, strict=True)]
    return found


def assert_holds(found, expected):
    assert as_far_as(found, expected) == expected


def predictions(name):
    """The model at its best parameters, from the expected numbers alone."""
    result = JOBS[name]["result"]
    best = (result["optimum"] or result["argmin"])["params"]
    if name == "profile":
        return best["a"] * np.exp(-best["b"] * ROWS) + best["c"]
    if name == "basins":
        return np.sin(best["w"] * ROWS + best["p"])
    basis = [result["network"]["weights"], *result["network"]["directions"]]
    shares = [1, best["alpha"], best["beta"]]
    at = {key: np.tensordot(shares, [part[key] for part in basis], 1) for key in basis[0]}
    return np.tanh(np.outer(ROWS, at["0.weight"]) + at["0.bias"]) @ at["1.weight"][0] + at["1.bias"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = shutil.copytree(RELEASED / "store", tmp_path_factory.mktemp("released") / "store")
    with running_server(store) as started:
        yield started


@pytest.mark.parametrize("name", JOBS)
def test_a_saved_landscape(name):
    land = lossmap.load(RELEASED / f"{name}.npz")
    assert_holds(json.loads(land.to_json()), JOBS[name]["result"])
    np.testing.assert_allclose(land.predict({"t": ROWS, "x": ROWS}), predictions(name), rtol=1e-12)


def test_a_saved_landscape_with_one_bit_altered_is_refused_or_unchanged():
    content = (RELEASED / "basins.npz").read_bytes()
    whole, random = lossmap.load(io.BytesIO(content)).to_json(), np.random.default_rng(0)
    for place in range(-400, 130):  # The archive's directory, and its first headers.
        altered = bytearray(content)
        altered[place] ^= 1 << int(random.integers(8))
        with suppress(lossmap.InputError):
            assert lossmap.load(io.BytesIO(altered)).to_json() == whole


@pytest.mark.parametrize("kind", ["dataset", "checkpoint"])
def test_an_upload_is_listed(server, kind):
    assert_holds(server.http.get(f"/v1/{kind}s").json(), [EXPECTED[kind]])


@pytest.mark.parametrize("name", ["profile", "network"])
def test_the_uploads_give_the_surfaces_that_they_gave(server, name):
    reply = server.http.post("/v1/landscapes", json=JOBS[name]["request"]).raise_for_status()
    np.testing.assert_allclose(reply.json()["loss"], JOBS[name]["result"]["loss"], rtol=1e-12)


@pytest.mark.parametrize("name", JOBS)
def test_a_finished_job(server, name):
    id, expected = JOBS[name]["id"], JOBS[name]["result"]
    assert server.job(id)["status"] == "done"
    assert_holds(server.http.get(f"/v1/jobs/{id}/result").json(), expected)
    with lossmap.Client(server.url) as client:
        assert_holds(json.loads(client.result(id).to_json()), expected)
    picture = server.http.get(f"/v1/jobs/{id}/result?format=png")  # It draws on the job's stored rows.
    assert picture.content.startswith(b"\x89PNG")


def test_the_unfinished_job_goes_on_from_its_saved_tiles(server):
    id, expected = EXPECTED["unfinished"]["id"], EXPECTED["unfinished"]["argmin"]
    assert server.ended_job(id, seconds=300)["status"] == "done"
    assert server.metric("lossmap_job_tiles_total", source="restored") == SAVED_TILES
    argmin = server.http.get(f"/v1/jobs/{id}/result").json()["argmin"]
    # Processors differ in the last digits of the loss.
    assert_holds(argmin, {**expected, "loss": pytest.approx(expected["loss"], rel=1e-12)})


def test_what_was_damaged_before_it_had_checksums_is_not_trusted(tmp_path):
    store = shutil.copytree(RELEASED / "store", tmp_path / "released")
    homes = {name: store / "jobs" / job["id"] for name, job in JOBS.items()}
    zeroed(next(store.glob("datasets/*/values.bin")), 600)
    cut(next(store.glob("checkpoints/*/*")))
    zeroed(next(homes["network"].glob("*.npy")), 400)
    cut(homes["profile"] / "result.npz")
    removed(homes["basins"] / "surface-1.npy")
    with running_server(store) as server:
        for kind in ("dataset", "checkpoint"):
            damage_named(server, server.http.get(f"/v1/{kind}s/{EXPECTED[kind]['id']}"), 404)
        for job in JOBS.values():
            damage_named(server, server.http.get(f"/v1/jobs/{job['id']}/result"), 409)
        assert server.ended_job(EXPECTED["unfinished"]["id"])["error"]["code"] == "damaged"


def test_the_migration_links_jobs_to_their_uploads(tmp_path):
    with closing(Folder(shutil.copytree(RELEASED / "store", tmp_path / "released"), quota=1)) as folder:
        needs = {tuple(row) for row in folder.query("SELECT job, upload FROM needs")}
    users = [JOBS["profile"]["id"], JOBS["network"]["id"], EXPECTED["unfinished"]["id"]]
    expected = {(job, EXPECTED["dataset"]["id"]) for job in users}
    assert needs == expected | {(JOBS["network"]["id"], EXPECTED["checkpoint"]["id"])}
