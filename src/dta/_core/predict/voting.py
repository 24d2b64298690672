"""Label cells by a vote of their neighbours."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import nearest
from dta._core.linalg import row_normalize

_VOTERS = 50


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

    @classmethod
    def among(cls, points: np.ndarray, codes: np.ndarray, n_labels: int, allowed: np.ndarray) -> "Voters":
        """Choose the cells that have a label, which -1 is not, and are `allowed`, unless none of them is."""
        chosen = (codes >= 0) & allowed
        rows = np.flatnonzero(chosen if chosen.any() else codes >= 0)
        return cls(rows, points[rows], codes[rows], n_labels)

    @property
    def frequency(self) -> np.ndarray:
        """Each label's share of the voters; never quite zero."""
        return (np.bincount(self.codes, minlength=self.n_labels) + 1 / self.n_labels) / (len(self.codes) + 1)

    def vote(self, queries: np.ndarray) -> np.ndarray:
        """Give each label's share of the vote on each query."""
        ballots = sp.eye_array(self.n_labels, dtype=np.float32, format="csr")[self.codes]
        return (neighbor_weights(self.points, queries, _VOTERS) @ ballots).toarray()
