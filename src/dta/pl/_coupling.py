"""The mass that the coupling carries between labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.graph.neighbors import nearest
from dta._core.linalg import row_normalize
from dta._core.model import Status
from dta._data.result import Result, Side, read_result
from dta._data.scores import chosen_pair, not_anchors
from dta.pl._labels import completed_labels
from dta.pl._map import color_bar
from dta.pl._style import INK, frame, literal, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ANNOTATED = 12
_UNMATCHED = ["(no counterpart)", "(share surplus)"]


def coupling(
    data: MuData | AnnData,
    labels_key: str | tuple[str, str],
    *,
    mods: Sequence[str] | None = None,
    cmap: str = "Blues",
    key: str = "dta",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw where the cells of each label are sent: to which labels of the other side, or nowhere.

    A surplus cell, whose kind ran out on the other side, counts towards its nearest cell there. With the cells that
    have no counterpart each row sums to one, and the last column tells apart how many were surplus. The last two rows
    show the same for the second modality. The anchors of :func:`dta.tl.align` are left out, since their matches were
    given.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        The `.obs` column of labels, or one for each modality. An anchor without a label takes its partner's or its
        neighbours'. Other cells take those of :func:`dta.tl.transfer_labels`, which agree with the coupling even in
        a bad alignment. The axes say when either happened.
    mods
        The modalities of the rows and of the columns; the first two by default.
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
    flows = Flows.of(read_result(data, key), labels_key, mods)
    n_rows, n_columns = flows.shares.shape
    (ax,) = panels(1, (max(5.4, 3 + 0.17 * n_columns), max(4.6, 2.2 + 0.17 * n_rows)), ax)
    flows.draw(ax, cmap)
    return ax


class Unlabelled(ValueError):
    """A modality has no labels by which to count its cells."""


@dataclass(frozen=True)
class Flows:
    """Shares of cells by label and destination, with a title for the rows and one for the columns."""

    shares: pd.DataFrame
    titles: tuple[str, str]
    #: How many of the rows are labels.
    n_labels: int

    @classmethod
    def of(cls, result: Result, labels_key: str | tuple[str, str], mods: Sequence[str] | None = None) -> "Flows":
        """Add up the coupling by label."""
        columns = (labels_key, labels_key) if isinstance(labels_key, str) else tuple(labels_key)
        if len(columns) != 2 or isinstance(labels_key, dict):
            raise ValueError(f"`labels_key` must be a column's name or a pair of them, not {labels_key!r}.")
        pair, side = chosen_pair(result, mods)
        sides = side, pair.opposite(side)
        if not not_anchors(pair, side).any():  # a bridge alone has no cell to count
            sides, columns = sides[::-1], columns[::-1]
        sent = _destinations(pair, *sides)
        (rows, first, row_title), (names, second, title) = (
            _members(result, *own) for own in zip(sides, columns, strict=True)
        )
        counted = first @ not_anchors(pair, sides[0]) > 0
        rows, first = rows[counted], first[counted]
        # Shared labels come first, in the same order on both axes, so that agreement is a diagonal.
        order = np.argsort(~rows.isin(names), kind="stable")
        rows, first = rows[order], first[order]
        order = np.argsort(np.where(names.isin(rows), rows.get_indexer(names), len(rows)), kind="stable")
        names, second = names[order], second[order]
        unmatched = [_unmatched(pair, members, side) for members, side in zip((first, second), sides, strict=True)]
        mass = (first @ sent @ second.T).toarray()
        mass *= ((1 - unmatched[0][:, 0]) / np.maximum(mass.sum(axis=1), 1e-30))[:, None]
        shares = pd.DataFrame(np.hstack([mass, unmatched[0]]), rows, [*names, *_UNMATCHED])
        if len(result.sides) > 1:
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
        for edge in (2.5, 1.5):
            ax.axvline(values.shape[1] - edge, color=INK, linewidth=0.5)
        ax.axhline(self.n_labels - 0.5, color=INK, linewidth=0.5)
        if max(values.shape) <= _ANNOTATED:
            for row, column in np.argwhere(values >= 0.005):
                dark = np.mean(image.to_rgba(values[row, column])[:3]) < 0.5
                text = f"{100 * values[row, column]:.0f}"
                ax.text(column, row, text, ha="center", va="center", fontsize=7, color="white" if dark else INK)
        color_bar(ax, image, "Share of the label's cells", format=lambda share, _: f"{share:.0%}")


def _destinations(pair: Result, side: Side, other: Side) -> sp.csr_array:
    """Give the coupling of the cells that count, with each surplus cell sent to its nearest cell of the other side."""
    counted = not_anchors(pair, side)
    sent = pair.coupling if side is pair.sides[0] else pair.coupling.T.tocsr()
    sent = sp.diags_array(1.0 * counted) @ row_normalize(sent)
    rows = np.flatnonzero(counted & (side.status == Status.SURPLUS))
    able = np.flatnonzero(other.status != Status.NO_COUNTERPART)
    if side is other:  # among batches, a cell that was matched to another batch leads there
        able = np.flatnonzero(sent.sum(axis=1))
    if not (len(rows) and len(able)):
        return sent
    near = able[nearest(other.embedding[able], 1, side.embedding[rows]).indices[:, 0]]
    steps = sp.csr_array((np.ones(len(rows)), (rows, near)), shape=sent.shape)
    return sent + (steps @ sent if side is other else steps)


def _members(result: Result, side: Side, labels_key: str) -> tuple[pd.Index, sp.csr_array, str]:
    """Give the labels' names, a matrix of labels by cells, and a title."""
    labels, remark = completed_labels(result, result.sides[result.index(side)], labels_key)
    names, codes = labels.categories.astype(str), labels.codes.astype(np.intp)
    if (others := codes[not_anchors(result, side)]).size and (others < 0).all():
        raise Unlabelled(f"Only anchors have labels in {side.cells.owner}.\nRun `dta.tl.transfer_labels` first.")
    if (codes < 0).any():
        names, codes = names.append(pd.Index(["(none)"])), np.where(codes < 0, len(names), codes)
    members = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape=(len(names), len(codes)))
    title = " ".join(literal(word) for word in (side.mod, labels_key) if word)
    return names, members, title + remark.replace(" ", "\n", 1)


def _unmatched(pair: Result, members: sp.csr_array, side: Side) -> np.ndarray:
    counted = 1.0 * not_anchors(pair, side)[:, None]
    counts = members @ (counted * (side.status[:, None] == [Status.NO_COUNTERPART, Status.SURPLUS]))
    return counts / np.maximum(members @ counted, 1)
