"""The model over the data, as the plain data that `FitPanel` draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from lossmap.charts import fit_marks
from lossmap.charts.captions import fit_label, number
from lossmap.charts.marks import ACCENT, Mark
from lossmap.charts.model_curves import has_band, model_curves
from lossmap.charts.residuals import has_telling_residuals, residuals
from lossmap.charts.samples import Sample
from lossmap_kernels.arrays import Array

Chart = dict[str, Any]


def fit_chart(sample: Sample) -> Chart:
    """The last places of the `best` marks, end to end, are the model's predictions at `inputs`."""
    land, labels = sample.land, fit_marks.axis_labels(sample)
    chart: Chart = {"caption": fit_marks.rows_caption(sample), "labels": labels, "log": sample.log}
    key = Mark("line", label=fit_label(land))
    marks = {"rows": fit_marks.row_marks(sample), "band": [], "residuals": []}
    if sample.has_curve:
        curves = model_curves(sample)
        inputs, marks["best"] = curves.columns, fit_marks.model_marks(curves, curves.values({}), key)
        marks["best"] += [key] * sample.is_grouped
        chart["classes"] = land.model.classes
        if has_band(sample):
            marks["band"] = fit_marks.band_marks(curves)
        if has_telling_residuals(sample):
            dots, label, reach = residuals(sample)
            marks["residuals"], chart["below"] = [dots], {"label": label, "reach": reach}
        if sample.log and curves.x.min() == 0:
            marks, chart["ticks"] = _with_zero(marks, sample.whole.x)
    elif sample.has_plane:
        mesh = np.meshgrid(*(np.linspace(x.min(), x.max(), 40) for x in sample.inputs.values()))
        inputs = dict(zip(sample.inputs, map(np.ravel, mesh), strict=True))
        marks["best"] = [Mark("boundary", [*inputs.values(), land.predict(inputs).ravel()]), key]
    else:
        inputs = sample.columns(sample.inputs, sample.membership)
        marks["best"] = [*fit_marks.agreement_marks(sample, {}), replace(key, shape="dots", colour=ACCENT)]
    return chart | marks | {"inputs": inputs}


def _with_zero(marks: dict[str, list[Mark]], every: Array) -> tuple[dict[str, list[Mark]], Chart]:
    """Plotly's log axis has no place for zero, so that is drawn a decade below the rest, and has a tick."""
    first, last = int(np.floor(np.log10(every[every > 0].min()))), int(np.ceil(np.log10(every.max())))
    least, powers = 10.0**first, 10.0 ** np.arange(first, last + 1, 1 + (last - first) // 7)

    def moved(mark: Mark) -> Mark:
        x = [np.where(x < least, least * 10 ** (np.minimum(x / least, 1) - 1), x) for x in mark.places[:1]]
        return replace(mark, places=[*x, *mark.places[1:]])

    texts = ["0", *map(number, powers)]
    ticks = {"tickmode": "array", "tickvals": [least / 10, *powers.tolist()], "ticktext": texts}
    return {name: list(map(moved, each)) for name, each in marks.items()}, ticks
