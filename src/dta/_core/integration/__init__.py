"""Batch correction: shift each batch, join what that leaves apart, then match local means and covariances."""

from dataclasses import dataclass

import numpy as np

from dta._core.integration.consensus import carry_along
from dta._core.integration.placement import find_families, merge
from dta._core.integration.pool import Batch
from dta._core.reduce.chunks import Chunk, Chunks
from dta._core.reduce.svd import principal_axes
from dta._core.threads import serial_blas

#: The mean of fewer cells says more about their types than about their batch.
FEWEST_CELLS = 10
#: Further dimensions follow the leading ones without a say in which cells are alike.
_MOST_DIMENSIONS = 50


@dataclass(frozen=True)
class Correction:
    """Corrected points, and the batches that were corrected together."""

    points: np.ndarray
    #: The leading dimensions of `points`, in which cells were compared.
    leading: np.ndarray
    #: For each set of two or more batches that share populations: each batch's rows, by its code.
    families: list[dict[int, np.ndarray]]
    reference: int | None

    def carry(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Remove the batch effect from further measurements of the same cells."""
        corrected = values.copy()
        for family in self.families:
            fixed = list(family).index(self.reference) if self.reference in family else None
            centre = self.leading[next(iter(family.values()))].mean(axis=0)
            own, places = zip(*((values[rows], self.leading[rows] - centre) for rows in family.values()), strict=True)
            for rows, moved in zip(family.values(), carry_along(list(own), list(places), fixed, rng), strict=True):
                corrected[rows] = moved
        return corrected


def correct(points: np.ndarray, batch_codes: np.ndarray, *, rng: np.random.Generator) -> Correction:
    """Remove the batch effect from `points`, keeping their shape and units."""
    return integrate(points, batch_codes, fingerprints(points), rng=rng)


@serial_blas()
def integrate(
    points: np.ndarray,
    batch_codes: np.ndarray,
    identities: np.ndarray,
    *,
    reference: int | None = None,
    tags: np.ndarray | None = None,
    rng: np.random.Generator,
) -> Correction:
    """Correct the batches that are large enough and share a population with another; code -1 leaves a cell out.

    Cells are taken in the order of their `identities`, so the order of the rows decides nothing. Cells with the same
    tag, other than -1, are known to belong together.
    """
    rows = _shuffled_batches(batch_codes, identities, rng)
    if len(rows) < 2:
        return Correction(points.copy(), points, [], reference)
    codes = list(rows)
    tags = np.full(len(points), -1) if tags is None else tags
    used = points[np.concatenate(list(rows.values()))]
    centre, unit = used.mean(axis=0, dtype=np.float64), float(used.std(axis=0, dtype=np.float64).max()) or 1.0
    scaled = ((points - centre) / unit).astype(np.float32)
    axes = _leading_axes(((used - centre) / unit).astype(np.float32), rng)
    leading = scaled if axes is None else scaled @ axes

    batches = [Batch(leading[own], tags[own]) for own in rows.values()]
    fixed = codes.index(reference) if reference in codes else None
    moves, families = np.zeros_like(leading), []
    for family in find_families(batches, tags.max() + 1, rng):
        if len(family) > 1:
            for index, move in merge(batches, family, fixed, tags.max() + 1, rng).items():
                moves[rows[codes[index]]] = 0 if index == fixed else move
            families.append({codes[index]: rows[codes[index]] for index in family})
    correction = Correction(points.astype(np.result_type(points, np.float32)), leading + moves, families, reference)
    if axes is not None:
        rest = scaled - leading @ axes.T
        moves = moves @ axes.T + (correction.carry(rest, rng) - rest)
    correction.points[:] += moves * unit
    return correction


def fingerprints(chunk: Chunk) -> np.ndarray:
    """Give each row a number that depends on its values alone."""
    weights = np.sin(np.arange(1.0, chunk.shape[1] + 1) ** 2)
    # A BLAS product would round a row differently according to its position.
    return (chunk * weights).sum(axis=1) if isinstance(chunk, np.ndarray) else chunk @ weights


def _shuffled_batches(codes: np.ndarray, identities: np.ndarray, rng: np.random.Generator) -> dict[int, np.ndarray]:
    order = np.lexsort((identities, codes))
    present, starts = np.unique(codes[order], return_index=True)
    batches = sorted(zip(present.tolist(), np.split(order, starts[1:]), strict=True), key=lambda b: identities[b[1][0]])
    return {code: rng.permutation(rows) for code, rows in batches if code >= 0 and len(rows) >= FEWEST_CELLS}


def _leading_axes(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    n_dims = centred.shape[1]
    if n_dims <= _MOST_DIMENSIONS:
        return None
    return principal_axes(Chunks.of(centred), np.zeros(n_dims), np.ones(n_dims), _MOST_DIMENSIONS, rng)
