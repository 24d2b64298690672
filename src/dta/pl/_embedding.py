"""The cells in the joint embedding."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.model import STATUS_NAMES
from dta._data.cells import annotation, has_annotation
from dta._data.labels import transferred_name
from dta._data.result import Result, read_result
from dta._data.stacked import origin, read_query, stacked_matches, stacked_values
from dta.pl._map import Map
from dta.pl._style import INK, MAP_SIZE, STATUS_COLORS, literal, palette, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def embedding(
    data: MuData | AnnData,
    color: str | Sequence[str] | None = None,
    *,
    query: AnnData | None = None,
    basis: str | np.ndarray | None = None,
    lines: bool = False,
    size: float | None = None,
    cmap: str = "viridis",
    key: str = "dta",
    ax: "Axes | None" = None,
) -> "Axes | list[Axes]":
    """Draw the cells of all modalities, or of all batches, on one map.

    The map is a quick, UMAP-like layout of the joint embedding, and is the same in every plot of one result. As in a
    UMAP, the distances between islands mean little. Of more than 60,000 cells a random sample is drawn.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, an AnnData after :func:`dta.tl.integrate`, or a reference from
        :func:`dta.get.reference`, which is drawn on the map that it holds.
    color
        `"modality"`, `"status"`, `"support"`, an `.obs` column or a feature, which is shown normalised; or several, for
        a panel each. Cells of a modality that lacks it are grey, and a prefix, as in `"rna:CD4"`, chooses one modality.
        By default the modality or the batch. Colours in `.uns["<column>_colors"]` are used, as scanpy does.
    query
        Cells that :func:`dta.tl.map_cells` mapped onto `data`, to draw over its cells in grey. `color` then refers to
        the query, and is the status by default. `"cell_type"` falls back on the transferred `"dta_cell_type"`, and an
        imputed feature goes before a measured one of the same name.
    basis
        Your own map instead: an entry of the object's `.obsm`, such as `"umap"`, where a cell that is in several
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
    shown = result if query is None else read_query(result, query)
    color = (origin(result) if query is None else result.keys.column("status")) if color is None else color
    names = [color] if isinstance(color, str) else [str(name) for name in color]
    if not names:
        raise ValueError("`color` is empty. Name an `.obs` column or a feature, or leave it out.")
    if lines and query is not None:
        raise ValueError("Mapped cells are not coupled, so there are no lines to draw. Leave out `lines` or `query`.")
    titled = [(name, stacked_values(result, name)) if query is None else _of_query(shown, name) for name in names]
    matches = stacked_matches(result) if lines else None
    cells = Map.of(result, basis, size) if query is None else Map.over(result, shown, basis, size)
    axes = panels(len(names), MAP_SIZE, ax)
    for own, (name, values) in zip(axes, titled, strict=True):
        draw_cells(own, cells, [result, shown], name, values, as_groups=name == origin(result), cmap=cmap)
        if matches is not None:
            cells.lines(own, matches, colors=INK, linewidths=0.3, alpha=0.35)
    return axes[0] if isinstance(color, str) else axes


def _of_query(query: Result, name: str) -> tuple[str, pd.Categorical | np.ndarray]:
    """Read what mapped cells have or were given under `name`, with a title that tells which."""
    adata, transferred = query.sides[0].adata, transferred_name(query, name)
    imputed: Any = adata.obsm.get(query.keys.imputed, ())
    if name not in adata.obs and name in imputed:
        return f"{name} (imputed)", imputed[name].to_numpy()
    name = transferred if name not in adata.obs and transferred in adata.obs else name
    return name, stacked_values(query, name)


def draw_cells(
    ax: "Axes",
    cells: Map,
    results: Sequence[Result],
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
        colors = STATUS_COLORS if status else _colors(results, name, values.categories)
        counted = status or name == origin(results[-1])
        cells.groups(ax, literal(name), values.set_categories(list(colors)), list(colors.values()), counted=counted)
        return
    known = values[np.isfinite(values)]
    # A few extreme cells would leave all the others one colour.
    low, high = np.quantile(known, [0.005, 0.995]) if len(known) else (0, 0)
    limits: dict[str, Any] = {"vmin": low, "vmax": high} if high > low else {}
    if name in ("support", results[0].keys.column("support")) and 0 <= low <= high <= 1:
        limits = {"vmin": 0, "vmax": 1}
    cells.shades(ax, literal(name), values, cmap=cmap, **limits)


def _colors(results: Sequence[Result], column: str, names: pd.Index) -> dict[str, Any]:
    """Colour all groups of a column and of its transferred copy, so that each looks the same wherever it is drawn."""
    for prefix in (*(f"{side.mod}:" for side in results[0].sides), results[0].keys.column("")):
        column = column.removeprefix(prefix)
    every: list[str] = []
    chosen: dict[str, Any] = {}
    for result in results:
        for own, side in product((column, transferred_name(result, column)), result.sides):
            if has_annotation(result.data, side.mod, own):
                values = pd.Categorical(annotation(result.data, side.mod, own))
                every += map(str, values.remove_unused_categories().categories)
        for owner in (result.data, *(side.adata for side in result.sides)):
            stored = owner.uns.get(f"{column}_colors", ())  # as scanpy keeps them
            groups = pd.Categorical(owner.obs[column]).categories if column in owner.obs and len(stored) else ()
            chosen = dict(zip(map(str, groups), stored, strict=False)) | chosen
    every = list(dict.fromkeys([*every, *names] if names.isin(every).any() else names))
    return {name: chosen.get(name, default) for name, default in zip(every, palette(len(every)), strict=True)}
