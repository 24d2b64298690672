"""A two-dimensional map of an embedding, for plots.

Neighbours attract and random pairs repel, as in UMAP, whose library compiles for many seconds in every new process.
"""

from dataclasses import dataclass

import numpy as np

from dta._core.graph.neighbors import nearest
from dta._core.threads import kernel

LANDMARKS = 10_000
_NEIGHBORS = 12
_EPOCHS = 150
_REPELLED = 4
_ROOM = 0.1
_PLACED_AMONG = 4


@dataclass(frozen=True)
class Layout:
    """Places for a sample of the points, among which any other is put."""

    points: np.ndarray
    landmarks: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, rng: np.random.Generator) -> "Layout":
        """Lay out a sample, starting from its principal plane so that the large-scale order is kept."""
        landmarks = np.sort(rng.permutation(len(points))[:LANDMARKS])
        sample = points[landmarks] - points[landmarks].mean(axis=0)
        if points.shape[1] <= 2:
            return cls(points, np.arange(len(points)), np.pad(points, ((0, 0), (0, 2 - points.shape[1]))))
        start = sample @ np.linalg.eigh(sample.T.astype(np.float64) @ sample)[1][:, :-3:-1]
        places = (5 * start / (start[:, 0].std() or 1) + rng.normal(0, 1e-3, start.shape)).astype(np.float32)
        _relax(places, nearest(sample, _NEIGHBORS).indices, int(rng.integers(2**31)))
        return cls(points, landmarks, places)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Give the places of some of the points."""
        found = np.minimum(np.searchsorted(self.landmarks, rows), len(self.landmarks) - 1)
        places, other = self.places[found], self.landmarks[found] != rows
        if other.any():
            near = nearest(self.points[self.landmarks], _PLACED_AMONG, self.points[rows[other]])
            around = self.places[near.indices]
            # A plain mean would strand a cell between two islands, so only neighbours on its own island count.
            close = np.linalg.norm(around - around[:, :1], axis=2) < 1.5
            weights = close / (near.distances + np.finfo(np.float32).tiny ** 0.25) ** 2
            places[other] = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), around)
        return places


@kernel(fastmath=True)
def _relax(places: np.ndarray, neighbors: np.ndarray, state: int) -> None:
    n_cells = len(places)
    for epoch in range(_EPOCHS):
        rate = 1 - epoch / _EPOCHS
        for cell in range(n_cells):
            x, y = places[cell, 0], places[cell, 1]
            # Half of the neighbours take their turn in each epoch.
            for rank in range(epoch % 2, neighbors.shape[1], 2):
                other = neighbors[cell, rank]
                dx, dy = x - places[other, 0], y - places[other, 1]
                squared = dx * dx + dy * dy
                # The pull fades at short range, or a small population would shrink to a point.
                pull = rate * squared / ((_ROOM + squared) * (1 + squared))
                x, y = x - pull * dx, y - pull * dy
                places[other, 0] += pull * dx
                places[other, 1] += pull * dy
                for _ in range(_REPELLED):
                    state = (state * 1103515245 + 12345) & 0x7FFFFFFF
                    other = (state * n_cells) >> 31
                    dx, dy = x - places[other, 0], y - places[other, 1]
                    squared = dx * dx + dy * dy
                    push = rate / ((0.05 + squared) * (1 + squared))
                    x, y = x + push * dx, y + push * dy
            places[cell, 0], places[cell, 1] = x, y
