"""A mix of many fields gives the same landscape by every route. test_cluster.py tries them on a cluster."""

import json

import pytest
from typer.testing import CliRunner

import lossmap
from lossmap.arguments import build_request
from lossmap_cli.main import app
from tests.service.combinations.checks import check
from tests.service.combinations.mixes import CROWDS, Mix


def content(land):
    return land.model_copy(update={"run": land.run.model_copy(update={"seconds": 0})}).to_json()


def from_json(text):
    return lossmap.Landscape.model_validate_json(text)


def as_body(fields):
    fields = dict(fields)
    data, model = fields.pop("data"), fields.pop("model", None)
    body = build_request(model, fields)[0].model_dump(mode="json", exclude_unset=True)
    return body | ({"data": {name: values.tolist() for name, values in data.items()}} if data else {})


@pytest.mark.parametrize("text", CROWDS)
def test_every_route_and_format_gives_the_same_landscape(server, text, tmp_path):
    fields = (mix := Mix(text)).fields
    check(mix, expected := lossmap.compute(**fields))
    (request := tmp_path / "request.json").write_text(json.dumps(as_body(fields)))
    with lossmap.Client(server.url) as client:
        job = client.submit(**fields)
        routes = {
            "npz": client.landscape(**fields),
            "json": from_json(server.http.post("/v1/landscapes", content=request.read_bytes()).content),
            "job, npz": client.result(job),
            "job, json": from_json(server.http.get(f"/v1/jobs/{job.id}/result").content),
            "command": from_json(CliRunner().invoke(app, ["run", f"--request={request}", "--json"]).stdout),
        }
        client.delete_job(job)
        if mix.has_rows:
            dataset = client.upload(fields["data"])
            routes["dataset"] = client.landscape(**fields | {"data": None, "dataset": dataset.id})
            client.delete_dataset(dataset)
    for route, land in routes.items():
        assert content(land) == content(expected), route
