"""Every operator, with its NumPy function, CUDA text, LLVM form, derivative, enclosure and cost."""

from lossmap_kernels.symbolic.operators.arithmetic import ARITHMETIC
from lossmap_kernels.symbolic.operators.branches import BRANCHES
from lossmap_kernels.symbolic.operators.smooth import SMOOTH

OPERATORS = ARITHMETIC | SMOOTH | BRANCHES

FUNCTIONS = (
    *("exp", "log", "log2", "log10", "log1p", "expm1", "sqrt", "abs", "sign", "floor"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("erf", "erfc", "lgamma", "sigmoid", "softplus", "relu", "min", "max", "where"),
)
"""The operators that a formula may call by name. The rest serve losses and derivatives."""
