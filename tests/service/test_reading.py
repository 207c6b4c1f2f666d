"""The `read` options, by every way in."""

import json

import pytest
from typer.testing import CliRunner

import lossmap
from lossmap import Client, InputError
from lossmap_cli.main import app
from tests.service.workloads import refusal

READ = {"header": 2, "decimal": ","}
FIT = {"model": "a + b*`2020`", "target": "2021", "grid": {"a": (0, 2, 3), "b": (0, 4, 5)}}


def years(folder, repeats=1):
    """Rows of y = 1 + 2x, which no guess would read."""
    path = folder / "years.csv"
    path.write_text("7;7\n2020;2021\n" + "1,000;3,000\n2,500;6,000\n" * repeats)
    return path


@pytest.mark.parametrize("repeats", [1, 1000, 50_000], ids=["attached", "remembered", "stored"])
def test_here_and_on_a_server(server, tmp_path, repeats):
    path = years(tmp_path, repeats)
    with Client(server.url) as client:
        for compute in (lossmap.compute, client.landscape):
            land = compute(path, read=READ, **FIT)
            assert (land.argmin.params, land.run.rows) == ({"a": 1, "b": 2}, 2 * repeats)
        other = client.landscape(path, read=READ | {"decimal": "."}, **FIT)
    assert other.loss[0, 0] == pytest.approx((3000**2 + 6000**2) / 2)


def test_uploads_jobs_predictions_and_pictures(server, tmp_path):
    path = years(tmp_path, 2)
    with Client(server.url) as client:
        first, second = client.upload(path, READ), client.upload(path, {"header": None})
        assert (first.rows, second.rows) == (4, 6)
        assert client.landscape(first, **FIT).argmin.loss == 0
        assert client.result(client.submit(path, read=READ, **FIT)).argmin.loss == 0
        assert client.predict(path, "2*`2020`", read=READ).tolist() == [2, 5, 2, 5]
        axes = client.landscape(path, read=READ, **FIT).plot("fit")
        assert axes.get_xlim()[1] < 3
        with pytest.raises(InputError, match=r"read\.header: it does not apply"):
            client.landscape(first, read=READ, **FIT)


def test_rest_refuses_options_that_cannot_hold(server):
    def upload(route, read):
        return server.http.post(f"/v1/{route}", files={"file": ("t.csv", b"1,2\n")}, data={"read": read})

    assert "read: this is not JSON" in refusal(upload("datasets", "header=1"), 422)
    assert "Did you mean 'header'" in refusal(upload("datasets", '{"heder": 1}'), 422)
    assert "does not apply to a checkpoint" in refusal(upload("checkpoints", '{"header": 1}'), 422)
    inline = server.http.post("/v1/landscapes", json={"data": {"x": [1], "y": [2]}, "read": READ})
    assert "read.header: it does not apply" in refusal(inline, 422)


@pytest.mark.parametrize(
    ("options", "target", "rows"),
    [("header=2 decimal=,", "2021", 2), ("header=none delimiter=; decimal=.", "y", 4)],
)
def test_the_command(tmp_path, options, target, rows):
    arguments = [f"--read={option}" for option in options.split()]
    result = CliRunner().invoke(app, ["run", str(years(tmp_path)), "--target", target, "--json", *arguments])
    assert json.loads(result.stdout)["run"]["rows"] == rows
