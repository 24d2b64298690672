"""Infer anchors between two views from features that are linked: markers, antibodies and genes, or peaks and genes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dta._core.encoder import Placed
from dta._core.graph.neighbors import mutual_neighbors
from dta._core.linalg import unit_rows
from dta._core.links import screening
from dta._core.model import Link, Settings, View
from dta._core.reduce.chunks import Chunk
from dta._core.reduce.survey import Moments
from dta._core.space.cca import CCA, soft_coupling
from dta._core.space.geometry import describe
from dta._core.space.parameters import Parameters
from dta._core.threads import parallel_map, serial_blas

#: Anchors are looked for among this many cells of each view.
MOST_CELLS = 4_000
#: With fewer features, shuffling their names too often gives an equally good match, and none can be held out.
_FEWEST_TO_TEST = 10
#: All inferred pairs together are worth this many true ones.
WORTH = 150
_RIDGE = 0.01
_DRAWS = 3


@serial_blas()
def feature_pairs(
    views: Sequence[View], values: Sequence[Chunk], settings: Settings, parameters: Parameters, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair cells by the `values` of their linked features; also give each pair's agreement on held-out links.

    Single features are noisy, so each is first smoothed: regressed on its own view's geometry.
    """
    features = [
        own.features
        for own in parallel_map(
            lambda job: describe(job[0], settings, parameters, job[1]), zip(views, rng.spawn(2), strict=True)
        )
    ]
    bases, loadings = zip(*map(_smoothed, features, values), strict=True)
    n_links = loadings[0].shape[1]
    _check_agreement(loadings[0], loadings[1], " and ".join(view.name for view in views), rng)
    pairs = _infer(features, _profiles(bases, loadings), parameters)
    if n_links < _FEWEST_TO_TEST:
        return pairs, np.full(len(pairs), 0.75)

    # Pairs from half of the links are scored on the other half, and each final pair takes the score of those near it.
    halves = np.array_split(rng.permutation(n_links), 2)
    profiles = [_profiles(bases, [own[:, half] for own in loadings]) for half in halves]
    scores = []
    for used, hidden in (profiles, profiles[::-1]):
        found = _infer(features, used, parameters)
        shares = screening.agreement(
            [own[rows] for own, rows in zip(hidden, found.T, strict=True)],
            [own[: screening.STRANGERS] for own in hidden],
        )
        scores.append(Placed.among(features[0][found[:, 0]], features[0][pairs[:, 0]]).mean(shares))
    return pairs, np.mean(scores, axis=0)


def _smoothed(features: np.ndarray, values: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Give a basis of the cells' geometry, and each axis' correlation with each linked feature, shrunk for noise."""
    basis, sizes, _ = np.linalg.svd(features.astype(np.float64), full_matrices=False)
    moments = Moments.of(values)
    lengths = np.sqrt(np.where(moments.variance > 0, moments.squares, np.inf))
    shrinkage = sizes**2 / (sizes**2 + _RIDGE * len(features))
    return basis, shrinkage[:, None] * (values.T @ basis).T / lengths


def _profiles(bases: Sequence[np.ndarray], loadings: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Give rows whose products are the cosines between the two views' smoothed features."""
    left, strengths, right = np.linalg.svd(loadings[0] @ loadings[1].T, full_matrices=False)
    return [
        unit_rows((basis @ axes * np.sqrt(strengths)).astype(np.float32))
        for basis, axes in zip(bases, (left, right.T), strict=True)
    ]


def _infer(features: Sequence[np.ndarray], profiles: Sequence[np.ndarray], parameters: Parameters) -> np.ndarray:
    """Match on the profiles, let transport and CCA refine that on all features, and keep the mutual neighbours."""
    samples = [own[: parameters.sample_cells] for own in features]
    plan = soft_coupling(
        profiles[0][: len(samples[0])] @ profiles[1][: len(samples[1])].T, replace(parameters, epsilon=EPS)
    )
    rows = np.column_stack([np.arange(len(plan)), plan.argmax(axis=1)])
    weights = plan.sum(axis=1)
    link = Link((0, 1), rows, "features", WORTH / weights.sum())
    axes = CCA(features, samples, [link], [weights], parameters).refined()
    places = [np.hstack([axes.directions(view, features[view], parameters), MIX * profiles[view]]) for view in (0, 1)]
    return mutual_neighbors(*places)


EPS, MIX = 0.05, 1.0


def _check_agreement(first: np.ndarray, second: np.ndarray, between: str, rng: np.random.Generator) -> None:
    """Refuse features that match no better than they would under each other's names, or that match in reverse."""
    n_links = first.shape[1]
    if not (first.any() and second.any()) or (
        n_links >= _FEWEST_TO_TEST and screening.dependence(first.T, second.T, rng) < 2
    ):
        raise ValueError(
            f"The {n_links:,} linked features of {between} vary no more alike than unrelated ones would, so no anchors "
            "can be inferred. Check that equal names mean the same gene, or use labels or paired cells."
        )
