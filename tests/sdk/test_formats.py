import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import lossmap

DATA = {"x": np.linspace(0.1, 2, 20), "y": np.sin(np.linspace(0.1, 2, 20))}


@pytest.fixture(scope="module")
def land():
    grid = {"a": (-1, 3, 3), "µ/b": (0.1, 2, 5)}
    fields = {"profile": ["c"], "polish": True, "basins": {}, "split": {}}
    return lossmap.compute(DATA, "log(a)*sin(`µ/b`*x) + c", grid=grid, **fields)


def test_npz_opens_with_numpy_and_with_load(land, tmp_path):
    land.save(tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        for name, expected in {
            **land.surfaces(),
            "axis_µ/b": land.axes["µ/b"],
            "descent_0_path": land.descent[0].path,
        }.items():
            np.testing.assert_array_equal(arrays[name], expected)
        assert tuple(arrays["argmin_index"]) == land.argmin.index
        assert json.loads(str(arrays["meta"]))["format_version"] == 1
    loaded = lossmap.load(tmp_path / "out.npz")
    assert loaded.to_json() == land.to_json()
    np.testing.assert_array_equal(loaded.predict(DATA), land.predict(DATA))
    assert [path.name for path in tmp_path.iterdir()] == ["out.npz"]


def test_json_has_null_for_nan_and_reads_back(land):
    reply = json.loads(land.to_json())
    assert [axis["name"] for axis in reply["axes"]] == ["a", "µ/b"]
    assert reply["loss"][0] == [None] * 5 and reply["loss"][2][4] == land.loss[2, 4]
    assert lossmap.Landscape.model_validate_json(land.to_json()).to_json() == land.to_json()


@pytest.mark.parametrize("shape", [(400, 300), (2, 70_000)])
def test_large_surfaces_are_written_in_pieces(shape):
    land = lossmap.compute(DATA, "a + b*x", grid={"a": (0, 1, shape[0]), "b": (0, 1, shape[1])})
    assert max(map(len, land.json_chunks())) < 1.5e6
    np.testing.assert_array_equal(json.loads(land.to_json())["loss"], land.loss)


def test_npz_makes_no_second_copy(tmp_path):
    land = lossmap.compute(DATA, "a + b*x", grid={"a": (0, 1, 2000), "b": (0, 1, 2000)})
    tracemalloc.start()
    land.save(tmp_path / "out.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < land.loss.nbytes / 10


def test_other_files_and_newer_versions_are_refused(tmp_path):
    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "newer.npz", meta='{"format_version": 2}')
    (tmp_path / "text.npz").write_text("hello")
    for name, words in [
        ("other", "cannot be opened"),
        ("text", "cannot be opened"),
        ("none", "No such"),
        ("newer", "Upgrade"),
    ]:
        with pytest.raises(lossmap.InputError, match=words):
            lossmap.load(tmp_path / f"{name}.npz")


@pytest.mark.parametrize(
    "name",
    ["loss", "test_loss", "profiled_c", "basins_steps", "axis_a", "descent_0_path", "descent_0_profiled_c"],
)
@pytest.mark.parametrize("alter", [lambda array: array[:-1], lambda array: array.astype(str)])
def test_an_array_that_does_not_fit_the_rest_is_refused(land, tmp_path, name, alter):
    land.save(path := tmp_path / "out.npz")
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {name: alter(arrays[name])})
    with pytest.raises(lossmap.InputError, match=r"cannot be opened .* of (shape|other axes)"):
        lossmap.load(path)


@pytest.mark.parametrize("change", [{"index": (3, 0)}, {"index": (0,)}, {"params": {"a": 1.0}}])
def test_an_argmin_of_another_grid_is_refused(land, tmp_path, change):
    land.model_copy(update={"argmin": land.argmin.model_copy(update=change)}).save(tmp_path / "out.npz")
    with pytest.raises(lossmap.InputError, match="of other axes"):
        lossmap.load(tmp_path / "out.npz")


def test_to_xarray(land):
    assert land.to_xarray()["loss"].sel({"a": 3, "µ/b": 2}) == land.loss[2, 4]


def test_the_public_names():
    errors = ["Authentication", "Cancelled", "Input", "Limit", "Lossmap", "NotFound", "Unavailable"]
    errors += ["NotInstalled"]
    others = ["AsyncClient", "Axis", "Client", "Landscape", "compute", "from_keras", "from_torch", "load"]
    assert set(dir(lossmap)) == {*others, *(f"{name}Error" for name in errors)}
    assert all(issubclass(getattr(lossmap, f"{name}Error"), lossmap.LossmapError) for name in errors)
    assert all(callable(getattr(lossmap, name)) for name in others)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("", "numpy pydantic httpx"),
        (
            "lossmap.compute({'x': [1, 2], 'y': [1, 2]}, 'sin(a*x)', grid={'a': (0, 1, 9)})",
            "llvmlite cupy scipy pandas pyarrow matplotlib fastapi httpx",
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    script = f"import sys, lossmap\n{code}\nprint(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not set(unwanted.split()) & set(loaded)
