"""The cells in the joint embedding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.model import STATUS_NAMES
from dta._data.result import Result, read_result
from dta._data.stacked import stacked_pairs, stacked_values
from dta.pl._map import Map, color_bar
from dta.pl._style import INK, MAP_SIZE, STATUS_COLORS, literal, palette, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def embedding(
    data: MuData | AnnData,
    color: str | Sequence[str] | None = None,
    *,
    basis: str | np.ndarray | None = None,
    lines: bool = False,
    size: float | None = None,
    cmap: str = "viridis",
    key: str = "dta",
    ax: "Axes | None" = None,
) -> "Axes | list[Axes]":
    """Draw the cells of both modalities, or of all batches, on one map.

    The map is a quick, UMAP-like layout of the joint embedding, and is the same in every plot of one result. As in a
    UMAP, the distances between islands mean little. Of more than 60,000 cells a random sample is drawn.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    color
        `"modality"`, `"status"`, an `.obs` column or a feature, which is shown normalised; or several, for a panel
        each. Cells of a modality that lacks it are grey, and a prefix, as in `"rna:CD4"`, chooses one modality. By
        default the modality or the batch. Colours in `.uns["<column>_colors"]` are used, as scanpy does.
    basis
        Your own map instead: an entry of the object's `.obsm`, such as `"umap"`, where a cell that is in both
        modalities has one place; or an array with the rows of :func:`dta.get.joint`.
    lines
        Join matched cells, or a random 400 such pairs.
    size
        The area of a dot, in square points. By default it suits the number of cells.
    cmap
        The colour map for numbers.
    key
        The `key_added` of the result.
    ax
        Where to draw a single panel.

    Returns
    -------
    The axes, or a list of them if `color` is a list.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> ax = dta.pl.embedding(mdata, color="cell_type", lines=True)
    """
    result = read_result(data, key)
    color = origin(result) if color is None else color
    names = [color] if isinstance(color, str) else [str(name) for name in color]
    if not names:
        raise ValueError("`color` is empty. Name an `.obs` column or a feature, or leave it out.")
    values = [stacked_values(result, name) for name in names]
    matches = stacked_pairs(result, *result.coupling.nonzero()) if lines else None
    cells = Map.of(result, basis, size)
    axes = panels(len(names), MAP_SIZE, ax)
    for own, name, shown in zip(axes, names, values, strict=True):
        draw_cells(own, cells, result, name, shown, as_groups=name == origin(result), cmap=cmap)
        if matches is not None:
            cells.lines(own, matches, colors=INK, linewidths=0.3, alpha=0.35)
    return axes[0] if isinstance(color, str) else axes


def origin(result: Result) -> str:
    """Name what tells the aligned groups of cells apart."""
    return "modality" if len(result.sides) == 2 else result.record["params"]["batch_key"]


def draw_cells(
    ax: "Axes",
    cells: Map,
    result: Result,
    name: str,
    values: pd.Categorical | np.ndarray,
    *,
    as_groups: bool,
    cmap: str = "viridis",
) -> None:
    """Colour the map by groups or by numbers. With `as_groups`, numbers are the names of groups."""
    if isinstance(values, np.ndarray) and as_groups:
        values = pd.Categorical(values).rename_categories(lambda number: f"{number:.15g}")
    if isinstance(values, pd.Categorical):
        status = list(values.categories) == STATUS_NAMES
        colors = STATUS_COLORS if status else _colors(result, name, values.categories)
        cells.groups(ax, literal(name), values, colors, counted=status or name == origin(result))
        return
    known = values[np.isfinite(values)]
    # A few extreme cells would leave all the others one colour.
    low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0, 0)
    limits = {"vmin": low, "vmax": high} if high > low else {}
    color_bar(ax, cells.shades(ax, literal(name), values[cells.rows], cmap=cmap, **limits))


def _colors(result: Result, column: str, names: pd.Index) -> list[Any]:
    """Keep the colours that scanpy gave the groups, and those of the labels that were transferred."""
    for prefix in (*(f"{side.mod}:" for side in result.sides), f"{result.keys.key}_"):
        column = column.removeprefix(prefix)
    chosen: dict[str, Any] = {}
    for owner in (*(side.adata for side in result.sides[::-1]), result.data):
        stored = owner.uns.get(f"{column}_colors", ())
        groups = pd.Categorical(owner.obs[column]).categories if column in owner.obs and len(stored) else ()
        chosen |= dict(zip(map(str, groups), stored, strict=False))
    return [chosen.get(name, default) for name, default in zip(names, palette(len(names)), strict=True)]
