"""Say, once the batches lie together, which cells have a counterpart and which cell that is."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from dta._core.correct import MOST_DIMENSIONS, Correction, renumbered
from dta._core.graph.clusters import Clusters, count_by
from dta._core.graph.neighbors import nearest
from dta._core.linalg import crossed, standardize
from dta._core.model import LEAST_SUPPORT, Covariates, Status
from dta._core.reduce.svd import leading_axes
from dta._core.space.coverage import Model
from dta._core.threads import serial_blas
from dta._core.transport.batches import match_batches

#: The evidence here is the cells of other batches, whose proportions differ far more than those of anchors do.
_MODEL = Model(strays=0.04, stray_shape=1, shared_shapes=(1.5,), prior=-1)
_CLUSTERS, _CELLS_PER_CLUSTER = 200, 25
#: Width of the kernel between clusters, in units of their spread.
_POOLING = 0.45


@dataclass(frozen=True)
class Matching:
    """The coupling across batches, the inferred anchors as pairs of rows, and each cell's result."""

    coupling: sp.csr_array
    anchors: np.ndarray
    status: np.ndarray
    support: np.ndarray


@serial_blas()
def match_within(
    correction: Correction, order: np.ndarray, covariates: Covariates, given: np.ndarray, rng: np.random.Generator
) -> Matching:
    """Match the `given` pairs, then consistent mutual neighbours, then the rest by partial transport."""
    batch = crossed(*covariates.batches)
    n_cells, rows = len(batch), order[correction.family[order] >= 0]
    support, pairs = np.zeros(n_cells, np.float32), [given[:0], given[:0]]
    if len(rows):
        points = standardize((correction.points if correction.mixed is None else correction.mixed)[rows])
        if points.shape[1] > MOST_DIMENSIONS:
            points = points @ leading_axes(points[:20_000], MOST_DIMENSIONS)
        codes = renumbered(batch, rows, 1)[rows]
        support[rows] = _support(points, codes, rng)
        eligible = (support[rows] >= LEAST_SUPPORT) & ~np.isin(rows, given)
        pairs = [rows[own] for own in match_batches(points, codes, eligible, rng)]
    support[given] = 1
    status = np.where(support >= LEAST_SUPPORT, Status.SURPLUS, Status.NO_COUNTERPART).astype(np.int8)
    status[pairs[0]], status[pairs[1]], status[given] = Status.MATCHED, Status.ANCHOR, Status.ANCHOR
    every = np.concatenate([given, *pairs]).astype(np.int32)
    coupling = sp.csr_array((np.ones(len(every), np.float32), every.T), shape=(n_cells, n_cells))
    return Matching(coupling.maximum(coupling.T), pairs[1], status, support)


def _support(points: np.ndarray, batch: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hold the other batches' cells in a cell's nearest clusters against what the batches' sizes suggest."""
    n_clusters = min(max(len(points) // _CELLS_PER_CLUSTER, min(len(points) // 6, 30)), _CLUSTERS)
    clusters = Clusters.of(points[: 40 * n_clusters], n_clusters, rng)
    near = nearest(clusters.centres, 2, points)
    counts = count_by(batch, near.indices[:, 0], (batch.max() + 1, len(clusters.centres))).astype(np.float64)
    sizes = counts.sum(axis=1, keepdims=True)
    expected = counts * np.minimum((len(points) - sizes) / sizes, 1)
    doubt = expit(_MODEL.absent(counts.sum(axis=0) - counts, expected + 1e-9))
    # A small cluster can lack the others by chance, so those that run into it have a vote.
    around = clusters.kernel(_POOLING)
    doubt = ((doubt * counts) @ around / (counts @ around))[batch[:, None], near.indices]
    weights = np.exp((near.distances[:, :1] ** 2 - near.distances**2) / (0.1 * clusters.spread))
    return 1 - np.sum(doubt * weights, axis=1) / weights.sum(axis=1)
