"""Pair the cells of different batches, once the batches lie together."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dta._core.graph.halving import compact_blocks
from dta._core.linalg import standardize
from dta._core.sizes import BLOCK_ROWS
from dta._core.threads import kernel, parallel_map, row_blocks

#: The most cells in a block. All their pairs are compared.
_BLOCK_CELLS = 224
#: Mutual neighbours are anchors if they share this many of their nearest cells.
_NEIGHBORS, _SHARED_NEIGHBORS = 10, 4


def match_batches(
    points: np.ndarray, batch_codes: np.ndarray, eligible: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair `eligible` cells with a nearby cell of another batch.

    Returns the matches and the inferred anchors, each as (k, 2) rows; no cell is in two pairs. Within each compact
    block, the anchors are taken first, and the other cells are matched by exact partial transport.
    """
    none = np.empty((0, 2), np.int64)
    # In random order, so that identical cells do not fall into blocks by batch.
    rows = rng.permutation(np.flatnonzero(eligible))
    if len(rows) < 2:
        return none, none
    points, codes = standardize(points[rows]), np.asarray(batch_codes, np.int64)[rows]

    def match(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = _squared_distances(points[block])
        anchors = _anchors(distances, codes[block])
        left, right, costs = _sides(distances, codes[block], anchors)
        sources, targets = linear_sum_assignment(costs)
        return block[np.array([left[sources], right[targets]]).T], block[anchors]

    blocks = compact_blocks(points, _BLOCK_CELLS, rng)
    tasks = row_blocks(len(blocks), BLOCK_ROWS // _BLOCK_CELLS)
    found = parallel_map(lambda some: [match(block) for block in blocks[some]], tasks, "Matching")
    matched, inferred = zip(*(pairs for task in found for pairs in task), strict=True)
    return rows[np.concatenate(matched)], rows[np.concatenate(inferred)]


def _squared_distances(points: np.ndarray) -> np.ndarray:
    centred = points - points[0]
    products = centred @ (-2 * centred.T)
    lengths = products.diagonal() / -2
    products += lengths
    products += lengths[:, None]
    return np.abs(products, out=products)


@kernel
def _anchors(distances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Find the mutual nearest neighbours across batches whose neighbourhoods overlap."""
    # Distances are not negative, so their bits sort as they do, and integers compare on vectors.
    n, bits = len(codes), distances.view(np.int32)
    partners = np.empty(n, np.int64)
    for cell in range(n):
        best = (1 << 62) | cell
        for other in range(n):
            key = np.int64(bits[cell, other]) << 31 | other | np.int64(codes[other] == codes[cell]) << 62
            best = min(best, int(key))
        partners[cell] = best & 0x7FFFFFFF if best < 1 << 62 else cell
    pairs, count = np.empty((n // 2, 2), np.int64), 0
    for cell in range(n):
        partner = partners[cell]
        if cell < partner and partners[partner] == cell:
            own, theirs, shared = _reach(bits[cell]), _reach(bits[partner]), 0
            for other in range(n):
                shared += (bits[cell, other] <= own) & (bits[partner, other] <= theirs)
            if shared >= _SHARED_NEIGHBORS + 2:
                pairs[count, 0], pairs[count, 1] = cell, partner
                count += 1
    return pairs[:count]


@kernel
def _reach(bits: np.ndarray) -> int:
    """Bisect for a bound on the distances of a cell's neighbourhood, itself included."""
    low, high = 0, 2**31 - 1
    while low < high:
        middle, within = np.int32((low + high) // 2), 0
        for other in range(len(bits)):
            within += bits[other] <= middle
        if within == _NEIGHBORS + 1:
            return int(middle)
        low, high = (low, int(middle)) if within > _NEIGHBORS else (int(middle) + 1, high)
    return high


@kernel
def _sides(distances: np.ndarray, codes: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Deal whole batches, the largest first, to two sides; gives their cells that are not `taken`, and the costs."""
    n = len(codes)
    sides, sizes = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for cell in taken.flat:
        sides[cell] = -1
    for cell in range(n):
        size = 0
        for other in range(n):
            size += (codes[other] == codes[cell]) & (sides[other] == 0)
        sizes[cell] = size
    members, totals = np.empty((2, n), np.int64), np.zeros(2, np.int64)
    for size in range(sizes.max(), 0, -1):
        for cell in range(n):
            if sizes[cell] == size and not sides[cell]:
                side = int(totals[1] < totals[0])
                for other in range(cell, n):
                    if codes[other] == codes[cell] and not sides[other]:
                        members[side, totals[side]], sides[other] = other, 1
                        totals[side] += 1
    costs = np.empty((totals[0], totals[1]))
    for row in range(totals[0]):
        for column in range(totals[1]):
            costs[row, column] = distances[members[0, row], members[1, column]]
    return members[0, : totals[0]], members[1, : totals[1]], costs
