"""Nearest neighbours and k-means."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dta._core.graph.search import closest, exact_search, list_search
from dta._core.linalg import crossed, sample_rows, squared_distances
from dta._core.sizes import BLOCK_ROWS
from dta._core.threads import kernel, parallel_map, row_blocks, serial_blas

#: Up to this many pairs of cells are all compared; larger searches visit only nearby groups.
EXACT_PAIRS = 20_000**2
_GROUPS_VISITED = 14
#: Coordinates are cut off at this many times the typical one, so that their squares fit single precision.
_FARTHEST = 1e15
_SAMPLE = 256
_ITERATIONS, _CELLS_PER_CENTRE = 6, 64
#: Cells at this many times the median squared distance from their centre weigh `_STRAY_WEIGHT` times in the objective.
_STRAY, _STRAY_WEIGHT = 3, 10


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first, with their Euclidean distances."""

    indices: np.ndarray
    distances: np.ndarray

    def matrix(self, weights: np.ndarray, n_points: int) -> sp.csr_array:
        """Lay out one weight per neighbour as a sparse matrix of queries by points."""
        n_queries, k = self.indices.shape
        starts = np.arange(n_queries + 1, dtype=np.int32 if n_queries * k < 2**31 else np.int64) * k
        return sp.csr_array((weights.flatten(), self.indices.flatten(), starts), shape=(n_queries, n_points))


@serial_blas()
def nearest(points: np.ndarray, k: int, queries: np.ndarray | None = None) -> Neighbors:
    """Find the `k` points nearest to each query, or all there are. Without queries: each point's other neighbours."""
    given = [points] if queries is None else [points, queries]
    if given[-1].shape[1] != points.shape[1]:
        raise ValueError(f"Cells in {given[-1].shape[1]} dimensions cannot be compared with {points.shape[1]}.")
    given = [np.ascontiguousarray(side, np.result_type(*given, np.float32)) for side in given]
    single = _single(*given)
    found = min(k + (queries is None), len(points))
    indices = _search(single[0], single[-1], found) if found else np.empty((len(given[-1]), 0), np.int32)
    if queries is None:
        # Among identical points a cell need not be its own first neighbour.
        own = indices == np.arange(len(points))[:, None]
        own[~own.any(axis=1), -1] = True
        indices = indices[~own].reshape(len(points), found - 1)
    distances = np.empty(indices.shape, np.float32)
    blocks = row_blocks(len(indices), BLOCK_ROWS)
    parallel_map(lambda rows: _measure(given[0], given[-1][rows], indices[rows], distances[rows]), blocks)
    if not np.isfinite(distances[:, -1:]).all():
        raise ValueError("Some cells lie more than 1e38 apart. Check the input for extreme values.")
    return Neighbors(indices, distances)


def mutual_neighbors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give the pairs of rows that are each other's nearest in the other set."""
    forward, backward = nearest(second, 1, first).indices[:, 0], nearest(first, 1, second).indices[:, 0]
    rows = np.flatnonzero(backward[forward] == np.arange(len(first)))
    return np.column_stack([rows, forward[rows]])


@serial_blas()
def kmeans(points: np.ndarray, n_groups: int, seed: int = 0) -> np.ndarray:
    """Label each point with one of at most `n_groups` compact groups, numbered without gaps."""
    if n_groups >= len(points):
        return np.arange(len(points))
    return crossed(_kmeans(_single(points)[0], n_groups, np.random.default_rng(seed))[1])


def _single(*sides: np.ndarray) -> list[np.ndarray]:
    """Move to the first side's typical origin and unit, which outliers do not sway, and to single precision."""
    sides = tuple(np.ascontiguousarray(side, np.result_type(side, np.float32)) for side in sides)
    if not all(np.isfinite(side).all() for side in sides):
        raise ValueError("Some cells have NaN or infinite coordinates. Check the input for missing or extreme values.")
    sample = sides[0][:: len(sides[0]) // _SAMPLE + 1].astype(np.float64)
    centre = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    radii = np.abs(sample - centre).max(axis=1)
    unit = np.median(radii[radii > 0]) if radii.any() else np.abs(sides[0] - centre).max() or 1.0
    return [_rescale(side, centre, 1 / max(float(unit), 1e-300)) for side in sides]


def _search(base: np.ndarray, asked: np.ndarray, k: int) -> np.ndarray:
    n_groups = int(2 * np.sqrt(len(base)))
    if len(base) * len(asked) <= EXACT_PAIRS or n_groups <= 4 * _GROUPS_VISITED:
        return exact_search(base, asked, k)
    rng = np.random.default_rng(0)
    centres, labels = _kmeans(base, n_groups, rng)
    # Lists are numbered by region, so that a block of queries visits few of them.
    by_region = np.argsort(_kmeans(centres, int(np.sqrt(n_groups)), rng)[1], stable=True)
    centres, labels = centres[by_region], np.argsort(by_region)[labels]
    order, sizes = np.argsort(labels, stable=True).astype(np.int32), np.bincount(labels, minlength=n_groups)
    # K-means cannot part identical cells, so a very long list is cut into several with the same centre.
    longest = max(8 * len(base) // n_groups, k)
    owners = np.repeat(np.arange(n_groups), -(-sizes // longest))
    starts = (np.cumsum(sizes) - sizes)[owners] + longest * (np.arange(len(owners)) - np.searchsorted(owners, owners))
    visits = exact_search(centres[owners], asked, min(_GROUPS_VISITED, len(owners)))
    places = list_search(base[order], np.append(starts, len(base)), asked, visits, k)
    indices, short = order[places], places[:, -1] < 0
    indices[short] = exact_search(base, asked[short], k)  # the lists visited held fewer than k points
    return indices


def _kmeans(points: np.ndarray, n_groups: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Run Lloyd's algorithm on a sample; returns the centres and all points' labels."""
    sample = points[sample_rows(len(points), _CELLS_PER_CENTRE * n_groups, rng)]
    centres = _lloyd(sample, sample[:n_groups].copy(), _ITERATIONS)
    labels, errors = closest(centres, points)
    strays = np.flatnonzero(errors > _STRAY * np.median(errors))
    drawn = strays[sample_rows(len(strays), _SAMPLE, rng)]
    if len(drawn) > 1:
        weight = _STRAY_WEIGHT * len(strays) / len(drawn)
        if _relocate(centres, np.bincount(labels, minlength=n_groups), points[drawn], errors[drawn], weight):
            labels = closest(_lloyd(np.concatenate([sample, points[drawn]]), centres, 2), points)[0]
    return centres, labels


def _lloyd(points: np.ndarray, centres: np.ndarray, n_iterations: int) -> np.ndarray:
    for _ in range(n_iterations):
        _recentre(points, closest(centres, points)[0], centres)
    return centres


def _relocate(centres: np.ndarray, sizes: np.ndarray, strays: np.ndarray, errors: np.ndarray, weight: float) -> bool:
    """Move the centres that are missed least to the clusters that the random start missed; tell whether any moved."""
    # A centre hands its cells to one with more, so that two cannot rely on each other.
    order = np.argsort(-sizes, stable=True)
    apart = squared_distances(centres[order], centres[order])
    gaps = np.where(np.tri(len(centres), k=-1, dtype=bool), apart, np.inf).min(axis=1)
    losses = gaps[1:] * sizes[order[1:]].astype(np.float64)
    between, moved = squared_distances(strays, strays), False
    np.fill_diagonal(between, errors)  # a lone outlier gains nothing
    # Only a clear gain counts: tails, which any centre brings a little nearer, are not clusters.
    between[between > errors / 2] = np.inf
    for spare in np.argsort(losses, stable=True)[: -(-len(centres) // 3)]:
        gains = np.maximum(errors - between, 0).sum(axis=1)
        best = gains.argmax()
        if weight * float(gains[best]) <= losses[spare]:
            break
        centres[order[spare + 1]], errors, moved = strays[best], np.minimum(errors, between[best]), True
        errors[best] = 0
    return moved


@kernel
def _rescale(points: np.ndarray, centre: np.ndarray, factor: float) -> np.ndarray:
    single = np.empty(points.shape, np.float32)
    for row in range(len(points)):
        for axis in range(len(centre)):
            single[row, axis] = min(max((points[row, axis] - centre[axis]) * factor, -_FARTHEST), _FARTHEST)
    return single


@kernel
def _recentre(points: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
    for row in range(len(points)):
        label = labels[row]
        sizes[label] += 1
        for axis in range(points.shape[1]):
            sums[label, axis] += points[row, axis]
    for label in range(len(centres)):
        for axis in range(points.shape[1] if sizes[label] else 0):
            centres[label, axis] = sums[label, axis] / sizes[label]


@kernel(fastmath={"reassoc", "contract"})
def _measure(points: np.ndarray, queries: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> None:
    """Measure again by differences, and sort: the search expands the square, which leaves identical cells apart."""
    for row in range(len(queries)):
        for rank in range(indices.shape[1]):
            other, total = indices[row, rank], 0.0
            for axis in range(points.shape[1]):
                total += (np.float64(queries[row, axis]) - points[other, axis]) ** 2
            distances[row, rank] = np.sqrt(total)
        for rank in range(1, indices.shape[1]):
            other, distance, place = indices[row, rank], distances[row, rank], rank
            while place and distances[row, place - 1] > distance:
                indices[row, place], distances[row, place] = indices[row, place - 1], distances[row, place - 1]
                place -= 1
            indices[row, place], distances[row, place] = other, distance
