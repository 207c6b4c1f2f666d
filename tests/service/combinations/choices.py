"""The values to try for each field of a request. A new field needs an entry here, and a check."""

import numpy as np

from tests.service.combinations.subjects import DATA


def choices(subject):
    """For each field, its values by a label."""
    (a, along_a), (b, along_b) = subject.axes.items()
    c, held = next(iter(subject.spare.items()), (b, 0.5))
    start = {a: along_a[0]}
    return {
        "data": {"columns": DATA},
        "dataset": {"id": "0" * 64},
        "read": {"delimiter": {"delimiter": "!"}},
        "target": {"other": "u"},
        "model": {"beside": "linear"},
        "objective": {"beside": "a^2 + b^2"},
        "loss": {
            **{name: name for name in ("mse", "half_mse", "sse", "chi2", "mae", "log_loss", "poisson")},
            "huber": {"name": "huber", "delta": 0.03},
            "quantile": {"name": "quantile", "alpha": 0.3},
            "cross_entropy": "cross_entropy",
            "own": {"formula": "log(1 + (prediction - target)^2/0.01)"},
        },
        "penalty": {
            "square": f"0.01*({a} - 0.3)^2",
            "kink": f"0.001*abs({b})",
            "shrinkage": {"l1": 0.001, "l2": 0.01},
        },
        "sigma": {"column": "dy"},
        "weights": {"column": "w"},
        "grid": {
            "log": {a: (0.25, 0.8, 3, "log"), b: along_b},
            "chosen": {a: {"num": 5}, b: {"num": 3}},
            "line": {a: along_a},
        },
        "fixed": {"second": {b: np.mean(along_b)}},
        "profile": {"named": [c], "rest": "rest"},
        "guess": {"mirror": {c: -held}},
        "bounds": {"axis": {a: (None, along_a[1])}, "spare": {c: (1.1 * held, None)}},
        "descent": {
            "default": None,
            "rate": [{"learning_rate": 1e-7, "steps": 2, "start": start}],
            "batches": [{"optimizer": "adam", "batch_size": 8, "steps": 3}],
            "tolerance": [{"steps": 3, "tolerance": 1e-3}],
        },
        "basins": {"few": {"steps": 6}},
        "directions": {"hessian": "hessian", "some": {"parameters": ["1.*"], "normalize": "none"}},
        "curvature": {"top": {"top": 2, "trace": True}},
        "batch_norm": {"recomputed": "recomputed"},
        "polish": {"on": True},
        "levels": {"two": [0.5, 0.9]},
        "intervals": {"level": 0.8},
        "derived": {"one": {"grown": f"exp({a})"}},
        "split": {"share": {"test_size": 0.25, "seed": 1}, "last": {"last": 8}},
        "test_data": {"rows": {name: values[::5] for name, values in DATA.items()}},
        "missing": {"drop": "drop"},
        "surface": {"off": False},
        "method": {"direct": "direct"},
        "dtype": {"single": "float32"},
        "backend": {"cpu": "cpu"},
    }
