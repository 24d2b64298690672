"""Nearest neighbours and k-means groups, from FAISS."""

from typing import NamedTuple

import faiss
import numba
import numpy as np
import scipy.sparse as sp

from dta._progress import track

#: Up to this many pairs of cells are all compared; larger searches visit only nearby groups.
EXACT_PAIRS = 20_000**2
_GROUPS_VISITED = 12
_QUERY_BLOCK = 65_536


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first, with their Euclidean distances."""

    indices: np.ndarray
    distances: np.ndarray

    def matrix(self, weights: np.ndarray, n_points: int) -> sp.csr_array:
        """Lay out one weight per neighbour as a sparse matrix of queries by points."""
        n_queries, k = self.indices.shape
        starts = np.arange(n_queries + 1, dtype=np.int32 if n_queries * k < 2**31 else np.int64) * k
        return sp.csr_array((weights.flatten(), self.indices.flatten(), starts), shape=(n_queries, n_points))


def nearest(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbors:
    """Find the `k` points nearest to each query, or all there are. Without queries: each point's other neighbours."""
    # FAISS works in single precision, which a far-off origin or an extreme unit would use up.
    centre = points.mean(axis=0, dtype=np.float64).astype(np.result_type(points, np.float32))
    unit = float(np.ptp(points, axis=0).max()) or 1.0
    base = _single((points - centre) / unit)
    asked = base if queries is None else _single((queries - centre) / unit)
    found = min(k + (queries is None), len(base))
    indices = _search(base, asked, found)
    if queries is None:
        # Among identical points a cell need not be its own first neighbour.
        own = indices == np.arange(len(base))[:, None]
        own[~own.any(axis=1), -1] = True
        indices = indices[~own].reshape(len(base), found - 1)
    return Neighbors(indices, _distances(base, asked, indices) * np.float32(unit))


def kmeans(points: np.ndarray, n_groups: int, seed: int = 0) -> np.ndarray:
    """Label each point with one of at most `n_groups` compact groups, numbered without gaps."""
    if n_groups >= len(points):
        return np.arange(len(points))
    base = _single(points - points.mean(axis=0))
    labels = _centroids(base, n_groups, seed).search(base, 1)[1].ravel()
    return np.unique(labels, return_inverse=True)[1]


def _single(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, dtype=np.float32)


def _centroids(base: np.ndarray, n_groups: int, seed: int) -> faiss.Index:
    model = faiss.Kmeans(
        base.shape[1], n_groups, niter=6, seed=seed, min_points_per_centroid=1, max_points_per_centroid=64
    )
    model.train(base)
    return model.index


def _search(base: np.ndarray, asked: np.ndarray, k: int) -> np.ndarray:
    n_groups = int(2 * np.sqrt(len(base)))
    if len(base) * len(asked) <= EXACT_PAIRS or n_groups <= 4 * _GROUPS_VISITED:
        return faiss.knn(asked, base, k)[1].astype(np.int32)
    groups = _centroids(base, n_groups, 0)
    index = faiss.IndexIVFFlat(groups, base.shape[1], n_groups)
    index.nprobe = _GROUPS_VISITED
    index.add(base)
    # Queries of one group read the same memory, so they go together.
    order = np.argsort(groups.search(asked, 1)[1].ravel(), stable=True)
    indices = np.empty((len(asked), k), np.int32)
    for start in track(range(0, len(asked), _QUERY_BLOCK), "Neighbours"):
        rows = order[start : start + _QUERY_BLOCK]
        indices[rows] = index.search(asked[rows], k)[1]
    short = np.flatnonzero(indices[:, -1] < 0)
    if len(short):  # the groups visited held fewer than k points
        indices[short] = faiss.knn(asked[short], base, k)[1]
    return indices


@numba.njit(parallel=True, fastmath=True, cache=True)
def _distances(base: np.ndarray, asked: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Measure again by differences: FAISS expands the square, which leaves identical cells slightly apart."""
    distances = np.empty(indices.shape, np.float32)
    for row in numba.prange(len(asked)):
        for rank in range(indices.shape[1]):
            other, total = base[indices[row, rank]], np.float32(0)
            for axis in range(len(other)):
                total += (asked[row, axis] - other[axis]) ** 2
            distances[row, rank] = np.sqrt(total)
    return distances
