"""Tell a population that one side lacks from one that the anchors happened to miss."""

import numpy as np

from dta._core.graph.neighbors import nearest
from dta._core.linalg import sample_rows, unit_rows
from dta._core.refinement.correlation import SharedSpace
from dta._core.refinement.geometry import Geometry
from dta._core.space.coverage import Coverage

#: From this surprise, cells of the other side count as short of anchors too.
_SHORT = 1.2
#: The distance between unit rows whose cosine is 0.85.
_ALIKE = 0.55
_REFERENCE_CELLS = 5_000
_STEPS = 6
#: The share of a population that must have a twin.
_TWINNED = 0.3


def private_cells(
    sides: list[Geometry], coverages: list[Coverage], space: SharedSpace, rng: np.random.Generator
) -> list[np.ndarray]:
    """Mark each side's private cells.

    A shared population without anchors lacks them on both sides, and its two halves look alike in a `space` that the
    anchors alone have fitted. Such a twin halves the evidence against a population.
    """
    private = []
    for own, other in ((0, 1), (1, 0)):
        surprise = coverages[own].surprise
        rows = np.flatnonzero(surprise > _SHORT)
        if (surprise > coverages[own].chance_surprise).any():
            reference = sample_rows(len(sides[other].features), _REFERENCE_CELLS, rng)
            places = unit_rows(space.coordinates(own, sides[own].features[rows]))
            near = nearest(unit_rows(space.coordinates(other, sides[other].features[reference])), 1, places)
            twins = (near.distances < _ALIKE) & (coverages[other].surprise[reference[near.indices]] > _SHORT)
            twinned = sides[own].walk.smooth(sides[own].walk.lift(rows, twins), _STEPS)[:, 0] > _TWINNED
            surprise = np.where(twinned, surprise / 2, surprise)
        private.append(coverages[own].private(surprise))
    return private
