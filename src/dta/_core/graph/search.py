"""Compiled searches among single-precision points, by matrix products.

Points are ranked by the score `|p|^2 / 2 - q.p`, which is half the squared distance to the query `q` less a constant.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dta._core.linalg import squared_lengths
from dta._core.sizes import BLOCK_ROWS, BLOCK_WORK
from dta._core.threads import kernel, parallel_map, row_blocks

#: Queries by points in one product, which stays in the processor's cache.
_TILE_QUERIES, _TILE_POINTS = 128, 512
_LANES = 32
_EMPTY = np.iinfo(np.int64).max


def closest(points: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each query's nearest point, and the squared distance to it."""
    labels, scores = np.zeros(len(queries), np.int32), np.full(len(queries), np.inf, np.float32)
    halves = squared_lengths(points) / 2
    blocks = row_blocks(len(queries), BLOCK_WORK // max(len(points), 1_000))
    parallel_map(lambda rows: _closest(points, halves, queries[rows], labels[rows], scores[rows]), blocks)
    return labels, np.maximum(2 * scores + squared_lengths(queries), 0)


def exact_search(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Give each query's `k` nearest points, nearest first."""
    if k == 1:
        return closest(points, queries)[0][:, None]
    return list_search(points, np.array([0, len(points)]), queries, np.zeros((len(queries), 1), np.int32), k)


def list_search(points: np.ndarray, starts: np.ndarray, queries: np.ndarray, visits: np.ndarray, k: int) -> np.ndarray:
    """Search only each query's row of `visits`, where list `i` is `points[starts[i]:starts[i + 1]]`; -1 fills up."""
    halves, found = squared_lengths(points) / 2, np.empty((len(queries), k), np.int32)
    # Queries of one list read the same memory, so they go together.
    order = np.argsort(visits[:, 0], stable=True)

    def search(block: slice) -> None:
        rows = order[block]
        keys = np.full((len(rows), 2 * k + _LANES), _EMPTY)
        _search_lists(points, halves, starts, queries[rows], visits[rows], k, keys)
        keys.sort(axis=1)
        found[rows] = keys[:, :k]

    work = len(points) * visits.shape[1] // (len(starts) - 1) + 100 * k
    size = min(max(BLOCK_WORK // work, _TILE_QUERIES), BLOCK_ROWS)
    parallel_map(search, row_blocks(len(queries), size), "Neighbours")
    return found


@kernel
def _closest(
    points: np.ndarray, halves: np.ndarray, queries: np.ndarray, labels: np.ndarray, scores: np.ndarray
) -> None:
    buffer = np.empty(_TILE_QUERIES * _TILE_POINTS, np.float32)
    for first in range(0, len(queries), _TILE_QUERIES):
        asked = queries[first : first + _TILE_QUERIES]
        label, best = labels[first : first + len(asked)], scores[first : first + len(asked)]
        for start in range(0, len(points), _TILE_POINTS):
            some = points[start : start + _TILE_POINTS]
            products = np.dot(some, asked.T, buffer[: len(some) * len(asked)].reshape(len(some), len(asked)))
            for point in range(len(some)):
                half, name, row = halves[start + point], np.int32(start + point), products[point]
                for query in range(len(row)):
                    score, least = half - row[query], best[query]
                    # Arithmetic in place of a branch, so that the loop runs on vectors.
                    label[query] = max(label[query], np.int32(name * (score < least)))
                    best[query] = score if score < least else least


@kernel
def _search_lists(
    points: np.ndarray,
    halves: np.ndarray,
    starts: np.ndarray,
    queries: np.ndarray,
    visits: np.ndarray,
    k: int,
    keys: np.ndarray,
) -> None:
    """Leave candidates that include the `k` best in each query's row of `keys`."""
    counts, limits = np.zeros(len(queries), np.int64), np.full(len(queries), np.inf, np.float32)
    buffer = np.empty(_TILE_QUERIES * _TILE_POINTS, np.float32)
    asked = np.empty((_TILE_QUERIES, queries.shape[1]), np.float32)
    # The nearest list goes first, so that few points of the others pass the limit.
    for low, high in ((0, 1), (1, visits.shape[1])):
        ends, visitors = _visitors(visits[:, low:high], len(starts) - 1)
        for group in range(len(starts) - 1):
            for first in range(ends[group], ends[group + 1], _TILE_QUERIES):
                rows = visitors[first : min(first + _TILE_QUERIES, ends[group + 1])]
                for row in range(len(rows)):
                    source, target = queries[rows[row]], asked[row]
                    for axis in range(len(source)):
                        target[axis] = source[axis]
                for start in range(starts[group], starts[group + 1], _TILE_POINTS):
                    stop = min(start + _TILE_POINTS, starts[group + 1])
                    products = buffer[: len(rows) * (stop - start)].reshape(len(rows), stop - start)
                    np.dot(asked[: len(rows)], points[start:stop].T, products)
                    _collect(products, halves[start:stop], start, rows, k, keys, counts, limits)


@kernel
def _visitors(visits: np.ndarray, n_lists: int) -> tuple[np.ndarray, np.ndarray]:
    """Turn each query's lists into each list's queries, as offsets and entries."""
    ends, visitors = np.zeros(n_lists + 2, np.int64), np.empty(visits.size, np.int64)
    for group in visits.flat:
        ends[group + 2] += 1
    for group in range(n_lists):
        ends[group + 2] += ends[group + 1]
    for query in range(len(visits)):
        for group in visits[query]:
            visitors[ends[group + 1]] = query
            ends[group + 1] += 1
    return ends, visitors


@kernel
def _collect(
    products: np.ndarray,
    halves: np.ndarray,
    start: int,
    rows: np.ndarray,
    k: int,
    keys: np.ndarray,
    counts: np.ndarray,
    limits: np.ndarray,
) -> None:
    """Append the points that score under a query's limit, as keys: score above, index below. Prune when full."""
    width, lanes = np.uint64(len(halves)), np.uint64(_LANES)
    for row in range(len(rows)):
        query = rows[row]
        count, limit = counts[query], limits[query]
        for offset in range(0, len(halves), _LANES):
            first, passed = np.uint64(offset), np.uint32(0)
            for lane in range(min(lanes, width - first)):
                passed |= np.uint32(halves[first + lane] - products[row, first + lane] < limit) << np.uint32(lane)
                passed = np.uint32(passed)
            while passed:
                point = first + np.uint64(trailing_zeros(passed))  # type: ignore[call-arg]
                passed = np.uint32(passed & (passed - np.uint32(1)))
                bits = np.float32(halves[point] - products[row, point]).view(np.int32)
                keys[query, count] = np.int64(_flip(bits)) << 32 | (start + np.int64(point))
                count += 1
            if count > 2 * k:
                _select(keys[query], count, k)
                count, limit = k, np.int32(_flip(np.int32(keys[query, k - 1] >> 32))).view(np.float32)
        counts[query], limits[query] = count, limit


@kernel(inline="always")
def _flip(bits: np.int32) -> np.int32:
    """Turn the bits of a float into an integer that sorts alike, or back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _select(keys: np.ndarray, count: int, k: int) -> None:
    """Move the `k` least of `count` distinct keys to the front, the greatest of them last, by quickselect."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle], split = keys[middle], keys[high], np.uint64(low)
        for place in range(np.uint64(low), np.uint64(high)):
            key = keys[place]
            keys[place], keys[split] = keys[split], key
            split += np.uint64(key < pivot)
        keys[high], keys[split] = keys[split], pivot
        edge = int(np.int64(split))
        low, high = edge + 1 if edge < k else low, edge - 1 if edge >= k - 1 else high
