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
                rows, moves = pool.known_moves(batch)
                shift = moves.mean(axis=0) if len(rows) else find_shift(batch.points, pool.points, rng)
                if shift is not None:
                    family[index] = shift
                    pool.add(replace(batch, points=batch.points + shift))
            waiting = [index for index in waiting if index not in family]
        families.append(family)
    return families


def merge(
    batches: list[Batch], family: dict[int, np.ndarray], reference: int | None, n_tags: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Give the corrected points of a family's members. Without the reference among them, their centre stays."""
    order = sorted(family, key=lambda index: index != reference)
    shifted = [
        replace(batches[index], points=batches[index].points + (family[index] - family[order[0]])) for index in order
    ]
    pool = Pool(shifted[0], n_tags, rng)
    bent = [shifted[0].points]
    for batch in track(shifted[1:], "Joining populations"):
        bent.append(bend(batch, pool, rng))
        pool.add(replace(batch, points=bent[-1]))
    merged = converge(bent, 0 if reference in family else None, rng)
    if reference not in family:
        drift = (np.concatenate(merged) - np.concatenate([batches[index].points for index in order])).mean(axis=0)
        merged = [points - drift for points in merged]
    return dict(zip(order, merged, strict=True))
