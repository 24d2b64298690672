"""Read one view's results off a coupling: status, partner, confidence and barycentric projection."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import nearest
from dta._core.linalg import multiply, row_normalize, scatter
from dta._core.model import LEAST_SUPPORT, Partners, Status, View
from dta._core.sizes import LANDMARKS, NEIGHBORS
from dta._core.transport.cost import Cost

_CHANCE_PARTNERS = 32


def read_partners(
    coupling: sp.csr_array,
    cost: Cost,
    views: Sequence[View],
    anchors: np.ndarray,
    support: np.ndarray,
    reliability: np.ndarray,
    rng: np.random.Generator,
) -> Partners:
    """Describe the rows of the coupling, which are the cells of the first of two `views`."""
    own, other = views
    moved = coupling.sum(axis=1)
    status = np.where(support < LEAST_SUPPORT, Status.NO_COUNTERPART, Status.SURPLUS).astype(np.int8)
    # A soft plan leaves a trace on every cell, so a match takes at least half of the cell's mass.
    status[(moved > 0) & (moved >= 0.5 * (1 if own.weights is None else own.weights))] = Status.MATCHED
    status[anchors] = Status.ANCHOR

    rows, surplus = np.flatnonzero(status <= Status.MATCHED), status == Status.SURPLUS
    partners = _heaviest(coupling[rows])
    costs = cost.pairs(rows, partners)
    chance = cost.block(rows, rng.integers(coupling.shape[1], size=_CHANCE_PARTNERS)).mean(axis=1)
    closeness = scatter(np.clip(1 - costs / np.maximum(chance, 1e-12), 0, 1), rows, len(status), 0)
    projection = multiply(row_normalize(coupling), other.points)
    if surplus.any() and len(rows):
        # A cell whose kind ran out on the other side is as well placed as its matched neighbours.
        lenders = rows[:: -(-len(rows) // LANDMARKS)]
        near = nearest(own.points[lenders], NEIGHBORS, own.points[surplus])
        mean = row_normalize(near.matrix(np.ones_like(near.distances), len(lenders)))
        projection[surplus], closeness[surplus] = multiply(mean, projection[lenders]), mean @ closeness[lenders]
    projection[status > (Status.SURPLUS if len(rows) else Status.MATCHED)] = np.nan
    confidence = np.where(status == Status.ANCHOR, 1, np.minimum(support * reliability * closeness, 1))
    return Partners(
        projection,
        status,
        scatter(partners, rows, len(status), -1),
        scatter(costs, rows, len(status), np.nan),
        confidence.astype(np.float32),
    )


def _heaviest(coupling: sp.csr_array) -> np.ndarray:
    """Find each row's largest entry; no row is empty."""
    if coupling.nnz == coupling.shape[0]:
        return coupling.indices
    rows = np.repeat(np.arange(coupling.shape[0]), np.diff(coupling.indptr))
    return coupling.indices[np.lexsort((-coupling.data, rows))[coupling.indptr[:-1]]]
