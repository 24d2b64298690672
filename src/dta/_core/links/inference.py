"""Infer anchors between two modalities that have no paired cells."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import nearest
from dta._core.integration import correct
from dta._core.linalg import squared_lengths, unit_rows
from dta._core.reduce.chunks import Chunk
from dta._core.reduce.survey import Moments

#: Of each label's cells on the side that has fewer, this share becomes anchors, but no fewer than the second number.
_LABEL_SHARE = 0.1
_FEWEST_PER_LABEL = 10
_MOST_AXES = 30
_SHUFFLES = 200
_SIGNIFICANCE = 0.05
#: With fewer features, shuffling their names too often gives an equally good match.
_FEWEST_TO_TEST = 10
_NEIGHBORS = 10
_CONSISTENT_SHARE = 0.75


def label_anchors(labels: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Pair cells of the same label at random, since a label says nothing finer; -1 is no label."""
    pairs = [np.empty((0, 2), np.int64)]
    for label in np.intersect1d(labels[0][labels[0] >= 0], labels[1]):
        rows = [np.flatnonzero(side == label) for side in labels]
        fewer = min(map(len, rows))
        count = min(fewer, max(_FEWEST_PER_LABEL, round(_LABEL_SHARE * fewer)))
        pairs.append(np.column_stack([rng.choice(own, count, replace=False) for own in rows]))
    return np.concatenate(pairs)


def feature_anchors(points: Sequence[np.ndarray], features: Sequence[Chunk], rng: np.random.Generator) -> np.ndarray:
    """Pair the cells that are mutual neighbours in the shared features and agree with the pairs around them.

    The features are noisy, so only the part that each side's own `points` explain is compared, by CCA.
    """
    bases, loadings = zip(*map(_explained, points, features), strict=True)
    _check_agreement(loadings[0], loadings[1], rng)
    left, strengths, right = np.linalg.svd(loadings[0] @ loadings[1].T, full_matrices=False)
    places = [
        basis @ axes * np.sqrt(strengths * len(basis)) for basis, axes in zip(bases, (left, right.T), strict=True)
    ]
    # Each side was centred on its own mean, which unequal proportions turn into a batch effect.
    sides = np.repeat([0, 1], [len(own) for own in places])
    corrected = unit_rows(correct(np.concatenate(places), sides, rng=rng).points)
    pairs = _mutual_neighbors(corrected[sides == 0], corrected[sides == 1])
    if len(pairs) <= _NEIGHBORS:
        return pairs
    ends = [own[rows] for own, rows in zip(points, pairs.T, strict=True)]
    disagreement = _disagreement(ends[0], ends[1]) + _disagreement(ends[1], ends[0])
    return pairs[disagreement <= np.quantile(disagreement, _CONSISTENT_SHARE)]


def _explained(points: np.ndarray, features: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Give an orthonormal basis of the centred points, and each axis' correlation with each feature."""
    basis, sizes, _ = np.linalg.svd(points - points.mean(axis=0, dtype=np.float64), full_matrices=False)
    basis = basis[:, : min(_MOST_AXES, max(1, np.count_nonzero(sizes > 1e-6 * sizes[0])))]
    moments = Moments.of(features)
    lengths = np.sqrt(np.where(moments.variance > 0, moments.squares, np.inf))
    return basis, (sp.csr_array(features).T @ basis).T / lengths


def _check_agreement(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> None:
    """Refuse features that match no better than they would under each other's names."""
    n_features = first.shape[1]
    observed = np.linalg.norm(first @ second.T)
    chance = [np.linalg.norm(first @ rng.permutation(second, axis=1).T) for _ in range(_SHUFFLES)]
    if not observed or (n_features >= _FEWEST_TO_TEST and observed <= np.quantile(chance, 1 - _SIGNIFICANCE)):
        raise ValueError(
            f"The {n_features:,} shared features vary no more alike in the two modalities than unrelated ones would, "
            "so no anchors can be inferred. Check that equal names mean the same gene, or use labels or paired cells."
        )


def _mutual_neighbors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    forward, backward = nearest(second, 1, first).indices[:, 0], nearest(first, 1, second).indices[:, 0]
    rows = np.flatnonzero(backward[forward] == np.arange(len(first)))
    return np.column_stack([rows, forward[rows]])


def _disagreement(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """Measure how far each pair lands from where its neighbours `here` land, against how far they land apart."""
    around = nearest(here, _NEIGHBORS).indices
    misses = squared_lengths(there - there[around].mean(axis=1))
    return misses / np.maximum(np.median(misses[around], axis=1), np.finfo(np.float32).tiny)
