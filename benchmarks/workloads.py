"""The surfaces to time: the named ones, and others drawn from a seed so that nothing is tuned to them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from tests.references import random_formula

PEAK = "2*exp(-(x-a)**2/(2*b*b))"


@dataclass(frozen=True)
class Workload:
    formula: str
    loss: str = "mse"
    target: float = 2
    rows: int = 10_000
    shape: tuple[int, ...] = (256, 256)
    dtype: str = "float64"
    seed: int = 0

    @property
    def name(self) -> str:
        size = f"{self.rows:,} rows, {' × '.join(f'{size:,}' for size in self.shape)}"
        usual = (self.rows, self.shape) == (Workload.rows, Workload.shape)
        parts = [
            f"`{self.formula}`",
            self.loss,
            *[size] * (not usual),
            *[self.dtype] * (self.dtype != "float64"),
        ]
        return ", ".join(parts)

    @cached_property
    def axes(self) -> dict[str, np.ndarray]:
        return {name: np.linspace(0.5, 2, size) for name, size in zip("abcde", self.shape, strict=False)}

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(self.seed)
        x, z = random.uniform(0.1, 3, self.rows), random.normal(size=self.rows)
        y = np.exp(-x) + 0.3 * z + 0.2 * random.normal(size=self.rows)
        y = {"log_loss": 1.0 * (y > 0.3), "poisson": np.round(np.exp(y))}.get(self.loss, y)
        third = {"u": random.uniform(-1, 1, self.rows)} if re.search(r"\bu\b", self.formula) else {}
        return {"x": x, "z": z, "y": y, **third}

    @property
    def steps(self) -> tuple[str, str]:
        """One row's loss as an expert would write it for a peer: a value t, and the loss in terms of it."""
        residual, link = f"({self.formula}) - y", self.formula[self.formula.find("(") :]
        return {
            "mse": (residual, "t*t"),
            "mae": (residual, "abs(t)"),
            "huber": (residual, "where(abs(t) < 1, 0.5*t*t, abs(t) - 0.5)"),
            "quantile": (residual, "max(0.5*t, -0.5*t)"),
            "log_loss": (link, "max(t, 0.0) - y*t + log1p(exp(-abs(t)))"),
            "poisson": (link, "2*(y*(log(max(y, 1e-30)) - t) + exp(t) - y)"),
        }[self.loss]

    def thinned(self, work: float, among: bool = False) -> "Workload":
        """With fewer points on its longest axis, to time a slow peer on. They may be `among` its own."""
        longest, shape = int(np.argmax(self.shape)), list(self.shape)
        size = int(np.clip(shape[longest] * work / (self.rows * prod(shape)), 1, shape[longest]))
        while among and size > 1 and (shape[longest] - 1) % (size - 1):
            size -= 1
        shape[longest] = size
        return replace(self, shape=tuple(shape))


DECAY, RATIONAL, CHAIN = "a*exp(-b*x) + 0.1", "x/(a + x + b*x*x)", "exp(tanh((a/(1.5 + x*x) - b)*x))"

NAMED = [
    Workload("a + b*x", target=150),
    Workload(DECAY, target=50),
    Workload(PEAK, target=30),
    Workload("sin(a*x + b)", target=20),
    Workload(RATIONAL, target=30),
    Workload(CHAIN, target=30),
    Workload("a + b*x", "mae", target=6),
    Workload("sigmoid(a*x + b*z)", "log_loss", target=20),
]

LARGER = [
    Workload("a + b*x", target=1000, rows=1_000_000),
    *(Workload(formula, target=500, rows=1_000_000) for formula in (DECAY, PEAK, RATIONAL, CHAIN)),
    Workload("sigmoid(a*x - b)", "log_loss", target=500, rows=1_000_000),
    Workload("exp(-a*x)*cos(b*z) + u/(a + b)", target=300, rows=100_000, shape=(1024, 1024)),
    Workload("a*exp(-b*x) + c", target=100, shape=(256, 256, 16)),
    Workload("log(a + b*x)", target=5, rows=11, shape=(2000, 2500)),
]

SHAPES = [
    Workload("a + b*x", rows=7, shape=(4096, 4096)),
    Workload(PEAK, rows=7, shape=(4096, 4096)),
    Workload("a + b*x", rows=10_000_000, shape=(4, 4)),
    Workload(PEAK, rows=10_000_000, shape=(4, 4)),
    Workload("exp(-a*x)", shape=(65_536,)),
    Workload("a*exp(-(x-b)**2/c) + d*tanh(e*z)", "mae", rows=1000, shape=(12,) * 5),
    Workload(PEAK, shape=(16_384, 1)),
]


def drawn(seed: int, count: int) -> list[Workload]:
    random, workloads = np.random.default_rng(seed), []
    for _ in range(count):
        axes = int(random.choice([1, 2, 2, 2, 3, 4]))
        formula = random_formula(random, list("abcd"[:axes]), smooth=True)[1:-1]
        loss = str(random.choice(["mse", "mse", "mse", "mae", "huber", "quantile", "log_loss", "poisson"]))
        formula = {"log_loss": f"sigmoid({formula})", "poisson": f"exp(tanh({formula}))"}.get(loss, formula)
        rows = int(10 ** random.uniform(1.3, 6))
        shares = random.dirichlet(np.full(axes, 6))
        shape = tuple(max(2, round(size)) for size in (10 ** random.uniform(7.5, 8.5) / rows) ** shares)
        workloads.append(
            Workload(formula, loss, 2, rows, shape, str(random.choice(["float64", "float64", "float32"])))
        )
    return workloads
