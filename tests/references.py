"""Formulas and losses written a second time in plain NumPy, and random formulas to compare on."""

import numpy as np
from scipy import special

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "log10", "log1p", "expm1", "sqrt", "abs", "where")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh", "pi")},
    **{name: getattr(np, name) for name in ("arcsin", "arccos", "arctan2", "log2", "sign", "floor")},
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": lambda z: np.where(np.isinf(z), np.inf, special.gammaln(z)),  # C99's value at −∞.
    "sigmoid": special.expit,
    "softplus": lambda z: np.logaddexp(0, z),
    "relu": lambda z: np.maximum(z, 0),
    "min": np.minimum,
    "max": np.maximum,
}


def predictions(formula, data, axes, fixed=None):
    """The model at every cell and row, with the rows last, by Python's own reading of the formula."""
    mesh = np.meshgrid(*axes.values(), indexing="ij")
    names = {name: values[..., None] for name, values in zip(axes, mesh, strict=True)}
    columns = {name: np.asarray(values) for name, values in data.items()}
    with np.errstate(all="ignore"):
        values = eval(formula, FUNCTIONS | columns | names | (fixed or {}))
    return np.broadcast_to(values, (*mesh[0].shape, len(columns["y"])))


def mse(formula, data, axes, fixed=None):
    with np.errstate(all="ignore"):
        loss = np.mean((predictions(formula, data, axes, fixed) - data["y"]) ** 2, axis=-1)
    return np.where(np.isfinite(loss), loss, np.nan)


def random_formula(random, parameters, smooth=False):
    """A formula in x, z and all the parameters. Unless `smooth`, it may be undefined in places."""
    unary = ["exp(-{}**2)", "sin({})", "cos({})", "tanh({})", "sigmoid({})", "softplus({})", "arctan({})"]
    unary += ["erf({})", "sqrt(1 + {}**2)", "-{}", "{}**3", "log(2 + {}**2)"]
    binary = ["{} + {}", "{} - {}", "{} * {}", "{} * {}", "{} / (1.5 + {}**2)"]
    if not smooth:
        unary += ["log({})", "sqrt({})", "abs({})", "relu({})"]
        binary += ["min({}, {})", "max({}, {})", "where(x > 0.9, {}, {})", "abs({})**{}"]
    parts = [*parameters, "x", *random.choice([*parameters, "x", "z", "0.7"], random.integers(1, 4))]
    while len(parts) > 1:
        random.shuffle(parts)
        part = f"({random.choice(binary).format(parts.pop(), parts.pop())})"
        parts.append(f"({random.choice(unary).format(part)})" if random.random() < 0.35 else part)
    return parts[0]
