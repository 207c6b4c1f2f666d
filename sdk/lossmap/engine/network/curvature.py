"""The `curvature` of a request: the ends of the Hessian's spectrum, its trace and its density."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lossmap.schema.network import CurvatureSettings
from lossmap.schema.network_reply import Density, Spectrum
from lossmap.schema.reply import Note
from lossmap_kernels.objective.network import Hessian
from lossmap_kernels.solvers.lanczos import expected_rounds, extreme_eigenpairs
from lossmap_kernels.solvers.spectrum import density, trace

_TOLERANCES = {"float32": 1e-5, "float64": 1e-9}


def products(asked: CurvatureSettings | None, size: int, itemsize: int) -> dict[str, int]:
    """How many products with the Hessian each stage is expected to take."""
    if asked is None:
        return {}
    block = min(size, asked.top) + asked.lowest
    counts = {
        "eigenvalues": block and block * expected_rounds(size, itemsize, block),
        "trace": asked.trace * min(size, asked.probes),
        "density": asked.density * asked.density_probes * min(size, asked.density_steps),
    }
    return {stage: count for stage, count in counts.items() if count}


def vectors_held(asked: CurvatureSettings | None) -> int:
    """For each eigenvalue: three of the basis with their images, a residual and a product."""
    return 8 * (asked.top + asked.lowest) if asked else 0


def measure(
    asked: CurvatureSettings, hessian: Hessian, advance: Callable[[str, float], None]
) -> tuple[Spectrum, list[Note]]:
    top, notes = min(asked.top, hessian.size), []
    found = Spectrum(size=hessian.size, eigenvalues=np.empty(0))
    known = found.eigenvalues, np.empty((0, hessian.size), hessian.dtype)
    if top or asked.lowest:
        tolerance = asked.tolerance or _TOLERANCES[hessian.dtype]
        pairs = extreme_eigenpairs(
            hessian, top, asked.seed, partial(advance, "eigenvalues"), asked.lowest, tolerance
        )
        found.eigenvalues, found.lowest = (
            pairs.values[:top],
            float(pairs.values[-1]) if asked.lowest else None,
        )
        known = pairs.values[:top], pairs.vectors[:top]
        if not pairs.converged:
            message = (
                f"The Hessian's eigenvalues did not settle to the tolerance. Each may be off by "
                f"{pairs.residual:.1g} of the largest in size, towards the middle of the spectrum."
            )
            notes.append(Note(code="not_converged", message=message))
    if asked.trace:
        found.trace, found.trace_stderr = trace(
            hessian, known, asked.probes, asked.seed, partial(advance, "trace")
        )
    if asked.density:
        sizes = asked.density_probes, asked.density_steps
        places, shares = density(hessian, *sizes, asked.seed, partial(advance, "density"))
        found.density = Density(eigenvalues=places, weights=shares)
    return found, notes
