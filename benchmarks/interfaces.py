"""Every feature by every interface, at three sizes: python -m benchmarks.interfaces [FEATURE…]

Times are the CPU time of the caller and the server together. Plain HTTP sends its rows inside the JSON. The
command reads a CSV file in a new process, so it alone pays for imports and compiling. It needs Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import orjson
import psutil
from pyarrow import csv, table

import lossmap
from benchmarks.timing import duration
from lossmap.plots import save_plot
from tests.servers import running_server

MODEL, TRUTH = "a*x/(b + x) + c*exp(-x/3)", {"a": 4.0, "b": 1.5, "c": 2.0}


def curve(rows, groups=1):
    random = np.random.default_rng(rows)
    x, group = random.uniform(0.05, 12, rows), np.arange(rows) % groups
    y = (4 + np.sin(group)) * x / (1.5 + x) + 2 * np.exp(-x / 3) + random.normal(0, 0.1, rows)
    return {"x": x, "y": y} | ({"group": group} if groups > 1 else {})


def sliced(cells, **fields):
    ends, num = {"a": (2, 6), "b": (0.5, 3)}, round(cells**0.5)
    grid = [{"name": name, "start": low, "stop": high, "num": num} for name, (low, high) in ends.items()]
    return {"model": MODEL, "grid": grid, "fixed": {"c": 2}, "descent": []} | fields


def sparse_line(features):
    inputs = np.random.default_rng(features).normal(size=(features + 1, 1000))
    return {f"x{k}": inputs[k] for k in range(features)} | {"y": inputs[:2].sum(0) + inputs[-1]}


@dataclass
class Task:
    data: dict
    fields: dict
    action: str = "landscape"
    format: str | None = None
    folder: Path = field(init=False)

    def prepare(self, folder):
        self.folder = folder
        csv.write_csv(table(self.data), folder / "rows.csv")
        (folder / "request.json").write_text(json.dumps(self.fields))

    def output(self, land):
        if self.format == "json":
            land.to_json()
        elif self.format == "npz":
            land.save(self.folder / "out.npz")
        elif self.format:
            save_plot(land, self.folder / f"out.{self.format}")


ROWS, CELLS = (100, 50_000, 500_000), (2500, 400_000, 4_000_000)
FEATURES: dict[str, tuple[str, tuple[int, ...], Callable[[int], Task]]] = {
    "surface": ("rows", ROWS, lambda n: Task(curve(n), sliced(40_000))),
    "fit": ("rows", ROWS, lambda n: Task(curve(n), {"model": MODEL})),
    "intervals": ("rows", ROWS, lambda n: Task(curve(n), {"model": MODEL, "intervals": True})),
    "groups": (
        "groups",
        (2, 10, 100),
        lambda n: Task(curve(20 * n, n), {"model": MODEL.replace("a*", "a[group]*")}),
    ),
    "derived": (
        "quantities",
        (1, 10, 100),
        lambda n: Task(
            curve(200),
            {"model": MODEL, "intervals": True, "derived": {f"d{k}": f"a/(b + {k})" for k in range(n)}},
        ),
    ),
    "penalty": ("features", (3, 5, 50), lambda n: Task(sparse_line(n), {"penalty": {"l1": 0.1}})),
    "basins": ("cells", (100, 1600, 16_000), lambda n: Task(curve(100), sliced(n, basins={}))),
    "descent": (
        "steps",
        (100, 1000, 10_000),
        lambda n: Task(curve(100), sliced(400, descent=[{"optimizer": "adam", "steps": n}])),
    ),
    "predictions": ("rows", ROWS, lambda n: Task(curve(n), {"model": MODEL, "params": TRUTH}, "predict")),
    "band": ("rows", ROWS, lambda n: Task(curve(n), sliced(4, polish=True), "band")),
    "upload": ("rows", ROWS, lambda n: Task(curve(n), sliced(4), "upload")),
    "groups-job": (
        "groups",
        (2, 50, 500),
        lambda n: Task(
            curve(5 * n, n), sliced(400, model="a*x + b + d[group]", fixed={}, profile="rest"), "job"
        ),
    ),
    "job": ("cells", CELLS, lambda n: Task(curve(100), sliced(n), "job", "npz")),
    **{
        format: ("cells", CELLS, lambda n, format=format: Task(curve(100), sliced(n), format=format))
        for format in ("json", "npz", "png", "html")
    },
}


class Interfaces:
    """Each method does a task, or gives `NotImplemented`."""

    def __init__(self, server):
        self._server, self._client = server, lossmap.Client(server.url)

    def compute(self, task):
        if task.action == "predict":
            return lossmap.compute(curve(10), **sliced(1)).predict(task.data, TRUTH)
        if task.action == "band":
            return lossmap.compute(curve(100), **task.fields).band(task.data, kind="prediction")
        data = task.folder / "rows.csv" if task.action == "upload" else task.data
        return task.output(lossmap.compute(data, **task.fields))

    def client(self, task):
        client = self._client
        match task.action:
            case "predict":
                return client.predict(task.data, **task.fields)
            case "band":
                return client.landscape(curve(100), **task.fields).band(task.data, kind="prediction")
            case "upload":
                client.landscape(dataset := client.upload(task.folder / "rows.csv"), **task.fields)
                return client.delete_dataset(dataset)
            case "job":
                return task.output(client.result(client.submit(task.data, **task.fields)))
        return task.output(client.landscape(task.data, **task.fields))

    def http(self, task):
        http, query = self._server.http, {"format": task.format or "json"}
        if task.action == "band":
            return NotImplemented
        if task.action == "upload":
            with (task.folder / "rows.csv").open("rb") as file:
                id = http.post("/v1/datasets", files={"file": file}).json()["id"]
            http.post("/v1/landscapes", json=task.fields | {"dataset": id}).raise_for_status()
            return http.delete(f"/v1/datasets/{id}")
        body = orjson.dumps(task.fields | {"data": task.data}, option=orjson.OPT_SERIALIZE_NUMPY)
        if task.action == "predict":
            return http.post("/v1/predictions", content=body).raise_for_status()
        if task.action == "job":
            id = self._server.ended_job(http.post("/v1/jobs", content=body).json()["id"])["id"]
            return http.get(f"/v1/jobs/{id}/result", params=query).raise_for_status()
        return http.post("/v1/landscapes", content=body, params=query).raise_for_status()

    def command(self, task):
        if task.action != "landscape":
            return NotImplemented
        words = [sys.executable, "-m", "lossmap_cli", "run", "rows.csv", "--request", "request.json"]
        if task.format:
            words += ["--output" if task.format in ("json", "npz") else "--plot", f"out.{task.format}"]
        as_installed = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        return subprocess.run(words, cwd=task.folder, env=as_installed, check=True, stdout=subprocess.DEVNULL)

    def time(self, way, task):
        """The least of up to five runs, since the first ones compile kernels."""
        processes, times = (psutil.Process(), psutil.Process(self._server.process.pid)), []
        while len(times) < (1 if way == "command" else 2 if min(times, default=0) > 0.15 else 5):
            began = _cpu_seconds(processes)
            if getattr(self, way)(task) is NotImplemented:
                return ""
            times.append(_cpu_seconds(processes) - began)
        return duration(min(times))


def _cpu_seconds(processes):
    """On Linux each process has a clock of its own, which is far finer than the ticks of `cpu_times`."""
    ended = processes[0].cpu_times()
    clocks = ((~process.pid << 3) | 2 for process in processes)
    return sum(map(time.clock_gettime, clocks)) + ended.children_user + ended.children_system


def main(names):
    ways = ("compute", "client", "http", "command")
    print("| feature | size | `compute` | `Client` | plain HTTP | command |", "| --- " * 6 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder, "data")) as server:
        interfaces = Interfaces(server)
        for name in names:
            unit, sizes, make = FEATURES[name]
            for size in sizes:
                (task := make(size)).prepare(Path(folder))
                times = (interfaces.time(way, task) for way in ways)
                print(f"| {name} | {size:,} {unit} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or FEATURES)
