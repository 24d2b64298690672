"""The cost of matching a cell of one side with a cell of the other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from dta._core.threads import kernel

Index = np.ndarray | slice

ALL = slice(None)


@dataclass(frozen=True)
class PointCost:
    """Half the squared distance between rows, never formed whole. For unit rows this is the cosine cost (eq. 2)."""

    left: np.ndarray
    right: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """Cells on each side."""
        return len(self.left), len(self.right)

    def transpose(self) -> "PointCost":
        """Swap the sides."""
        return PointCost(self.right, self.left)

    def subset(self, rows: Index, columns: Index) -> "PointCost":
        """Keep some cells of each side."""
        return PointCost(self.left[rows], self.right[columns])

    def ceiling(self) -> float:
        """Give a value that no cost exceeds."""
        origin = np.zeros(max(self.shape), np.int32)
        radii = (
            np.sqrt(PointCost(points, self.left).pairs(np.arange(len(points)), origin[: len(points)]).max())
            for points in (self.left, self.right)
        )
        return float(sum(radii)) ** 2

    def block(self, rows: Index, columns: Index, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Compute the cost of each of `rows` with each of `columns`."""
        # Around the block's own centre, small distances survive single precision.
        centre = self.right[columns].mean(axis=0, dtype=dtype)
        left, right = _lift(self.left[rows], centre, 0), _lift(self.right[columns], centre, 1)
        left[:, 2:] *= -1
        return left @ right.T

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the cost of `rows[i]` with `columns[i]`."""
        left, right = (np.ascontiguousarray(points, np.float32) for points in (self.left, self.right))
        return _half_squared_distances(left, right, np.asarray(rows, np.int32), np.asarray(columns, np.int32))


@dataclass(frozen=True)
class DenseCost:
    """Non-negative costs given as a matrix."""

    matrix: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """Cells on each side."""
        return self.matrix.shape[0], self.matrix.shape[1]

    def transpose(self) -> "DenseCost":
        """Swap the sides."""
        return DenseCost(self.matrix.T)

    def subset(self, rows: Index, columns: Index) -> "DenseCost":
        """Keep some cells of each side."""
        n, m = self.shape
        return DenseCost(self.matrix[np.ix_(np.arange(n)[rows], np.arange(m)[columns])])

    def ceiling(self) -> float:
        """Give a value that no cost exceeds."""
        return float(self.matrix.max())

    def block(self, rows: Index, columns: Index, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Copy the cost of each of `rows` with each of `columns`."""
        return np.ascontiguousarray(self.subset(rows, columns).matrix, dtype)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Look up the cost of `rows[i]` with `columns[i]`."""
        return self.matrix[rows, columns].astype(np.float32)


Cost = PointCost | DenseCost


def _lift(points: np.ndarray, centre: np.ndarray, slot: int) -> np.ndarray:
    """Prefix two coordinates, a one and half the squared length, so that a single product gives distances."""
    lifted = np.ones((len(points), len(centre) + 2), centre.dtype)
    centred = np.subtract(points, centre, out=lifted[:, 2:])
    lifted[:, slot] = np.einsum("ij,ij->i", centred, centred) / 2
    return lifted


@kernel(fastmath={"reassoc", "contract"})
def _half_squared_distances(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    values = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        first, second = left[rows[pair]], right[columns[pair]]
        total = np.float32(0)
        for axis in range(len(first)):
            difference = first[axis] - second[axis]
            total += difference * difference
        values[pair] = total / 2
    return values
