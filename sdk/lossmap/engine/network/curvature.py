"""The `curvature` of a request: the ends of the Hessian's spectrum, its trace and its density."""

import numpy as np

from lossmap.schema.network import CurvatureSettings
from lossmap.schema.network_reply import Density, Spectrum
from lossmap.schema.reply import Note
from lossmap_kernels.objective.network import Hessian
from lossmap_kernels.solvers.lanczos import Eigenpairs, expected_products, extreme_eigenpairs, has_room_for
from lossmap_kernels.solvers.lean_lanczos import distinct_eigenvalues
from lossmap_kernels.solvers.spectrum import density, trace

_TOLERANCES = {"float32": 1e-5, "float64": 1e-9}


def products(asked: CurvatureSettings, size: int, dtype: str) -> int:
    """How many products with the Hessian it is expected to take."""
    return (
        expected_products(size, dtype, asked.top + asked.lowest)
        + asked.trace * min(size, asked.probes)
        + asked.density * asked.density_probes * min(size, asked.density_steps)
    )


def _ends(asked: CurvatureSettings, hessian: Hessian) -> tuple[Eigenpairs, list[Note]]:
    top, tolerance = min(asked.top, hessian.size), asked.tolerance or _TOLERANCES[hessian.dtype]
    solve = extreme_eigenpairs if has_room_for(hessian, top + asked.lowest) else distinct_eigenvalues
    pairs, notes = solve(hessian, top, asked.seed, asked.lowest, tolerance), []
    if solve is distinct_eigenvalues and top > 1:
        message = "To save memory at this size, eigenvalues that agree within the tolerance are listed once."
        notes.append(Note(code="distinct_eigenvalues", message=message))
    if not pairs.converged:
        message = (
            f"The Hessian's eigenvalues did not settle to the tolerance. Each may be off by "
            f"{pairs.residual:.1g} of the largest in size, towards the middle of the spectrum."
        )
        notes.append(Note(code="not_converged", message=message))
    return pairs, notes


def measure(asked: CurvatureSettings, hessian: Hessian) -> tuple[Spectrum, list[Note]]:
    found, notes = Spectrum(size=hessian.size, eigenvalues=np.empty(0)), list[Note]()
    known = found.eigenvalues, np.empty((0, hessian.size), hessian.dtype)
    if asked.top or asked.lowest:
        pairs, notes = _ends(asked, hessian)
        found.eigenvalues = pairs.values[: len(pairs.values) - asked.lowest]
        found.lowest = float(pairs.values[-1]) if asked.lowest else None
        vectors = pairs.vectors[: len(found.eigenvalues)]
        known = found.eigenvalues[: len(vectors)], vectors
    if asked.trace:
        found.trace, found.trace_stderr = trace(hessian, known, asked.probes, asked.seed)
    if asked.density:
        places, shares = density(hessian, asked.density_probes, asked.density_steps, asked.seed)
        found.density = Density(eigenvalues=places, weights=shares)
    return found, notes
