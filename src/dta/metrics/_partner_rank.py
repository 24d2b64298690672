"""How far an assigned partner lies from the true one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike

from dta._core.predict.ranks import count_closer
from dta.metrics._inputs import as_matrix, hidden_pairs, read_pair, rows_to_score


def partner_rank(
    data: MuData | ArrayLike,
    assigned: ArrayLike | None = None,
    true: ArrayLike | None = None,
    *,
    mods: Sequence[str] | None = None,
    key: str = "dta",
    max_cells: int = 5000,
    rng: int | np.random.Generator | None = 0,
) -> pd.Series:
    """Rank each cell's assigned partner among the neighbours of its true match.

    The true match itself has rank 0, its nearest neighbour rank 1, and ties count half. Chance is half the number of
    cells on the second side.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, in which a name in both modalities is truly the same cell; the first
        modality's cells are scored, without the anchors. Or the coordinates of the second side's cells.
    assigned
        With an array: for each scored cell, the row of `data` that it was given, or -1 for none.
    true
        With an array: the row that it should have been given. By default 0, 1, 2 and so on.
    mods
        Two of the aligned modalities; the first two by default.
    key
        The `key_added` of the alignment.
    max_cells
        With more cells to score than this, a random sample of that many is ranked.
    rng
        A seed or a generator for that sample.

    Returns
    -------
    The `mean` and `median` rank of the cells that have a partner, and their share, `matched`.

    Examples
    --------
    >>> import dta
    >>> dta.metrics.partner_rank([0, 1, 3, 7], assigned=[0, 1, 0, -1]).round(2).to_dict()
    {'mean': 0.67, 'median': 0.0, 'matched': 0.75}
    """
    if isinstance(data, MuData):
        result, side = read_pair(data, key, mods, assigned=assigned, true=true)
        rows, truth = hidden_pairs(result, side)
        points, given = result.opposite(side).points, result.partners(side)[rows]
    else:
        points = as_matrix(data, "data")
        given = _rows(assigned, "assigned", -1, len(points))
        truth = _rows(np.arange(len(given)) if true is None else true, "true", 0, len(points))
        if len(given) != len(truth):
            raise ValueError(f"`assigned` has {len(given)} cells and `true` has {len(truth)}; give the same cells.")
    matched = np.flatnonzero(given >= 0)
    if not len(matched):
        return pd.Series({"mean": np.nan, "median": np.nan, "matched": 0.0})
    sample = matched[rows_to_score(len(matched), max_cells, rng)]
    ranks = count_closer(points[truth[sample]], points, given[sample])
    return pd.Series({"mean": ranks.mean(), "median": np.median(ranks), "matched": len(matched) / len(given)})


def _rows(values: ArrayLike | None, name: str, lowest: int, n_rows: int) -> np.ndarray:
    rows = np.asarray(values)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < lowest) | (rows >= n_rows)).any():
        raise ValueError(f"`{name}` must be a list of row numbers from {lowest} to {n_rows - 1}.")
    return rows
