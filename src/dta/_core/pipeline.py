"""One alignment from start to end: compare the sides, choose the mass, transport, and place every cell."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dta._core import refinement
from dta._core.checks import FEWEST_ANCHORS
from dta._core.comparison import Comparison
from dta._core.linalg import reindex
from dta._core.model import Alignment, Domain, Placement, Settings, Status
from dta._core.paper import published
from dta._core.threads import serial_blas
from dta._core.transport.cost import Cost
from dta._core.transport.matching import match
from dta._core.transport.projection import project

_CHANCE_PARTNERS = 32


@serial_blas()
def align(
    first: Domain,
    second: Domain,
    anchors: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    *,
    refuse_chance: bool = True,
) -> Alignment:
    """Align two sides, given pairs of rows that are known to match.

    Without `refuse_chance`, anchors that agree no better than chance are used all the same.
    """
    sizes = len(first.points), len(second.points)
    measured = [first.measured, second.measured]
    usable = np.isin(anchors[:, 0], measured[0]) & np.isin(anchors[:, 1], measured[1])
    if usable.sum() < FEWEST_ANCHORS:
        raise ValueError("Fewer than two anchors have measurements on both sides. Choose anchors that are not empty.")
    domains = [side if side.empty is None else side.subset(side.measured) for side in (first, second)]
    pairs = np.column_stack([np.searchsorted(rows, own) for rows, own in zip(measured, anchors[usable].T, strict=True)])

    if settings.refine:
        comparison = refinement.compare(domains, pairs, settings, rng, refuse_chance=refuse_chance)
    else:
        comparison = published.compare(domains, pairs, settings, rng)
    trusted = pairs[~comparison.suspect]
    plan, mass, curve = match(comparison, domains, trusted, settings, rng)
    embedding = comparison.embed(plan.coupling)
    sides = [
        _widen(_place(side, comparison, plan.coupling, domains, trusted, embedding[side], rng), side, measured, sizes)
        for side in (0, 1)
    ]
    return Alignment(
        (sides[0], sides[1]),
        replace(plan, coupling=reindex(plan.coupling, measured, sizes)),
        mass,
        curve,
        _scatter(comparison.agreement, usable, len(anchors), 0),
        _scatter(comparison.suspect, usable, len(anchors), True),
    )


def _place(
    side: int,
    comparison: Comparison,
    coupling: sp.csr_array,
    domains: list[Domain],
    anchors: np.ndarray,
    embedding: np.ndarray,
    rng: np.random.Generator,
) -> Placement:
    """Read one side's results off the coupling."""
    coupling = coupling.T.tocsr() if side else coupling
    moved, weights = coupling.sum(axis=1), domains[side].weights
    # A soft plan leaves a trace on every cell, so a match takes at least half of the cell's mass.
    matched = (moved > 0) & (moved >= 0.5 * (1 if weights is None else weights))
    status = np.where(comparison.private[side], Status.NO_COUNTERPART, Status.SURPLUS).astype(np.int8)
    status[matched] = Status.MATCHED
    status[anchors[:, side]] = Status.ANCHOR

    rows = np.flatnonzero(status <= Status.MATCHED)
    partners = _heaviest(coupling[rows])
    cost = _pair_costs(comparison.cost, side, rows, partners)
    strangers = rng.integers(coupling.shape[1], size=_CHANCE_PARTNERS)
    chance = comparison.cost.block(strangers, rows).T if side else comparison.cost.block(rows, strangers)
    closeness = np.clip(1 - cost / np.maximum(chance.mean(axis=1), 1e-12), 0, 1)
    confidence = comparison.support[side] * _scatter(closeness, rows, len(status), 0)
    confidence[status == Status.ANCHOR] = 1
    return Placement(
        embedding.astype(np.float32, copy=False),
        project(coupling, status, domains[side].points, domains[1 - side].points),
        status,
        _scatter(partners, rows, len(status), -1),
        _scatter(cost, rows, len(status), np.nan),
        confidence,
    )


def _heaviest(coupling: sp.csr_array) -> np.ndarray:
    """Find each row's largest entry; no row is empty."""
    rows = np.repeat(np.arange(coupling.shape[0]), np.diff(coupling.indptr))
    return coupling.indices[np.lexsort((-coupling.data, rows))[coupling.indptr[:-1]]]


def _pair_costs(cost: Cost, side: int, rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
    return cost.pairs(partners, rows) if side else cost.pairs(rows, partners)


def _widen(placed: Placement, side: int, measured: list[np.ndarray], sizes: tuple[int, int]) -> Placement:
    """Put the empty cells back, as cells with no counterpart."""
    rows, size = measured[side], sizes[side]
    return Placement(
        _scatter(placed.embedding, rows, size, 0),
        _scatter(placed.projection, rows, size, np.nan),
        _scatter(placed.status, rows, size, Status.NO_COUNTERPART),
        _scatter(np.where(placed.partner < 0, -1, measured[1 - side][placed.partner]), rows, size, -1),
        _scatter(placed.cost, rows, size, np.nan),
        _scatter(placed.confidence, rows, size, 0),
    )


def _scatter(values: np.ndarray, rows: np.ndarray, size: int, missing: float) -> np.ndarray:
    if len(values) == size:
        return values
    full = np.full((size, *values.shape[1:]), missing, values.dtype)
    full[rows] = values
    return full
