"""The cost of matching a cell of one side with a cell of the other."""

from dataclasses import dataclass

import numpy as np

Index = np.ndarray | slice

_PAIR_VALUES = 2**22


@dataclass(frozen=True)
class PointCost:
    """Half the squared distance between rows, never formed whole. For unit rows this is the cosine cost (eq. 2)."""

    left: np.ndarray
    right: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """Cells on each side."""
        return len(self.left), len(self.right)

    def subset(self, rows: Index, columns: Index) -> "PointCost":
        """Keep some cells of each side."""
        return PointCost(self.left[rows], self.right[columns])

    def block(self, rows: Index, columns: Index) -> np.ndarray:
        """Compute the cost of each of `rows` with each of `columns`."""
        left, right = self.left[rows], self.right[columns]
        # Around the block's own centre, small distances survive single precision.
        centre = right.mean(axis=0) if len(right) else 0
        left, right = left - centre, right - centre
        values = -left @ right.T
        values += _half_squares(left)[:, None]
        values += _half_squares(right)
        return np.maximum(values, 0, out=values)

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the cost of `rows[i]` with `columns[i]`."""
        values = np.empty(len(rows))
        step = _PAIR_VALUES // max(self.left.shape[1], 1)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values[part] = _half_squares(self.left[rows[part]] - self.right[columns[part]])
        return values


@dataclass(frozen=True)
class DenseCost:
    """Non-negative costs given as a matrix."""

    matrix: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """Cells on each side."""
        return self.matrix.shape[0], self.matrix.shape[1]

    def subset(self, rows: Index, columns: Index) -> "DenseCost":
        """Keep some cells of each side."""
        return DenseCost(self.matrix[rows][:, columns])

    def block(self, rows: Index, columns: Index) -> np.ndarray:
        """Copy the cost of each of `rows` with each of `columns`."""
        return np.array(self.matrix[rows][:, columns], order="C")

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Look up the cost of `rows[i]` with `columns[i]`."""
        return self.matrix[rows, columns].astype(np.float64)


Cost = PointCost | DenseCost


def _half_squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points) / 2
