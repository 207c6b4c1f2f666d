"""Damaged files are named as that, and never give a wrong answer."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy

import lossmap
from lossmap_service.store.folder import Folder
from tests.servers import Server
from tests.service.damage import HARMS, altered, cut, emptied, removed, zeroed
from tests.service.workloads import SEVEN_CSV, damage_named, endless, line, line_loss, submit

RESULT = f"jobs/{'0' * 24}/result.npz"
CSV = SEVEN_CSV + b"\n"
UNREHEARSED = "numpy"
"""Under `auto` the server may read the rows again later, and cutting them short then would kill it."""
WEIGHTS = safetensors.numpy.save({"0.weight": np.array([[3.0]]), "0.bias": np.array([-1.0])})


def upload(server, route, name, content):
    return server.http.post(f"/v1/{route}", files={"file": (name, content)}).raise_for_status().json()


@pytest.mark.parametrize("file", ["values.bin", "table.json"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_data_set_is_named_and_an_upload_repairs_it(server, file, harm):
    stored = upload(server, "datasets", "frail.csv", CSV)
    request = line(data=None, dataset=stored["id"], backend=UNREHEARSED)
    route = f"/v1/datasets/{stored['id']}"
    used = server.metric("lossmap_storage_bytes")
    harm(server.data_dir / "datasets" / stored["id"] / file)
    replies = [server.http.post(f"/v1/{each}", json=request) for each in ("landscapes", "estimates", "jobs")]
    for reply in (*replies, server.http.get(route), server.http.get(f"{route}/rows")):
        assert "'frail.csv'" in damage_named(server, reply, 404)

    assert upload(server, "datasets", "again.csv", CSV) == stored
    np.testing.assert_allclose(server.http.post("/v1/landscapes", json=request).json()["loss"], line_loss())
    assert server.metric("lossmap_storage_bytes") <= used


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_checkpoint_is_named_and_an_upload_repairs_it(server, harm):
    id = upload(server, "checkpoints", "frail.safetensors", WEIGHTS)["id"]
    request = {
        "data": {"x": [0, 2]},
        "model": {"kind": "network", "layers": [{"units": 1}], "checkpoint": id},
    }
    harm(server.data_dir / "checkpoints" / id / "weights.safetensors")
    assert "'frail.safetensors'" in damage_named(
        server, server.http.post("/v1/predictions", json=request), 404
    )
    upload(server, "checkpoints", "frail.safetensors", WEIGHTS)
    assert np.ravel(server.http.post("/v1/predictions", json=request).json()["predictions"]).tolist() == [
        -1,
        5,
    ]


def test_the_client_repairs_a_data_set_unasked_and_a_damaged_one_can_be_deleted(server):
    x = np.random.default_rng(0).normal(size=70_000)
    data = {"x": x, "y": 2 * x}
    with lossmap.Client(server.url) as client:
        stored = client.upload(data)
        altered(values := server.data_dir / "datasets" / stored.id / "values.bin")
        land = client.landscape(**line(data=data, backend=UNREHEARSED))
        np.testing.assert_allclose(land.loss, line_loss(data=data), atol=1e-12)
        cut(values)
        with pytest.raises(lossmap.NotFoundError, match="is damaged"):
            client.landscape(**line(data=stored))
        client.delete_dataset(stored)
    assert not values.parent.exists()


def test_a_job_takes_its_own_copy_of_a_file_whose_stored_copy_is_damaged(server):
    id = upload(server, "datasets", "frail.csv", CSV + b"\n")["id"]
    zeroed(server.data_dir / "datasets" / id / "values.bin")
    parts = {"request": (None, lossmap.formats.json_bytes(line(data=None))), "file": ("a.csv", CSV + b"\n")}
    job = server.ended_job(server.http.post("/v1/jobs", files=parts).json()["id"])["id"]
    np.testing.assert_allclose(server.http.get(f"/v1/jobs/{job}/result").json()["loss"], line_loss())


def test_only_a_job_that_uses_an_upload_keeps_it(server):
    id = upload(server, "datasets", "unused.csv", CSV + b"1,1\n")["id"]
    request = endless()
    job = submit(
        server, {**request, "data": {"x": request["data"]["x"], id: request["data"]["y"]}, "target": id}
    )
    deletion = server.http.delete(f"/v1/datasets/{id}")
    server.http.delete(f"/v1/jobs/{job}")
    assert deletion.status_code == 204


@pytest.mark.parametrize("file", ["result.npz", "surfaces.json", "*.npy"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_result_is_named(server, file, harm):
    id = server.ended_job(submit(server, line(30, 30)))["id"]
    assert server.http.get(route := f"/v1/jobs/{id}/result").is_success
    harm(next((server.data_dir / "jobs" / id).glob(file)))
    for query in ("", "?format=npz&slice=0", "?format=png"):
        assert f"result of job {id}" in damage_named(server, server.http.get(route + query), 409)
    assert server.http.delete(f"/v1/jobs/{id}").status_code == 204


def page_zeroed(path):
    zeroed(path, path.stat().st_size - 4096)


def without_tables(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("VACUUM")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}.items()


@pytest.fixture
def store(tmp_path):
    Folder(tmp_path / "store", quota=1).close()
    (result := tmp_path / "store" / RESULT).parent.mkdir(parents=True)
    result.write_bytes(b"hours of work")
    return tmp_path / "store"


@pytest.mark.parametrize(
    ("harm", "state"),
    [
        (removed, "missing"),
        (emptied, "empty"),
        (without_tables, "empty"),
        (cut, "corrupt"),
        (zeroed, "corrupt"),
        (page_zeroed, "corrupt"),
    ],
)
def test_a_damaged_database_is_named_and_nothing_is_deleted(store, harm, state):
    sound = (database := store / "lossmap.sqlite").read_bytes()
    harm(database)
    (store / "lossmap.sqlite-wal").write_bytes(b"the latest records")
    before = files_in(store)
    with pytest.raises(lossmap.LossmapError, match=f"is damaged: it is {state}.*Nothing has been deleted"):
        Folder(store, quota=1)
    assert files_in(store) >= before
    database.write_bytes(sound)
    Folder(store, quota=1).close()


def test_a_server_does_not_start_on_a_damaged_database(store):
    emptied(store / "lossmap.sqlite")
    server = Server(store, store.with_name("log"))
    with closing(server.http), pytest.raises(AssertionError, match="is damaged: it is empty"):
        server.start()
    assert (store / RESULT).exists()


def test_a_folder_with_no_record_is_kept_and_counted(store):
    with closing(Folder(store, quota=1)) as folder:
        assert folder.used() == (store / RESULT).stat().st_size


def test_a_new_store_may_lie_beside_the_users_own_folders(tmp_path):
    (tmp_path / "checkpoints" / "run-1").mkdir(parents=True)
    with closing(Folder(tmp_path, quota=1)) as folder:
        assert folder.used() == 0
