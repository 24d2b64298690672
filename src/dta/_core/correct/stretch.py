"""The linear part of a layer: optimal transport from a batch's local covariance to the pooled one."""

from dataclasses import replace

import numpy as np

from dta._core.correct.field import Layer
from dta._core.correct.overlap import Overlap
from dta._core.correct.parameters import Parameters
from dta._core.graph.clusters import beyond_noise, indicator
from dta._core.graph.neighbors import kmeans
from dta._core.threads import kernel

#: The regions of all batches together, which bounds the time.
_ALL_REGIONS = 1_000


def with_stretch(
    layer: Layer, points: np.ndarray, overlap: Overlap, parameters: Parameters, rng: np.random.Generator
) -> Layer:
    """Add the maps that give each batch the pooled covariance within clusters, whatever its proportions."""
    clusters, n_dims = overlap.clusters, points.shape[1]
    n_regions = int(np.clip(_ALL_REGIONS // len(overlap.counts), 1, parameters.regions))
    regions = kmeans(clusters.centres, n_regions, int(rng.integers(2**31)))
    members, radius = indicator(regions).toarray(), 3 * np.sqrt(clusters.spread)
    blend = (members / members.sum(axis=1, keepdims=True)) @ overlap.kernel @ (members.T / members.sum(axis=1))

    weights = overlap.shared / np.maximum(overlap.counts, 1)  # of one cell
    scatter = _scatter(points, overlap.batch, clusters.labels, clusters.centres, regions, weights, np.float32(radius))
    mass = overlap.shared @ members.T + 1e-6
    shares = blend / (mass @ blend.T)[..., None]  # batches by regions by regions
    flat = scatter.reshape(*mass.shape, -1)
    # Batches count by their cells, so that a small one moves towards a large one.
    claims = (overlap.counts @ members.T) * mass / (mass + 1) + 1e-9
    pooled = np.einsum("br,brx->rx", claims / mass / claims.sum(axis=0), flat)
    own, target = (
        (mix @ values).reshape(scatter.shape) for mix, values in ((shares, flat), (shares * mass[:, None], pooled))
    )
    squares = (weights * overlap.shared) @ members.T * (1 - claims / claims.sum(axis=0))
    maps = gaussian_maps(own, target, (shares**2 @ squares[..., None])[..., 0], 1e-3 * clusters.spread / n_dims)
    # A direction that is flat in one region may be wide in the next, where an unbounded map would fling cells away.
    # The norm of the fourth power bounds the largest eigenvalue closely, and needs no decomposition.
    strength = np.linalg.norm(np.linalg.matrix_power(maps, 4), axis=(2, 3), keepdims=True) ** 0.25
    maps /= np.maximum(strength / parameters.strongest_stretch, 1)
    return replace(layer, regions=regions, maps=(parameters.step * maps).astype(np.float32), radius=radius)


def gaussian_maps(own: np.ndarray, target: np.ndarray, uncertainty: np.ndarray, ridge: float) -> np.ndarray:
    """Solve `L S + S L = target - own`: to first order, `I + L` transports the one Gaussian onto the other.

    Covariances are batches by regions by dimensions twice, and `uncertainty` is one over the cells behind each.
    `S`, the mean of the two, is taken as diagonal on the region's axes, which saves a decomposition per batch.
    """
    n_dims = own.shape[-1]
    axes = np.linalg.eigh(target.mean(axis=0))[1]
    own, target = axes.mT @ own @ axes, axes.mT @ target @ axes
    variances = np.einsum("...ii->...i", own + target) / 2 + np.float32(ridge)
    rows, columns, difference = variances[..., None], variances[..., None, :], target - own
    maps = axes @ (difference / (rows + columns)) @ axes.mT
    size = (difference**2 / rows / columns).sum(axis=(2, 3))
    return maps * beyond_noise(size, n_dims * (n_dims + 1) * uncertainty)[..., None, None].astype(maps.dtype)


def _scatter(
    points: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    regions: np.ndarray,
    weights: np.ndarray,
    radius: np.float32,
) -> np.ndarray:
    """Add up the weighted outer products of the cells' residuals, by batch and region."""
    n_regions, n_dims = regions.max() + 1, points.shape[1]
    groups = (batch * n_regions + regions[labels]).astype(np.int16 if len(weights) * n_regions < 2**15 else np.int64)
    residuals = _residuals(points, np.argsort(groups, stable=True), batch, labels, centres, weights, radius)
    parts = np.split(residuals, np.cumsum(np.bincount(groups, minlength=len(weights) * n_regions))[:-1])
    return np.array([part.T @ part for part in parts]).reshape(len(weights), n_regions, n_dims, n_dims)


@kernel(fastmath=True)
def _residuals(
    points: np.ndarray,
    order: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    radius: np.float32,
) -> np.ndarray:
    residuals = np.empty_like(points)
    for place, cell in enumerate(order):
        residual, length = residuals[place], np.float32(0)
        for axis in range(len(residual)):
            residual[axis] = points[cell, axis] - centres[labels[cell], axis]
            length += residual[axis] ** 2
        residual *= np.sqrt(weights[batch[cell], labels[cell]]) * radius / max(np.sqrt(length), radius)
    return residuals
