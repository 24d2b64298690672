"""Where the walks from each cell meet the anchors (equation 2)."""

from dataclasses import dataclass

import numpy as np

from dta._core.graph.diffusion import Walk
from dta._core.linalg import unit_rows
from dta._progress import track

#: The anchor features of one side are formed whole up to this many entries, and compressed beyond.
MAX_FEATURE_ENTRIES = 64_000_000
_ENERGY_WANTED = 0.999
_MIN_RANK = 128
_COLUMN_BLOCK = 64
#: Summing over all t stops here, where the walk has long forgotten its start or cannot add anything new.
_ALL_STEPS = 100


def anchor_features(
    walks: tuple[Walk, Walk], anchors: np.ndarray, t: int | None, rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """Compute each side's `P^t[:, anchors]` with rows of unit length; `t=None` sums the walk over all steps.

    Features too large to hold are given in a shared orthonormal basis instead, and are never formed.
    The second result is the share of their energy that this keeps.
    """
    sides = [_AnchorWalk(walk, rows, t) for walk, rows in zip(walks, anchors.T, strict=True)]
    max_rank = max(_MIN_RANK, MAX_FEATURE_ENTRIES // max(walk.kernel.shape[0] for walk in walks))
    if len(anchors) <= max_rank:
        return [unit_rows(side.apply(np.eye(len(anchors), dtype=np.float32))) for side in sides], 1.0

    rank = _MIN_RANK
    while True:
        basis, lengths = _shared_basis(sides, len(anchors), rank, rng)
        features = [side.apply(basis) for side in sides]
        kept = [np.linalg.norm(part, axis=1) / length for part, length in zip(features, lengths, strict=True)]
        energy = min(1.0, float(np.mean(np.concatenate(kept)[np.isfinite(np.concatenate(lengths))] ** 2)))
        if energy >= _ENERGY_WANTED or rank == max_rank:
            return [unit_rows(features.pop(0)) for _ in sides], energy
        rank = min(4 * rank, max_rank)


@dataclass(frozen=True)
class _AnchorWalk:
    """The matrix `P^t[:, anchors]`, known by its products."""

    walk: Walk
    anchors: np.ndarray
    t: int | None

    def apply(self, weights: np.ndarray) -> np.ndarray:
        product = np.empty((self.walk.kernel.shape[0], weights.shape[1]), np.float32)
        for start in track(range(0, weights.shape[1], _COLUMN_BLOCK), "Diffusion"):
            block = slice(start, start + _COLUMN_BLOCK)
            product[:, block] = self._smooth(self.walk.lift(self.anchors, weights[:, block]))
        return product

    def apply_transposed(self, values: np.ndarray) -> np.ndarray:
        # The walk is reversible: its transpose is D P D^-1.
        return self._smooth(values / self.walk.degrees)[self.anchors] * self.walk.degrees[self.anchors]

    def _smooth(self, values: np.ndarray) -> np.ndarray:
        return self.walk.smooth(values, self.t or _ALL_STEPS, summed=self.t is None)


def _shared_basis(
    sides: list[_AnchorWalk], n_anchors: int, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Find the main directions of both sides' unit rows from a random sketch, which also gives the rows' lengths."""
    probe = rng.standard_normal((n_anchors, rank), np.float32) / np.float32(np.sqrt(rank))
    span, lengths = np.zeros_like(probe), []
    for side in sides:
        sketch = side.apply(probe)
        length = np.linalg.norm(sketch, axis=1)
        length[length < 1e-15] = np.inf
        lengths.append(length)
        sketch /= length[:, None] ** 2
        span += side.apply_transposed(sketch)
    return np.linalg.qr(span)[0], lengths
