"""The `numpy` back end."""

from lossmap_kernels.backends.base import Backend


class NumpyBackend(Backend):
    name = "numpy"
    device = "NumPy"

    def bind(self, program, columns, scalars):
        raise NotImplementedError


def start() -> Backend:
    return NumpyBackend()
