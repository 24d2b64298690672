"""What the links say about each landmark: which views it is tied to, and how well the anchors around it agree."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from dta._core.encoder import Placed
from dta._core.graph.neighbors import mutual_neighbors, nearest
from dta._core.model import LEAST_SUPPORT, Link
from dta._core.space import coverage
from dta._core.space.landmarks import Landmarks
from dta._core.threads import parallel_map

_DOUBTFUL = 0.8
#: The distance between unit rows whose cosine is 0.85.
_ALIKE = 0.55


def support_by_view(sets: Sequence[Landmarks], links: Sequence[Link], places: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Give each view's landmarks by views: the support from direct links, or along the best chain of them."""

    def direct(pair: tuple[int, int], trust: np.ndarray | None = None) -> np.ndarray:
        own, between = sets[pair[0]], [link for link in links if set(link.views) == set(pair)]
        if not between:
            return np.zeros(len(own.rows), np.float32)
        rows = np.unique(np.concatenate([link.end(pair[0]) for link in between]))
        anchors, cells = own.count(rows), own.count()
        if any(link.source == "labels" for link in between):
            # A type that the views label differently has no anchors, but its cells still find each other.
            found = mutual_neighbors(*(places[view] for view in pair))[:, 0]
            anchors[found] = cells[found]
        graph = None if own.view.graph is None else own.geometry.walk.kernel
        support = coverage.support(own.geometry.points, graph, cells, anchors, trust)
        support[np.isin(own.rows, rows)] = 1
        return support

    def with_twins(pair: tuple[int, int]) -> np.ndarray:
        """Halve the evidence against cells like doubtful ones opposite: chance leaves the same gap in both."""
        own, other = (first[key] < _DOUBTFUL for key in (pair, pair[::-1]))
        if not ((first[pair] < LEAST_SUPPORT).any() and first[pair].any() and other.any()):
            return first[pair]
        near = nearest(places[pair[1]], 5, places[pair[0]][own])
        twinned = np.zeros(len(own))
        twinned[own] = ((near.distances < _ALIKE) & other[near.indices]).any(axis=1)
        return direct(pair, 1 - twinned / 2) if twinned.sum() > 0.1 * own.sum() else first[pair]

    pairs = list(permutations(range(len(sets)), 2))
    first = dict(zip(pairs, parallel_map(direct, pairs, "Coverage"), strict=True))
    support = [np.zeros((len(own.rows), len(sets)), np.float32) for own in sets]
    for (view, other), found in zip(pairs, parallel_map(with_twins, pairs, "Coverage"), strict=True):
        support[view][:, other] = found
    for via, view in permutations(range(len(sets)), 2) if len(sets) > 2 else ():
        onward = Placed.among(places[via], places[view]).mean(support[via]) * support[view][:, [via]]
        onward[:, view] = 0
        support[view] = np.maximum(support[view], onward)
    return support


def reliability(view: int, own: Landmarks, links: Sequence[Link], t: int) -> np.ndarray:
    """Average, over the anchors that a cell's walk meets, how far their agreement exceeds chance."""
    ends = [link for link in links if view in link.views]
    rows = np.concatenate([link.end(view) for link in ends])
    agreement = np.concatenate([np.asarray(link.agreement) for link in ends])
    values = np.column_stack([own.count(rows, 2 * agreement - 1), own.count(rows)]) * (len(own.rows) / len(rows))
    total, met = own.geometry.walk.smooth(values.astype(np.float32), t).T
    # Where the walk meets few anchors, nothing vouches for the cell.
    return own.spread(np.clip(total / (met + 0.1), 0, 1))
