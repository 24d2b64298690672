"""Infer anchors between two views from features that are linked: markers, antibodies and genes, or peaks and genes."""

from collections.abc import Sequence

import numpy as np

from dta._core.encoder import Placed
from dta._core.graph.neighbors import mutual_neighbors, nearest
from dta._core.linalg import unit_rows
from dta._core.links import screening
from dta._core.model import Settings, View
from dta._core.reduce.chunks import Chunk
from dta._core.reduce.survey import Moments
from dta._core.sizes import SMALL_SAMPLE
from dta._core.space.geometry import describe
from dta._core.space.parameters import Parameters
from dta._core.threads import parallel_map, serial_blas
from dta._warn import warn

#: With fewer features, shuffling their names too often gives an equally good match.
_FEWEST_TO_TEST = 10
#: Mutual neighbours are taken out this many times, or until half of the cells are paired.
_MOST_ROUNDS = 10


@serial_blas()
def feature_pairs(
    views: Sequence[View], values: Sequence[Chunk], settings: Settings, parameters: Parameters, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair cells by the `values` of their linked features; also give each pair's agreement on held-out links.

    Single features are noisy, so each is first smoothed: regressed on its own view's geometry.
    """
    jobs, between = zip(views, rng.spawn(2), strict=True), " and ".join(view.name for view in views)
    features = parallel_map(lambda job: describe(job[0], settings, parameters, job[1]).features, jobs)
    bases, (first, second) = zip(*map(_smoothed, features, values), strict=True)
    n_links = first.shape[1]
    if not (first.any() and second.any()) or (
        n_links >= _FEWEST_TO_TEST and screening.dependence(first.T, second.T, rng) < 2
    ):
        raise ValueError(
            f"The {n_links:,} linked features of {between} vary no more alike than unrelated ones would, so no anchors "
            "can be inferred. Check that equal names mean the same gene, or use labels or paired cells."
        )
    profiles = _profiles(bases, first, second)
    # Populations are not symmetric about their mean, so they fit each other under only one of the two signs.
    if _misfit(profiles[0], -profiles[1]) < 0.9 * _misfit(*profiles):
        warn(
            f"The linked features of {between} vary in opposite directions, as methylation and expression do, "
            "and were matched that way."
        )
        second, profiles = -second, [profiles[0], -profiles[1]]
    pairs = _pairs(*profiles)

    # Pairs from half of the links are scored on the other half, and each final pair takes the score of those near it.
    halves = [_profiles(bases, first[:, half], second[:, half]) for half in np.array_split(rng.permutation(n_links), 2)]
    scores = []
    for used, hidden in (halves, halves[::-1]) if n_links > 1 else ():
        found = _pairs(*used)
        ends = [own[rows] for own, rows in zip(hidden, found.T, strict=True)]
        shares = screening.agreement(ends, [own[:SMALL_SAMPLE] for own in hidden])
        scores.append(Placed.among(features[0][found[:, 0]], features[0][pairs[:, 0]]).mean(shares))
    return pairs, np.mean(scores or [np.full(len(pairs), 0.5)], axis=0)


def _smoothed(features: np.ndarray, values: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Give a basis of the cells' geometry, and each axis' correlation with each linked feature, shrunk for noise."""
    basis, sizes, _ = np.linalg.svd(features.astype(np.float64), full_matrices=False)
    moments = Moments.of(values)
    lengths = np.sqrt(np.where(moments.variance > 0, moments.squares, np.inf))
    # The ridge is the variance of one cell, so it counts for less the more cells there are.
    return basis, (sizes**2 / (sizes**2 + 1))[:, None] * (values.T @ basis).T / lengths


def _profiles(bases: Sequence[np.ndarray], first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Give rows whose products are the cosines between the two views' smoothed features."""
    left, strengths, right = np.linalg.svd(first @ second.T, full_matrices=False)
    return [
        unit_rows((basis @ axes * np.sqrt(strengths)).astype(np.float32))
        for basis, axes in zip(bases, (left, right.T), strict=True)
    ]


def _misfit(first: np.ndarray, second: np.ndarray) -> float:
    return float(nearest(first, 1, second).distances.mean() + nearest(second, 1, first).distances.mean())


def _pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Match greedily and in part, so that a population that the other view lacks is left over."""
    free = [np.arange(len(first)), np.arange(len(second))]
    pairs: list[np.ndarray] = []
    for _ in range(_MOST_ROUNDS):
        found = mutual_neighbors(first[free[0]], second[free[1]])
        pairs.append(np.column_stack([own[rows] for own, rows in zip(free, found.T, strict=True)]))
        free = [np.delete(own, rows) for own, rows in zip(free, found.T, strict=True)]
        if 2 * sum(map(len, pairs)) >= min(len(first), len(second)):
            break
    return np.concatenate(pairs)
