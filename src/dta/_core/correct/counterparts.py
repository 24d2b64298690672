"""Say, once the batches lie together, which cells have a counterpart and which cell that is."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from dta._core.correct import Correction, renumbered
from dta._core.correct.frame import Frame
from dta._core.correct.parameters import DEFAULTS, Parameters
from dta._core.graph.clusters import Clusters, cluster_count, count_by
from dta._core.graph.search import closest
from dta._core.linalg import crossed
from dta._core.model import LEAST_SUPPORT, Covariates, Status
from dta._core.sizes import LANDMARKS
from dta._core.threads import serial_blas
from dta._core.transport.batches import match_batches


@dataclass(frozen=True)
class Matching:
    """The coupling across batches, the inferred anchors as pairs of rows, and each cell's result."""

    coupling: sp.csr_array
    anchors: np.ndarray
    status: np.ndarray
    support: np.ndarray


@serial_blas()
def match_within(
    correction: Correction,
    order: np.ndarray,
    covariates: Covariates,
    given: np.ndarray,
    rng: np.random.Generator,
    parameters: Parameters = DEFAULTS,
) -> Matching:
    """Match the `given` pairs, then consistent mutual neighbours, then the rest by partial transport."""
    batch = crossed(*covariates.batches)
    n_cells, rows = len(batch), order[correction.family[order] >= 0]
    support, pairs = np.zeros(n_cells, np.float32), [given[:0], given[:0]]
    if len(rows):
        points = (correction.points if correction.mixed is None else correction.mixed)[rows]
        points = Frame.of(points[:LANDMARKS]).enter(points)
        codes = renumbered(batch, rows, 1)[rows]
        support[rows] = _support(points, codes, rng, parameters)
        eligible = (support[rows] >= LEAST_SUPPORT) & ~np.isin(rows, given)
        pairs = [rows[own] for own in match_batches(points, codes, eligible, rng)]
    support[given] = 1
    status = np.where(support >= LEAST_SUPPORT, Status.SURPLUS, Status.NO_COUNTERPART).astype(np.int8)
    status[pairs[0]], status[pairs[1]], status[given] = Status.MATCHED, Status.ANCHOR, Status.ANCHOR
    every = np.concatenate([given, *pairs]).astype(np.int32)
    coupling = sp.csr_array((np.ones(len(every), np.float32), every.T), shape=(n_cells, n_cells))
    return Matching(coupling.maximum(coupling.T), pairs[1], status, support)


def _support(points: np.ndarray, batch: np.ndarray, rng: np.random.Generator, parameters: Parameters) -> np.ndarray:
    """Hold the other batches' cells in a cell's cluster against what the batches' sizes suggest."""
    n_clusters = cluster_count(len(points), parameters.support_clusters, size=25)
    clusters = Clusters.of(points[: 40 * n_clusters], n_clusters, rng)
    labels = closest(clusters.centres, points)[0]
    counts = count_by(batch, labels, (batch.max() + 1, len(clusters.centres))).astype(np.float64)
    sizes = counts.sum(axis=1, keepdims=True)
    expected = counts * np.minimum((len(points) - sizes) / sizes, 1)
    doubt = expit(parameters.depletion.absent(counts.sum(axis=0) - counts, expected + 1e-9))
    # A small cluster can lack the others by chance, so those that run into it have a vote.
    around = clusters.kernel(parameters.pooling)
    return 1 - ((doubt * counts) @ around / (counts @ around))[batch, labels]
