"""One figure of all diagnostics."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._data.labels import has_labels, transferred_name
from dta._data.result import Result, read_result
from dta._data.stacked import origin, stacked_values
from dta.pl._coupling import MOST_LABELS, Flows
from dta.pl._embedding import draw_cells
from dta.pl._map import Map
from dta.pl._mass_curve import mass_curve
from dta.pl._style import BLUE, GREY, frame, note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS_THAT_FIT = 15
_INCHES_PER_LABEL = 0.12


def summary(
    data: MuData | AnnData, labels_key: str | None = None, *, basis: str | np.ndarray | None = None, key: str = "dta"
) -> "dict[str, Axes]":
    """Draw one figure that shows how well an alignment went.

    It has the map of :func:`dta.pl.embedding` by modality and by status, the curve of :func:`dta.pl.mass_curve`, and
    the scores that :func:`dta.tl.cross_validate` stored. A batch correction has the maps, by batch and by status.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        An `.obs` column of labels. It adds the map by label and, once both modalities have labels, their own or from
        :func:`dta.tl.transfer_labels`, the table of :func:`dta.pl.coupling`.
    basis
        As in :func:`dta.pl.embedding`.
    key
        The `key_added` of the result.

    Returns
    -------
    The axes by name: `origin`, `status`, `labels`, `mass`, `held_out` and `coupling`, of those that apply. Save the
    figure with `axes["status"].figure.savefig(path)`.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> list(dta.pl.summary(mdata, "cell_type"))
    ['origin', 'status', 'labels', 'mass', 'held_out', 'coupling']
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
    if isinstance(data, MuData):
        draw["mass"] = lambda ax: mass_curve(data, key=key, ax=ax)
        draw["held_out"] = partial(_draw_held_out, result=result)
    if labels_key is not None:
        draw["coupling"] = _coupling_panel(result, labels_key)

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
    grid = np.reshape(panels, (-1, 3 if len(panels) > 4 else 2))
    room = _INCHES_PER_LABEL * max(min(n_labels, MOST_LABELS) - _LABELS_THAT_FIT, 0)
    wide, tall = np.isin(grid, ["labels", "coupling"]).any(axis=0), (grid == "coupling").any(axis=1)
    return 5.4 + room * wide, 4.6 + room * tall


def _coupling_panel(result: Result, labels_key: str) -> "Callable[[Axes], None]":
    columns = labels_key, transferred_name(result, labels_key)
    if all(any(has_labels(result, side, column) for column in columns) for side in result.sides):
        return Flows.of(result, labels_key).draw
    return partial(note, title="Mass between labels", text="One modality has no labels.\nRun dta.tl.transfer_labels.")


def _draw_held_out(ax: "Axes", result: Result) -> None:
    if "cross_validation" not in result.record:
        note(ax, "Hidden anchors", "Run dta.tl.cross_validate\nto score the alignment.")
        return
    table = pd.DataFrame(result.record["cross_validation"])
    frame(ax, "Hidden anchors", "Anchors used", "FOSCTTM (0 is perfect, 0.5 chance)")
    for method, name, color in (("dta", "dta", BLUE), ("ridge", "ridge regression", GREY)):
        scores = table[table["method"] == method]
        if "label_accuracy" in scores:
            name += f": {scores['label_accuracy'].iloc[-1]:.0%} of labels right"
        ax.errorbar(
            scores["n_anchors"],
            scores["foscttm"],
            scores["foscttm_se"],
            fmt="o-",
            color=color,
            markersize=4,
            capsize=2,
            label=name,
        )
    ax.set_xscale("log")
    ax.set_xticks(table["n_anchors"].unique(), [f"{size:,}" for size in table["n_anchors"].unique()])
    ax.minorticks_off()
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    ax.legend(frameon=False, fontsize="small", loc="upper right")
