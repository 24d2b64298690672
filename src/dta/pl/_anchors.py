"""Where anchors are missing or suspect."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._data.labels import has_labels, labelled_side
from dta._data.result import Result, read_result
from dta._data.stacked import anchor_ends, stacked_rows, stacked_values
from dta.pl._labels import completed_labels
from dta.pl._map import Map
from dta.pl._style import BLUE, FAINT, GREY, INK, RED, SKY, frame, legend_above, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKED = 1500


def anchors(
    data: MuData | AnnData,
    labels_key: str | None = None,
    *,
    basis: str | np.ndarray | None = None,
    key: str = "dta",
    ax: "Axes | None" = None,
) -> "Axes | list[Axes]":
    """Draw the anchors on the map of :func:`dta.pl.embedding`, to show where they are missing or suspect.

    Cells are shaded by their `dta_support`: pairing more cells helps most where it is low. The two cells of a suspect
    anchor are joined by a line.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        An `.obs` column of labels, to count the anchors of each label, in a further panel for each two modalities
        that have any. An anchor without a label takes that of its labelled neighbours.
    basis
        As in :func:`dta.pl.embedding`.
    key
        The `key_added` of the result.
    ax
        Where to draw, without `labels_key`.

    Returns
    -------
    The axes, or with `labels_key` a list of them.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> on_map, by_label = dta.pl.anchors(mdata, "cell_type")
    """
    result = read_result(data, key)
    table = result.anchors.assign(suspect=result.anchors.get("suspect", False))
    pairs, suspect = stacked_rows(result, *anchor_ends(table)), table["suspect"].to_numpy(bool)
    links = [own for _, own in table.groupby(["side1", "side2"])] or [table]
    counts = [] if labels_key is None else [_count(result, labels_key, link) for link in links]
    cells = Map.of(result, basis)
    axes = panels(1 + len(counts), (5.4, max([4.4, *(0.16 * len(own) for own, _ in counts)])), ax)
    _draw_map(axes[0], cells, np.asarray(stacked_values(result, result.keys.column("support"))), pairs, suspect)
    for own, found in zip(axes[1:], counts, strict=True):
        _draw_counts(own, *found)
    return axes[0] if labels_key is None else axes


def _draw_map(ax: "Axes", cells: Map, support: np.ndarray, pairs: np.ndarray, suspect: np.ndarray) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    trusted, shades = np.unique(pairs[~suspect]), LinearSegmentedColormap.from_list("support", [BLUE, SKY, FAINT])
    cells.shades(ax, "Anchors", support, "Support", cmap=shades, vmin=0, vmax=1)
    cells.lines(ax, pairs[suspect], colors=RED, linewidths=0.5, alpha=0.5)
    for rows, color, marker, size in ((trusted, INK, "o", 3500), (pairs[suspect].ravel(), RED, "X", 9000)):
        x, y = cells.locate(np.random.default_rng(0).permutation(rows)[:_MOST_MARKED]).T
        area = np.clip(size / max(len(trusted), 1), size / 1500, size / 350)
        ax.scatter(x, y, s=area, color=color, marker=marker, linewidths=0, zorder=3)
    legend_above(ax, {f"trusted ({np.sum(~suspect):,})": INK, f"suspect ({suspect.sum():,})": RED}, "oX")


def _count(result: Result, labels_key: str, link: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Count each label's cells and anchors on the labelled side, or on the other if only that has the label."""
    (places, rows), suspect = anchor_ends(link), link[["suspect"]].to_numpy(bool)
    sides, tables = [result.sides[place] for place in np.unique(places)] or list(result.sides), []
    caption = "Anchors" + f" of {' and '.join(literal(side.mod) for side in sides)}" * (len(result.sides) > 2)
    main = labelled_side(result, labels_key, None)
    sides.sort(key=lambda side: side is not main)
    for side in [own for own in sides if has_labels(result, own, labels_key)] or sides:
        (labels, remark), own = completed_labels(result, side, labels_key), places == result.index(side)
        groups = {"cells": slice(None), "trusted": np.unique(rows[own & ~suspect]), "suspect": rows[own & suspect]}
        tables.append(pd.DataFrame({name: labels[found].value_counts() for name, found in groups.items()}))
        caption += remark.replace("(anchors ", "(") * (len(tables) == 1)
    return pd.concat(tables).groupby(str, observed=True).first().sort_values(["trusted", "cells"]), caption


def _draw_counts(ax: "Axes", counts: pd.DataFrame, caption: str) -> None:
    from matplotlib.ticker import MaxNLocator

    frame(ax, "Anchors by label", caption)
    rows = np.arange(len(counts))
    ax.barh(rows, counts["trusted"], color=GREY)
    bars = ax.barh(rows, counts["suspect"], left=counts["trusted"], color=RED)
    notes = [f"{trusted:,} of {cells:,} cells" for trusted, cells in counts[["trusted", "cells"]].to_numpy()]
    texts = ax.bar_label(bars, notes, padding=3, fontsize="x-small")
    ax.set_yticks(rows, map(literal, counts.index))
    for text, tick, trusted in zip(texts, ax.get_yticklabels(), counts["trusted"], strict=True):
        text.set_color(INK if trusted else BLUE)
        tick.set(color=INK if trusted else BLUE, weight="normal" if trusted else "bold")
    ax.tick_params("y", length=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set_xlim(0, 1.4 * max((counts["trusted"] + counts["suspect"]).max(), 1))
    ax.set_ylim(-0.7, len(counts) - 0.3)
