"""Where the batches overlap, and how their local means differ there."""

from collections.abc import Sequence

import numpy as np

from dta._core.integration.groups import Groups, group_count

_GROUPS = 150
_CELLS_PER_GROUP = 30
_MEMBERSHIP_WIDTH = 0.15
SMOOTHING_WIDTH = 3.0
#: Every group hears this much of every other, so a population on its own takes its batch's mean displacement.
_GLOBAL_AFFINITY = 0.015
#: How quickly a group loses its say as a batch's share of it departs from that of the surroundings.
_IMBALANCE_POWER = 3
#: Counts that differ by this many cells are no imbalance.
_CHANCE_CELLS = 2.0
#: Cells' worth of evidence for staying, which decides where a batch overlaps with nothing.
_INERTIA = 0.01
_TINY = 1e-6


class Overlap:
    """Soft groups laid over all batches, and how much each says about each batch's displacement."""

    def __init__(self, batches: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        points = np.concatenate(batches)
        self.groups = Groups.of_sample(points, group_count(points, _GROUPS, _CELLS_PER_GROUP), rng)
        self.members = [self.groups.memberships(own, _MEMBERSHIP_WIDTH) for own in batches]
        #: Batches by groups.
        self.counts = np.array([own.sum(axis=0, dtype=np.float64) for own in self.members]) + _TINY
        self.kernel = self.groups.affinities(SMOOTHING_WIDTH) + _GLOBAL_AFFINITY
        self.weights = self._shared_mass()
        self._evidence = self.weights @ self.kernel + _INERTIA

    def means(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Give the groups' means of `values`: for each batch, and for all together."""
        sums = np.array([members.T @ own for members, own in zip(self.members, values, strict=True)])
        return sums / self.counts[..., None], sums.sum(axis=0) / self.counts.sum(axis=0)[:, None]

    def fields(self, differences: np.ndarray) -> np.ndarray:
        """Smooth each batch's differences from the pooled means over the groups."""
        return self.kernel @ (self.weights[..., None] * differences) / self._evidence[..., None]

    def noise(self) -> np.ndarray:
        """Give the expected squared length of the points' `fields` if there were no batch effect."""
        squares = np.array([np.einsum("ij,ij->j", own, own) for own in self.members], np.float64)
        pooled = self.counts.sum(axis=0)
        variances = squares * (1 / self.counts - 1 / pooled) ** 2 + (squares.sum(axis=0) - squares) / pooled**2
        return self.groups.spread * ((self.weights**2 * variances) @ self.kernel**2) / self._evidence**2

    def _shared_mass(self) -> np.ndarray:
        """Give the mass that partial transport keeps within each group, less where one side is crowded out."""
        own, others = self.counts, self.counts.sum(axis=0) - self.counts
        others = others * (own @ self.kernel) / (others @ self.kernel)
        shared = np.minimum(own, others)
        return shared * ((shared + _CHANCE_CELLS) / (np.maximum(own, others) + _CHANCE_CELLS)) ** _IMBALANCE_POWER


def seen_from(reference: int | None, moves: np.ndarray) -> np.ndarray:
    """Take the reference's move off every batch's, which keeps it in place and the batches together."""
    return moves if reference is None else moves - moves[reference]
