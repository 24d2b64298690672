"""Cut cells into compact blocks of bounded size, by halving."""

import numpy as np

from dta._core.threads import kernel, parallel_map, row_blocks

#: Cells and iterations from which a block learns where to part.
_SAMPLE, _ITERATIONS = 192, 5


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
