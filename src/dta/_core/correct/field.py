"""A displacement of each batch's cells that varies smoothly with their place, and can be applied to any cell."""

from dataclasses import dataclass

import numpy as np

from dta._core.graph.search import closest
from dta._core.sizes import BLOCK_ROWS
from dta._core.threads import kernel, parallel_map, row_blocks


@dataclass(frozen=True)
class Layer:
    """One small step. A cell of batch `b` in cluster `k` moves by `offsets[b, k] + (x - centres[k]) @ maps[b, r]`."""

    centres: np.ndarray
    offsets: np.ndarray
    #: The region `r` of each cluster; regions share a linear map.
    regions: np.ndarray | None = None
    maps: np.ndarray | None = None
    #: A cell further from its centre than this is moved as if it were not.
    radius: float = np.inf

    def move(self, points: np.ndarray, batch: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Displace cells in place, given their clusters if those are known."""
        labels = closest(self.centres, points)[0] if labels is None else labels
        if self.maps is not None:
            _stretch(points, batch, labels, self.centres, self.regions, self.maps, np.float32(self.radius))
        _translate(points, batch, labels, self.offsets)


def displace(layers: list[Layer], points: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Pass cells through all layers, in one pass."""
    moved = np.array(points, np.float32, order="C")

    def run(rows: slice) -> None:
        for layer in layers:
            layer.move(moved[rows], batch[rows])

    parallel_map(run, row_blocks(len(moved), BLOCK_ROWS), "Correcting")
    return moved


@kernel
def _translate(points: np.ndarray, batch: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> None:
    for cell in range(len(points)):
        point, offset = points[cell], offsets[batch[cell], labels[cell]]
        for axis in range(len(point)):
            point[axis] += offset[axis]


@kernel(fastmath=True)
def _stretch(
    points: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    regions: np.ndarray,
    maps: np.ndarray,
    radius: np.float32,
) -> None:
    n_dims = points.shape[1]
    residual = np.empty(n_dims, np.float32)
    for cell in range(len(points)):
        point, centre, length = points[cell], centres[labels[cell]], np.float32(0)
        for axis in range(n_dims):
            residual[axis] = point[axis] - centre[axis]
            length += residual[axis] ** 2
        factor = radius / max(np.sqrt(length), radius)
        matrix = maps[batch[cell], regions[labels[cell]]]
        for first in range(n_dims):
            total = np.float32(0)
            for second in range(n_dims):
                total += matrix[first, second] * residual[second]
            point[first] += factor * total
