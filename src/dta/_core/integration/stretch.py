"""The linear part of a local correction: optimal transport from a batch's covariance to the pooled one."""

import numpy as np

from dta._core.integration.groups import beyond_noise
from dta._core.integration.overlap import SMOOTHING_WIDTH, Overlap, seen_from
from dta._core.threads import kernel

#: Covariances need many cells, so they are compared around this many of the groups only.
_REGIONS = 24
#: Share of the mean variance that is added to each, which keeps flat directions from being stretched.
_RIDGE = 1e-3
#: A map stretches no direction by more than this in one round.
_STRONGEST = 0.5


def stretches(
    batches: list[np.ndarray], overlap: Overlap, centres: np.ndarray, reference: int | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Give each cell's move, which is linear in its offset from the pooled `centres` around it."""
    n_groups, n_dims = centres.shape
    offsets = [
        overlap.groups.limited(points - members @ centres)
        for points, members in zip(batches, overlap.members, strict=True)
    ]
    labels = [members.argmax(axis=1) for members in overlap.members]
    regions = rng.permutation(n_groups)[:_REGIONS]
    maps = _maps(*_covariances(offsets, labels, overlap, regions), _RIDGE * overlap.groups.spread / n_dims)
    blend = overlap.groups.affinities(SMOOTHING_WIDTH / 2)[:, regions]
    blend = (blend / blend.sum(axis=1, keepdims=True)).astype(np.float32)
    return [
        _products(own, label, np.tensordot(blend, by_region, 1))
        for own, label, by_region in zip(offsets, labels, seen_from(reference, maps), strict=True)
    ]


def _covariances(
    offsets: list[np.ndarray], labels: list[np.ndarray], overlap: Overlap, regions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give, by batch and region, its covariance, the pooled one, and one over the cells that the comparison rests on.

    The pooled groups are weighted like the batch's own, so that proportions do not enter.
    """
    n_groups = len(overlap.kernel)
    sizes = np.array([np.bincount(own, minlength=n_groups) for own in labels])
    shares = sizes / np.maximum(sizes.sum(axis=0), 1)
    # Batches by regions by groups: the weight of one cell.
    weights = overlap.kernel[regions] * (overlap.weights / overlap.counts)[:, None]
    weights = (weights / (weights @ sizes[..., None])).astype(np.float32)
    pooled, own = np.float32(0), []
    for offset, label, weight in zip(offsets, labels, weights, strict=True):
        scatter = _scatter(offset, label, n_groups)
        pooled = pooled + scatter
        own.append(np.tensordot(weight, scatter, 1))
    target = np.tensordot((weights * shares[:, None]).astype(np.float32), pooled, 1)
    return np.array(own), target, (weights**2 @ (sizes * (1 - shares))[..., None])[..., 0]


def _maps(own: np.ndarray, target: np.ndarray, uncertainty: np.ndarray, ridge: float) -> np.ndarray:
    """Solve `L S + S L = target - own`: to first order, `I + L` transports the one Gaussian onto the other.

    `S`, the mean of the two, is taken as diagonal on the region's axes, which saves a decomposition per batch.
    """
    n_dims = own.shape[-1]
    axes = np.linalg.eigh(target.mean(axis=0))[1]
    own, target = axes.mT @ own @ axes, axes.mT @ target @ axes
    variances = np.einsum("...ii->...i", own + target) / 2 + np.float32(ridge)
    rows, columns, difference = variances[..., None], variances[..., None, :], target - own
    maps = axes @ (difference / (rows + columns)) @ axes.mT
    size = (difference**2 / rows / columns).sum(axis=(2, 3))
    maps *= beyond_noise(size, n_dims * (n_dims + 1) * uncertainty)[..., None, None]
    # A direction that is flat in one region may be wide in the next, where an unbounded map would fling cells away.
    # The norm of the fourth power bounds the largest eigenvalue closely, and needs no decomposition.
    strength = np.linalg.norm(np.linalg.matrix_power(maps, 4), axis=(2, 3)) ** 0.25
    return maps * (_STRONGEST / np.maximum(strength, _STRONGEST))[..., None, None]


@kernel(fastmath=True)
def _scatter(rows: np.ndarray, labels: np.ndarray, n_labels: int) -> np.ndarray:
    """Add up the outer products of the rows that have the same label."""
    n_dims = rows.shape[1]
    totals = np.zeros((n_labels, n_dims, n_dims), np.float32)
    for cell in range(len(rows)):
        row, total = rows[cell], totals[labels[cell]]
        for first in range(n_dims):
            for second in range(n_dims):
                total[first, second] += row[first] * row[second]
    return totals


@kernel(fastmath=True)
def _products(rows: np.ndarray, labels: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Multiply each row by the matrix of its label."""
    n_dims = rows.shape[1]
    products = np.zeros_like(rows)
    for cell in range(len(rows)):
        row, product, matrix = rows[cell], products[cell], matrices[labels[cell]]
        for first in range(n_dims):
            for second in range(n_dims):
                product[second] += row[first] * matrix[first, second]
    return products
