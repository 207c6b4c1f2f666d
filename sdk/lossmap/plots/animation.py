"""A descent as an animated GIF: the paths grow over the surface while the fit moves over the data."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from lossmap.landscape import Landscape
from lossmap.plots.captions import number
from lossmap.plots.curves import draw_curve
from lossmap.plots.fits import Candidate, draw_fit
from lossmap.plots.kinds import choose
from lossmap.plots.maps import draw_contour
from lossmap.plots.marks import mark_path
from lossmap.plots.samples import take_sample
from lossmap.plots.style import INK
from lossmap.plots.tracks import tracks
from lossmap.plots.views import lowest_view
from lossmap_kernels.errors import InputError

FRAMES = 40


def gif_bytes(land: Landscape, data: Any, axes: Sequence[str] | None) -> bytes:
    if not (paths := tracks(land)):
        raise InputError(
            "plot: a GIF shows a descent, and this landscape has none. Compute one with descent."
        )
    data = land._data if data is None else data
    flat = choose(land, None, axes, True)[0] == "curve"
    _, names = choose(land, "curve" if flat else "contour", axes, data is not None)
    sample = None if data is None else take_sample(land, data)
    figure = Figure(
        (7.2, 6) if sample is None else (11.6, 5.4), dpi=80, layout="constrained", facecolor="white"
    )
    canvas: Any = FigureCanvasAgg(figure)
    ax, *beside = figure.subplots(1, 1 if sample is None else 2, squeeze=False)[0]

    # The finished picture settles the legend and the layout. Its paths are then taken off the backdrop.
    if flat:
        draw_curve(ax, land, names[0])
    else:
        draw_contour(ax, land, names)
    if sample is not None:
        draw_fit(
            beside[0], sample, [Candidate(paths[0].name, INK, paths[0].at(0))], "The model over the data"
        )
    canvas.draw()
    figure.set_layout_engine("none")
    for line in _path_lines(ax):
        line.remove()
    for panel in beside:
        panel.set_visible(False)
    canvas.draw()
    backdrop, view = canvas.copy_from_bbox(figure.bbox), lowest_view(land, names, 2)

    longest, frames = max(paths, key=lambda track: track.step[-1]), []
    for step in longest.step[longest.stages(FRAMES)]:
        canvas.restore_region(backdrop)
        so_far = [track.only(track.step <= max(step, track.step[0])) for track in paths]
        for track in so_far:
            mark_path(ax, track, [*track.coordinates(view), *([track.loss] if flat else [])], joined=not flat)
        box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
        clock = ax.text(
            0.97, 0.96, f"{longest.unit} {step:,}", transform=ax.transAxes, ha="right", va="top", bbox=box
        )
        for artist in [*_path_lines(ax), clock]:
            ax.draw_artist(artist)
            artist.remove()
        if sample is not None:
            # The first path comes last, since that is the one shown where only one can be.
            moving = [
                Candidate(f"{track.name}, loss {number(track.loss[-1])}", track.colour, track.at(-1))
                for track in so_far[3::-1]
                if np.isfinite(track.loss[-1])
            ]
            beside[0].clear()
            beside[0].set_visible(True)
            draw_fit(
                beside[0],
                sample,
                moving or [Candidate("Start", INK, paths[0].at(0))],
                "The model over the data",
            )
            figure.draw_artist(beside[0])
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return _encode(frames)


def _path_lines(ax: Any) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == "path"]


def _encode(frames: list[Image.Image]) -> bytes:
    # One palette for all frames: no flicker, and only what moves is stored again.
    palette = frames[-1].quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [90] * len(rest) + [2000]
    file = BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations if rest else 2000, loop=0)
    return file.getvalue()
