"""Summaries of a matrix that add up over its chunks."""

from dataclasses import dataclass

import numpy as np

from dta._core.reduce.chunks import Chunk, detected, values_of, with_values
from dta._core.threads import kernel

#: With this few columns, a row of zeros is a point at the origin and not a cell without a measurement.
_COORDINATES = 3


@dataclass(frozen=True)
class Survey:
    """What one pass over a matrix finds. Arrays have one entry per cell."""

    #: A number that depends on the cell's values alone, and is not finite if any of them is not.
    fingerprint: np.ndarray
    #: How many values are not zero.
    detected: np.ndarray
    empty: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk) -> "Survey":
        """Survey one chunk."""
        weights = np.sin(np.arange(1.0, chunk.shape[1] + 1) ** 2)
        # A BLAS product would round a row differently according to its position.
        fingerprint = _weighted_sums(chunk, weights) if isinstance(chunk, np.ndarray) else chunk @ weights
        counts = detected(chunk)
        return cls(fingerprint, counts, (counts == 0) & (chunk.shape[1] > _COORDINATES))

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    def shuffled(self, rng: np.random.Generator) -> np.ndarray:
        """Give the measured rows in a random order that does not depend on the order in which they came."""
        order = np.argsort(self.fingerprint)
        return rng.permutation(order[~self.empty[order]])


@kernel
def _weighted_sums(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values))
    for row in range(len(values)):
        for column in range(len(weights)):
            sums[row] += values[row, column] * weights[column]
    return sums


@dataclass(frozen=True)
class Moments:
    """Each feature's mean and sum of squared deviations."""

    n_cells: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk) -> "Moments":
        """Measure one chunk."""
        n_cells = chunk.shape[0]
        exact = with_values(chunk, values_of(chunk).astype(np.float64))
        mean = exact.sum(axis=0) / max(n_cells, 1)
        if isinstance(exact, np.ndarray):
            return cls(n_cells, mean, np.square(exact - mean).sum(axis=0))
        return cls(n_cells, mean, np.maximum(with_values(exact, exact.data**2).sum(axis=0) - n_cells * mean**2, 0))

    def __add__(self, other: "Moments") -> "Moments":
        n_cells = self.n_cells + other.n_cells
        share, step = other.n_cells / max(n_cells, 1), other.mean - self.mean
        return Moments(n_cells, self.mean + share * step, self.squares + other.squares + self.n_cells * share * step**2)

    @property
    def variance(self) -> np.ndarray:
        """Each feature's variance; zero where it is only rounding."""
        variance = self.squares / max(self.n_cells, 1)
        return np.where(variance > 1e-24 * self.mean**2, variance, 0)
