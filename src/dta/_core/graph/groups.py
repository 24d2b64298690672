"""Compact groups of cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import kmeans
from dta._core.threads import kernel, parallel_map, row_blocks

#: Cells and iterations from which a block learns where to part.
_SAMPLE, _ITERATIONS = 192, 5


class Groups(NamedTuple):
    """Groups by cells, holding the cells' masses; with each group's total mass and centre."""

    members: sp.csr_array
    masses: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> "Groups":
        """Gather the cells by their labels, which are numbered without gaps."""
        members = sp.csr_array((masses, (labels, np.arange(len(points)))))
        totals = members.sum(axis=1)
        return cls(members, totals, (members.astype(np.float32) @ points / totals[:, None]).astype(np.float32))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average one value per cell over each group."""
        return self.members @ values / self.masses


def group(points: np.ndarray, masses: np.ndarray, rng: np.random.Generator, n_groups: int | None = None) -> Groups:
    """Group cells by k-means, by default into about twice the root of their number."""
    n_groups = n_groups or int(2 * np.sqrt(len(points)))
    return Groups.of(points, masses, cut_up(kmeans(points, n_groups, int(rng.integers(2**31))), n_groups, rng))


def cut_up(labels: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """Cut the groups that are far too large at random, as identical cells all fall into one. Leaves no gaps."""
    pieces = np.maximum(np.bincount(labels) * n_groups // (2 * len(labels)), 1)
    labels = rng.permutation(pieces.sum())[(np.cumsum(pieces) - pieces)[labels] + rng.integers(pieces[labels])]
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def compact_blocks(points: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Split the rows into compact blocks of at most `size`, by halving. Blocks that follow each other lie close."""
    moved, order = np.array(points, np.float32, order="C"), np.arange(len(points))
    spans, state = [(0, len(points))], int(rng.integers(2**31))

    def halve(span: tuple[int, int]) -> list[tuple[int, int]]:
        start, stop = span
        if stop - start <= size:
            return [span]
        middle = start + _halve(moved[start:stop], order[start:stop], state + start + stop)
        return [(start, middle), (middle, stop)]

    while any(stop - start > size for start, stop in spans):
        runs = [spans[some] for some in row_blocks(len(spans), len(spans) // 16)]
        halves = parallel_map(lambda run: [half for span in run for half in halve(span)], runs)
        spans = [span for run in halves for span in run]
    return [order[start:stop] for start, stop in spans]


@kernel(fastmath={"reassoc", "contract"})
def _halve(points: np.ndarray, order: np.ndarray, seed: int) -> int:
    """Part the rows in place by 2-means on a sample, and give the size of the first part."""
    n, width = points.shape
    np.random.seed(seed % 2**31)  # noqa: NPY002  numba's own generator, of which each thread has one
    sample = np.empty((min(n, _SAMPLE), width), np.float32)
    normal, level = np.zeros(width, np.float32), np.float32(0)
    for row in range(len(sample)):
        drawn = row if n <= _SAMPLE else np.random.randint(n)  # noqa: NPY002
        for axis in range(width):
            sample[row, axis] = points[drawn, axis]
    for iteration in range(_ITERATIONS):
        sums, sizes = np.zeros((2, width), np.float32), np.zeros(2, np.float32)
        for row in range(len(sample)):
            side = int(_height(sample, row, normal) > level) if iteration else row % 2
            sizes[side] += 1
            for axis in range(width):
                sums[side, axis] += sample[row, axis]
        if not (sizes[0] and sizes[1]):
            break
        level = np.float32(0)
        for axis in range(width):
            low, high = sums[0, axis] / sizes[0], sums[1, axis] / sizes[1]
            normal[axis] = high - low
            level += (high - low) * (high + low) / np.float32(2)
    split = 0
    for row in range(n):
        if _height(points, row, normal) <= level:
            order[row], order[split] = order[split], order[row]
            for axis in range(width):
                points[row, axis], points[split, axis] = points[split, axis], points[row, axis]
            split += 1
    return split if 0 < split < n else n // 2  # identical cells


@kernel(inline="always")
def _height(points: np.ndarray, row: int, normal: np.ndarray) -> np.float32:
    total = np.float32(0)
    for axis in range(len(normal)):
        total += points[row, axis] * normal[axis]
    return total
