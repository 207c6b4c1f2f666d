"""The table of model kinds."""

from lossmap.engine.formula.model import FormulaModel
from lossmap.engine.function.model import FunctionModel
from lossmap.engine.model import Model
from lossmap.engine.network.model import NetworkModel
from lossmap_kernels.errors import InputError, listing

KINDS: dict[str, type[Model]] = {
    "formula": FormulaModel,
    "linear": FormulaModel,
    "logistic": FormulaModel,
    "network": NetworkModel,
    "torch": NetworkModel,
    "function": FunctionModel,
}


def find_kind(name: str) -> type[Model]:
    if name not in KINDS:
        kinds = listing(kind for kind in KINDS if kind not in ("formula", "function"))
        raise InputError(f"model: give a formula, or an object whose 'kind' is one of {kinds}.")
    return KINDS[name]
