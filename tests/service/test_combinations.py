"""Features combine: each mix gives the right answer by every route, or says why it has no meaning."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.model_selection import train_test_split

import lossmap
from lossmap.arguments import build_request
from tests.clusters import running_cluster

RANDOM = np.random.default_rng(5)
X = RANDOM.uniform(0, 2, 48)
DATA = {
    "x": X,
    "z": RANDOM.normal(size=48),
    "y": 1.0 * (RANDOM.random(48) < X / 2),
    "w": RANDOM.uniform(1, 3, 48),
}
NETWORK = {
    "kind": "network",
    "features": ["x", "z"],
    "layers": [{"units": 3, "activation": "tanh"}, {"units": 1, "activation": "sigmoid"}],
    "train": {"epochs": 3},
}
LINE = {"intercept": [0.2, 0.3, 0.4], "w_x": [0.05, 0.2]}

# For each kind: the model, its grid, and the parameter that is left to fix or to profile.
MODELS = {
    "formula": ("c/(1 + a*exp(-b*x)) + 0.01", {"a": [1, 2, 4], "b": [0.5, 1.5]}, {"c": 0.9}),
    "linear": ({"kind": "linear", "features": ["x", "z"]}, LINE, {"w_z": 0.01}),
    "logistic": ({"kind": "logistic", "features": ["x", "z"]}, LINE, {"w_z": 0.01}),
    "network": (NETWORK, {"alpha": [-0.5, 0, 0.5], "beta": [0, 0.5]}, {}),
}
LOSSES = {
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "huber": lambda y, f, sample_weight: np.average(special.huber(1, y - f), weights=sample_weight),
    "log_loss": metrics.log_loss,
    "poisson": metrics.mean_poisson_deviance,
}
FEATURES = {
    "split": {"test_size": 0.25, "seed": 1},
    "weights": "w",
    "profile": None,
    "polish": True,
    "basins": {"steps": 6},
    "surface": False,
}
MIXES = [(), *combinations(FEATURES, 2), tuple(FEATURES)[:5]]
CASES = list(product(MODELS, LOSSES, MIXES))


def request_for(kind, loss, mix):
    model, grid, spare = MODELS[kind]
    fields = {"loss": loss, "grid": grid, "fixed": spare, "backend": "numpy"} | {
        name: FEATURES[name] for name in mix
    }
    fields |= {"fixed": {}, "profile": list(spare) or ["alpha"]} if "profile" in mix else {}
    return model, fields | ({} if kind == "network" else {"descent": [{"steps": 2}]})


def faults(kind, loss, mix):
    """The fields that may be named in a refusal. Empty where the mix has a meaning."""
    if kind == "network":
        return {"profile", "polish", "basins"} & set(mix) | (
            {"loss"} if loss not in ("mse", "log_loss") else set()
        )
    kinked = {"profile", "basins"} & set(mix) if loss == "mae" else set()
    return kinked | ({"basins"} if {"basins", "surface"} <= set(mix) else set())


@pytest.mark.parametrize(("kind", "loss", "mix"), CASES)
def test_each_mix_is_right_or_refused_with_a_reason(kind, loss, mix):
    model, fields = request_for(kind, loss, mix)
    if refused := faults(kind, loss, mix):
        with pytest.raises(lossmap.InputError, match=f"^({'|'.join(refused)}): "):
            lossmap.compute(DATA, model, **fields)
        return
    land = lossmap.compute(DATA, model, **fields)
    train, test = (
        train_test_split(np.arange(48), test_size=0.25, random_state=1)
        if "split" in mix
        else (slice(None), None)
    )

    def reference(params, rows=train):
        weights = DATA["w"][rows] if "weights" in mix else None
        predicted = land.predict(DATA, params).ravel()[rows]
        return pytest.approx(LOSSES[loss](DATA["y"][rows], predicted, sample_weight=weights), rel=1e-9)

    assert land.argmin.loss == reference(land.argmin.params)
    assert (land.loss is None) == ("surface" in mix)
    assert (land.test_argmin is not None) == ("split" in mix)
    assert (land.optimum is not None) == ("polish" in mix)
    assert (land.basins is not None) == ("basins" in mix)
    assert (land.kind == "profile") == ("profile" in mix)
    if land.loss is not None:
        corner = {name: values[-1] for name, values in land.axes.items()}
        corner |= {name: values[-1, -1] for name, values in (land.profiled or {}).items()}
        assert land.loss[-1, -1] == reference(corner)
        if "split" in mix and np.isfinite(land.test_loss[-1, -1]):
            assert land.test_loss[-1, -1] == reference(corner, test)
    if land.optimum:
        assert land.optimum.loss == reference(land.optimum.params)
        assert land.optimum.loss <= land.argmin.loss * (1 + 1e-12)
    if kind != "network":
        assert land.descent[0].loss[-1] == reference(land.descent[0].params)


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(2) as client:
        yield client


def content(land):
    return land.model_copy(update={"run": land.run.model_copy(update={"seconds": 0})}).to_json()


@pytest.mark.parametrize(("kind", "loss", "mix"), [case for case in CASES if not faults(*case)][::7])
def test_every_route_and_format_gives_the_same_landscape(server, cluster, kind, loss, mix):
    model, fields = request_for(kind, loss, mix)
    expected = content(lossmap.compute(DATA, model, **fields))
    body = build_request(model, fields)[0].model_dump(exclude_unset=True)
    body["data"] = {name: values.tolist() for name, values in DATA.items()}
    with lossmap.Client(server.url) as client:
        job = client.submit(DATA, model, **fields)
        routes = {
            "npz": client.landscape(DATA, model, **fields),
            "json": lossmap.Landscape.model_validate_json(
                server.http.post("/v1/landscapes", json=body).content
            ),
            "job, npz": client.result(job),
            "job, json": lossmap.Landscape.model_validate_json(
                server.http.get(f"/v1/jobs/{job.id}/result").content
            ),
            "cluster": lossmap.compute(DATA, model, cluster=cluster, **fields),
        }
        client.delete_job(job)
    for route, land in routes.items():
        assert content(land) == expected, route
