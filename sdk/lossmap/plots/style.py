"""The look that all figures share. It is set on each artist, since `rcParams` belong to the caller."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.transforms import ScaledTranslation

from lossmap.plots.levels import Height
from lossmap_kernels.arrays import Array

INK, MUTED, RULE, BLANK, ACCENT = "#1b2230", "#5d6778", "#c9ced8", "#eceef2", "#31688e"
COLOUR_MAP = "viridis"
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
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return (line if len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def heading(ax: Axes, title: str, subtitle: str = "", most: int = 62) -> None:
    # Both are titles, whose width the layout ignores; the empty second line makes room for the subtitle.
    ax.set_title(f"{literal(title, most)}\n", x=0, ha="left", fontsize=11.5, weight="bold", color=INK)
    ax.set_title(literal(subtitle, most * 4 // 3), loc="left", fontsize=9, color=MUTED, pad=8)


def dress(ax: Axes, x: str, y: str, *, framed: bool = False) -> None:
    ax.set_xlabel(literal(x), color=INK, fontsize=10)
    ax.set_ylabel(literal(y), color=INK, fontsize=10)
    ax.tick_params(which="both", color=RULE, labelcolor=MUTED, labelsize=8.5)
    for side, spine in ax.spines.items():
        spine.set(color=RULE, visible=framed or side in ("left", "bottom"))
    if not framed:
        ax.grid(color=BLANK, linewidth=0.8)
        ax.set_axisbelow(True)


def span(ax: Axes, which: str, points: Array, log: bool) -> None:
    """Pin the x or y axis to the grid, so that nothing drawn later can move it."""
    if log and points[0] > 0:
        getattr(ax, f"set_{which}scale")("log")
    elif log:
        getattr(ax, f"set_{which}scale")("symlog", linthresh=-points[-1])
    else:
        ax.locator_params(which, nbins="auto", steps=[1, 2, 5, 10])  # type: ignore[arg-type]
    getattr(ax, f"set_{which}lim")(points[0], points[-1])


def loss_range(ax: Axes, height: Height) -> None:
    if height.log:
        margin = (height.high / height.low) ** 0.04
        ax.set(yscale="log", ylim=(height.low / margin, height.high * margin))
    else:
        margin = 0.04 * (height.high - height.low)
        ax.set_ylim(height.low - margin, height.high + margin)


def legend(ax: Axes, handles: Sequence[Artist], columns: int = 2, most: int = 12) -> None:
    """Under the axes, where it hides nothing."""
    if not handles:
        return
    ax.legend(
        handles[:most],
        [str(handle.get_label()) for handle in handles[:most]],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -0.55, ax.figure.dpi_scale_trans),
        ncols=columns,
        **LEGEND,
    )
