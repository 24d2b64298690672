"""The mass that the coupling carries between labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.model import Status
from dta._data.labels import labels_to_show
from dta._data.result import Result, Side, read_result
from dta.pl._map import color_bar
from dta.pl._style import INK, frame, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 150
_ANNOTATED = 12
_UNMATCHED = ["(surplus)", "(no counterpart)"]


def coupling(
    data: MuData | AnnData,
    labels_key: str | tuple[str, str],
    *,
    cmap: str = "Blues",
    key: str = "dta",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw where the cells of each label are sent: to which labels of the other side, or nowhere.

    Each row sums to one. The last two columns are the first modality's cells that were not matched, and the last two
    rows show the same for the second, as shares of each column's label. The anchors of :func:`dta.tl.align` are left
    out, since their matches were given.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        The `.obs` column of labels, or one for each modality. A modality that lacks it is shown by the labels that
        :func:`dta.tl.transfer_labels` gave it.
    cmap
        The colour map.
    key
        The `key_added` of the result.
    ax
        Where to draw.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> ax = dta.pl.coupling(mdata, "cell_type")
    """
    flows = Flows.of(read_result(data, key), labels_key)
    n_rows, n_columns = flows.shares.shape
    (ax,) = panels(1, (max(5.4, 3 + 0.17 * n_columns), max(4.6, 2.2 + 0.17 * n_rows)), ax)
    flows.draw(ax, cmap)
    return ax


@dataclass(frozen=True)
class Flows:
    """Shares of cells by label and destination, with a title for the rows and one for the columns."""

    shares: pd.DataFrame
    titles: tuple[str, str]
    #: How many of the rows are labels.
    n_labels: int

    @classmethod
    def of(cls, result: Result, labels_key: str | tuple[str, str]) -> "Flows":
        """Add up the coupling by label."""
        columns = (labels_key, labels_key) if isinstance(labels_key, str) else tuple(labels_key)
        if len(columns) != 2 or isinstance(labels_key, dict):
            raise ValueError(f"`labels_key` must be a column's name or a pair of them, not {labels_key!r}.")
        sides = result.sides[0], result.sides[-1]
        (rows, first, row_title), (names, second, title) = (
            _members(result, *own) for own in zip(sides, columns, strict=True)
        )
        # Shared labels come first, in the same order on both axes, so that agreement is a diagonal.
        order = np.argsort(~rows.isin(names), kind="stable")
        rows, first = rows[order], first[order]
        order = np.argsort(np.where(names.isin(rows), rows.get_indexer(names), len(rows)), kind="stable")
        names, second = names[order], second[order]
        unmatched = [_unmatched(members, side) for members, side in zip((first, second), sides, strict=True)]
        mass = (first @ result.coupling @ second.T).toarray()
        mass *= ((1 - unmatched[0].sum(axis=1)) / np.maximum(mass.sum(axis=1), 1e-30))[:, None]
        shares = pd.DataFrame(np.hstack([mass, unmatched[0]]), rows, [*names, *_UNMATCHED])
        if len(result.sides) == 2:
            below = np.pad(unmatched[1].T, ((0, 0), (0, 2)), constant_values=np.nan)
            shares = pd.DataFrame(np.vstack([shares, below]), [*rows, *_UNMATCHED], shares.columns)
        else:
            title = f"{title} of the partner"
        return cls(shares, (row_title, title), len(rows))

    def draw(self, ax: "Axes", cmap: str = "Blues") -> None:
        """Draw the table as a heat map."""
        values = self.shares.to_numpy()
        image = ax.imshow(values, cmap=cmap, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        frame(ax, "Mass between labels", self.titles[1], self.titles[0])
        size = float(np.clip(170 / max(values.shape), 6, 8.5))
        ax.set_xticks(range(values.shape[1]), map(literal, self.shares.columns), rotation=90)
        ax.set_yticks(range(values.shape[0]), map(literal, self.shares.index))
        ax.tick_params(length=0, labelsize=size)
        ax.spines[:].set(visible=True, linewidth=0.5)
        ax.axvline(values.shape[1] - 2.5, color=INK, linewidth=0.5)
        ax.axhline(self.n_labels - 0.5, color=INK, linewidth=0.5)
        if max(values.shape) <= _ANNOTATED:
            for row, column in np.argwhere(values >= 0.005):
                dark = np.mean(image.to_rgba(values[row, column])[:3]) < 0.5
                text = f"{100 * values[row, column]:.0f}"
                ax.text(column, row, text, ha="center", va="center", fontsize=7, color="white" if dark else INK)
        color_bar(ax, image, "Share of the label's cells", format=lambda share, _: f"{share:.0%}")


def _members(result: Result, side: Side, labels_key: str) -> tuple[pd.Index, sp.csr_array, str]:
    """Give the labels' names, a matrix of labels by cells that marks the cells to count, and a title."""
    labels, transferred = labels_to_show(result, side, labels_key)
    check_few(labels, labels_key)
    names, codes = labels.categories.astype(str), labels.codes.astype(np.intp)
    if (codes < 0).any():
        names, codes = names.append(pd.Index(["(none)"])), np.where(codes < 0, len(names), codes)
    cells = np.flatnonzero((side.status != Status.ANCHOR) | (side.mod is None))
    members = sp.csr_array((np.ones(len(cells)), (codes[cells], cells)), shape=(len(names), len(codes)))
    title = " ".join(literal(word) for word in (side.mod, labels_key) if word) + " (transferred)" * transferred
    return names, members, title


def check_few(labels: pd.Categorical, labels_key: str) -> None:
    """Refuse more labels than an axis can name."""
    if len(labels.categories) > MOST_LABELS:
        raise ValueError(
            f"`.obs[{labels_key!r}]` has {len(labels.categories):,} labels, and at most {MOST_LABELS} can be drawn. "
            "Use coarser ones."
        )


def _unmatched(members: sp.csr_array, side: Side) -> np.ndarray:
    counts = members @ (side.status[:, None] == [Status.SURPLUS, Status.NO_COUNTERPART]).astype(np.float64)
    return counts / np.maximum(members.sum(axis=1), 1)[:, None]
