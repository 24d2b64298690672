"""The alpha-decay kernel (equation 1)."""

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import nearest

#: One-sided kernel values below this are dropped, as in the authors' code.
THRESHOLD = 1e-4
#: A search for the kernel's tail is widened only while it returns fewer entries than this.
MAX_ENTRIES = 20_000_000
_FAINTEST_EXPONENT = 16


def decay_kernel(points: np.ndarray, k: int, alpha: float, *, whole_tail: bool = True) -> sp.csr_array:
    """Build the symmetric kernel whose bandwidth is each cell's distance to its `k`-th other neighbour.

    Without `whole_tail`, a cell is linked to about `3 k` neighbours (more if those are all copies of it), however
    faintly. That bounds the cost, and splits the graph only between populations that are truly apart.
    """
    n = len(points)
    cutoff = (-np.log(THRESHOLD)) ** (1 / alpha)
    rows, width = np.arange(n, dtype=np.int32), 3 * k + 2
    entries = []
    while len(rows):
        found = nearest(points, width, points[rows])
        bandwidth = _bandwidth(found.distances, k)
        width *= 4
        unfinished = found.distances[:, -1] < cutoff * bandwidth if whole_tail else np.isinf(bandwidth)
        if found.indices.shape[1] == n or unfinished.sum() * min(width, n) > MAX_ENTRIES:
            unfinished[:] = False
        scaled = found.distances / bandwidth[:, None]
        kept = ((scaled < cutoff) | (not whole_tail)) & ~unfinished[:, None] & (found.indices != rows[:, None])
        values = np.exp(-(np.minimum(scaled[kept], _FAINTEST_EXPONENT ** (1 / alpha)) ** alpha))
        entries.append((values, np.repeat(rows, kept.sum(axis=1)), found.indices[kept]))
        rows = rows[unfinished]
    values, sources, targets = map(np.concatenate, zip(*entries, strict=True))
    one_sided = sp.csr_array((values / 2, (sources, targets)), shape=(n, n))
    return one_sided + one_sided.T + sp.eye_array(n, dtype=np.float32, format="csr")


def _bandwidth(distances: np.ndarray, k: int) -> np.ndarray:
    """Take the `k`-th distance after the cell's own; among identical cells, that to the nearest different one."""
    bandwidth = distances[:, min(k, distances.shape[1] - 1)].copy()
    tied = distances[bandwidth == 0]
    bandwidth[bandwidth == 0] = np.where(tied > 0, tied, np.inf).min(axis=1)
    return bandwidth
