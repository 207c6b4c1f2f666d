"""The format that the explorer draws, without a browser."""

import subprocess
import sys

import numpy as np
import pytest

from tests.servers import wait_for
from tests.service.workloads import KINDS

X, Y = np.array([0.0, 1, 2, 3, 4]), np.array([1.0, 3, 7, 13, 21])


def axis(name, start, stop, num=21):
    return {"name": name, "start": start, "stop": stop, "num": num}


LINE = {
    "data": {"x": X.tolist(), "y": Y.tolist()},
    "model": "a + b*x",
    "grid": [axis("a", 9, -11), axis("b", 0, 10)],
    "polish": True,
}


def ask(server, request):
    return server.http.post("/v1/landscapes?format=chart", json=request)


def test_a_chart_comes_beside_the_json_reply(server):
    both, plain = ask(server, LINE).json(), server.http.post("/v1/landscapes", json=LINE).json()
    assert both["landscape"].keys() == plain.keys()
    np.testing.assert_allclose(both["landscape"]["loss"], plain["loss"], rtol=1e-13)
    chart = both["chart"]
    assert (chart["title"], chart["loss_name"]) == ("y ≈ a + b*x", "mean squared error")
    # The chart's axes ascend, though the grid's first descends, and the colours rise with the loss.
    frame = chart["surfaces"][0]["frame"]
    (sheet,) = frame["sheets"]
    assert sheet["loss"] == both["landscape"]["loss"][::-1]
    positions = np.ravel(sheet["positions"])[np.argsort(np.ravel(sheet["loss"]))]
    assert (positions[0], positions[-1]) == (0, frame["bands"])
    assert np.all(np.diff(positions) >= 0)
    x, y = chart["fit"]["best"][0]["places"]
    np.testing.assert_allclose(y, np.polyval(np.polyfit(X, Y, 1), x), atol=1e-9)


def test_a_job_gives_a_chart_but_no_slice_of_one(server):
    job = f"/v1/jobs/{server.http.post('/v1/jobs', json=LINE).json()['id']}"
    wait_for(lambda: server.http.get(job).json()["status"] == "done")
    (rows,) = server.http.get(f"{job}/result?format=chart").json()["chart"]["fit"]["rows"]
    assert rows["places"] == [X.tolist(), Y.tolist()]
    assert server.http.get(f"{job}/result?format=chart&slice=::2").status_code == 422
    server.http.delete(job)


@pytest.mark.parametrize(
    ("model", "grid", "shapes"),
    [
        (
            "a + b*x + c*x^2",
            [axis(name, 0, 1, num) for num, name in enumerate("abc", 3)],
            [(3, 4), (3, 5), (4, 5)],
        ),
        ("a + b*x", [axis("a", 0, 1), {"name": "b", "values": [1]}], [(21,)]),
        ("a + b*x", [axis("a", 0, 1, 5000), axis("b", 0, 1, 3)], [(251, 3)]),
        ("a + b*x", [{"name": name, "values": [1]} for name in "ab"], []),
    ],
)
def test_any_grid_is_drawn_in_pairs_of_axes_and_thinned(server, model, grid, shapes):
    surfaces = ask(server, LINE | {"model": model, "grid": grid}).json()["chart"]["surfaces"]
    assert [np.shape(each["frame"]["sheets"][0]["loss"]) for each in surfaces] == shapes


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_request_gets_a_chart(server, kind):
    reply = ask(server, {name: value for name, value in KINDS[kind].items() if value is not None}).json()
    assert bool(reply["chart"]["surfaces"]) == (reply["landscape"]["loss"] is not None)


def test_a_fit_that_cannot_be_drawn_has_a_caption_that_says_why(server):
    model = {"kind": "network", "layers": [{"units": 3}], "train": {"epochs": 1}}
    chart = ask(server, {"data": {"x": [0, 1, 2], "y": [0, 1, 2]}, "model": model}).json()["chart"]
    assert list(chart["fit"]) == ["caption"]
    assert "cannot be drawn. The model has several outputs" in chart["fit"]["caption"]


@pytest.mark.parametrize("weight", [[[2]], [[1], [1, 2]], [["2"]], [[None]], 2, [[2, 2]], [[10**400]], {}])
def test_a_prediction_takes_tensors_that_come_with_it_if_they_are_sound(server, weight):
    model = {"kind": "network", "layers": [{"units": 1}], "checkpoint": "mine"}
    tensors = {"mine": {"0.weight": weight, "0.bias": [1]}}
    reply = server.http.post(
        "/v1/predictions", json={"data": {"x": [0, 3]}, "model": model, "tensors": tensors}
    )
    if weight == [[2]]:
        assert reply.json() == {"predictions": [1, 7]}
    else:
        assert reply.status_code == 422
        assert "0.weight" in reply.json()["detail"]


def test_a_chart_needs_no_matplotlib():
    script = (
        "import sys, lossmap, lossmap_service.app, lossmap_service.replies as replies\n"
        "data = {'x': [0, 1, 2], 'y': [1, 3, 4]}\n"
        "assert replies.landscape_reply(lossmap.compute(data), 'chart', data).status_code == 200\n"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("format", ["chart", "png", "html"])
def test_an_objective_is_drawn_without_a_fit_over_any_range(server, format):
    request = {"objective": "a^2 - 3", "grid": [axis("a", 1e-300, 1e300) | {"scale": "log"}]}
    reply = server.http.post(f"/v1/landscapes?format={format}", json=request)
    assert reply.status_code == 200
    if format == "chart":
        assert reply.json()["chart"]["fit"] is None


def test_a_charts_inputs_hold_the_texts_that_a_hovered_cell_needs(server):
    data, model = LINE["data"] | {"site": list("nsnsn")}, 'a*(site == "n") + b*x'
    fit = ask(server, LINE | {"data": data, "model": model}).json()["chart"]["fit"]
    assert [mark["label"] for mark in fit["best"] if mark["shape"] == "dots"] == ["n", "s"]
    asked = {"data": fit["inputs"], "model": model, "params": {"a": 1, "b": 0}}
    hovered = server.http.post("/v1/predictions", json=asked).json()["predictions"]
    first, second = (len(mark["places"][0]) for mark in fit["best"][:2])
    assert hovered == [1] * first + [0] * second
