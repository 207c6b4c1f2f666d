"""Seeded mixes of models, losses, penalties, bounds and groups. Each is right, or nowhere finite."""

import re

import numpy as np
import pytest

import lossmap


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


MODELS = [
    "a + b*x + c*x^2",
    "a*exp(-b*x) + c",
    "a[g]*exp(-b*x) + c",
    "a + b[g]*x + c[h]",
    'a*x^b + c*(g == "u")',
    "a + b*(x > c)",
    decay,
]
LOSSES = {
    "mse": lambda f, y: (f - y) ** 2,
    "chi2": lambda f, y: ((f - y) / 0.5) ** 2,
    "mae": lambda f, y: abs(f - y),
    "poisson": lambda f, y: 2 * (y * np.log(np.where(y > 0, y / f, 1)) + f - y),
    "log(1 + (prediction - target)^2)": lambda f, y: np.log1p((f - y) ** 2),
}
PENALTIES = {
    None: lambda value: 0,
    "0.3*({} - 1)^2": lambda value: 0.3 * (value - 1) ** 2,
    "0.2*abs({})": lambda value: 0.2 * abs(value),
    "0.1*cos({})": lambda value: 0.1 * np.cos(value),
}


def draw(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return [*options][random.integers(len(options))]

    rows = pick([5, 12, 40])
    x = np.sort(random.uniform(0.1, 3, rows))
    data = {"x": x, "y": random.poisson(decay(x, 9, 1, 1)), "e": np.full(rows, 0.5)}
    data |= {"g": np.resize(["u", "v"], rows), "h": np.arange(rows) % 3, "w": random.integers(1, 4, rows)}
    model, loss, penalty = pick(MODELS), pick(LOSSES), pick(PENALTIES)
    shared = pick([name for name in "abc" if f"{name}[" not in str(model)])
    fields = {
        "loss": {"formula": loss} if "(" in loss else loss,
        "sigma": "e" if loss == "chi2" else None,
        "weights": pick([None, "w"]),
        "penalty": penalty and penalty.format(shared),
        "bounds": {name: pick([(0, None), (None, 1), (0.5, 4)]) for name in "abc" if random.random() < 0.3},
        "grid": {shared: pick([{"num": 3}, {"num": 4}, (0, 3, 4)])},
        "intervals": pick([False, 0.9]),
        "derived": {"square": f"{shared}^2"},
        "descent": pick([[], [{"steps": 3}]]),
    }
    held = {name: 1 for name in "abc" if name != shared}
    fields |= {"fixed": held} if loss == "mae" else {"profile": "rest"}
    return data, model, fields, (LOSSES[loss], lambda params: PENALTIES[penalty](params[shared]))


@pytest.mark.parametrize("seed", [*range(20), 47, 90, 172])
def test_a_mix(seed):
    data, model, fields, (term, penalty) = draw(seed)
    try:
        land = lossmap.compute(data, model, **fields)
    except lossmap.InputError as error:
        assert re.match("(grid|guess): .* finite", str(error))
        return
    best, weights = land.optimum, data["w"] if fields["weights"] else np.ones(len(data["x"]))
    with np.errstate(all="ignore"):
        total = weights @ term(land.predict(data), data["y"])
    expected = total / (1 if fields["sigma"] else weights.sum()) + penalty(best.params)
    assert best.loss == pytest.approx(expected, rel=1e-6, abs=1e-9)

    within = np.ones(land.loss.shape, bool)
    for name, value in best.params.items():
        low, high = np.array(fields["bounds"].get(name[0], (None, None)), float)
        start, stop = np.array((best.intervals or {}).get(name, (None, None)), float)
        ordered = np.array([low, start, value, stop, high])
        assert (np.diff(ordered[~np.isnan(ordered)]) >= -1e-9 * abs(value)).all(), name
        if name in land.axes:
            within = ~((land.axes[name] < low) | (land.axes[name] > high))
    assert not (land.loss[within] < best.loss - 1e-6 * abs(best.loss) - 1e-9).any()
    assert lossmap.Landscape.model_validate_json(land.to_json()).optimum.intervals == best.intervals
    assert "square" in str(land)
