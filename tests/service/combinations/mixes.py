"""Mixes of fields for a subject, and which of them have no meaning."""

import random
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from tests.service.combinations.choices import choices
from tests.service.combinations.subjects import DATA, ROWS, SUBJECTS, torch_model

_OF_ROWS = {"data", "read", "target", "model", "loss", "sigma", "weights", "split", "test_data", "missing"}
_OF_OPTIMA = {"polish", "levels", "intervals", "derived"}
_OF_FITS = {"profile", "guess", "bounds", "penalty", "basins", *_OF_OPTIMA}
_OF_NETWORKS = {"directions", "curvature", "batch_norm"}
_NETWORK_LOSSES = {"mse", "half_mse", "sse", "chi2", "log_loss"}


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
            gap = np.where(np.arange(ROWS) == 3, np.nan, 0)
            fields["data"] = DATA | {"x": DATA["x"] + gap, "z": DATA["z"] + gap}
        return fields | {"fixed": fixed}

    @property
    def loss(self):
        return self.labels.get("loss") or {"density": "nll", "logistic": "log_loss"}.get(self.name, "mse")

    def arguments(self, folder):
        """With `read`, the data is a file that cannot be read without it."""
        if "read" not in self.labels or not self.has_rows:
            return self.fields
        path, data = folder / "rows.txt", self.fields["data"]
        lines = [data, *zip(*data.values(), strict=True)]
        path.write_text("\n".join("!".join(map(str, line)) for line in lines))
        return self.fields | {"data": path}

    def faults(self):
        """The fields that a refusal may name. There are none where the mix has a meaning."""
        broken = (fields for fields, is_wrong in self._rules() if is_wrong and fields & self.labels.keys())
        return set().union(*broken)

    def _rules(self):
        """Fields, and whether it is wrong to give them here."""
        kind, loss, has = self.subject.kind, self.loss, self.labels.keys()
        descent, is_network = self.labels.get("descent"), self.subject.is_network
        has_kinks, is_out_of_bounds = loss in ("mae", "quantile"), self.labels.get("bounds") == "spare"
        yield {"dataset"}, True
        yield {"objective"}, self.has_rows
        yield {"objective", *_OF_ROWS}, not self.has_rows and has & _OF_ROWS
        yield from (({field}, not is_network) for field in _OF_NETWORKS)
        yield from (({field}, is_network) for field in _OF_FITS)
        yield {"descent"}, is_network and descent != "default"
        yield {"loss"}, loss == "cross_entropy" or (is_network and loss not in _NETWORK_LOSSES)
        yield {"sigma"}, loss in ("log_loss", "poisson", "nll", "own")
        yield {"target"}, loss == "nll"
        yield {"backend"}, kind == "function"
        yield {"penalty"}, self.labels.get("penalty") == "shrinkage" and kind not in ("linear", "logistic")
        yield {"guess"}, "profile" not in has or is_out_of_bounds
        yield {"bounds", "fixed"}, is_out_of_bounds and "profile" not in has
        yield {"test_data"}, "split" in has
        yield {"missing"}, "test_data" in has or self.labels.get("split") == "last"
        yield {"basins"}, has_kinks
        yield {"basins"}, "surface" in has
        yield {"descent"}, descent == "tolerance" and has_kinks
        yield {"descent"}, descent == "batches" and ("profile" in has or not self.has_rows)


def _crowd(name, seed):
    """Five fields that have a meaning together, and that JSON can carry."""
    picks, chosen = [pick for pick in _picks(name) if pick[0] not in ("read", "test_data", "backend")], {}
    for field, label in random.Random(f"{name} {seed}").sample(picks, len(picks)):
        if len(chosen) < 5 and not Mix(_text(name, (chosen | {field: label}).items())).faults():
            chosen[field] = label
    return _text(name, chosen.items())


_SENT = [name for name, subject in SUBJECTS.items() if subject.kind not in ("function", "torch")]
CROWDS = [_crowd(name, seed) for name in _SENT for seed in range(2)]
