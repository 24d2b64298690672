"""Group the cells that the evidence does not cover, and tell a kind that is absent from one that was not paired."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from dta._core.graph.clusters import sums_by
from dta._core.graph.neighbors import nearest
from dta._core.linalg import unit_rows
from dta._core.model import LEAST_SUPPORT
from dta._core.sizes import FEWEST_CELLS, SAMPLE
from dta._core.space.parameters import DEFAULTS, Parameters


class Populations(NamedTuple):
    """The groups of one view's cells that the evidence does not cover."""

    #: For each cell its group, the largest being 0, or -1.
    numbers: np.ndarray
    #: For each group, whether the other views lack it. Otherwise the evidence is too thin to know.
    absent: np.ndarray


def find_populations(
    points: Sequence[np.ndarray],
    support: Sequence[np.ndarray],
    places: Sequence[np.ndarray],
    parameters: Parameters = DEFAULTS,
) -> list[Populations]:
    """Find each view's populations in doubt, given its cells' own `points` and their `places` in a shared space.

    A shared population that the anchors missed lacks them in both views, and its two halves land in the same place.
    """
    # The axes that lift private cells clear of the others are zero for the rest, and would keep the halves apart.
    shared = np.median(np.abs(np.concatenate([own[:: len(own) // SAMPLE + 1] for own in places])), axis=0) > 1e-3
    places = [own[:, shared] if shared.any() else own for own in places]
    numbers = [_mostly_doubted(*own, parameters.doubtful) for own in zip(points, support, strict=True)]
    centres = [unit_rows(sums_by(own + 1, place))[1:] for own, place in zip(numbers, places, strict=True)]
    found = []
    for view, own in enumerate(numbers):
        uncovered = (np.bincount(own + 1, support[view] < LEAST_SUPPORT) > np.bincount(own + 1) / 2)[1:]
        others = np.concatenate([centres[0][:0], *centres[:view], *centres[view + 1 :]])
        found.append(
            Populations(own, uncovered & ((centres[view] @ others.T).max(axis=1, initial=-1) < parameters.alike))
        )
    return found


def _mostly_doubted(points: np.ndarray, support: np.ndarray, doubtful: float) -> np.ndarray:
    """Group the cells in doubt, and drop the groups that only just fall short of support."""
    numbers = doubtful_groups(points, support < doubtful)
    kept = (np.bincount(numbers + 1, support) < (doubtful + LEAST_SUPPORT) / 2 * np.bincount(numbers + 1))[1:]
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[numbers]


def doubtful_groups(points: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """Give the connected groups of cells in doubt a code each, the largest 0; other cells get -1."""
    rows, numbers = np.flatnonzero(doubtful), np.full(len(points), -1)
    if len(rows) >= FEWEST_CELLS:
        near = nearest(points, FEWEST_CELLS, points[rows])
        edges = near.matrix(np.ones_like(near.distances), len(points))[:, rows]
        labels = connected_components(edges, directed=False)[1]
        sizes = np.bincount(labels)
        numbers[rows] = np.where(sizes >= FEWEST_CELLS, np.argsort(np.argsort(-sizes, stable=True)), -1)[labels]
    return numbers
