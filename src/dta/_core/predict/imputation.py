"""Predict what the other modality would have measured in a cell."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.linalg import multiply
from dta._core.predict.voting import neighbor_weights

_DONORS = 100
_ANCHOR_DONORS = 30
#: The anchors' part of a prediction grows with their number towards this share, and is half of it at this number.
_ANCHOR_SHARE, _HALF_AT = 0.6, 200


@dataclass(frozen=True)
class Imputer:
    """A linear map from the values of one side's cells to those of the other's."""

    weights: sp.csr_array
    #: The cells that have a counterpart.
    served: np.ndarray

    @classmethod
    def between(
        cls, source: np.ndarray, donors: np.ndarray, target: np.ndarray, served: np.ndarray, anchors: np.ndarray
    ) -> "Imputer":
        """Link each served cell of `target` to its nearest `donors` of `source`, and to its nearest anchors' partners.

        The second route never crosses the gap between the sides in the embedding, but has fewer cells to draw on.
        `anchors` are pairs of rows, of `source` and of `target`.
        """
        queries, identity = target[served], sp.eye_array(len(source), dtype=np.float32, format="csr")
        weights = neighbor_weights(source[donors], queries, _DONORS) @ identity[donors]
        if len(anchors):
            share = _ANCHOR_SHARE * len(anchors) / (len(anchors) + _HALF_AT)
            through_anchors = neighbor_weights(target[anchors[:, 1]], queries, _ANCHOR_DONORS) @ identity[anchors[:, 0]]
            weights = (1 - share) * weights + share * through_anchors
        return cls(weights, served)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Predict some features, given for all cells of the source; NaN for cells that are not served."""
        predicted = np.full((len(self.served), values.shape[1]), np.nan, np.float32)
        predicted[self.served] = multiply(self.weights, values)
        return predicted
