"""The batches that are already in place, in a summary whose size does not grow with their number."""

from dataclasses import dataclass

import numpy as np

from dta._core.integration.groups import sums_by

_POOL_CELLS = 2000


@dataclass(frozen=True)
class Batch:
    """The cells of one batch, in random order, so that the first few are a sample."""

    points: np.ndarray
    #: Cells with the same tag, in any batch, are known to belong together; -1 where nothing is known.
    tags: np.ndarray


class Pool:
    """An even sample of the cells added so far, and the mean position of each tag."""

    def __init__(self, first: Batch, n_tags: int, rng: np.random.Generator) -> None:
        self.points, self.tags = first.points[:0], first.tags[:0]
        self._rng = rng
        self._lots = np.empty(0)
        self._sums, self._counts = np.zeros((n_tags, first.points.shape[1])), np.zeros(n_tags)
        self.add(first)

    def add(self, batch: Batch) -> None:
        """Take in a batch at its present position."""
        lots = np.concatenate([self._lots, self._rng.random(min(len(batch.points), _POOL_CELLS))])
        kept = np.argsort(lots)[:_POOL_CELLS]
        self._lots = lots[kept]
        self.points = np.concatenate([self.points, batch.points[:_POOL_CELLS]])[kept]
        self.tags = np.concatenate([self.tags, batch.tags[:_POOL_CELLS]])[kept]
        tagged = batch.tags >= 0
        np.add.at(self._sums, batch.tags[tagged], batch.points[tagged])
        np.add.at(self._counts, batch.tags[tagged], 1)

    def known_moves(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows whose tag is in the pool, and for each the move from its tag's mean to the pool's."""
        rows = np.flatnonzero(batch.tags >= 0)
        rows = rows[self._counts[batch.tags[rows]] > 0]
        tags, codes, sizes = np.unique(batch.tags[rows], return_inverse=True, return_counts=True)
        own = sums_by(codes, batch.points[rows], len(tags)) / sizes[:, None]
        return rows, (self._sums[tags] / self._counts[tags, None] - own)[codes].astype(np.float32)
