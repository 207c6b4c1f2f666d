"""What stands between the models and the solvers."""

from lossmap_kernels.objective.bounds import Bounds, Free
from lossmap_kernels.objective.parts import Parts
from lossmap_kernels.objective.protocol import Objective
from lossmap_kernels.objective.rows import Rows

__all__ = ["Bounds", "Free", "Objective", "Parts", "Rows"]
