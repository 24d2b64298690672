"""Label cells by a vote of their neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dta._core.graph.clusters import sums_by
from dta._core.graph.neighbors import nearest
from dta._core.linalg import row_normalize, standardize
from dta._core.predict.parameters import DEFAULTS, Parameters


def neighbor_weights(points: np.ndarray, queries: np.ndarray, k: int) -> sp.csr_array:
    """Weigh each query's `k` nearest points; rows sum to one.

    The Gaussian is as wide as the nearest tenth of them, so that a rare population is not drowned by those around it.
    """
    near = nearest(points, k, queries)
    width = near.distances[:, : max(k // 10, 1)].max(axis=1, keepdims=True)
    width = np.maximum(width, 1e-3 * near.distances[:, -1:])
    return row_normalize(near.matrix(np.exp(-((near.distances / np.where(width > 0, width, 1)) ** 2)), len(points)))


@dataclass(frozen=True)
class Voters:
    """Labelled cells, with their labels as codes from 0 to `n_labels - 1`."""

    #: Where they were among all cells.
    rows: np.ndarray
    points: np.ndarray
    codes: np.ndarray
    n_labels: int
    parameters: Parameters = DEFAULTS

    @classmethod
    def among(
        cls,
        points: np.ndarray,
        codes: np.ndarray,
        n_labels: int,
        allowed: np.ndarray,
        parameters: Parameters = DEFAULTS,
    ) -> "Voters":
        """Choose the cells that have a label, which -1 is not, and are `allowed`, unless none of them is."""
        chosen = (codes >= 0) & allowed
        rows = np.flatnonzero(chosen if chosen.any() else codes >= 0)
        return cls(rows, points[rows], codes[rows], n_labels, parameters)

    def joined_by(self, points: np.ndarray, codes: np.ndarray) -> "Voters":
        """Add the anchors' cells of the other view, which show where a label lies on that side. They have no `rows`."""
        known = codes >= 0
        return replace(
            self, points=np.concatenate([self.points, points[known]]), codes=np.append(self.codes, codes[known])
        )

    @property
    def frequency(self) -> np.ndarray:
        """Each label's share of the voters; never quite zero."""
        return (np.bincount(self.codes, minlength=self.n_labels) + 1 / self.n_labels) / (len(self.codes) + 1)

    @cached_property
    def _axes(self) -> np.ndarray:
        """Stress the directions that tell the labels apart, by shrunk linear discriminant analysis."""
        sizes, points = np.bincount(self.codes, minlength=self.n_labels), standardize(self.points).astype(np.float64)
        means = sums_by(self.codes, points, self.n_labels) / np.maximum(sizes, 1)[:, None]
        residuals, identity = points - means[self.codes], np.eye(points.shape[1])
        within = residuals.T @ residuals / len(points)
        # Rare labels count for more than their share of the cells.
        shares = np.sqrt(sizes) / np.sqrt(sizes).sum()
        means -= shares @ means
        ridge = (0.3 * np.trace(within) + 1e-3) / len(within)
        ratios, axes = scipy.linalg.eigh((means.T * shares) @ means, within + ridge * identity)
        return (axes * np.sqrt(np.maximum(ratios, 0) / (1 + np.abs(ratios)) + 0.02)).astype(self.points.dtype)

    def vote(self, queries: np.ndarray) -> np.ndarray:
        """Give each label's share of the vote on each query."""
        # Half-way to equal priors: a label that is rare here may be common among the queries.
        ballots = sp.diags_array((self.frequency + 0.01) ** -0.5, dtype=np.float32, format="csr")[self.codes]
        return row_normalize(
            neighbor_weights(self.points @ self._axes, queries @ self._axes, self.parameters.voters) @ ballots
        ).toarray()

    def margin(self, queries: np.ndarray) -> np.ndarray:
        """Give how many times further each query is from the second nearest label than from the nearest."""
        by_label = [
            nearest(self.points[self.codes == code], 5, queries).distances.mean(axis=1)
            for code in np.unique(self.codes)
        ]
        distances = np.sort(by_label, axis=0) + 1e-12
        return distances[min(1, len(distances) - 1)] / distances[0]
