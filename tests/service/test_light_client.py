"""What sdk/pyproject.toml installs is enough to call a server, and says what to install for anything more.

The programs run on links to its dependencies alone, or in the real installation that CLIENT_PYTHON names.
"""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.service.workloads import NETWORK, SEVEN, SEVEN_CSV, line_loss

ROOT = Path(__file__).parents[2]
FULL, LIGHT = (tomllib.loads((ROOT / part / "pyproject.toml").read_text())["project"] for part in ("", "sdk"))


def link(requirements, folder):
    """Link these installed distributions into a folder, with all that they require."""
    for wanted in map(Requirement, requirements):
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            found = distribution(wanted.name)
            for top in {file.parts[0] for file in found.files} - {".."}:
                if not (folder / top).exists():
                    (folder / top).symlink_to(found.locate_file(top))
            link(found.requires or [], folder)


@pytest.fixture
def run(server, tmp_path, tmp_path_factory):
    def run(program, also=()):
        links = tmp_path_factory.mktemp("links")
        if python := os.environ.get("CLIENT_PYTHON"):
            link(also, links)
            command, paths = [python], [links]
        else:
            link([*LIGHT["dependencies"], *also], links)
            command, paths = [sys.executable, "-S"], [links, ROOT / "sdk", ROOT / "kernels"]
        (tmp_path / "seven.csv").write_bytes(SEVEN_CSV)
        start = f"""
import asyncio, json, lossmap, numpy as np
from numpy.testing import assert_allclose
url, data, expected, network = {server.url!r}, {SEVEN}, {line_loss().tolist()}, {NETWORK}
client = lossmap.Client(url, progress=True)
line = dict(model="a + b*x", grid=dict(a=(-1, 3, 3), b=(-1, 3, 5)))
land = client.landscape(data, **line)
"""
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "HOME": str(tmp_path)}
        command += ["-W", "error", "-c", start + program]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_two_distributions_agree():
    assert set(LIGHT["dependencies"]) < set(FULL["dependencies"])
    assert all(LIGHT[key] == FULL[key] for key in ("name", "requires-python"))
    assert LIGHT["dynamic"] == FULL["dynamic"] == ["version"]


def test_calls_and_landscapes(run):
    printed = run("""
for given in (data, "seven.csv", "~/seven.csv"):
    assert_allclose(client.landscape(given, **line).loss, expected)
dataset = client.upload("seven.csv")
job = client.submit(dataset, **line)
assert_allclose(client.result(job).loss, expected)
client.delete_job(job)
client.delete_dataset(dataset)
assert_allclose(asyncio.run(lossmap.AsyncClient(url).landscape(data, **line)).loss, expected)

land.save("land.npz")
assert_allclose(json.loads(lossmap.load("land.npz").to_json())["loss"], expected)
assert_allclose(land.predict({"x": [0, 1]}, {"a": 1, "b": 2}), [1, 3])
assert land._repr_html_() is None
print(land)

plane = {"alpha": (-1, 1, 3)}
trained = client.landscape(data, {**network, "train": {"epochs": 3}}, grid=plane)
np.savez("weights.npz", **trained.network.weights)
for checkpoint in (trained.network.weights, "weights.npz"):
    model = {**network, "checkpoint": checkpoint}
    assert_allclose(client.landscape(data, model, grid=plane).loss[1], trained.loss[1])
    assert_allclose(client.predict(data, model), trained.predict(data, {"alpha": 0}))
client.delete_checkpoint(client.upload_checkpoint("weights.npz"))
""")
    assert printed.startswith("Model     y ~ a + b*x\n")


def test_a_pandas_frame(run):
    program = """
import pandas
land = client.landscape(pandas.DataFrame({**data, "site": list("abcdefg")}), **line)
assert_allclose(land.loss, expected)
"""
    assert run(program, also=["pandas"]) == ""


def test_anything_more_says_what_to_install(run):
    attempts = {
        "lossmap.compute(data)": "pip install .",
        "land.plot()": "pip install matplotlib",
        "from lossmap.plots import save_plot": "pip install matplotlib",
        "land.predict('seven.csv')": "pip install .",
        "client.upload(polars.DataFrame(data))": "pip install .",
        "client.upload({'x': polars.Series([1, 2])})": "pip install .",
        "land.to_xarray()": 'pip install ".[xarray]"',
    }
    program = f"""
import polars
for attempt in {list(attempts)}:
    try:
        exec(attempt)
    except lossmap.NotInstalledError as error:
        print(str(error).split("`")[1])
"""
    assert run(program, also=["polars"]).splitlines() == list(attempts.values())
