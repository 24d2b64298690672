"""Tell from a count whether a neighbourhood lacks the anchors, or the other batches' cells, that it should hold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln


@dataclass(frozen=True)
class Depletion:
    """Two accounts of the evidence in a neighbourhood: its population is shared, or only strays reach it."""

    #: Evidence in a population without counterpart, as a share of what a shared one would hold.
    strays: float = 0.15
    #: Shape of the gamma distribution by which that share varies.
    stray_shape: float = 2
    #: For a shared one, whichever of these explains the evidence best: a separate run has proportions of its own.
    shared_shapes: tuple[float, ...] = (30, 8, 3, 1.5, 0.7)
    #: Log odds that a neighbourhood has no counterpart, before its evidence is counted.
    prior: float = -2.2

    def absent(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Give the log odds that there is no counterpart, from the evidence `found` and that `expected` if shared."""
        stray = self.prior + _log_negative_binomial(found, self.strays * expected, self.stray_shape)
        shared = (_log_negative_binomial(found, expected, shape) for shape in self.shared_shapes)
        return stray - max(shared, key=lambda own: np.logaddexp(stray, own).sum())


def _log_negative_binomial(count: np.ndarray, mean: np.ndarray, shape: float) -> np.ndarray:
    """Give the log probability, less the term that depends on the count alone."""
    ways = gammaln(count + shape) - gammaln(shape)
    return ways + count * np.log(mean / (mean + shape)) + shape * np.log(shape / (mean + shape))
