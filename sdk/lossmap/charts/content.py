"""What the modules in `web/` draw, as plain data. The explorer and the exported page both get it here."""

from typing import Any

from lossmap.account.networks import network_entries
from lossmap.account.quantities import quantity_table, statistics_texts
from lossmap.account.verdict import verdict
from lossmap.charts import captions
from lossmap.charts.fit_content import Chart, fit_chart
from lossmap.charts.levels import steps_scale
from lossmap.charts.sampling import take_sample
from lossmap.charts.surface_content import loss_axis, surfaces
from lossmap.charts.surface_marks import step_marks
from lossmap.charts.tracks import Track, tracks
from lossmap.formats import json_bytes
from lossmap.landscape import Landscape
from lossmap_kernels.errors import InputError

_MOST_ROWS = 1000
_MOST_INPUTS = 1000
_MOST_STEPS = 2000


def explorer_json(land: Landscape, data: Any) -> bytes:
    """Everything that the explorer draws, beside the JSON reply."""
    return json_bytes(board_chart(land) | {"fit": _any_fit(land, data), "values": _values(land)})


def board_chart(land: Landscape) -> Chart:
    """What needs no data: the best point, the surfaces and the paths."""
    best, paths = land.optimum or land.argmin, tracks(land, _MOST_STEPS)
    return {
        "title": captions.model_line(land),
        "loss_name": captions.loss_name(land),
        "best": {
            "name": verdict(land).point,
            "params": best.params,
            "loss": best.loss,
            "has_levels": bool(land.confidence),
        },
        "descends": land.network is None,
        "surfaces": surfaces(land, paths),
        "tracks": [vars(track) | {"label": track.label} for track in paths],
        "steps": _steps(land, paths) if paths else None,
    }


def _steps(land: Landscape, paths: list[Track]) -> Chart:
    height = steps_scale((land.optimum or land.argmin).loss, paths)
    *runs, floor = marks = step_marks(land, paths, height.low)
    dashed = "Dashed: test. " * (len(runs) > len(paths))
    caption = dashed + (f"Dotted: {floor.label.lower()}" if floor.places else floor.label)
    return {"caption": caption, "marks": marks, "height": loss_axis(height)}


def _values(land: Landscape) -> Chart | None:
    """The table of the fit, or what was measured of a network, in the account's words."""
    if land.network:
        return {"title": "The network", "facts": list(network_entries(land.network))}
    if land.optimum is None:
        return None
    statistics = statistics_texts(land.optimum.statistics) if land.optimum.statistics else []
    title = verdict(land).fit if land.model.loss != "objective" else verdict(land).point
    return {"title": title, "table": quantity_table(land), "statistics": statistics}


def _any_fit(land: Landscape, data: Any) -> Chart | None:
    """None without data. A fit that cannot be drawn has only a caption, which says why."""
    if data is None or land.model.loss == "objective":
        return None
    try:
        if land.network and not land.network.layers:
            raise InputError("The model is a PyTorch module.")
        sample = take_sample(land, data, _MOST_ROWS)
        if sample.dimensions > _MOST_INPUTS or (land.network and land.network.layers[-1].units > 1):
            raise InputError(f"The model has several outputs, or over {_MOST_INPUTS:,} inputs.")
        return fit_chart(sample)
    except InputError as error:
        return {"caption": f"The fit cannot be drawn. {error}"}
