"""Bad input is refused with its field and its cause."""

import pytest

import lossmap
from lossmap_kernels import backends

DATA = {"height": [1.0, 2, 3], "y": [0.0, 1, 1], "s": [1, 0, 1], "n": [1, -2, 3], "text": ["p", "q", "r"]}
A, B = {"name": "a", "start": 0, "stop": 1, "num": 3}, {"name": "b", "values": [1, 2]}
ON_A = {"grid": [A], "profile": ["b"]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"model": "a + b*hieght"},
            r"model: unknown name 'hieght' at column 7\. Columns: .*Did you mean 'height'\?",
        ),
        ({"model": "a + b*height + k"}, "model: unknown name 'k'.*grid, fixed or profile"),
        ({"model": "a*height"}, "grid: the model does not use 'b'"),
        (
            {"model": "a*Height", "grid": None},
            "model: 'Height' .* could be a parameter or the column 'height'",
        ),
        ({"model": "2*height", "grid": None}, "grid: the model has no parameter"),
        ({"model": "a + b*text"}, "data: column 'text' holds text"),
        ({"model": "log(-1 - a*b*height)"}, "grid: the loss is not finite at any cell"),
        ({"model": "a*log(-height)", "grid": None}, "guess: the search found no parameters"),
        (
            {"model": {"kind": "linear"}, "grid": {"intercept": [1]}},
            "grid: these parameters have no role: w_height",
        ),
        ({"model": {"kind": "tree"}}, "model: give a formula"),
        ({"model": {"kind": "linear", "features": ["n", "N"]}}, "model.features: column 'n' is listed twice"),
        (
            {"model": {"kind": "linear", "features": ["n", "y"]}},
            "model.features: column 'y' is also the target",
        ),
        ({"fixed": {"a": 1}}, "fixed: parameter 'a' is in both grid and fixed"),
        ({"fixed": {"c": 1}}, "fixed: the model does not use 'c'"),
        ({"fixed": {"c": float("nan")}}, "fixed.c: .*finite"),
        ({"grid": [A, A, B]}, "grid: parameter 'a' is twice in grid"),
        ({"grid": [A | {"scale": "log"}, B]}, r"grid\[0\]: log axis 'a' .* zero"),
        ({"grid": [{"name": "a", "start": 0}, B]}, r"grid\[0\]: axis 'a' needs all of"),
        ({"grid": [A | {"num": 0}, B]}, r"grid\[0\].num"),
        ({"grid": [A | {"start": -1e308, "stop": 1e308}, B]}, "grid: the range of axis 'a' is too wide"),
        ({"grid": [A] * 9}, "grid: .*at most 8"),
        ({"grid": {"a": (0, 1), "b": [1]}}, "grid: give axis 'a' as"),
        ({"gird": []}, "gird: unknown field. Did you mean 'grid'"),
        ({"target": "weight"}, "target: there is no column 'weight'"),
        ({"guess": {"x": 1}}, "guess: the model does not use 'x'"),
        ({"loss": "rmse"}, "loss.name: .*'mse'"),
        ({"loss": "chi2"}, "sigma: chi2"),
        ({"loss": "cross_entropy"}, "loss: cross_entropy .* network"),
        ({"loss": {"name": "mae", "delta": 1}}, "loss: 'delta' is an option of huber"),
        ({"loss": "log_loss", "target": "height"}, "target: column 'height' holds 2 in row 2, but log_loss"),
        ({"loss": "log_loss", "target": "text"}, "target: log_loss needs exactly two classes"),
        ({"loss": "poisson", "target": "n"}, "target: column 'n' holds -2 in row 2, but poisson"),
        ({"loss": "poisson", "sigma": "height"}, "sigma: poisson has no residuals"),
        ({"sigma": "s"}, "sigma: column 's' holds 0 in row 2"),
        ({"weights": "n"}, "weights: column 'n' holds -2 in row 2"),
        ({"loss": "mae", "basins": {}}, "basins: mae has kinks"),
        ({"basins": {}, "surface": False}, "basins: .*surface"),
        ({"directions": "pca"}, "directions: .*network"),
        ({"descent": [{"start": {"c": 1}}]}, r"descent\[0\].start: 'c' is not an axis"),
        ({"descent": [{"momentum": 0.5}]}, r"descent\[0\]: 'momentum' is an option of"),
        ({"descent": [{"batch_size": 2}]}, r"descent\[0\]: .*learning_rate"),
        ({"descent": [{"batch_size": 2, "learning_rate": 1}], **ON_A}, r"descent\[0\]: .*no mini-batches"),
        (
            {"descent": [{"start": {"b": -1}}], "model": "a + log(b)"},
            r"descent\[0\].start: the loss is not finite",
        ),
        ({"dataset": "abc"}, "dataset: "),
    ],
)
def test_bad_requests(fields, message):
    with pytest.raises(lossmap.InputError, match=f"^{message}"):
        lossmap.compute(DATA, **{"model": "a + b*height", "grid": [A, B], **fields})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"grid": {"a": (0, 1, 10**6), "b": (0, 1, 10**6)}},
            "1,000,000,000,000 cells, over the limit of 250,000,000",
        ),
        ({"grid": {"a": (0, 1, 10**11), "b": [1]}, "surface": False}, "LOSSMAP_MAX_AXIS_POINTS"),
        ({"descent": [{"steps": 10**9}]}, "LOSSMAP_MAX_STEPS"),
        ({"model": "a + b" + " + height" * 2000}, "LOSSMAP_MAX_FORMULA_LENGTH"),
    ],
)
def test_requests_over_a_limit(fields, message):
    with pytest.raises(lossmap.LimitError, match=message):
        lossmap.compute(DATA, **{"model": "a + b*height", "grid": [A, B], **fields})


def test_naming_a_back_end_that_is_not_there(monkeypatch):
    monkeypatch.setitem(backends._probed, "cuda", "no driver")
    with pytest.raises(lossmap.InputError, match=r"backend: 'cuda' is not available here \(no driver\)"):
        lossmap.compute(DATA, "a + b*height", backend="cuda")


@pytest.mark.parametrize(
    "fields",
    [{}, {"grid": {"a": (0, 2, 5), "k": (1, 2, 5)}}, {"split": {"test_size": 0.1}}, {"missing": "drop"}],
)
def test_the_row_that_leaves_a_model_undefined_is_named(fields):
    data = {"x": [*range(-30, 11)], "y": [None if "missing" in fields else 1, *range(40)]}
    with pytest.raises(lossmap.InputError, match=r"In row 31 \(x = 0\)"):
        lossmap.compute(data, "a*sin(k*x)/x", **fields)


def test_no_row_is_blamed_where_all_are_undefined():
    with pytest.raises(lossmap.InputError, match="not finite") as refusal:
        lossmap.compute(DATA, "log(-a*height)", grid={"a": (1, 2, 3)})
    assert "In row" not in str(refusal.value)
