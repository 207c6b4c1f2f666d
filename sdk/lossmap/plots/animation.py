"""A descent as an animated GIF: the paths grow over the surface while the fit moves over the data."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from lossmap.charts.captions import number
from lossmap.charts.samples import Sample
from lossmap.charts.sampling import any_sample
from lossmap.charts.tracks import Track, tracks
from lossmap.charts.views import lowest_view
from lossmap.landscape import Landscape
from lossmap.plots.curves import draw_curve
from lossmap.plots.fits import Candidate, draw_beside
from lossmap.plots.kinds import Names, choose
from lossmap.plots.maps import draw_contour
from lossmap.plots.marks import draw_paths
from lossmap.plots.style import ONE_PANEL, TWO_PANELS
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import InputError
from lossmap_kernels.threads import check_cancelled

FRAMES = 40
_MOST_NAMED = 6


def gif_bytes(land: Landscape, data: Any, axes: Names) -> bytes:
    if not (paths := tracks(land)):
        raise InputError(
            "plot: a GIF shows a descent, and this landscape has none. Compute one with descent."
        )
    flat = choose(land, None, axes, data)[0] == "curve"
    _, names = choose(land, "curve" if flat else "contour", axes, data)
    sample = any_sample(land, data)
    figure = Figure(TWO_PANELS if sample else ONE_PANEL, dpi=80, layout="constrained", facecolor="white")
    canvas: Any = FigureCanvasAgg(figure)
    ax, *beside = figure.subplots(1, 2 if sample else 1, squeeze=False)[0]

    # The finished picture settles the legend and the layout. Its paths are then taken off the backdrop.
    lift = draw_curve(ax, land, names).place if flat else None
    if not flat:
        draw_contour(ax, land, names)
    if sample:
        draw_beside(beside[0], sample, [Candidate(paths[0].name, paths[0].colour, paths[0].at(0))])
    canvas.draw()
    figure.set_layout_engine("none")
    for line in _path_lines(ax):
        line.remove()
    for panel in beside:
        panel.set_visible(False)
    canvas.draw()
    backdrop, view = canvas.copy_from_bbox(figure.bbox), lowest_view(land, names)

    longest, frames = max(paths, key=lambda track: track.step[-1]), []
    for step in longest.step[longest.stages(FRAMES)]:
        check_cancelled()
        canvas.restore_region(backdrop)
        so_far = [track.only(track.step <= max(step, track.step[0])) for track in paths]
        draw_paths(ax, so_far, view, lift)
        for artist in [*sorted(_path_lines(ax), key=Artist.get_zorder), _clock(ax, so_far, step)]:
            ax.draw_artist(artist)
            artist.remove()
        if sample:
            beside[0].clear()
            beside[0].set_visible(True)
            _draw_fits(beside[0], sample, so_far)
            figure.draw_artist(beside[0])
        frames.append(np.array(canvas.buffer_rgba())[..., :3])
    return _encode(frames)


def _clock(ax: Any, paths: list[Track], step: int) -> Artist:
    """The step, and how low each of the first few paths has got."""
    losses = (f"{track.name}: loss {number(track.loss[-1])}" for track in paths[:_MOST_NAMED])
    words = "\n".join([f"{paths[0].unit} {step:,}", *losses])
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
    clock: Artist = ax.text(0.03, 0.97, words, transform=ax.transAxes, size=9, va="top", bbox=box)
    return clock


def _draw_fits(ax: Any, sample: Sample, paths: list[Track]) -> None:
    """The model where each of the first few paths has got to. One that overflowed stays where it last was."""
    # The first path comes last, since that is the one shown where only one can be.
    shown = reversed(paths[:_MOST_NAMED])
    moving = [Candidate(track.name, track.colour, track.at(track.stages(2)[-1])) for track in shown]
    draw_beside(ax, sample, moving, steady=True)


def _path_lines(ax: Any) -> list[Any]:
    return [line for line in ax.lines if line.get_gid() == "path"]


def _encode(frames: list[Array]) -> bytes:
    # One palette for all frames: no flicker, and only what moves is stored again.
    # The median cut would lose a colour that few pixels have, such as a path's.
    height, width, _ = frames[0].shape
    strip = Image.fromarray(np.concatenate(frames)).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (strip.crop((0, k * height, width, (k + 1) * height)) for k in range(len(frames)))
    durations = [90] * len(rest) + [2000]
    file = BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations if rest else 2000, loop=0)
    return file.getvalue()
