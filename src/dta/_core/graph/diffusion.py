"""Random walks on one view's graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dta._core.linalg import multiply, row_normalize


@dataclass(frozen=True)
class Walk:
    """The diffusion process of a symmetric kernel."""

    kernel: sp.csr_array

    @cached_property
    def operator(self) -> sp.csr_array:
        """The transition matrix P."""
        return row_normalize(self.kernel)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each cell's total affinity, as a column."""
        return self.kernel.sum(axis=1)[:, None]

    def smooth(self, values: np.ndarray, t: int, *, summed: bool = False) -> np.ndarray:
        """Compute `P^t @ values`, or its sum over steps 1 to `t`."""
        total = np.zeros_like(values) if summed else values
        for _ in range(t):
            values = multiply(self.operator, values)
            total = np.add(total, values, out=total) if summed else values
        return total

    def merged(self, groups: np.ndarray) -> sp.csr_array:
        """Sum the kernel over groups of cells, which are numbered without gaps."""
        starts = np.arange(len(groups) + 1, dtype=np.int32)
        members = sp.csr_array((np.ones(len(groups), np.float32), groups.astype(np.int32), starts))
        return members.T.tocsr() @ self.kernel @ members

    def lift(self, anchors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Place one row of values on each anchor, and zeros elsewhere."""
        lifted = np.zeros((self.kernel.shape[0], values.shape[1]), np.float32)
        lifted[anchors] = values
        return lifted
