"""What all plots have in common."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dta._core.model import STATUS_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From the palette of Okabe and Ito, which holds up under colour blindness.
BLUE, ORANGE, RED, SKY = "#0072b2", "#e69f00", "#d55e00", "#56b4e9"
INK, GREY, FAINT = "#222222", "#808080", "#d9d9d9"
STATUS_COLORS = dict(zip(STATUS_NAMES, (INK, SKY, "#f0c541", RED), strict=True))
MAP_SIZE = (5.4, 4.2)
_MOST_COLUMNS = 3
_LONGEST_NAME = 40


def panels(n_panels: int, size: tuple[float, float], ax: "Axes | None" = None) -> "list[Axes]":
    """Make a figure with axes of `size` inches each, or use the caller's."""
    if ax is not None:
        if n_panels > 1:
            raise ValueError(f"`ax` holds one panel, but this plot has {n_panels}. Draw them one by one, or drop `ax`.")
        return [ax]
    import matplotlib.pyplot as plt

    n_columns = 2 if n_panels == 4 else min(n_panels, _MOST_COLUMNS)
    n_rows = -(-n_panels // n_columns)
    figure = plt.figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_panels)]


def literal(name: Any) -> str:
    """Make a user's text safe to draw: never a formula, and not so long that it squeezes the plot."""
    text = str(name)
    return (text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…").replace("$", r"\$")


def frame(ax: "Axes", title: str, xlabel: str = "", ylabel: str = "") -> None:
    """Label a chart and drop its upper and right edges."""
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    ax.set_xlabel(xlabel, fontsize="small")
    ax.set_ylabel(ylabel, fontsize="small")
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right"]].set_visible(False)


def note(ax: "Axes", title: str, text: str) -> None:
    """Say why a panel is empty."""
    frame(ax, title)
    ax.set_axis_off()
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, fontsize="small", transform=ax.transAxes)


def legend_beside(ax: "Axes", handles: Sequence[Any], names: Sequence[str], n_columns: int) -> None:
    """Put a legend to the right of the axes."""
    legend = ax.legend(
        handles,
        [""] * len(names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=n_columns,
        frameon=False,
        fontsize="small" if len(names) <= 12 else "x-small",
        handletextpad=0.2,
        labelspacing=0.3,
        columnspacing=0.6,
    )
    # Set afterwards, as Matplotlib before 3.10 drops a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def legend_above(ax: "Axes", colors: Mapping[str, Any], markers: str = "ss") -> None:
    """Put a legend of one row beside the title."""
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0.1, "columnspacing": 0.6, "borderpad": 0}
    handles = list(map(dot, colors.values(), markers))
    ax.legend(handles, list(colors), loc="lower right", bbox_to_anchor=(1, 0.98), ncols=len(colors), **style)


def dot(color: Any, marker: str = "o") -> Any:
    """Make a legend's handle."""
    from matplotlib.lines import Line2D

    return Line2D([], [], color=color, marker=marker, markersize=5, linestyle="")


def palette(n_colors: int) -> np.ndarray:
    """Give distinct colours, none of them the grey of missing values."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    if n_colors <= 2:
        return to_rgba_array([BLUE, ORANGE])[:n_colors]
    paired = np.delete(colormaps["tab20"](np.arange(20)), [14, 15], axis=0)
    colors = np.concatenate([paired[::2], paired[1::2], colormaps["tab20b"](np.arange(20).reshape(5, 4).T.ravel())])
    return colors[:n_colors] if n_colors <= len(colors) else colormaps["turbo"](np.arange(n_colors) * 0.618 % 1)
