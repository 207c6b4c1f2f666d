"""The look that all figures share. It is set on each artist, since `rcParams` belong to the caller."""

import re
import textwrap
from collections.abc import Sequence
from math import copysign
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter, NullLocator
from matplotlib.transforms import ScaledTranslation

from lossmap.charts.captions import number
from lossmap.charts.levels import Height
from lossmap.charts.marks import BLANK, INK, MUTED
from lossmap_kernels.arrays import Array

RULE = "#c9ced8"
COLOUR_MAP = "viridis"
STEPS = [1, 2, 5, 10]
ONE_PANEL, TWO_PANELS = (7.2, 6), (11.6, 5.4)
_KEY, _LETTER = 0.62, 0.063
"""Their widths in a legend, in inches."""
_BAR = 0.7
"""What a colour bar takes from the width of its axes, unless it is an inset."""
LABEL: dict[str, Any] = {"color": INK, "fontsize": 10}
TICKS: dict[str, Any] = {"color": RULE, "labelcolor": MUTED, "labelsize": 8.5}
HATCHED: dict[str, Any] = {"facecolor": "white", "edgecolor": RULE, "hatch": "////"}
"""Where the loss is not finite."""
LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 8.5,
    "labelcolor": INK,
    "borderaxespad": 0,
    "borderpad": 0,
}


def halo(width: float, colour: str = "white") -> list[Any]:
    return [withStroke(linewidth=width, foreground=colour)]


def literal(text: str, most: int = 48) -> str:
    """A user's text as one short line, which matplotlib will not read as mathematics."""
    return shorten(_printable(text), most).replace("$", r"\$")


def shorten(line: str, most: int) -> str:
    return line if len(line) <= most else line[: most - 1] + "…"


def wrapped(text: str, width: int, most: int = 3) -> str:
    """A user's text as a few such lines, which break inside no assignment."""
    tied = re.sub(r" ([=±]) ", "\0\\1\0", _printable(text)).replace(", loss ", ", loss\0")
    lines = textwrap.wrap(tied, width, break_on_hyphens=False)
    if len(lines) > most:
        lines[most - 1 :] = [" ".join(lines[most - 1 :])]
    return "\n".join(literal(line, width) for line in lines)


def _printable(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def heading(ax: Axes, title: str, subtitle: str, most: int = 58) -> None:
    """Lines that may overhang the axes. A blank title keeps their room, so their width moves nothing."""
    title, subtitle = wrapped(title, most), wrapped(subtitle, most * 3 // 2)
    more = subtitle.count("\n")
    ax.set_title(" \n" * (1 + more + title.count("\n")) + " ", fontsize=11.5, pad=8)
    place: dict[str, Any] = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    for line in (
        ax.annotate(title, xytext=(0, 22 + 11 * more), size=11.5, weight="bold", color=INK, **place),
        ax.annotate(subtitle, xytext=(0, 8), size=9, color=MUTED, **place),
    ):
        line.set_in_layout(False)


def dress(ax: Axes, x: str, y: str, *, framed: bool = False) -> None:
    ax.set_xlabel(wrapped(x, 56, 2), **LABEL)
    ax.set_ylabel(wrapped(y, 48, 2), **LABEL)
    ax.tick_params(which="both", **TICKS)
    for side, spine in ax.spines.items():
        spine.set(color=RULE, visible=framed or side in ("left", "bottom"))
    if not framed:
        ax.grid(color=BLANK, linewidth=0.8)
        ax.set_axisbelow(True)


def span(ax: Axes, which: str, points: Array, log: bool, ticks: int | None = None) -> None:
    """Pin the x, y or z axis to the grid, so that nothing drawn later can move it."""
    if log and points[0] > 0:
        getattr(ax, f"set_{which}scale")("log")
    elif log:
        getattr(ax, f"set_{which}scale")("symlog", linthresh=-points[-1])
    if log:
        ax.locator_params(which, numticks=ticks)  # type: ignore[arg-type]
        log_ticks(getattr(ax, f"{which}axis"), points[0], points[-1])
    else:
        ax.locator_params(which, nbins=ticks or "auto", steps=STEPS)  # type: ignore[arg-type]
    getattr(ax, f"set_{which}lim")(points[0], points[-1])


def log_ticks(axis: Axis, start: float, stop: float) -> None:
    """Over a few decades, plain numbers at 1, 2 and 5. Powers of ten alone would leave one label or none."""
    low, high = sorted((abs(start), abs(stop)))
    if high > 1e3 * low:
        return
    locator = LogLocator(subs=(1, 2, 5), numticks=12) if high > 8 * low else MaxNLocator(5, steps=STEPS)
    axis.set_major_locator(FixedLocator([copysign(tick, start) for tick in locator.tick_values(low, high)]))
    axis.set_major_formatter(lambda value, _: number(value, 12))
    axis.set_minor_formatter(NullFormatter())


def loss_range(ax: Axes, height: Height) -> None:
    if height.is_extreme or height.base:
        ticks = height.ticks()
        if height.is_extreme:
            ax.set_ylim(-0.04, 1.04)
        else:
            bottom, top = height.lift([height.low, height.high])
            margin = 0.04 * (top - bottom)
            ax.set_yscale("function", functions=(height.lift, lambda lifted: height.base + 10**lifted))
            ax.set_ylim(height.base + 10 ** (bottom - margin), height.base + 10 ** (top + margin))
        ax.set_yticks(height.place([loss for loss, _ in ticks]), [text for _, text in ticks])
        ax.yaxis.set_minor_locator(NullLocator())
    elif height.log:
        margin = (height.high / height.low) ** 0.04
        ax.set(yscale="log", ylim=(height.low / margin, height.high * margin))
        log_ticks(ax.yaxis, height.low, height.high)
    else:
        margin = 0.04 * (height.high - height.low)
        ax.set_ylim(height.low - margin, height.high + margin)


def colour_bar(ax: Axes, colours: ScalarMappable, label: str, *, inside: bool = False) -> Colorbar:
    if inside:
        bar = ax.figure.colorbar(colours, cax=ax.inset_axes((0.6, 0, 0.06, 1)))
    else:
        bar = ax.figure.colorbar(colours, ax=ax, aspect=30, pad=0.025)
    bar.set_label(literal(label), **LABEL)
    bar.ax.tick_params(**TICKS)
    bar.ax.spines[:].set_visible(False)
    return bar


def _room(ax: Axes) -> float:
    """The axes' width in inches. The layout has not run yet, and will widen their cell by about a twelfth."""
    cell = ax.get_subplotspec()
    share = (cell.get_position(ax.figure) if cell else ax.get_position()).width  # type: ignore[arg-type]
    has_bar = any(each.colorbar and each.colorbar.ax in ax.figure.axes for each in ax.collections)
    return float(1.08 * share * ax.figure.bbox.width / ax.figure.dpi - _BAR * has_bar)


def legend_text(ax: Axes, text: str) -> str:
    """In lines that fit under the axes. A wider legend would squeeze them."""
    return wrapped(text, max(34, int((_room(ax) - _KEY) / _LETTER)), 6)


def legend(ax: Axes, handles: Sequence[Artist], drop: float = 0.55, most: int = 12) -> None:
    """`drop` inches under the axes, where it hides nothing, in as many columns as fit their width."""
    if not (handles := handles[:most]):
        return
    labels = [str(handle.get_label()) for handle in handles]
    room = _room(ax)

    def inches(columns: int) -> float:
        widths = [max(map(len, label.split("\n"))) for label in labels]
        return sum(_KEY + _LETTER * max(part) for part in np.array_split(widths, columns))

    ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans),
        ncols=next((count for count in range(min(4, len(labels)), 1, -1) if inches(count) <= room), 1),
        **LEGEND,
    )
