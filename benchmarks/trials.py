"""Seeded trials of a family, in random units, origins, spacings and error bars."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from benchmarks.families import CALENDARS, FAMILIES, Family, evaluate

SPACINGS = ("even", "random", "logarithmic", "clumped")
ERROR_BARS = ("none", "constant", "varying")


@dataclass(frozen=True)
class Frame:
    """The scales that turn a family's reduced values into its parameters."""

    family: Family
    x: np.ndarray
    size: float
    baseline: float = 0

    @property
    def origin(self) -> float:
        return self.x.min() if self.family.calendars else 0

    @property
    def span(self) -> float:
        return self.x.max() - self.origin

    def params(self, reduced, origin: float | None = None) -> dict:
        origin = self.origin if origin is None else origin
        scales = {"origin": origin, "span": self.span, "size": self.size, "baseline": self.baseline}
        params = {}
        for (name, kind), value in zip(self.family.parameters.items(), reduced, strict=True):
            params[name] = evaluate(kind.value, scales | params | {"v": value})
        return params

    def curve(self, reduced) -> np.ndarray:
        # From x = 0, since the rounding of a Julian date would swamp a finite difference.
        return self.family.predict(self.x - self.origin, self.params(reduced, origin=0))

    def jacobian(self, reduced: np.ndarray) -> np.ndarray:
        """Of the curve, by central differences. A threshold's column is zero."""
        sizes = 1e-5 * _precision_needed(self.family, reduced)
        steps = np.diag(np.where(self.family.having("threshold"), 0, sizes))
        changes = [self.curve(reduced + step) - self.curve(reduced - step) for step in steps]
        return np.column_stack(changes) / (2 * sizes)


@dataclass(frozen=True)
class Trial:
    name: str
    seed: int
    frame: Frame
    reduced: np.ndarray
    """The truth, in the frame."""
    y: np.ndarray
    noise: np.ndarray
    """Each row's true standard deviation."""
    spacing: str
    error_bars: str
    calendar: str | None

    @property
    def family(self) -> Family:
        return self.frame.family

    @property
    def truth(self) -> dict[str, float]:
        return self.frame.params(self.reduced)

    @property
    def data(self) -> dict[str, np.ndarray]:
        return {"x": self.frame.x, "y": self.y} | ({} if self.error_bars == "none" else {"dy": self.noise})

    @property
    def fields(self) -> dict[str, str]:
        """What a request needs besides the data and the formula."""
        return {} if self.error_bars == "none" else {"sigma": "dy"}

    def chi2(self, params: dict[str, float]) -> float:
        """Without error bars the noise is constant, so this is a multiple of the loss in every case."""
        with np.errstate(all="ignore"):
            return float(np.sum(((self.family.predict(self.frame.x, params) - self.y) / self.noise) ** 2))

    def fit_from_truth(self) -> dict[str, float]:
        found = least_squares(
            lambda reduced: (self.frame.curve(reduced) - self.y) / self.noise,
            self.reduced,
            lambda reduced: self.frame.jacobian(reduced) / self.noise[:, None],
            x_scale=_precision_needed(self.family, self.reduced),
            ftol=1e-12,
            xtol=1e-12,
        )
        return self.frame.params(found.x)


def make_trial(name: str, seed: int, *, error_bars: str | None = None, most_rows: int = 3000) -> Trial:
    """One experiment. A design that could not settle the parameters is drawn again."""
    family = FAMILIES[name]
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    error_bars = error_bars or str(random.choice(ERROR_BARS))
    calendar = str(random.choice(family.calendars)) if family.calendars and random.random() < 0.5 else None
    origin, span = _origin_and_span(random, family, calendar)
    size = _unit(random)
    while True:
        rows = round(_between(random, max(15, 4 * len(family.parameters)), most_rows))
        spacing = str(random.choice(SPACINGS, p=(0.4, 0.2, 0.2, 0.2)))
        frame = Frame(family, origin + span * _positions(random, spacing, rows, family.start), size)
        reduced = np.array([_between(random, *kind.truth) for kind in family.parameters.values()])
        curve = frame.curve(reduced)
        pattern = _noise_pattern(random, curve) if error_bars == "varying" else np.ones(rows)
        noise = min(_between(random, 0.005, 0.15) * np.ptp(curve), _most_noise(frame, reduced, pattern))
        resolves_waves = (2.5 * reduced[family.having("frequency", "period")] < rows).all()
        if resolves_waves and noise > 0.002 * np.ptp(curve):
            y = curve + random.normal(0, noise * pattern)
            return Trial(name, seed, frame, reduced, y, noise * pattern, spacing, error_bars, calendar)


def _between(random, low: float, high: float) -> float:
    """Uniform, in the logarithm where the range is positive."""
    return np.exp(random.uniform(np.log(low), np.log(high))) if low > 0 else random.uniform(low, high)


def _unit(random) -> float:
    return _between(random, 1, 100) if random.random() < 0.3 else _between(random, 1e-9, 1e9)


def _origin_and_span(random, family: Family, calendar: str | None) -> tuple[float, float]:
    if calendar:
        origins, spans = CALENDARS[calendar]
        return round(_between(random, *origins)), _between(random, *spans)
    span = _between(random, *family.spans) if family.spans else _unit(random)
    is_shifted = family.calendars and random.random() < 0.5
    return span * random.uniform(-1, 3) if is_shifted else 0, span


def _positions(random, spacing: str, rows: int, start: float) -> np.ndarray:
    """From `start` to 1. Random and clumped rows are left unsorted."""
    if spacing == "even":
        return np.linspace(start, 1, rows)
    if spacing == "logarithmic":
        return np.geomspace(start or 0.005, 1, rows)
    if spacing == "random":
        shares = random.random(rows)
    else:
        clumps = random.integers(6, 20)
        centres = np.arange(clumps) + random.uniform(-0.4, 0.4, clumps)
        shares = random.choice(centres, rows) + random.normal(0, 0.12, rows)
    shares = (shares - shares.min()) / np.ptp(shares)
    covers_decades = 0 < start < 0.005  # Doses, say, are then scattered over the decades.
    return start ** (1 - shares) if covers_decades else start + (1 - start) * shares


def _noise_pattern(random, curve: np.ndarray) -> np.ndarray:
    """Larger where the signal is, as with counts, and uneven from row to row."""
    return np.sqrt(0.05 + np.abs(curve) / np.abs(curve).max()) * random.lognormal(0, 0.3, len(curve))


def _precision_needed(family: Family, reduced: np.ndarray) -> np.ndarray:
    """An eighth of each true range; or of the value, where that is less and the range has one sign."""
    low, high = np.transpose([kind.truth for kind in family.parameters.values()])
    return np.minimum(high - low, np.where(low * high > 0, np.abs(reduced), np.inf)) / 8


def _most_noise(frame: Frame, reduced: np.ndarray, pattern: np.ndarray) -> float:
    """The noise at which the worst standard error just reaches the precision needed."""
    scaled = frame.jacobian(reduced) * _precision_needed(frame.family, reduced) / pattern[:, None]
    _, singular, directions = np.linalg.svd(scaled[:, ~frame.family.having("threshold")], full_matrices=False)
    if singular[-1] <= 1e-9 * singular[0]:
        return 0
    return 1 / np.linalg.norm(directions / singular[:, None], axis=0).max()
