"""Infer anchors from the labels that two views share."""

from collections.abc import Sequence

import numpy as np

from dta._core.sizes import FEWEST_CELLS

#: Of each label's cells in the view that has fewer, this share becomes anchors.
_LABEL_SHARE = 0.1


def label_pairs(labels: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Pair cells of the same label at random, since a label says nothing finer; -1 is no label."""
    pairs = [np.empty((0, 2), np.int64)]
    for label in np.intersect1d(labels[0][labels[0] >= 0], labels[1]):
        rows = [np.flatnonzero(side == label) for side in labels]
        fewer = min(map(len, rows))
        count = min(fewer, max(FEWEST_CELLS, round(_LABEL_SHARE * fewer)))
        pairs.append(np.column_stack([rng.choice(own, count, replace=False) for own in rows]))
    return np.concatenate(pairs)
