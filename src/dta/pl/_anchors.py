"""Where anchors are missing or suspect."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.graph.neighbors import nearest
from dta._data.labels import has_labels, labelled_side, read_labels
from dta._data.result import Result, read_result
from dta._data.stacked import stacked_rows
from dta.pl._coupling import check_few
from dta.pl._map import Map, color_bar
from dta.pl._style import BLUE, FAINT, GREY, INK, RED, SKY, dot, frame, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAR = 3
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

    Cells are shaded by their distance, in the joint embedding, to the nearest trusted anchor: pairing more cells helps
    most where it is large. The two cells of a suspect anchor are joined by a line.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        An `.obs` column of labels, for a second panel that counts the anchors of each label.
    basis
        As in :func:`dta.pl.embedding`.
    key
        The `key_added` of the result.
    ax
        Where to draw, without `labels_key`.

    Returns
    -------
    The axes, or with `labels_key` a list of two.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> on_map, by_label = dta.pl.anchors(mdata, "cell_type")
    """
    result = read_result(data, key)
    table = result.anchors
    pairs = stacked_rows(result, table[["side1", "side2"]].to_numpy(), table[["row1", "row2"]].to_numpy())
    suspect = table["suspect"].to_numpy(bool) if "suspect" in table else np.zeros(len(table), bool)
    counts = None if labels_key is None else _count(result, labels_key, suspect)
    cells = Map.of(result, basis)
    axes = panels(1 if counts is None else 2, (5.4, max(4.4, 0 if counts is None else 0.16 * len(counts))), ax)
    _draw_map(axes[0], cells, np.concatenate([side.embedding for side in result.sides]), pairs, suspect)
    if counts is None:
        return axes[0]
    _draw_counts(axes[1], counts)
    return axes


def _draw_map(ax: "Axes", cells: Map, embedding: np.ndarray, pairs: np.ndarray, suspect: np.ndarray) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    trusted = np.unique(pairs[~suspect])
    remoteness = np.full(len(cells.rows), float(_FAR))
    if len(trusted):
        distances = nearest(embedding[trusted], 1, embedding[cells.rows]).distances[:, 0]
        remoteness = distances / (np.median(distances[distances > 0]) if distances.any() else 1)
    shades = LinearSegmentedColormap.from_list("remoteness", [FAINT, SKY, BLUE])
    shaded = cells.shades(ax, "Anchors", remoteness, cmap=shades, vmin=1, vmax=_FAR)
    color_bar(ax, shaded, "Distance to an anchor / median", extend="max", ticks=range(1, _FAR + 1))
    cells.lines(ax, pairs[suspect], colors=RED, linewidths=0.5, alpha=0.5)
    for rows, color, marker, size in ((trusted, INK, "o", 3500), (pairs[suspect].ravel(), RED, "X", 9000)):
        x, y = cells.locate(np.random.default_rng(0).permutation(rows)[:_MOST_MARKED]).T
        area = np.clip(size / max(len(trusted), 1), size / 1500, size / 350)
        ax.scatter(x, y, s=area, color=color, marker=marker, linewidths=0, zorder=3)
    names = [f"trusted ({np.sum(~suspect):,})", f"suspect ({suspect.sum():,})"]
    handles = [dot(INK), dot(RED, "X")]
    ax.legend(
        handles,
        names,
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        ncols=2,
        frameon=False,
        fontsize="small",
        handletextpad=0.1,
        columnspacing=0.6,
        borderpad=0,
    )


def _count(result: Result, labels_key: str, suspect: np.ndarray) -> pd.DataFrame:
    """Count each label's cells and anchors on the labelled side, or on the other if only that has the label."""
    main, tables = labelled_side(result, labels_key, None), []
    for side in (main, result.opposite(main)):
        if side is main or has_labels(result, side, labels_key):
            labels = read_labels(result, side, labels_key)
            check_few(labels, labels_key)
            ends = ["row1", "row2"] if side.mod is None else [f"row{result.index(side) + 1}"]
            rows = result.anchors[ends].to_numpy()
            groups = {
                "cells": labels,
                "trusted": labels[np.unique(rows[~suspect])],
                "suspect": labels[rows[suspect].ravel()],
            }
            sizes = {name: own.value_counts().to_numpy() for name, own in groups.items()}
            tables.append(pd.DataFrame(sizes, labels.categories.astype(str)))
    return pd.concat(tables).groupby(level=0).first().sort_values(["trusted", "cells"])


def _draw_counts(ax: "Axes", counts: pd.DataFrame) -> None:
    from matplotlib.ticker import MaxNLocator

    frame(ax, "Anchors by label", "Anchors")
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
