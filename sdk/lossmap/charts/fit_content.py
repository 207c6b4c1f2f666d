"""The model over the data, as the plain data that `FitPanel` draws. That says what each mode means."""

from typing import Any

import numpy as np

from lossmap.account.words import percent
from lossmap.charts import captions
from lossmap.charts.histograms import histogram
from lossmap.charts.model_curves import band_level, has_band, model_curves, spans_decades
from lossmap.charts.residuals import has_telling_residuals, residuals
from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array

Chart = dict[str, Any]


def fit_chart(sample: Sample) -> Chart:
    """The rows, and the `best` model's predictions at `inputs`."""
    chart: Chart = {"caption": sample.caption, "y": sample.observed}
    if sample.is_grouped:
        named = sample.names_groups
        chart["groups"] = [
            {"label": each.label if named else None, "colour": each.colour} for each in sample.groups
        ]
        chart["membership"] = sample.membership
    if sample.has_curve:
        own, inputs, values = _curves(sample)
    else:
        own, inputs, values = _boundary(sample) if sample.has_plane else _agreement(sample)
    if sample.has_curve and has_telling_residuals(sample):
        left = residuals(sample, log=False)
        x = left.x if sample.is_density else own["x"]  # A zero on a log axis has been given a place.
        chart["residuals"] = vars(left) | {"x": x, "label": left.label, "reach": left.reach}
    inputs = {name: each.tolist() if each.dtype.kind == "U" else each for name, each in inputs.items()}
    return (
        chart | own | {"inputs": inputs, "best": {"label": captions.fit_label(sample.land), "values": values}}
    )


def _curves(sample: Sample) -> tuple[Chart, dict[str, Any], Array]:
    ((name, x),), land = sample.inputs.items(), sample.land
    log = spans_decades(sample)
    curves = model_curves(sample, log)
    chart: Chart = {"mode": "curve", "labels": [sample.input_label, sample.observed_name]}
    chart |= {"x": x.ravel(), "log": log}
    chart |= {"across": curves.x, "pieces": [(piece.start, piece.stop) for _, piece in curves.pieces]}
    chart |= {"classes": land.model.classes, "errors": sample.error_bars}
    if log and curves.x.min() == 0:
        chart |= _with_zero(x.ravel(), curves.x, sample.whole.inputs[name])
    if sample.is_density:
        bins = histogram(sample)
        chart |= {"mode": "histogram", "x": bins.edges, "y": bins.densities, "caption": bins.caption}
        chart["labels"] = [name, "probability" if bins.is_counted else "density"]
    if has_band(sample):
        low, high = curves.band(band_level(land), "confidence")
        chart["band"] = {
            "label": f"{percent(band_level(land))} confidence band",
            "low": low,
            "high": high,
        }
    return chart, curves.columns, curves.values({})


def _with_zero(x: Array, across: Array, every: Array) -> Chart:
    """Plotly's log axis has no place for zero, so that is drawn a decade below the rest, and labelled."""
    first, last = int(np.floor(np.log10(every[every > 0].min()))), int(np.ceil(np.log10(every.max())))
    least, powers = 10.0**first, 10.0 ** np.arange(first, last + 1, 1 + (last - first) // 7)

    def place(values: Array) -> Array:
        return np.where(values < least, least * 10 ** (np.minimum(values / least, 1) - 1), values)

    ticks = {"tickvals": [least / 10, *powers.tolist()], "ticktext": ["0", *map(captions.number, powers)]}
    return {"x": place(x), "across": place(across), "ticks": ticks}


def _boundary(sample: Sample) -> tuple[Chart, dict[str, Any], Array]:
    (x, y), land = sample.inputs.values(), sample.land
    across, up = np.linspace(x.min(), x.max(), 40), np.linspace(y.min(), y.max(), 40)
    inputs = dict(zip(sample.inputs, map(np.ravel, np.meshgrid(across, up)), strict=True))
    keys = [f"{sample.observed_name} = {name}" for name in land.model.classes or "01"]
    chart = {"mode": "boundary", "labels": list(inputs), "x": x, "y": y, "across": across, "up": up}
    return chart | {"z": sample.observed, "keys": keys}, inputs, land.predict(inputs).ravel()


def _agreement(sample: Sample) -> tuple[Chart, dict[str, Any], Array]:
    chart = {"mode": "agreement", "labels": captions.agreement_labels(sample.land), "x": sample.observed}
    return chart, sample.columns(sample.inputs, sample.membership), sample.predict({}).ravel()
