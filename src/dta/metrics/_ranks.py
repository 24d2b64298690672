"""Counting the points that lie closer than a given one."""

import numpy as np
from numpy.typing import ArrayLike

_BLOCK_ENTRIES = 2**20
_ROUNDING = 1e-13


def as_points(values: ArrayLike, name: str) -> np.ndarray:
    """Read a finite matrix with one row per cell; a vector is one coordinate."""
    points = np.asarray(values, dtype=np.float64)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not points.size:
        raise ValueError(f"`{name}` must be a matrix with one row per cell, not shape {points.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        raise ValueError(f"`{name}` has NaN or infinite values in {len(bad)} rows, first row {bad[0]}. Leave them out.")
    return points


def sample_rows(n_rows: int, max_cells: int, rng: int | np.random.Generator | None) -> np.ndarray:
    """Take all rows, or a random `max_cells` of them."""
    if max_cells < 2:
        raise ValueError(f"`max_cells` must be at least 2, not {max_cells}.")
    return np.arange(n_rows) if n_rows <= max_cells else np.random.default_rng(rng).choice(n_rows, max_cells, False)


def count_closer(queries: np.ndarray, points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Count, for each query, the points closer to it than `points[target]`. Other points as close count half."""
    centre = np.median(points, axis=0)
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
