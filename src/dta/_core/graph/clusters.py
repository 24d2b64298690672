"""Small k-means clusters, which stand in for the cells so that a step is linear in their number."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import kmeans
from dta._core.linalg import squared_distances, squared_lengths


@dataclass(frozen=True)
class Clusters:
    """A partition of some points."""

    labels: np.ndarray
    centres: np.ndarray
    #: Each cluster's mean squared distance to its centre.
    spreads: np.ndarray
    #: Each cluster's share of the points.
    shares: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> "Clusters":
        """Split the points into at most `n_clusters`."""
        labels = kmeans(points, max(n_clusters, 1), int(rng.integers(2**31)))
        sizes = np.bincount(labels)
        centres = (sums_by(labels, points) / sizes[:, None]).astype(points.dtype)
        spreads = np.bincount(labels, squared_lengths(points - centres[labels])) / sizes
        return cls(labels, centres, spreads + 1e-12, sizes / len(points))

    @property
    def spread(self) -> float:
        """The mean squared distance of a point to its centre: the unit of all widths."""
        return float(self.shares @ self.spreads)

    def kernel(self, width: float) -> np.ndarray:
        """Give the Gaussian kernel between the centres, with `width` in units of the spread."""
        return np.exp(-np.minimum(squared_distances(self.centres, self.centres) / (width * self.spread), 25))


def cluster_count(n_cells: int, most: int, size: int = 30) -> int:
    """Give clusters about `size` cells, and those of small data fewer, lest two types share one."""
    return min(max(n_cells // size, min(n_cells // 6, 30)), most)


def indicator(labels: np.ndarray, n_labels: int | None = None) -> sp.csc_array:
    """Mark each row's label in a matrix of labels by rows."""
    shape = (int(labels.max()) + 1 if n_labels is None else n_labels, len(labels))
    return sp.csc_array((np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)), shape=shape)


def sums_by(labels: np.ndarray, values: np.ndarray, n_labels: int | None = None) -> np.ndarray:
    """Add up the rows of `values` that have the same label."""
    return indicator(labels, n_labels) @ values


def count_by(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Count the rows that have each pair of labels."""
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float32)


def beyond_noise(squared_size: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """Give the James-Stein factor: the part of an estimate that its sampling variance does not explain."""
    return np.maximum(1 - noise / (squared_size + 1e-12), 0)
