"""Add the batches to a growing pool one by one, in an order that their cells decide."""

from dataclasses import replace

import numpy as np

from dta._core.integration.bend import bend
from dta._core.integration.consensus import converge
from dta._core.integration.pool import Batch, Pool
from dta._core.integration.shift import find_shift
from dta._progress import track


def find_families(batches: list[Batch], n_tags: int, rng: np.random.Generator) -> list[dict[int, np.ndarray]]:
    """Split the batches into families that share populations; give each member's shift onto its family's first."""
    # Broad batches go first, since they are the likeliest to hold a narrow one's populations.
    breadth = [batch.points.var(axis=0).sum() * np.sqrt(len(batch.points)) for batch in batches]
    waiting = [int(index) for index in np.argsort(breadth)[::-1]]
    families = []
    while waiting:
        family = {waiting[0]: np.zeros_like(batches[0].points[0])}
        pool = Pool(batches[waiting.pop(0)], n_tags, rng)
        size = 0
        while size < len(family):  # a batch that was refused may fit the pool once it has grown
            size = len(family)
            for index in track(waiting, "Placing batches"):
                batch = batches[index]
                shift = _shift_onto(pool, batch, rng)
                if shift is not None:
                    family[index] = shift
                    pool.add(replace(batch, points=batch.points + shift))
            waiting = [index for index in waiting if index not in family]
        families.append(family)
    return families


def _shift_onto(pool: Pool, batch: Batch, rng: np.random.Generator) -> np.ndarray | None:
    rows, moves = pool.known_moves(batch)
    if len(rows):
        return np.median(moves, axis=0)
    all_known_to_differ = (batch.tags >= 0).all() and (pool.tags >= 0).all()
    return None if all_known_to_differ else find_shift(batch.points, pool.points, rng)


def merge(
    batches: list[Batch], family: dict[int, np.ndarray], reference: int | None, n_tags: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Give the displacements of a family's members, which average zero over the reference or else over all."""
    order = sorted(family, key=lambda index: index != reference)
    # Working around the family's own centre spares single precision.
    origin = batches[order[0]].points.mean(axis=0) + family[order[0]]
    shifted = [replace(batches[index], points=batches[index].points + (family[index] - origin)) for index in order]
    pool = Pool(shifted[0], n_tags, rng)
    bent = [shifted[0].points]
    for index, batch in track(list(zip(order, shifted, strict=True))[1:], "Joining populations"):
        bent.append(bend(batch, pool, family[index] - family[order[0]], rng))
        pool.add(replace(batch, points=bent[-1]))
    merged = converge(bent, 0 if reference in family else None, rng)
    moves = [points - batches[index].points for index, points in zip(order, merged, strict=True)]
    drift = (moves[0] if reference in family else np.concatenate(moves)).mean(axis=0, dtype=np.float64)
    return {index: move - drift.astype(np.float32) for index, move in zip(order, moves, strict=True)}
