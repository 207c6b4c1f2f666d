"""The words on a picture."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from math import isfinite

from lossmap.account.networks import directions_text, holdings
from lossmap.account.verdict import verdict
from lossmap.landscape import Landscape
from lossmap_kernels.errors import listing
from lossmap_kernels.symbolic.losses import LOSSES, OBJECTIVE, OWN_LOSS

_LOSS_NAMES = {kind.name: kind.caption for kind in (*LOSSES.values(), OWN_LOSS, OBJECTIVE)}


def number(value: float, digits: int = 4) -> str:
    """A number as people write it: 12000 and 1.2e−7, not 1.2e+04 and 1.2e-07."""
    if not isfinite(value):
        return "not finite"
    rounded = Decimal(f"{value + 0.0:.{digits}g}").normalize()
    plain, short = f"{rounded:f}", f"{rounded:e}".replace("+", "")
    extreme = rounded != 0 and not -4 <= rounded.adjusted() < 6
    return (short if extreme and len(short) < len(plain) else plain).replace("-", "−")


def assignments(params: Mapping[str, float], most: int = 4, errors: Mapping[str, float] | None = None) -> str:
    parts = (f"{name} = {_measured(value, (errors or {}).get(name))}" for name, value in params.items())
    return listing(parts, most)


def resolved(value: float, resolution: float) -> str:
    """With more digits where it takes them to show so small a change."""
    needed = Decimal(value).adjusted() - Decimal(resolution).adjusted() + 2 if resolution and value else 0
    return number(value, min(12, max(4, needed)))


def _measured(value: float, error: float | None) -> str:
    return number(value) if error is None else f"{resolved(value, error)} ± {number(error, 2)}"


def best_label(land: Landscape) -> str:
    """With the refitted parameters, and any errors."""
    best, errors = land.optimum or land.argmin, land.optimum.stderr if land.optimum else None
    return f"{verdict(land).point}: {assignments(best.params, 6, errors)}, loss {number(best.loss)}"


def sheet_headings(land: Landscape) -> list[str]:
    """Of the training surface and the test surface."""
    penalised = ", with the penalty" if land.model.penalty else ""
    return [f"Training, {land.run.rows:,} rows{penalised}", f"Test, {land.run.test_rows or 0:,} rows"]


def fit_label(land: Landscape) -> str:
    return f"{verdict(land).fit}, loss {number((land.optimum or land.argmin).loss)}"


def loss_name(land: Landscape) -> str:
    name = _LOSS_NAMES.get(land.model.loss, land.model.loss)
    return f"{name} + penalty" if land.model.penalty else name


def model_line(land: Landscape) -> str:
    if land.model.formula is None:
        return f"Network predicting {land.model.target}" if land.model.target else "Network with its own loss"
    if land.model.target is None:
        return f"Density {land.model.formula}" if land.model.loss == "nll" else land.model.formula
    return f"{land.model.target} ≈ {land.model.formula}"


def held_axes(land: Landscape) -> dict[str, float]:
    """The axes that have one value, and so only hold a parameter still."""
    return {name: float(values[0]) for name, values in land.axes.items() if values.min() == values.max()}


def swept_axes(land: Landscape) -> list[str]:
    return [name for name, values in land.axes.items() if values.min() < values.max()]


def axis_label(land: Landscape, name: str) -> str:
    place = list(land.axes).index(name)
    if land.network is not None and land.network.explained_variance is not None:
        return f"{name} ({land.network.explained_variance[place]:.1%} of the variance)"
    if land.network is not None and land.network.eigenvalues is not None:
        return f"{name} (curvature {number(land.network.eigenvalues[place], 3)})"
    return name


def kind_line(land: Landscape, shown: Sequence[str] | None = None, rest: str = "Lowest loss over") -> str:
    """What became of the parameters that are not on the picture's axes: slice or profile."""
    held = held_axes(land) | land.model.fixed
    hidden = [name for name in swept_axes(land) if shown is not None and name not in shown]
    parts = []
    if land.network is not None:
        parts.append(f"Slice through {land.network.size:,} weights, {directions_text(land.network)}")
        parts += holdings(land.network)
    if land.model.profile:
        parts.append(f"Profile: {listing(land.model.profile, 4)} refitted at every cell")
    if held:
        parts.append(f"{'' if parts else 'Slice: '}{assignments(held)} held fixed")
    if hidden:
        parts.append(f"{rest.lower() if parts else rest} {listing(hidden, 4)}")
    line = "; ".join(parts) or "Surface: every parameter is on the grid"
    return f"{line}. Penalty {land.model.penalty}" if land.model.penalty else line
