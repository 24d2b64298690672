"""Small k-means groups, which stand in for the cells so that every step is linear in their number."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import kmeans
from dta._core.linalg import sample_rows, squared_lengths
from dta._core.transport.cost import ALL, PointCost

_SAMPLE_PER_GROUP = 40
_SMALLEST_GROUP = 6
_ENOUGH_GROUPS = 30
_ENOUGH_DIMENSIONS = 8
_FEWEST_GROUPS = 12
#: Beyond this a membership is zero in effect, and smaller numbers slow the arithmetic down.
_LOWEST_EXPONENT = -25
#: In radii of a group.
_LONGEST_OFFSET = 3.0
_TINY = 1e-12


@dataclass(frozen=True)
class Groups:
    """A partition of some points."""

    labels: np.ndarray
    centres: np.ndarray
    #: Each group's mean squared distance to its centre.
    spreads: np.ndarray
    #: Each group's share of the points.
    shares: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, n_groups: int, rng: np.random.Generator) -> "Groups":
        """Split the points into at most `n_groups`."""
        labels = kmeans(points, n_groups, int(rng.integers(2**31)))
        sizes = np.bincount(labels)
        centres = (sums_by(labels, points) / sizes[:, None]).astype(points.dtype)
        spreads = np.bincount(labels, squared_lengths(points - centres[labels])) / sizes
        return cls(labels, centres, spreads + _TINY, sizes / len(points))

    @classmethod
    def of_sample(cls, points: np.ndarray, n_groups: int, rng: np.random.Generator) -> "Groups":
        """Split a sample that is large enough to place the centres."""
        return cls.of(points[sample_rows(len(points), _SAMPLE_PER_GROUP * n_groups, rng)], n_groups, rng)

    @property
    def spread(self) -> float:
        """The mean squared distance of a point to its centre: the unit of all widths."""
        return float(self.shares @ self.spreads)

    def memberships(self, points: np.ndarray, width: float) -> np.ndarray:
        """Share each of `points` out among the groups near it."""
        scale = np.float32(2 / (width * self.spread))
        scores = points @ (self.centres.T * scale)
        scores -= squared_lengths(self.centres) * (scale / 2)
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(np.maximum(scores, _LOWEST_EXPONENT, out=scores), out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
        return scores

    def limited(self, offsets: np.ndarray) -> np.ndarray:
        """Shorten offsets that reach far beyond a group, so that an outlier cannot steer the cells around it."""
        longest = _LONGEST_OFFSET**2 * self.spread
        return offsets * np.sqrt(longest / np.maximum(squared_lengths(offsets), longest))[..., None]

    def affinities(self, width: float) -> np.ndarray:
        """Give the Gaussian kernel between the centres."""
        exponents = -squared_distances(self.centres, self.centres) / (width * self.spread)
        return np.exp(np.maximum(exponents, _LOWEST_EXPONENT))


def group_count(points: np.ndarray, most: int, size: int) -> int:
    """Choose how many groups of about `size` points to make.

    Small data get smaller groups, lest two populations share one. Few dimensions get fewer, since there the groups
    would shrink to specks of a population.
    """
    n_points, n_dims = points.shape
    wanted = max(n_points // size, min(n_points // _SMALLEST_GROUP, _ENOUGH_GROUPS), 1)
    return min(wanted, most, max(most * n_dims // _ENOUGH_DIMENSIONS, _FEWEST_GROUPS))


def sums_by(labels: np.ndarray, values: np.ndarray, n_labels: int | None = None) -> np.ndarray:
    """Add up the rows of `values` that have the same label."""
    n_rows = len(labels)
    shape = (labels.max() + 1 if n_labels is None else n_labels, n_rows)
    return sp.csc_array((np.ones(n_rows), labels, np.arange(n_rows + 1)), shape=shape) @ values


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compare every row of `left` with every row of `right`."""
    return 2 * np.maximum(PointCost(left, right).block(ALL, ALL), 0)


def beyond_noise(squared_size: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """Give the James-Stein factor: the part of an estimate that its sampling variance does not explain."""
    return np.maximum(1 - noise / (squared_size + _TINY), 0)
