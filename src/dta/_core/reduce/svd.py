"""Truncated SVD of a centred matrix that is read in chunks and never centred in memory."""

from functools import partial

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dger

from dta._core.memory import require_memory
from dta._core.reduce.chunks import Chunk
from dta._core.threads import kernel, parallel_map
from dta._progress import track

_SPARE_AXES = 8
_MOST_PASSES = 7
_FEWEST_PASSES = 3
#: Passes are cut short, down to the fewest, to keep the search space to this many directions.
_MOST_DIRECTIONS = 2000
#: Blocks are dealt into this many shares whatever the threads, which fixes the order of the sums.
_SHARES = 4
_BAND_BYTES = 640_000


def principal_axes(
    blocks: list[Chunk], centres: list[np.ndarray], scale: np.ndarray, n_axes: int, rng: np.random.Generator
) -> np.ndarray:
    """Find the leading right singular vectors of `(block - centre) * scale` over all blocks of rows, by block Lanczos.

    Returns features by axes. Axes along which nothing varies are left out.
    """
    n_features = len(scale)
    width = (n_axes + _SPARE_AXES + 7) // 8 * 8  # whole vector registers
    size = width * int(np.clip(_MOST_DIRECTIONS // width, _FEWEST_PASSES, _MOST_PASSES))
    if size >= n_features:
        size = width = n_features
    require_memory(
        4.0 * n_features * (size + 12 * width) + 24.0 * size**2,
        f"An SVD of {n_features:,} features into {n_axes:,} components",
        "Lower `n_comps` or keep fewer features.",
    )
    basis = np.empty((n_features, size), np.float32, order="F")
    projected = np.zeros((size, size))
    block = np.zeros((n_features, width), np.float32)
    for start in track(range(0, size, width), "SVD"):
        stop = start + width
        basis[:, start:stop] = _new_directions(block, basis[:, :start], rng)
        directions = np.ascontiguousarray(basis[:, start:stop] * scale[:, None], dtype=np.float32)
        shares = parallel_map(partial(_scatter_of_share, blocks, centres, directions), range(_SHARES))
        block = (sum(shares) * scale[:, None]).astype(np.float32)
        projected[:stop, start:stop] = basis[:, :stop].T @ block
    variances, rotation = scipy.linalg.eigh(projected, lower=False, subset_by_index=(size - n_axes, size - 1))
    n_varying = max(1, int((variances > 1e-6 * variances[-1]).sum()))
    axes = basis @ rotation[:, ::-1][:, :n_varying].astype(np.float32)
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_varying)])


def project(chunk: Chunk, directions: np.ndarray) -> np.ndarray:
    """Compute `chunk @ directions`, for a sparse chunk in single precision."""
    if isinstance(chunk, np.ndarray):
        return chunk @ directions
    width = directions.shape[1]
    # Whole vector registers. Callers with many chunks save this copy by padding `directions` themselves.
    padded = np.pad(directions, ((0, 0), (0, -width % 8))) if width % 8 else directions
    scores = np.zeros((chunk.shape[0], padded.shape[1]), np.float32)
    _accumulate(chunk.indptr, chunk.indices, chunk.data, scores, np.ascontiguousarray(padded, np.float32), False)
    return scores[:, :width]


def leading_axes(centred: np.ndarray, n_axes: int) -> np.ndarray:
    """Find the principal axes of centred points with few dimensions, leaving out those along which nothing varies."""
    variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred)
    axes = axes[:, ::-1][:, : min(n_axes, max(1, np.count_nonzero(variances > 1e-6 * variances[-1])))]
    return (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])).astype(np.float32)


def _new_directions(block: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Faint noise starts the search, and keeps it going when the matrix has no further rank.
    block = block / (np.abs(block).max() or 1) + np.float32(1e-7) * rng.standard_normal(block.shape, np.float32)
    for _ in range(2):  # the second round removes the first one's rounding errors
        block = scipy.linalg.qr(block - basis @ (basis.T @ block), mode="economic", check_finite=False)[0]
    return block


def _scatter_of_share(blocks: list[Chunk], centres: list[np.ndarray], directions: np.ndarray, share: int) -> np.ndarray:
    # Sums over cells are in double precision, so that after rounding they do not depend on the chunking.
    product = np.zeros(directions.shape)
    for chunk, mean in zip(blocks[share::_SHARES], centres[share::_SHARES], strict=True):
        if isinstance(chunk, np.ndarray):
            centred = chunk - mean
            product += centred.T @ (centred @ directions)
        else:
            scores = project(chunk, directions) - mean @ directions
            product = dger(-1, scores.sum(axis=0, dtype=np.float64), mean, a=product.T, overwrite_a=True).T
            _accumulate(chunk.indptr, chunk.indices, chunk.data, scores, product, True)
    return product


@kernel(fastmath=True)
def _accumulate(
    starts: np.ndarray, columns: np.ndarray, data: np.ndarray, cells: np.ndarray, features: np.ndarray, transposed: bool
) -> None:
    """Add `chunk @ features` to `cells`, or if `transposed`, `chunk.T @ cells` to `features`."""
    width = features.shape[1]
    # Going through the features a band at a time keeps their rows in the processor's cache.
    band = max(_BAND_BYTES // (width * features.itemsize), 256)
    places = starts[:-1].copy()
    for limit in range(band, len(features) + band, band):
        for row in range(len(places)):
            # Unsigned indices spare the checks for negative ones.
            entry, end = np.uint64(places[row]), np.uint64(starts[row + 1])
            one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
            # Four entries at a time share the loads and stores of the cell's sums.
            while not transposed and entry + three < end and columns[entry + three] < limit:
                a, b = np.uint64(columns[entry]), np.uint64(columns[entry + one])
                c, d = np.uint64(columns[entry + two]), np.uint64(columns[entry + three])
                p, q, r, s = data[entry], data[entry + one], data[entry + two], data[entry + three]
                for axis in range(width):
                    cells[row, axis] += (
                        p * features[a, axis] + q * features[b, axis] + r * features[c, axis] + s * features[d, axis]
                    )
                entry += three + one
            while entry < end and columns[entry] < limit:
                value, column = data[entry], np.uint64(columns[entry])
                if transposed:
                    for axis in range(width):
                        features[column, axis] += value * cells[row, axis]
                else:
                    for axis in range(width):
                        cells[row, axis] += value * features[column, axis]
                entry += one
            places[row] = entry
