"""Carry what a fit found for its landmarks over to any cell: one of a million, a held-out one or a new one."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.graph.clusters import Clusters
from dta._core.graph.neighbors import Neighbors, nearest
from dta._core.linalg import even_sample, multiply, row_normalize
from dta._core.sizes import BLOCK_ROWS, NEIGHBORS, SAMPLE
from dta._core.threads import parallel_map, row_blocks

_STRATA = 200


def choose_landmarks(points: np.ndarray, most: int) -> np.ndarray:
    """Pick about `most` rows, evenly from small clusters so that a rare population keeps its cells. No seed enters."""
    if len(points) <= most:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    strata = Clusters.of(points, min(_STRATA, most // 20), rng).labels
    return np.sort(even_sample(rng.permutation(len(points)), strata, most, 1))


@dataclass(frozen=True)
class Placed:
    """Some cells, described by their nearest landmarks."""

    near: Neighbors
    #: Cells by landmarks, with rows that sum to one. A landmark has all its weight on itself.
    weights: sp.csr_array

    @classmethod
    def among(cls, landmarks: np.ndarray, points: np.ndarray, *, skip_nearest: bool = False) -> "Placed":
        """Weigh the neighbours by inverse squared distance."""
        near = nearest(landmarks, NEIGHBORS + skip_nearest, points)
        if skip_nearest and near.indices.shape[1] > 1:
            near = Neighbors(near.indices[:, 1:], near.distances[:, 1:])
        farthest = near.distances[:, -1:]
        weights = near.distances / np.where(farthest > 0, farthest, 1)
        return cls(near, row_normalize(near.matrix(1 / (weights**2 + np.float32(1e-8)), len(landmarks))))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Interpolate one value, or one row, per landmark."""
        return multiply(self.weights, values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


@dataclass(frozen=True)
class Encoder:
    """A frozen map from a view's components to other coordinates: linear, plus a residual between the landmarks."""

    centre: np.ndarray
    slopes: np.ndarray
    residuals: np.ndarray

    @classmethod
    def fit(cls, landmarks: np.ndarray, values: np.ndarray) -> "Encoder":
        """Regress how a landmark's values differ from its neighbours' on how its components do."""
        rows = slice(None, None, -(-len(landmarks) // SAMPLE))
        around = Placed.among(landmarks, landmarks[rows], skip_nearest=True)
        offsets, changes = ((own[rows] - around.mean(own)).astype(np.float64) for own in (landmarks, values))
        scatter = offsets.T @ offsets
        ridge = 1e-3 * np.trace(scatter) / len(scatter) or 1.0
        slopes = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), offsets.T @ changes).astype(landmarks.dtype)
        centre = landmarks.mean(axis=0)
        return cls(centre, slopes, (values - (landmarks - centre) @ slopes).astype(values.dtype))

    def __call__(self, points: np.ndarray, placed: Placed) -> np.ndarray:
        """Give the values of cells that were `placed` among the landmarks."""
        values = placed.mean(self.residuals)

        def add_linear(rows: slice) -> None:
            values[rows] += (points[rows] - self.centre) @ self.slopes

        parallel_map(add_linear, row_blocks(len(points), BLOCK_ROWS))
        return values
