"""Requests that the tests and benchmarks of the service share."""

import io
import json
import socket
import sqlite3
from contextlib import closing, contextmanager

import numpy as np

SEVEN = {"x": [0.1, 1.2, 2.4, 3.2, 4.1, 5.7, 6.5], "y": [1.7, 2.4, 3.5, 3.0, 6.1, 9.4, 8.2]}
SEVEN_CSV = ("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(*SEVEN.values(), strict=True))).encode()


def axis(name, start, stop, num):
    return {"name": name, "start": start, "stop": stop, "num": num}


def line(first=3, second=5, **fields):
    """Without its data if `data` is None."""
    grid = [axis("a", -1, 3, first), axis("b", -1, 3, second)]
    request = {"data": SEVEN, "model": "a + b*x", "grid": grid, "descent": [], **fields}
    return {name: value for name, value in request.items() if value is not None}


def line_loss(first=3, second=5, data=SEVEN):
    a, b = np.linspace(-1, 3, first)[:, None, None], np.linspace(-1, 3, second)[:, None]
    return np.mean((a + b * np.asarray(data["x"]) - np.asarray(data["y"])) ** 2, axis=-1)


def wave(num, rows=4000, seed=0, **fields):
    """With no shortcut, so that the time goes with rows × cells."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 6, rows)
    data = {"x": x.tolist(), "y": (np.sin(1.5 * x + 0.5) + random.normal(0, 0.1, rows)).tolist()}
    grid = [axis("a", 0, 3, num), axis("b", -1, 2, num)]
    return {
        "data": data,
        "model": "sin(a*x*x/(x + b*b + 1) + b)",
        "grid": grid,
        "descent": [],
        "method": "direct",
        **fields,
    }


def wave_of(server, seconds, **fields):
    """A `wave` that this server estimates at about so many seconds."""
    probe = server.http.post("/v1/estimates", json=wave(1000, **fields)).raise_for_status().json()
    return wave(round(1000 * (seconds / probe["seconds"]) ** 0.5), **fields)


def endless():
    return wave(500_000, surface=False)


def submit(server, request, **headers):
    reply = server.http.post("/v1/jobs", json=request, headers=headers)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


@contextmanager
def call(server, path, request, held_back=0):
    """A connection that has sent a request, but for its last bytes, and has read nothing."""
    body = json.dumps(request).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as caller:
        caller.sendall(head.encode() + body[: len(body) - held_back])
        yield caller


def contents(reply):
    """Everything in an npz reply but how long it took, in a form that `==` compares bit for bit."""
    with np.load(io.BytesIO(reply.raise_for_status().content)) as file:
        found = {name: (file[name].shape, file[name].tobytes()) for name in file if name != "meta"}
        meta = json.loads(str(file["meta"]))
    del meta["run"]["seconds"]
    return found, meta


def result_of(server, id):
    return contents(server.http.get(f"/v1/jobs/{id}/result?format=npz"))


def query(server, statement, *values):
    with closing(sqlite3.connect(server.data_dir / "lossmap.sqlite", timeout=60)) as database, database:
        return database.execute(statement, values).fetchall()


def refusal(reply, status):
    """The detail of a problem document with this status."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), (
        reply.text
    )
    assert reply.json()["status"] == status
    return reply.json()["detail"]


def damage_named(server, reply, status):
    """The detail of a refusal that names damage, and no path."""
    detail = refusal(reply, status)
    assert reply.json()["code"] == "damaged"
    assert "is damaged" in detail
    assert server.data_dir.name not in detail
    return detail


NETWORK = {"kind": "network", "layers": [{"units": 3, "activation": "tanh"}, {"units": 1}]}
PLANE = [axis("alpha", -1, 1, 4), axis("beta", -1, 1, 3)]
CURVE = line(9, 8, model="a*exp(b*x/c)", fixed={"c": 9})

KINDS = {
    "line": line(40, 30, descent=None),
    "no surface": line(40, 30, surface=False),
    "float32": line(dtype="float32"),
    "split": line(split={"test_size": 0.3}),
    "defaults": {"data": SEVEN},
    "profile": {**CURVE, "fixed": {}, "profile": ["c"], "guess": {"c": 9}, "polish": True},
    "basins": {**CURVE, "basins": {"steps": 50}},
    "network": {"data": SEVEN, "model": {**NETWORK, "train": {"epochs": 5}}, "grid": PLANE},
    "objective": line(9, 8, data=None, model=None, objective="(a^2 - 1)^2 + b^2 - 3", polish=True),
    "density": line(model="exp(-abs(x - a)/b)/(2*b)", loss="nll", bounds={"b": [0.1, None]}),
    "own loss": line(loss={"formula": "log(1 + (prediction - target)^2)"}, penalty="abs(a)", polish=True),
    "groups": line(
        data={**SEVEN, "arm": list("pqpqpqp")},
        model='a + b*x*(arm != "q") + c[arm]*x*x',
        profile="rest",
        bounds={"c": [0, None]},
        derived={"gap": "c[q] - c[p]"},
        intervals=0.9,
        levels=[0.5],
    ),
}
# For work this small `auto` chooses by what has run before, and back ends differ in the last digits.
KINDS = {kind: {**request, "backend": "numpy"} for kind, request in KINDS.items()}

_PROFILE = {"model": "sin(w*x + p) + a*0.01*x + b*0.1", "profile": "rest", "guess": {"w": 1.5}}
AUTO = {"method": "auto", "backend": "numpy"}


def _decay(**fields):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 12_000)
    data = {"x": x.tolist(), "y": (3 * np.exp(-0.7 * x) + random.normal(1, 0.3, len(x))).tolist()}
    return {"data": data, "model": "a*exp(-b*x) + c", "profile": "rest", "descent": [], **AUTO, **fields}


SHORTCUTS = {
    "condensed": wave(120, rows=6000, split={"test_size": 0.5}, **AUTO),
    "interpolated": wave(700, rows=12, surface=False, **AUTO),
    "interpolated under kinks": wave(400, rows=300, loss={"name": "huber", "delta": 3}, **AUTO),
    "condensed profile": wave(25, rows=6000, **_PROFILE, **AUTO),
    "condensed profile in given ranges": _decay(grid=[axis("a", 1, 5, 25), axis("c", 0, 3, 25)]),
    "interpolated profile under kinks": _decay(grid=[{"name": k, "num": 17} for k in "ac"], loss="mae"),
}
