"""Counting the points that lie closer than a given one."""

import numpy as np

from dta._core.linalg import sample_rows

_BLOCK_ENTRIES = 2**20
_ROUNDING = 1e-13


def rows_to_score(n_rows: int, max_cells: int, rng: int | np.random.Generator | None) -> np.ndarray:
    """Take all rows, or a random `max_cells` of them."""
    if max_cells < 2:
        raise ValueError(f"`max_cells` must be at least 2, not {max_cells}.")
    return np.arange(n_rows) if n_rows <= max_cells else sample_rows(n_rows, max_cells, np.random.default_rng(rng))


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
