"""Predict what the other modality would have measured in a cell."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.linalg import multiply
from dta._core.voting import neighbor_weights

_DONORS = 100


@dataclass(frozen=True)
class Imputer:
    """A linear map from the values of one side's cells to those of the other's."""

    weights: sp.csr_array
    donors: np.ndarray
    #: The cells that have a counterpart.
    served: np.ndarray

    @classmethod
    def between(cls, source: np.ndarray, donors: np.ndarray, target: np.ndarray, served: np.ndarray) -> "Imputer":
        """Link each served cell of `target` to its nearest `donors` of `source` in the joint embedding."""
        return cls(neighbor_weights(source[donors], target[served], _DONORS), donors, served)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Predict some features, given for all cells of the source; NaN for cells that are not served."""
        predicted = np.full((len(self.served), values.shape[1]), np.nan, np.float32)
        predicted[self.served] = multiply(self.weights, values[self.donors])
        return predicted
