"""The values to try for each field, and which mixes of them have no meaning."""

import random
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from tests.service.combinations.subjects import DATA, ROWS, SUBJECTS, torch_model

OWN_LOSS = {"formula": "log(1 + (prediction - target)^2/0.01)"}
OF_ROWS = {"data", "read", "target", "model", "loss", "sigma", "weights", "split", "test_data", "missing"}
OF_FITS = {"profile", "guess", "bounds", "penalty", "descent", "basins", "polish", "levels", "intervals"}
OF_LAYERS = {"mse", "half_mse", "sse", "chi2", "log_loss"}
OF_NETWORKS = {"directions", "curvature", "batch_norm"}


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
            "own": OWN_LOSS,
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


def _picks(name):
    """Each field and label that a subject does not bring itself."""
    subject = SUBJECTS[name]
    offered = choices(subject).items()
    return [(field, label) for field, values in offered for label in values if field not in subject.own]


def _text(name, picks):
    return ", ".join([name, *map("=".join, picks)])


def singles(name):
    """A mix is named by a text such as `formula, loss=mae, polish=on`."""
    return [_text(name, [pick]) for pick in _picks(name)]


def pairs(name, count):
    """Up to so many that have a meaning, and as many that have none."""
    texts = [_text(name, pair) for pair in combinations(_picks(name), 2) if len(dict(pair)) == 2]
    random.Random(name).shuffle(texts)
    meaningful = [text for text in texts if not Mix(text).faults()]
    return [*meaningful[:count], *[text for text in texts if Mix(text).faults()][:count]]


def crowd(name, seed, without=()):
    """Five fields that have a meaning together."""
    picks, chosen = [pick for pick in _picks(name) if pick[0] not in without], {}
    for field, label in random.Random(f"{name} {seed}").sample(picks, len(picks)):
        if len(chosen) < 5 and not Mix(_text(name, (chosen | {field: label}).items())).faults():
            chosen[field] = label
    return _text(name, chosen.items())


@dataclass
class Mix:
    text: str

    def __post_init__(self):
        self.name, *picks = self.text.split(", ")
        self.subject, self.labels = SUBJECTS[self.name], dict(pick.split("=") for pick in picks)
        self.has_rows = "objective" not in self.subject.own

    @cached_property
    def fields(self):
        """The subject's own and the chosen ones. A parameter that is left with no role is fixed."""
        subject, offered = self.subject, choices(self.subject)
        chosen = {field: offered[field][label] for field, label in self.labels.items()}
        usual = {"data": DATA if self.has_rows else None, "grid": subject.axes, "descent": []}
        fields = usual | {"backend": "numpy"} | subject.own | chosen
        if subject.kind == "torch":
            fields["model"] = torch_model()
        fixed, profile = fields.get("fixed", {}), fields.get("profile", [])
        fields["grid"] = {name: axis for name, axis in fields["grid"].items() if name not in fixed}
        if profile != "rest":
            values = {name: np.mean(along) for name, along in subject.axes.items()} | subject.spare
            fixed = {name: value for name, value in values.items() if name not in [*fields["grid"], *profile]}
        if self.loss == "chi2":
            fields["sigma"] = "dy"
        if "missing" in chosen and self.has_rows:
            fields["data"] = DATA | {
                name: np.where(np.arange(ROWS) == 3, np.nan, DATA[name]) for name in "xz"
            }
        return fields | {"fixed": fixed}

    @property
    def loss(self):
        return self.labels.get("loss") or {"density": "nll", "logistic": "log_loss"}.get(self.name, "mse")

    def arguments(self, folder):
        """With `read`, the data is a file that cannot be read without it."""
        if "read" not in self.labels or not self.has_rows:
            return self.fields
        path, data = folder / "rows.txt", self.fields["data"]
        path.write_text(
            "\n".join("!".join(map(str, row)) for row in [data, *zip(*data.values(), strict=True)])
        )
        return self.fields | {"data": path}

    def faults(self):
        """The fields that a refusal may name. There are none where the mix has a meaning."""
        given, subject = set(self.labels), self.subject
        found = given & {"dataset"} | self._faults_of_role()
        if self.has_rows:
            found |= given & {"objective"} | self._faults_of_rows()
        elif unused := given & OF_ROWS:
            found |= {"objective", *unused}
        found |= given & (OF_FITS | {"derived"} if subject.is_network else OF_NETWORKS)
        if subject.is_network:
            found -= {"descent"} if self.labels.get("descent") == "default" else set()
            return found | ({"loss"} if self.loss not in OF_LAYERS else set())
        if subject.kind == "function":
            found |= given & {"backend"}
        if self.labels.get("penalty") == "shrinkage" and subject.kind not in ("linear", "logistic"):
            found.add("penalty")
        return found | self._faults_of_runs()

    def _faults_of_role(self):
        is_held = "profile" not in self.labels
        found = {"guess"} if is_held and "guess" in self.labels else set()
        if self.labels.get("bounds") == "spare":
            found |= {"fixed"} if is_held else {"guess"} & set(self.labels)
        return found

    def _faults_of_rows(self):
        given, found = set(self.labels), set()
        if self.loss == "cross_entropy":
            found |= {"loss", "target"}
        if self.loss in ("log_loss", "poisson", "nll", "own"):
            found |= given & {"sigma"}
        if self.loss == "nll":
            found |= given & {"target"}
        if {"split", "test_data"} <= given:
            found.add("test_data")
        if "missing" in given and ("test_data" in given or self.labels.get("split") == "last"):
            found.add("missing")
        return found

    def _faults_of_runs(self):
        given, descent, found = set(self.labels), self.labels.get("descent"), set()
        if self.loss in ("mae", "quantile"):
            found |= given & {"profile", "basins"} | ({"descent"} if descent == "tolerance" else set())
        if descent == "batches" and ("profile" in given or not self.has_rows):
            found.add("descent")
        return found | ({"basins"} if {"basins", "surface"} <= given else set())
