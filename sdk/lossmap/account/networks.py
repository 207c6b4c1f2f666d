"""The words for a network's plane and for what was measured on it."""

from collections.abc import Iterable, Iterator

from lossmap.schema.network_reply import NetworkResult, Projection, Scores, Spectrum
from lossmap.schema.reply import Argmin
from lossmap_kernels.errors import listing

_DIRECTIONS = {
    "checkpoints": "between checkpoints",
    "pca": "along the trajectory's principal components",
    "hessian": "along the sharpest directions",
    "given": "along given directions",
}
_SCALINGS = {"filter": "filter-normalised ", "layer": "layer-normalised ", "none": "unnormalised "}
_MOST_POINTS = 6


def directions_text(network: NetworkResult) -> str:
    seed = "" if network.seed is None else f", seed {network.seed}"
    drawn = f"along {_SCALINGS.get(network.normalize or '', '')}random directions{seed}"
    return _DIRECTIONS.get(network.kind, drawn)


def holdings(network: NetworkResult) -> list[str]:
    """What does not simply move with the plane."""
    parts = [f"only {listing(network.parameters, 3)} moving"] if network.parameters else []
    return parts + ([f"BatchNorm {network.batch_norm}"] if network.batch_norm else [])


def point_name(point: Projection) -> str:
    return point.label or point.name.removeprefix("directions.").removeprefix("model.")


def network_entries(network: NetworkResult) -> Iterator[tuple[str, str]]:
    yield "Weights", "; ".join([f"{network.size:,}, {directions_text(network)}", *holdings(network)])
    yield "Centre", scores_text(network.centre)
    points = network.points if len(network.points) <= _MOST_POINTS else []
    for place, point in enumerate(points):
        at = ", ".join(f"{name} = {value:.4g}" for name, value in point.params.items())
        yield "" if place else "Points", f"{point_name(point)} at {at}: {scores_text(point)}"
    if network.barrier is not None:
        tested = "" if network.test_barrier is None else f", and {network.test_barrier:.6g} on the test rows"
        yield "Barrier", f"{network.barrier:.6g} above the chord between the checkpoints{tested}"
    for place, line in enumerate(spectrum_texts(network.curvature) if network.curvature else ()):
        yield "" if place else "Hessian", line


def spectrum_texts(spectrum: Spectrum) -> Iterator[str]:
    if len(spectrum.eigenvalues):
        yield "largest eigenvalues " + listing((f"{value:.5g}" for value in spectrum.eigenvalues), 8)
    if spectrum.lowest is not None:
        yield f"lowest {spectrum.lowest:.5g}"
    if spectrum.trace is not None:
        yield f"trace {spectrum.trace:.5g}" + (
            f" ± {spectrum.trace_stderr:.2g}" if spectrum.trace_stderr else ""
        )


def scores_text(scores: Scores | Argmin, names: Iterable[str] = Scores.model_fields) -> str:
    parts = ["loss not finite"] if scores.loss is None else []
    for name in names:
        if (value := getattr(scores, name)) is not None:
            parts.append(f"{name.replace('_', ' ')} {value:{'.1%' if 'accuracy' in name else '.6g'}}")
    return ", ".join(parts)
