"""One figure of all diagnostics."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._data.result import Result, read_result
from dta._data.stacked import origin, stacked_values
from dta.pl._checks import draw_datasets, draw_held_out, draw_populations, draw_validation
from dta.pl._coupling import Flows, Unlabelled
from dta.pl._embedding import draw_cells
from dta.pl._labels import MOST_LABELS
from dta.pl._map import Map
from dta.pl._mass_curve import draw_curves
from dta.pl._style import note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS_THAT_FIT = 15
_INCHES_PER_LABEL = 0.12


def summary(
    data: MuData | AnnData, labels_key: str | None = None, *, basis: str | np.ndarray | None = None, key: str = "dta"
) -> "dict[str, Axes]":
    """Draw one figure that shows how well an alignment went.

    It has the map of :func:`dta.pl.embedding` by modality or batch and by status, and the figures of
    :func:`dta.get.quality` and :func:`dta.get.populations`. An alignment also has the curves of
    :func:`dta.pl.mass_curve` and the held-out check, which lies in the upper left corner when the alignment is good
    and on the diagonal when it is no better than chance.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        An `.obs` column of labels. It adds the map by label, and the table of :func:`dta.pl.coupling` for each two
        modalities.
    basis
        As in :func:`dta.pl.embedding`.
    key
        The `key_added` of the result.

    Returns
    -------
    The axes by name, of those that apply: `origin`, `status`, `labels`, `held_out`, `datasets`, `populations`, `mass`,
    `cross_validation`, `coupling`, and `coupling_<mod1>_<mod2>` for further pairs. Save the figure with
    `axes["status"].figure.savefig(path)`.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> list(dta.pl.summary(mdata, "cell_type"))
    ['origin', 'status', 'labels', 'held_out', 'datasets', 'populations', 'mass', 'coupling']
    """
    import matplotlib.pyplot as plt

    result = read_result(data, key)
    colors = {"origin": origin(result), "status": result.keys.column("status")}
    colors |= {} if labels_key is None else {"labels": labels_key}
    values = {panel: stacked_values(result, name) for panel, name in colors.items()}
    cells = Map.of(result, basis)
    colors["status"] = "status"
    draw: dict[str, Callable[[Axes], object]] = {
        panel: partial(draw_cells, cells=cells, results=[result], name=name, values=values[panel], as_groups=True)
        for panel, name in colors.items()
    }
    pairs = list(combinations([str(side.mod) for side in result.sides], 2))
    if pairs:
        draw["held_out"] = partial(draw_held_out, result=result)
    draw["datasets"] = partial(draw_datasets, result=result)
    draw["populations"] = partial(draw_populations, result=result, labels_key=labels_key)
    if pairs:
        draw["mass"] = partial(draw_curves, pairs=[result.pair(*mods) for mods in pairs])
    if "cross_validation" in result.record:
        draw["cross_validation"] = partial(draw_validation, result=result)
    if labels_key is not None:
        draw["coupling"] = _coupling_panel(result, labels_key, None)
        draw |= {"_".join(["coupling", *mods]): _coupling_panel(result, labels_key, mods) for mods in pairs[1:]}

    widths, heights = _grid_inches(list(draw), len(pd.Categorical(values.get("labels", [])).categories))
    figure = plt.figure(figsize=(widths.sum(), heights.sum()), layout="constrained")
    grid = figure.add_gridspec(
        len(heights), len(widths), width_ratios=widths, height_ratios=heights, wspace=0.04, hspace=0.04
    )
    # In a grid of its own each panel has its own margins, or long tick labels would squeeze a whole column.
    axes = {panel: figure.add_subplot(grid[index].subgridspec(1, 1)[0]) for index, panel in enumerate(draw)}
    for panel, ax in axes.items():
        draw[panel](ax)
    return axes


def _grid_inches(panels: list[str], n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the columns' widths and the rows' heights, with room for the legend and the table of many labels."""
    n_columns = 3 if len(panels) > 4 else 2
    grid = np.reshape([name.partition("_")[0] for name in panels] + [""] * (-len(panels) % n_columns), (-1, n_columns))
    room = _INCHES_PER_LABEL * max(min(n_labels, MOST_LABELS) - _LABELS_THAT_FIT, 0)
    wide, tall = np.isin(grid, ["labels", "coupling"]).any(axis=0), (grid == "coupling").any(axis=1)
    return np.add(5.4, room * wide), np.add(4.2, (room + 0.6) * tall)


def _coupling_panel(result: Result, labels_key: str, mods: tuple[str, str] | None) -> "Callable[[Axes], None]":
    if "reference" in result.record:
        return partial(note, title="Mass between labels", text="A reference holds no coupling.")
    try:
        return Flows.of(result, labels_key, mods).draw
    except Unlabelled as error:
        return partial(note, title="Mass between labels", text=str(error).replace("`", "").replace("$", r"\$"))
