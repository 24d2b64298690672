"""The default comparison: a shared space learned from the anchors, diffusion coordinates and soft transport."""

import numpy as np

from dta._core.comparison import Comparison
from dta._core.integration.consensus import converge
from dta._core.linalg import sample_rows, standardize, unit_rows
from dta._core.links.screening import Screening, check_dependence, screen
from dta._core.model import Domain, Settings
from dta._core.refinement.correlation import AXES, AXIS_POWER, Learner, Sample, SharedSpace
from dta._core.refinement.counterparts import private_cells
from dta._core.refinement.geometry import Geometry, describe
from dta._core.space.coverage import Coverage, connected
from dta._core.transport.cost import PointCost
from dta._progress import track

_SAMPLE_CELLS = 1_500
#: Rows are divided by this power of their length, which mostly reflects how much signal a cell has.
_LENGTH_POWER = 0.6
_PRIVATE_AXES = 3


def compare(
    domains: list[Domain],
    anchors: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    *,
    refuse_chance: bool = True,
) -> Comparison:
    """Compare cells by their distance in the shared space."""
    sides = [describe(domains[side], anchors[:, side], settings, rng) for side in track(range(2), "Graphs")]
    pairs = [side.features[rows] for side, rows in zip(sides, anchors.T, strict=True)]
    if refuse_chance:
        check_dependence(pairs, rng)
    samples = [_sample(side, np.ones(len(side.features), np.float32), rng) for side in sides]
    screening = screen(pairs, samples, rng)
    trusted, trust = anchors[~screening.suspect], screening.trust.astype(np.float32)

    coverages = [Coverage(side.walk, rows, rng) for side, rows in zip(sides, trusted.T, strict=True)]
    private = private_cells(sides, coverages, Learner(pairs, trust, samples).from_anchors(), rng)
    samples = [_sample(sides[index], coverages[index].weights() * ~private[index], rng) for index in (0, 1)]
    space = Learner(pairs, trust, samples).refined()

    embedding = [_place(space, index, sides[index].features, samples[index], settings) for index in (0, 1)]
    # One linear map a side leaves the sides in separate patches within a population, as two batches would be.
    mixed = converge([own[~lifted] for own, lifted in zip(embedding, private, strict=True)], None, rng)
    for own, lifted, moved in zip(embedding, private, mixed, strict=True):
        own[~lifted] = moved
    if any(map(np.any, private)):
        embedding = [
            np.hstack([embedding[index], _private_axes(sides[index].features, private[index], (-1) ** index)])
            for index in (0, 1)
        ]
    return Comparison(
        cost=PointCost(*embedding),
        transportable=[connected(side.walk.kernel, rows) for side, rows in zip(sides, trusted.T, strict=True)],
        private=private,
        support=[_support(side, rows, screening, settings.t) for side, rows in zip(sides, anchors.T, strict=True)],
        agreement=screening.agreement,
        suspect=screening.suspect,
        embed=lambda _: embedding,
    )


def _sample(side: Geometry, weights: np.ndarray, rng: np.random.Generator) -> Sample:
    rows = np.flatnonzero(weights)
    rows = rows[sample_rows(len(rows), _SAMPLE_CELLS, rng)]
    return Sample(side.features[rows], weights[rows] / weights[rows].sum())


def _place(space: SharedSpace, side: int, features: np.ndarray, sample: Sample, settings: Settings) -> np.ndarray:
    # A larger `mu` keeps more of the axes on which the sides agree less: more of each side's own geometry.
    shape = settings.n_components or AXES, 2 * (1 - settings.mu) * AXIS_POWER
    size = np.sqrt(sample.weights @ np.sum(space.coordinates(side, sample.features, *shape) ** 2, axis=1))
    return unit_rows(space.coordinates(side, features, *shape) / (size or 1), _LENGTH_POWER)


def _private_axes(features: np.ndarray, private: np.ndarray, direction: int) -> np.ndarray:
    """Lift private cells off the shared space, which knows nothing of them, and spread them by their own structure."""
    axes = np.zeros((len(features), 1 + _PRIVATE_AXES), np.float32)
    if private.any():
        own = features[private] - features[private].mean(axis=0)
        leading = np.linalg.eigh(own.T @ own)[1][:, ::-1][:, :_PRIVATE_AXES]
        axes[private, 0] = direction
        axes[private, 1 : 1 + leading.shape[1]] = standardize(own @ leading) / 2
    return axes


def _support(side: Geometry, anchors: np.ndarray, screening: Screening, t: int) -> np.ndarray:
    """Average, over the anchors that a cell's walk meets, how far their agreement exceeds chance."""
    kept = ~screening.suspect
    values = np.column_stack([2 * screening.agreement[kept] - 1, np.ones(kept.sum())])
    total, met = side.walk.smooth(side.walk.lift(anchors[kept], values), t).T * (len(side.features) / kept.sum())
    # Where the walk meets few anchors, nothing vouches for the cell.
    return np.clip(total / (met + 0.1), 0, 1)
