"""Summaries of a matrix that add up over its chunks."""

from dataclasses import dataclass

import numpy as np

from dta._core.reduce.chunks import Chunk, detected, values_of, with_values

#: With this few columns, a row of zeros is a point at the origin and not a cell without a measurement.
_COORDINATES = 3
#: No value on a log or arcsinh scale is this high.
HIGHEST_LOG = 30


def is_empty(chunk: Chunk) -> np.ndarray:
    """Mark the cells in which nothing was measured."""
    return (detected(chunk) == 0) & (chunk.shape[1] > _COORDINATES)


@dataclass(frozen=True)
class Survey:
    """What a matrix holds before normalisation."""

    #: Per cell: the sum of its values, which is not finite if any of them is not.
    depth: np.ndarray
    #: Per cell: how many values are not zero.
    detected: np.ndarray
    empty: np.ndarray
    #: Per feature: in how many cells it is not zero.
    frequency: np.ndarray
    lowest: float
    highest: float
    n_ones: int
    whole_numbers: bool

    @classmethod
    def of(cls, chunk: Chunk) -> "Survey":
        """Survey one chunk."""
        values = values_of(chunk)
        with np.errstate(invalid="ignore"):  # infinite values are reported by the caller
            depth = chunk.sum(axis=1, dtype=np.float64)
        return cls(
            depth=depth,
            detected=detected(chunk),
            empty=is_empty(chunk),
            frequency=detected(chunk, axis=0),
            lowest=float(values.min(initial=0)),
            highest=float(values.max(initial=0)),
            n_ones=int(np.count_nonzero(values == 1)),
            whole_numbers=bool((values == np.rint(values)).all()),
        )

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            np.concatenate([self.depth, other.depth]),
            np.concatenate([self.detected, other.detected]),
            np.concatenate([self.empty, other.empty]),
            self.frequency + other.frequency,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.n_ones + other.n_ones,
            self.whole_numbers and other.whole_numbers,
        )

    @property
    def counts(self) -> bool:
        """Whether all values could be counts."""
        return self.whole_numbers and self.lowest >= 0

    @property
    def unlogged(self) -> bool:
        """Whether the values are counts, or fractional ones such as those corrected for ambient RNA."""
        return self.counts or (self.lowest >= 0 and self.highest > HIGHEST_LOG)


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
