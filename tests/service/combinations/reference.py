"""What a mix should give, from its fields by NumPy, SciPy and scikit-learn."""

import numpy as np
from scipy import optimize, special, stats
from sklearn import metrics
from sklearn.model_selection import train_test_split

TERMS = {
    "mse": lambda f, y, dy: ((f - y) / dy) ** 2,
    "half_mse": lambda f, y, dy: ((f - y) / dy) ** 2 / 2,
    "sse": lambda f, y, dy: ((f - y) / dy) ** 2,
    "chi2": lambda f, y, dy: ((f - y) / dy) ** 2,
    "mae": lambda f, y, dy: abs(f - y) / dy,
    "huber": lambda f, y, dy: special.huber(0.03, (f - y) / dy),
    "quantile": lambda f, y, dy: np.maximum(0.3 * (y - f), 0.7 * (f - y)) / dy,
    "log_loss": lambda f, y, _: -y * np.log(f) - (1 - y) * np.log(1 - f),
    "poisson": lambda f, y, _: 2 * (y * np.log(y / f) + f - y),
    "nll": lambda log_density, *_: -log_density,
    "own": lambda f, y, _: np.log1p((f - y) ** 2 / 0.01),
}
_SUMS = ("sse", "chi2", "nll")
_SQUARED = ("mse", "half_mse", "sse", "chi2")
_DEVIANCES = {"mse": 1, "half_mse": 2, "sse": 1, "chi2": 1, "log_loss": 2, "poisson": 1, "nll": 2}
"""For each likelihood, the factor that makes a row's term −2 log of it."""


def hessian(function, point, step=1e-4):
    def second(p, q):
        corners = [function(point + p + q), function(point - p - q)]
        return (sum(corners) - function(point + p - q) - function(point - p + q)) / (2 * step) ** 2

    steps = step * np.eye(len(point))
    return np.array([[second(p, q) for q in steps] for p in steps])


class Reference:
    def __init__(self, mix, land):
        self.mix, self.fields, self.network = mix, mix.fields, land.network
        self.train, self.test = self._split() if mix.has_rows else (None, None)
        self.names = [*land.axes, *land.model.profile]

    def _split(self):
        data, split = self.fields["data"], self.fields.get("split")
        train, test = np.flatnonzero(np.isfinite(data["x"])), None
        if split and "last" in split:
            train, test = np.split(train, [-split["last"]])
        elif split:
            train, test = train_test_split(train, test_size=split["test_size"], random_state=split["seed"])
        train, test = ({name: values[rows] for name, values in data.items()} for rows in (train, test))
        return train, test if split else self.fields.get("test_data")

    def members(self, field):
        """A field's entries, with one for each group where its name stands for them all."""
        given = self.fields.get(field, {})
        if self.mix.name != "groups" or "c" not in given:
            return given
        others = {name: value for name, value in given.items() if name != "c"}
        return others | dict.fromkeys(["c[left]", "c[right]"], given["c"])

    def tensors(self, params):
        at, network = self.members("fixed") | params, self.network
        moves = list(zip(("alpha", "beta"), network.directions, strict=False))
        return {
            name: centre + sum(at[axis] * direction.get(name, 0) for axis, direction in moves)
            for name, centre in network.weights.items()
        }

    def predict(self, params, rows):
        if not self.network:
            return self.mix.subject.predict(rows, self.members("fixed") | params)
        tensors = self.tensors(params)
        return self.mix.subject.predict(rows, tensors | self._statistics(tensors))

    def _statistics(self, tensors):
        if self.network.batch_norm != "recomputed":
            return {}
        hidden = (
            np.column_stack([self.train["x"], self.train["z"]]) @ tensors["0.weight"].T + tensors["0.bias"]
        )
        return {"norm.running_mean": hidden.mean(0), "norm.running_var": hidden.var(0, ddof=1)}

    def misfit(self, predicted, rows):
        fields = self.fields
        with np.errstate(all="ignore"):
            sigma = rows["dy"] if "sigma" in fields else 1
            terms = TERMS[self.mix.loss](predicted, rows[fields.get("target", "y")], sigma)
        return np.sum(terms * (rows["w"] if "weights" in fields else 1)) / self._divisor(rows)

    def _divisor(self, rows):
        return (
            1 if self.mix.loss in _SUMS else rows["w"].sum() if "weights" in self.fields else len(rows["w"])
        )

    def penalty(self, params):
        at, (a, b) = self.members("fixed") | params, self.mix.subject.axes
        match self.mix.labels.get("penalty"):
            case "square":
                return 0.01 * (at[a] - 0.3) ** 2
            case "kink":
                return 0.001 * abs(at[b])
            case "shrinkage":
                return sum(0.001 * abs(at[name]) + 0.01 * at[name] ** 2 for name in ("w_x", "w_z"))
        return 0

    def loss(self, params, rows=None):
        rows = rows or self.train
        predicted = self.predict(params, rows)
        return (self.misfit(predicted, rows) if rows else predicted) + self.penalty(params)

    def test_loss(self, params):
        return self.misfit(self.predict(params, self.test), self.test)

    def accuracy(self, params, rows):
        sides = rows[self.fields.get("target", "y")] > 0.5, self.predict(params, rows) > 0.5
        return metrics.accuracy_score(*sides, sample_weight=rows["w"] if "weights" in self.fields else None)

    def statistics(self, params):
        """Those of a squared loss."""
        if self.mix.loss not in _SQUARED:
            return {"r2": None, "chi2": None}
        rows, is_known = self.train, "sigma" in self.fields
        targets, predicted = rows[self.fields.get("target", "y")], self.predict(params, rows)
        weights = rows["w"] ** ("weights" in self.fields) / rows["dy"] ** (2 * is_known)
        chi2 = weights @ (predicted - targets) ** 2 if is_known else None
        return {
            "dof": self._dof,
            "r2": metrics.r2_score(targets, predicted, sample_weight=weights),
            "chi2": chi2,
        }

    def ends(self, name):
        low, high = self.members("bounds").get(name, (None, None))
        return -np.inf if low is None else low, np.inf if high is None else high

    def holds(self, params):
        return all(self.ends(name)[0] <= value <= self.ends(name)[1] for name, value in params.items())

    def is_never_called(self, params):
        return self.mix.subject.kind == "function" and not self.holds(params)

    def least(self, params, ranges):
        """The lowest loss that SciPy finds from there, with the parameters of `ranges` free in them."""

        def loss(values):
            found = self.loss(params | dict(zip(ranges, values, strict=True)))
            return found if np.isfinite(found) else 1e10

        if not ranges:
            return self.loss(params)
        start, options = [params[name] for name in ranges], {"ftol": 1e-13, "gtol": 1e-10, "maxiter": 30}
        return optimize.minimize(loss, start, bounds=ranges.values(), options=options).fun

    def slope(self, params, name, profiled):
        """Along an axis. At a kink it counts that the profiled parameters follow."""
        if not (profiled and self.mix.loss in ("mae", "quantile")):
            up, down = (self.loss(params | {name: params[name] + h}) for h in (1e-8, -1e-8))
            return (up - down) / 2e-8
        up, down = (self._floor_nearby(params | {name: params[name] + h}, profiled) for h in (1e-6, -1e-6))
        return (up - down) / 2e-6

    def _floor_nearby(self, params, free):
        def loss(values):
            moved = params | dict(zip(free, values, strict=True))
            return self.loss(moved) if self.holds(moved) else np.inf

        start = np.array([params[name] for name in free])
        corners = start + 1e-5 * np.eye(len(free) + 1, len(free), -1)
        options = {"initial_simplex": corners, "xatol": 1e-13, "fatol": 1e-15}
        return optimize.minimize(loss, start, method="Nelder-Mead", options=options).fun

    @property
    def has_likelihood(self):
        penalty = self.mix.labels.get("penalty")
        is_smooth = penalty == "square" or list(self.mix.subject.axes)[1] not in self.names
        is_constraint = is_smooth and self.mix.loss in ("chi2", "nll")
        return self.mix.has_rows and self.mix.loss in _DEVIANCES and (is_constraint or not penalty)

    @property
    def _estimates_noise(self):
        return self.mix.loss in _SQUARED and "sigma" not in self.fields

    @property
    def _dof(self):
        return len(self.train["x"]) - len(self.names)

    def _unit(self, lowest):
        """The rise of the loss that stands for a Δχ² of 1."""
        known = 1 / (_DEVIANCES[self.mix.loss] * self._divisor(self.train))
        return lowest / self._dof if self._estimates_noise else known

    def level(self, lowest, probability, count):
        """The loss that bounds the joint region of so many parameters."""
        if self._estimates_noise:
            return lowest + self._unit(lowest) * count * stats.f.ppf(probability, count, self._dof)
        return lowest + self._unit(lowest) * stats.chi2.ppf(probability, count)

    def stderr(self, optimum):
        """Fisher's information is the Hessian with the fit's own predictions as the targets."""
        rows = self.train
        if self.mix.loss != "nll":
            rows = rows | {self.fields.get("target", "y"): self.predict(optimum.params, rows)}
        point = np.array([optimum.params[name] for name in self.names])
        bend = hessian(lambda values: self.loss(dict(zip(self.names, values, strict=True)), rows), point)
        errors = np.sqrt(2 * self._unit(optimum.loss) * np.linalg.inv(bend).diagonal())
        return dict(zip(self.names, errors, strict=True))

    def eigenvalues(self):
        """Of a network's Hessian at the centre, in the tensors that move, descending."""
        prefix = "1." if self.mix.labels.get("directions") == "some" else ""
        centre = self.network.weights | self._statistics(self.network.weights)
        moving = [name for name in centre if name.startswith(prefix) and "running" not in name]
        cuts = np.cumsum([centre[name].size for name in moving])[:-1]

        def loss(vector):
            parts = zip(moving, np.split(vector, cuts), strict=True)
            tensors = centre | {name: part.reshape(centre[name].shape) for name, part in parts}
            return self.misfit(self.mix.subject.predict(self.train, tensors), self.train)

        point = np.concatenate([centre[name].ravel() for name in moving], dtype=float)
        return np.linalg.eigvalsh(hessian(loss, point))[::-1]
