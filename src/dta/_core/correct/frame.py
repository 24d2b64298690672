"""The coordinates in which batches are compared."""

from dataclasses import dataclass

import numpy as np

from dta._core.reduce.svd import leading_axes
from dta._core.sizes import DIMENSIONS, SAMPLE


@dataclass(frozen=True)
class Frame:
    """Coordinates that single precision can hold, on the leading axes if there are many."""

    centre: np.ndarray
    unit: float
    axes: np.ndarray | None

    @classmethod
    def of(cls, points: np.ndarray) -> "Frame":
        """Fit to shuffled cells."""
        centre = points.mean(axis=0, dtype=np.float64).astype(np.result_type(points, np.float32))
        unit = float(np.abs(points[:SAMPLE] - centre).mean()) or 1.0
        many = points.shape[1] > DIMENSIONS
        return cls(centre, unit, leading_axes((points - centre) / unit, DIMENSIONS) if many else None)

    def enter(self, points: np.ndarray) -> np.ndarray:
        """Give cells in these coordinates."""
        scaled = ((points - self.centre) / self.unit).astype(np.float32, copy=False)
        return scaled if self.axes is None else scaled @ self.axes

    def lift(self, moves: np.ndarray) -> np.ndarray:
        """Give displacements in the cells' own coordinates."""
        return (moves if self.axes is None else moves @ self.axes.T) * self.unit
