"""Sparse Poisson counts, drawn a block of cells at a time."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from dta._progress import track

_BLOCK_ENTRIES = 2**19


def draw_counts(
    expected: Callable[[slice], np.ndarray], shape: tuple[int, int], rng: np.random.Generator
) -> sp.csr_matrix:
    """Draw counts around `expected(rows)` without ever holding the dense matrix."""
    step = max(_BLOCK_ENTRIES // shape[1], 1)
    starts = track(range(0, shape[0], step), "Simulating counts")
    return sp.vstack([_poisson(expected(slice(start, start + step)), rng) for start in starts], format="csr")


def _poisson(rates: np.ndarray, rng: np.random.Generator) -> sp.csr_matrix:
    # A Poisson process is empty if its first arrival comes too late, so only the other entries need the slow draw.
    remaining = (rates - rng.standard_exponential(rates.shape, dtype=np.float32)).ravel()
    hits = np.flatnonzero(remaining > 0)
    counts = (1 + rng.poisson(remaining[hits])).astype(np.float32)
    starts = np.searchsorted(hits, np.arange(len(rates) + 1) * rates.shape[1])
    return sp.csr_matrix((counts, hits % rates.shape[1], starts), shape=rates.shape)
