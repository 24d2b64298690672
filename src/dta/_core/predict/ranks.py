"""Counting the points that lie closer than a given one."""

import numpy as np

_BLOCK_ENTRIES = 2**20
_ROUNDING = 1e-13


def count_closer(queries: np.ndarray, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Count, for each query, the points closer to it than `points[target]`. Other points as close count half."""
    centre = np.median(points, axis=0).astype(np.float64)
    queries, points = queries - centre, points - centre
    lengths = np.einsum("ij,ij->i", points, points)
    # Equal distances differ by rounding once they are expanded into products.
    slack = _ROUNDING * (np.einsum("ij,ij->i", queries, queries) + lengths[targets])
    counts = np.empty(len(queries))
    step = max(_BLOCK_ENTRIES // len(points), 16)
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        scores = (-2 * queries[rows]) @ points.T
        scores += lengths
        own = scores[np.arange(len(scores)), targets[rows]]
        closer = np.count_nonzero(scores < (own - slack[rows])[:, None], axis=1)
        as_close = np.count_nonzero(scores <= (own + slack[rows])[:, None], axis=1)
        counts[rows] = (closer + as_close - 1) / 2
    return counts
