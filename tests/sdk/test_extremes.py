"""Seeded requests with awkward numbers and any mix of features end in an answer or a `LossmapError`."""

import json
from functools import cache

import numpy as np
import pytest

import lossmap
from tests.references import random_formula

AWKWARD = [0, 1, -1, 1e-300, 1e-160, 1e160, 1e308, -1e308, 1e20]
SEEDS = range(120)


def draw(random):
    def number():
        return float(random.choice(AWKWARD) if random.random() < 0.12 else random.uniform(-2, 3))

    def maybe(chance=0.25):
        return random.random() < chance

    rows, names = random.choice([1, 2, 3, 12]), list("abc"[: random.integers(1, 4)])
    data = {
        name: [number() for _ in range(rows)] if maybe() else random.uniform(0, 2, rows) for name in "xzy"
    }
    data["w"] = random.choice([1, 1, 1, 2, 1e-200, 1e200], rows)
    model = random.choice(
        [random_formula(random, names), " + ".join(f"{name}*x**{k}" for k, name in enumerate(names))]
    )
    fields = {
        "loss": str(random.choice(["mse", "mse", "sse", "mae", "huber", "log_loss", "poisson"])),
        "grid": {},
    }
    if fields["loss"] == "log_loss":
        data["y"], model = random.integers(2, size=rows), f"sigmoid({model})" if maybe(0.7) else model
    for name in names:
        if not fields["grid"] or maybe(0.5):
            forms = [
                (number(), number(), random.integers(1, 6)),
                [number(), number()],
                {"num": 4},
                {"num": 3, "scale": "log"},
            ]
            fields["grid"][name] = forms[random.choice([0, 0, 0, 1, 2, 3])]
        elif maybe(0.6):
            fields.setdefault("profile", []).append(name)
            fields["guess"] = {name: number()} if maybe() else {}
        else:
            fields.setdefault("fixed", {})[name] = number()
    run = {
        "steps": int(random.integers(0, 20)),
        "optimizer": str(random.choice(["gd", "gd", "adam", "momentum"])),
    }
    run |= {"learning_rate": abs(number()) or 1} if maybe(0.6) else {}
    options = {
        "polish": True,
        "basins": run,
        "split": {},
        "weights": "w",
        "sigma": "w",
        "surface": False,
        "dtype": "float32",
    }
    fields |= {name: value for name, value in options.items() if maybe()}
    return data, str(model), fields | {"descent": [run] if maybe(0.8) else None}


@cache
def answer(seed):
    """The landscape, or None for a refusal that names a field."""
    data, model, fields = draw(np.random.default_rng(seed))
    try:
        return lossmap.compute(data, model, backend="numpy", **fields)
    except lossmap.InputError as error:
        assert str(error).split(":")[0].split("[")[0] in {*fields, "target", "guess"}
        return None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_an_answer_or_a_clear_error(seed):
    if (land := answer(seed)) is None:
        return
    reply = json.loads(land.to_json())
    lossmap.Landscape.model_validate(reply)  # No number that the schema promises has become null.
    assert all(None not in axis["values"] for axis in reply["axes"])
    assert land.loss is None or land.argmin.loss == np.nanmin(land.loss)
    assert all(np.isfinite(path.path).all() and np.isfinite(path.loss).all() for path in land.descent)


def test_most_are_answered():
    """The rest cannot be: one row to split, a profile of a loss with kinks, no finite cell and the like."""
    assert sum(answer(seed) is not None for seed in SEEDS) >= 64
