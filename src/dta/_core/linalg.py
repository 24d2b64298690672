"""Small array routines that several steps share."""

import numpy as np
import scipy.sparse as sp

from dta._core.sizes import BLOCK_WORK, SAMPLE
from dta._core.threads import kernel, parallel_map, row_blocks


def sample_rows(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `most` of `n` rows, or all there are, in random order."""
    return rng.choice(n, min(n, most), replace=False)


def even_sample(order: np.ndarray, codes: np.ndarray, most: int, fewest: int) -> np.ndarray:
    """Keep about `most` of the rows in `order`: the first so many of each code, and no fewer than `fewest`."""
    if len(order) <= most:
        return order
    sizes = np.bincount(codes[order])
    ranks = np.empty(len(order), np.int64)
    by_code = np.argsort(codes[order].astype(np.min_scalar_type(len(sizes))), stable=True)
    ranks[by_code] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return order[ranks < max(np.partition(ranks, most)[most], fewest)]


def positions(rows: np.ndarray, size: int) -> np.ndarray:
    """Give the place of each of `size` rows among the distinct `rows`, or -1."""
    places = np.full(size, -1)
    places[rows] = np.arange(len(rows))
    return places


def scatter(values: np.ndarray, rows: np.ndarray, size: int, missing: float) -> np.ndarray:
    """Put values at some ascending `rows`, or those that a mask marks, of a longer array."""
    if len(values) == size:
        return values
    full = np.full((size, *values.shape[1:]), missing, values.dtype)
    full[rows] = values
    return full


def crossed(*columns: np.ndarray) -> np.ndarray:
    """Give each combination of several columns of codes a code, without gaps."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        codes = codes * (int(column.max()) + 1) + column
        small = codes.max() < 4 * len(codes)
        codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes] if small else np.unique(codes, return_inverse=True)[1]
    return codes


def squared_lengths(values: np.ndarray) -> np.ndarray:
    """Give the squared length of each row."""
    return np.einsum("...j,...j->...", values, values)


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compare every row of `left` with every row of `right`."""
    centre = right.mean(axis=0)
    left, right = left - centre, right - centre
    return np.maximum(squared_lengths(left)[..., None] + squared_lengths(right) - 2 * left @ right.T, 0)


def standardize(values: np.ndarray) -> np.ndarray:
    """Centre the rows and give them a mean squared length of one, in single precision."""
    centred = values - values.mean(axis=0, dtype=np.float64).astype(np.result_type(values, np.float32))
    centred /= max(centred.max(), -centred.min()) or 1
    centred /= np.sqrt(squared_lengths(centred).mean(dtype=np.float64)) or 1
    return centred.astype(np.float32, copy=False)


def unit_rows(values: np.ndarray, power: float = 1) -> np.ndarray:
    """Divide each row by its length, or by a power of it; rows of zeros stay zero."""
    # Dividing by the peak first keeps the squares of very small rows from vanishing.
    peak = np.maximum(values.max(axis=1, keepdims=True), -values.min(axis=1, keepdims=True))
    scaled = values / np.where(peak > 0, peak, 1)
    lengths = np.maximum(np.sqrt(squared_lengths(scaled)), 1)[:, None]
    scaled *= peak ** (1 - power) / lengths**power
    return scaled


def spanned(points: np.ndarray, others: np.ndarray) -> float:
    """Give the share of the `others`' main variation, that between their populations, which `points` have too."""
    # Half of the others choose the axes and half measure them, since a small sample exaggerates its own.
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(others[:SAMPLE:2].T, ddof=0)))
    weights = np.maximum(variances - variances[(len(variances) - 1) // 2], 0) + 1e-3 * variances + 1e-30
    own, other = ((cells @ axes).var(axis=0) + 1e-30 for cells in (points[:SAMPLE], others[1:SAMPLE:2]))
    return float(weights @ np.minimum(own / other, 1) / weights.sum())


def row_normalize(matrix: sp.csr_array) -> sp.csr_array:
    """Scale each row to sum to one; empty rows stay empty."""
    sums = matrix.sum(axis=1)
    data = matrix.data / np.repeat(np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
    return sp.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def reindex(matrix: sp.csr_array, positions: list[np.ndarray], shape: tuple[int, int]) -> sp.csr_array:
    """Move the rows and columns to their `positions` in a larger matrix."""
    entries = matrix.tocoo()
    return sp.csr_array((entries.data, (positions[0][entries.row], positions[1][entries.col])), shape=shape)


def multiply(matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
    """Compute `matrix @ values` on all cores, in the precision of `values`."""
    values = np.ascontiguousarray(values)
    product = np.zeros((matrix.shape[0], values.shape[1]), values.dtype)
    data, starts = matrix.data.astype(values.dtype, copy=False), matrix.indptr
    parallel_map(
        lambda rows: _multiply(starts[rows.start : rows.stop + 1], matrix.indices, data, values, product[rows]),
        row_blocks(len(product), BLOCK_WORK * len(product) // max(matrix.nnz * values.shape[1], 1)),
    )
    return product


@kernel(fastmath=True)
def _multiply(
    starts: np.ndarray, columns: np.ndarray, data: np.ndarray, values: np.ndarray, product: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        total = product[row]
        for entry in range(starts[row], starts[row + 1]):
            weight, source = data[entry], values[columns[entry]]
            for column in range(len(total)):
                total[column] += weight * source[column]
