"""Step 3: give the batches the same local mean and covariance wherever they overlap."""

import numpy as np

from dta._core.integration.groups import beyond_noise
from dta._core.integration.overlap import Overlap, seen_from
from dta._core.integration.stretch import stretches
from dta._core.linalg import squared_lengths
from dta._progress import track

_ROUNDS = 8
_MEAN_ONLY_ROUNDS = 2
_CARRYING_ROUNDS = 3
#: A small group sees only part of a difference along the data, so each round goes further than it measures.
_STEP = 1.5


def converge(batches: list[np.ndarray], reference: int | None, rng: np.random.Generator) -> list[np.ndarray]:
    """Move all batches towards their pooled cells, over several random groupings. The reference stays."""
    for done in track(range(_ROUNDS), "Mixing batches"):
        moves = _moves(batches, reference, done >= _MEAN_ONLY_ROUNDS, rng)
        batches = [points + _STEP * move for points, move in zip(batches, moves, strict=True)]
    return batches


def carry_along(
    values: list[np.ndarray], batches: list[np.ndarray], reference: int | None, rng: np.random.Generator
) -> list[np.ndarray]:
    """Give further measurements the same local mean in all batches, whose corrected points say what is local."""
    for _ in range(_CARRYING_ROUNDS):
        overlap = Overlap(batches, rng)
        own, pooled = overlap.means(values)
        fields = seen_from(reference, overlap.fields(pooled - own)).astype(np.float32)
        values = [old + members @ field for old, members, field in zip(values, overlap.members, fields, strict=True)]
    return values


def _moves(
    batches: list[np.ndarray], reference: int | None, stretch: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    overlap = Overlap(batches, rng)
    own, pooled = overlap.means(batches)
    fields = overlap.fields(overlap.groups.limited(pooled - own))
    fields *= beyond_noise(squared_lengths(fields), overlap.noise())[..., None]
    fields = seen_from(reference, fields).astype(np.float32)
    moves = [members @ field for members, field in zip(overlap.members, fields, strict=True)]
    if stretch:
        linear = stretches(batches, overlap, pooled.astype(np.float32), reference, rng)
        moves = [move + more for move, more in zip(moves, linear, strict=True)]
    return moves
