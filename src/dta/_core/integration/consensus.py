"""Step 3: give the batches the same local mean and covariance wherever they overlap."""

from collections.abc import Sequence

import numba
import numpy as np

from dta._core.integration.groups import Groups, beyond_noise, squared_lengths
from dta._progress import track

_ROUNDS = 8
_MEAN_ONLY_ROUNDS = 2
_CARRYING_ROUNDS = 3
_GROUPS = 150
_CELLS_PER_GROUP = 30
_MEMBERSHIP_WIDTH = 0.15
_SMOOTHING_WIDTH = 2.0
_SURROUNDINGS_WIDTH = 4.0
#: Every group hears this much of every other, so a population on its own takes its batch's mean displacement.
_GLOBAL_AFFINITY = 0.02
#: How quickly a group loses its say as a batch's share of it departs from that of the surroundings.
_IMBALANCE_POWER = 4
_COVARIANCE_REGIONS = 24
_CHANCE_CELLS = 2.0
_JS = 1.0
_CJS = 1.0
_CSTEP = 1.0
_TINY = 1e-6


class Overlap:
    """Soft groups laid over all batches, and how much each says about each batch's displacement."""

    def __init__(self, batches: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        points = np.concatenate(batches)
        self.groups = Groups.of_sample(points, min(_GROUPS, len(points) // _CELLS_PER_GROUP), rng)
        self.members = [self.groups.memberships(own, _MEMBERSHIP_WIDTH) for own in batches]
        #: Batches by groups.
        self.counts = np.array([own.sum(axis=0, dtype=np.float64) for own in self.members]) + _TINY
        self.kernel = self.groups.affinities(_SMOOTHING_WIDTH) + _GLOBAL_AFFINITY
        self.weights = self._shared_mass()

    def means(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Give the groups' means of `values`: for each batch, and for all together."""
        sums = np.array([members.T @ own for members, own in zip(self.members, values, strict=True)])
        return sums / self.counts[..., None], sums.sum(axis=0) / self.counts.sum(axis=0)[:, None]

    def fields(self, own: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """Smooth the differences between the `means` over the groups, for each batch."""
        weighted = self.weights[..., None] * (pooled - own)
        return self.kernel @ weighted / (self.weights @ self.kernel)[..., None]

    def noise(self) -> np.ndarray:
        """Give the expected squared length of the points' `fields` if there were no batch effect."""
        squares = np.array([np.einsum("ij,ij->j", own, own) for own in self.members], np.float64)
        pooled = self.counts.sum(axis=0)
        variances = squares * (1 / self.counts - 1 / pooled) ** 2 + (squares.sum(axis=0) - squares) / pooled**2
        return self.groups.spread * ((self.weights**2 * variances) @ self.kernel**2) / (self.weights @ self.kernel) ** 2

    def _shared_mass(self) -> np.ndarray:
        own, others = self.counts, self.counts.sum(axis=0) - self.counts
        surroundings = self.groups.affinities(_SURROUNDINGS_WIDTH) + 1e-3
        others = others * (own @ surroundings) / (others @ surroundings)
        shared = np.minimum(own, others)
        return shared * ((shared + _CHANCE_CELLS) / (np.maximum(own, others) + _CHANCE_CELLS)) ** _IMBALANCE_POWER


def converge(batches: list[np.ndarray], reference: int | None, rng: np.random.Generator) -> list[np.ndarray]:
    """Move all batches towards their pooled cells, over several random groupings. The reference stays."""
    for done in track(range(_ROUNDS), "Mixing batches"):
        overlap = Overlap(batches, rng)
        own, pooled = overlap.means(batches)
        fields = overlap.fields(own, pooled)
        fields *= beyond_noise(squared_lengths(fields), _JS * overlap.noise())[..., None]
        fields = seen_from(reference, fields).astype(np.float32)
        moves = [members @ field for members, field in zip(overlap.members, fields, strict=True)]
        if done >= _MEAN_ONLY_ROUNDS:
            _add_stretches(moves, batches, overlap, pooled.astype(np.float32), reference, rng)
        batches = [points + move for points, move in zip(batches, moves, strict=True)]
    return batches


def carry_along(
    values: list[np.ndarray], batches: list[np.ndarray], reference: int | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Give further measurements the same local mean in all batches, whose corrected points say what is local."""
    for _ in range(_CARRYING_ROUNDS):
        overlap = Overlap(batches, rng)
        fields = seen_from(reference, overlap.fields(*overlap.means(values))).astype(np.float32)
        values = [own + members @ field for own, members, field in zip(values, overlap.members, fields, strict=True)]
    return values


def seen_from(reference: int | None, moves: np.ndarray) -> np.ndarray:
    """Take the reference's move off every batch's, which keeps it in place and the batches together."""
    return moves if reference is None else moves - moves[reference]


def _add_stretches(
    moves: list[np.ndarray],
    batches: list[np.ndarray],
    overlap: Overlap,
    centres: np.ndarray,
    reference: int | None,
    rng: np.random.Generator,
) -> None:
    """Add the optimal transport map between Gaussians with a batch's and the pooled local covariance."""
    n_groups, n_dims = centres.shape
    residuals = [points - members @ centres for points, members in zip(batches, overlap.members, strict=True)]
    labels = [members.argmax(axis=1) for members in overlap.members]
    sizes = np.array([np.bincount(own, minlength=n_groups) for own in labels])
    pooled_sizes = np.maximum(sizes.sum(axis=0), 1)
    regions = rng.permutation(n_groups)[:_COVARIANCE_REGIONS]
    kernel = overlap.kernel[regions]
    # Batches by regions by groups: the weight of one cell.
    weights = kernel * (overlap.weights / overlap.counts)[:, None]
    weights /= np.maximum(weights @ sizes[..., None], np.finfo(float).tiny)
    pooled = np.zeros((n_groups, n_dims**2), np.float32)
    own = np.empty((len(batches), len(regions), n_dims**2), np.float32)
    for batch, (residual, label) in enumerate(zip(residuals, labels, strict=True)):
        scatter = _scatter(residual, label, n_groups).reshape(pooled.shape)
        pooled += scatter
        own[batch] = weights[batch].astype(np.float32) @ scatter
    target = (weights * sizes[:, None] / pooled_sizes).astype(np.float32) @ pooled
    local = (kernel @ pooled / (kernel @ pooled_sizes)[:, None]).reshape(-1, n_dims, n_dims)
    variances, axes = np.linalg.eigh(local.astype(np.float32))
    variances += 1e-3 * overlap.groups.spread / n_dims
    # To first order the map is I + L, where L S + S L is the difference of the covariances; S is diagonal on its axes.
    differences = axes.mT @ (target - own).reshape(len(batches), -1, n_dims, n_dims) @ axes
    size = (differences**2 / (variances[..., None] * variances[:, None])).sum(axis=(2, 3))
    noise = n_dims * (n_dims + 1) * (weights**2 @ (sizes * (1 - sizes / pooled_sizes))[..., None])[..., 0]
    stretches = axes @ (differences / (variances[..., None] + variances[:, None])) @ axes.mT
    stretches *= _CSTEP * beyond_noise(size, _CJS * noise)[..., None, None]
    stretches = seen_from(reference, stretches)
    blend = overlap.groups.affinities(_SMOOTHING_WIDTH / 2)[:, regions]
    blend = (blend / blend.sum(axis=1, keepdims=True)).astype(np.float32)
    for move, residual, label, stretch in zip(moves, residuals, labels, stretches, strict=True):
        _add_products(move, residual, label, (blend @ stretch.reshape(len(regions), -1)).reshape(-1, n_dims, n_dims))


@numba.njit(fastmath=True, cache=True)
def _scatter(rows: np.ndarray, labels: np.ndarray, n_labels: int) -> np.ndarray:
    """Add up the outer products of the rows that have the same label."""
    n_dims = rows.shape[1]
    totals = np.zeros((n_labels, n_dims, n_dims), np.float32)
    for cell in range(len(rows)):
        row, total = rows[cell], totals[labels[cell]]
        for first in range(n_dims):
            for second in range(n_dims):
                total[first, second] += row[first] * row[second]
    return totals


@numba.njit(fastmath=True, cache=True)
def _add_products(totals: np.ndarray, rows: np.ndarray, labels: np.ndarray, matrices: np.ndarray) -> None:
    """Add to `totals` each row times the matrix of its label."""
    n_dims = rows.shape[1]
    for cell in range(len(rows)):
        row, total, matrix = rows[cell], totals[cell], matrices[labels[cell]]
        for first in range(n_dims):
            for second in range(n_dims):
                total[second] += row[first] * matrix[first, second]
