"""Place new cells among fitted ones, whatever made the fitted cells' embedding."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import Neighbors, nearest
from dta._core.integration import correct
from dta._core.linalg import multiply, row_normalize
from dta._core.model import Status

_NEIGHBORS = 15
_FITTING_CELLS = 20_000
_RIDGE = 1e-3
#: A new cell this many times as far from its neighbours as they are from theirs is unlike any fitted cell.
_UNLIKE = 2.5
#: So is one among new cells that are this far on average: stray cells are common, but a stray crowd is not.
_UNLIKE_TOGETHER = 1.3
#: Cells with less than this share of the embedding's variance are about one population.
_NARROW = 0.6
_JUDGED_CELLS = 1_000


@dataclass(frozen=True)
class Fitted:
    """The measured cells of one side of an alignment."""

    points: np.ndarray
    embedding: np.ndarray
    projection: np.ndarray
    status: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Mapped:
    """The result for new cells."""

    embedding: np.ndarray
    projection: np.ndarray
    status: np.ndarray
    confidence: np.ndarray
    #: Distance to the nearest fitted cells, relative to theirs among each other.
    novelty: np.ndarray
    #: Whether the cell resembles some fitted cells.
    familiar: np.ndarray


def map_points(fitted: Fitted, points: np.ndarray, empty: np.ndarray) -> Mapped:
    """Interpolate the results of each new cell's neighbours, and add the effect of how it differs from them."""
    near = nearest(fitted.points, _NEIGHBORS, points)
    weights = interpolation(near, len(fitted.points))
    offsets = points - multiply(weights, fitted.points)
    embedding = multiply(weights, fitted.embedding) + (offsets @ _slopes(fitted)).astype(fitted.embedding.dtype)
    embedding[empty] = 0

    coupled = fitted.status != Status.NO_COUNTERPART
    novelty = _novelty(fitted.points, near)
    familiar = ~empty & (novelty <= _UNLIKE)
    rows = np.flatnonzero(~empty)
    if len(rows):
        crowd = _crowd_novelty(points[rows], novelty[rows], near.distances[rows, -1:], len(coupled))
        familiar[rows] &= crowd <= _UNLIKE_TOGETHER
    alone = ~familiar | (weights @ coupled < 0.5)
    projection = multiply(row_normalize(weights[:, coupled]), fitted.projection[coupled])
    projection[alone] = np.nan
    confidence = np.where(alone, 0, np.minimum(weights @ fitted.confidence, 1))
    status = np.where(alone, Status.NO_COUNTERPART, Status.MATCHED).astype(np.int8)
    return Mapped(embedding, projection, status, confidence, np.where(empty, np.nan, novelty), familiar)


def unshrunk(points: np.ndarray, fitted: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """Bring the components of cells that were not in the fit to the scale of those that were."""
    closest = fitted[nearest(fitted, 1, points).indices[:, 0]]
    was_fitted = np.linalg.norm(points - closest, axis=1) <= 1e-3 * np.linalg.norm(closest, axis=1)
    return np.where(was_fitted[:, None], points, points / shrinkage)


def displaced(points: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Move points as their neighbours among `before` were moved."""
    return points + multiply(interpolation(nearest(before, _NEIGHBORS, points), len(before)), after - before)


def corrected_against(points: np.ndarray, fitted: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Remove the batch effect between a new batch and fitted cells, which stay in place; None if none is found."""
    both = correct(np.concatenate([fitted, points]), np.repeat([0, 1], [len(fitted), len(points)]), rng=rng)
    return displaced(both.points[len(fitted) :], both.points[: len(fitted)], fitted) if both.families else None


def may_be_new_type(fitted: Fitted, before: np.ndarray, after: np.ndarray) -> bool:
    """Tell whether a correction laid unfamiliar cells on a small part of the fitted ones, as any one cloud can be."""
    rows = slice(None, None, -(-len(before) // _JUDGED_CELLS))
    landing = fitted.embedding[nearest(fitted.points, 1, after[rows]).indices[:, 0]]
    if landing.var(axis=0).sum() > _NARROW * fitted.embedding.var(axis=0).sum():
        return False
    return bool(np.median(_novelty(fitted.points, nearest(fitted.points, _NEIGHBORS, before[rows]))) > _UNLIKE_TOGETHER)


def interpolation(near: Neighbors, n_points: int) -> sp.csr_array:
    """Weigh neighbours by inverse squared distance, so that a fitted cell is mapped to itself."""
    farthest = near.distances[:, -1:]
    relative = near.distances / np.where(farthest > 0, farthest, 1)
    return row_normalize(near.matrix(1 / (relative**2 + np.float32(1e-6)), n_points))


def _others(points: np.ndarray, rows: np.ndarray) -> Neighbors:
    """Find the neighbours of some of the points, leaving out the nearest, which is the point or its double."""
    near = nearest(points, _NEIGHBORS + 1, points[rows])
    return Neighbors(near.indices[:, 1:], near.distances[:, 1:])


def _slopes(fitted: Fitted) -> np.ndarray:
    """Regress how a fitted cell's position differs from its neighbours' on how its coordinates do."""
    n_cells = len(fitted.points)
    rows = np.arange(0, n_cells, -(-n_cells // _FITTING_CELLS))
    weights = interpolation(_others(fitted.points, rows), n_cells)
    offsets, shifts = (
        (values[rows] - multiply(weights, values)).astype(np.float64) for values in (fitted.points, fitted.embedding)
    )
    scatter = offsets.T @ offsets
    ridge = _RIDGE * np.trace(scatter) / len(scatter) or 1.0
    return np.linalg.solve(scatter + ridge * np.eye(len(scatter)), offsets.T @ shifts)


def _novelty(points: np.ndarray, near: Neighbors) -> np.ndarray:
    rows, places = np.unique(near.indices, return_inverse=True)
    usual = _others(points, rows).distances.mean(axis=1)[places].mean(axis=1)
    own = near.distances.mean(axis=1)
    return np.divide(own, usual, out=np.where(own > 0, np.float32(np.inf), np.float32(1)), where=usual > 0)


def _crowd_novelty(points: np.ndarray, novelty: np.ndarray, reach: np.ndarray, n_fitted: int) -> np.ndarray:
    """Average the novelty of the new cells within each one's `reach`, filling up with typical cells."""
    # Thinned to the fitted cells' number, a neighbourhood is wide enough to average out chance.
    sample = slice(None, None, -(-len(points) // n_fitted))
    near = nearest(points[sample], _NEIGHBORS, points)
    excess = np.minimum(novelty[sample], _UNLIKE)[near.indices] - 1
    return 1 + (excess * (near.distances <= reach)).sum(axis=1) / _NEIGHBORS
