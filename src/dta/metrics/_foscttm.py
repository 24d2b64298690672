"""The fraction of samples closer than the true match."""

import numpy as np
from numpy.typing import ArrayLike

from dta.metrics._ranks import as_points, count_closer, sample_rows


def foscttm(
    data: ArrayLike, other: ArrayLike, *, max_cells: int = 10_000, rng: int | np.random.Generator | None = 0
) -> float:
    """Measure the fraction of samples closer than the true match (Liu et al. 2019): 0 is perfect, 0.5 is chance."""
    first, second = as_points(data, "data"), as_points(other, "other")
    if first.shape != second.shape or len(first) < 2:
        raise ValueError(f"Give the same two or more cells in one space, not shapes {first.shape} and {second.shape}.")
    rows = sample_rows(len(first), max_cells, rng)
    first, second, own = first[rows], second[rows], np.arange(len(rows))
    return float(np.mean([count_closer(first, second, own), count_closer(second, first, own)]) / (len(rows) - 1))
