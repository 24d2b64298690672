"""The fraction of samples closer than the true match."""

from collections.abc import Sequence

import numpy as np
from mudata import MuData
from numpy.typing import ArrayLike

from dta._core.predict.ranks import count_closer
from dta.metrics._inputs import Space, coordinates, hidden_pairs, matched_arrays, placed, read_pair, rows_to_score


def foscttm(
    data: MuData | ArrayLike,
    other: ArrayLike | None = None,
    *,
    mods: Sequence[str] | None = None,
    space: Space = "embedding",
    key: str = "dta",
    max_cells: int = 10_000,
    rng: int | np.random.Generator | None = 0,
) -> float:
    """Measure the fraction of samples closer than the true match (Liu et al., 2019).

    It is averaged over the cells of both sides. A cell exactly as close as the true match counts half.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, in which a name in both modalities is truly the same cell; anchors are
        left out. Or one side's cells in any space.
    other
        With an array, the same cells of the other side, in the same order and space.
    mods
        Two of the aligned modalities; the first two by default.
    space
        For a MuData: the joint embedding, or the barycentric projection of the first modality among the second's
        cells. A cell without a projection scores 0.5.
    key
        The `key_added` of the alignment.
    max_cells
        With more pairs than this, a random sample of that many gives an unbiased estimate.
    rng
        A seed or a generator for that sample.

    Returns
    -------
    0 for a perfect alignment, 0.5 for chance.

    Examples
    --------
    >>> import dta
    >>> dta.metrics.foscttm([0, 1, 2], [0.1, 1.1, 2.1])
    0.0
    >>> mdata = dta.datasets.multiome(300)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.metrics.foscttm(mdata) < 0.2
    True
    """
    if isinstance(data, MuData):
        result, side = read_pair(data, key, mods, other=other)
        first, second = coordinates(result, side, space)
        rows, partners = hidden_pairs(result, side)
        first, second = first[rows], second[partners]
    else:
        first, second = matched_arrays(data, other)
    sample = rows_to_score(len(first), max_cells, rng)
    scored = sample[placed(first[sample])]
    if len(scored) < 2:
        return 0.5
    first, second, own = first[scored], second[scored], np.arange(len(scored))
    closer = (count_closer(first, second, own) + count_closer(second, first, own)) / 2
    return float((closer.sum() / (len(scored) - 1) + 0.5 * (len(sample) - len(scored))) / len(sample))
