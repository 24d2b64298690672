"""What the links say about each landmark: which views it is tied to, and how well the anchors around it agree."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from dta._core.encoder import Placed
from dta._core.graph.neighbors import mutual_neighbors, nearest
from dta._core.model import LEAST_SUPPORT, Link
from dta._core.space import coverage
from dta._core.space.landmarks import Landmarks
from dta._core.space.parameters import Parameters
from dta._core.space.populations import doubtful_groups
from dta._core.threads import parallel_map


def support_by_view(
    sets: Sequence[Landmarks], links: Sequence[Link], places: Sequence[np.ndarray], parameters: Parameters
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Give each view's landmarks by views: the support from direct links, or along the best chain of them.

    Also mark, in each view, the supported landmarks whose population another view has next to none of.
    """
    lopsided = [np.zeros(len(own.rows), bool) for own in sets]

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
        return coverage.support(own.geometry.points, graph, cells, anchors, trust, parameters)

    def reconsidered(pair: tuple[int, int]) -> np.ndarray:
        """Discount the evidence against cells whose lack of anchors the other view explains."""
        if not ((first[pair] < LEAST_SUPPORT).any() and first[pair].any()):
            return first[pair]
        given = [link for link in links if set(link.views) == set(pair) and link.source == "given"]
        trust = 1 - _twinned([first[pair], first[pair[::-1]]], [places[view] for view in pair], parameters) / 2
        for link in given:
            ends = [sets[view].owners[link.end(view)] for view in pair]
            rare = _rare_opposite(first[pair], [sets[view].geometry.points for view in pair], ends, parameters)
            trust[rare], lopsided[pair[0]][rare] = parameters.rare_weight, True
        return direct(pair, trust) if trust.min() < 1 else first[pair]

    pairs = list(permutations(range(len(sets)), 2))
    first = dict(zip(pairs, parallel_map(direct, pairs, "Coverage"), strict=True))
    support = [np.zeros((len(own.rows), len(sets)), np.float32) for own in sets]
    for (view, other), found in zip(pairs, parallel_map(reconsidered, pairs, "Coverage"), strict=True):
        support[view][:, other] = found
        for link in (link for link in links if set(link.views) == {view, other}):
            support[view][np.isin(sets[view].rows, link.end(view)), other] = 1
    for via, view in permutations(range(len(sets)), 2) if len(sets) > 2 else ():
        onward = Placed.among(places[via], places[view]).mean(support[via]) * support[view][:, [via]]
        onward[:, view] = 0
        support[view] = np.maximum(support[view], onward)
    return support, lopsided


def _twinned(support: Sequence[np.ndarray], places: Sequence[np.ndarray], parameters: Parameters) -> np.ndarray:
    """Mark the first view's doubtful cells that look like doubtful ones opposite: chance leaves a gap in both."""
    (own, other), twinned = (side < parameters.doubtful for side in support), np.zeros(len(support[0]), bool)
    if other.any():
        near = nearest(places[1], 5, places[0][own])
        twinned[own] = ((1 - near.distances**2 / 2 > parameters.alike) & other[near.indices]).any(axis=1)
    return twinned & (twinned.sum() > 0.1 * own.sum())


def _rare_opposite(
    support: np.ndarray, points: Sequence[np.ndarray], ends: Sequence[np.ndarray], parameters: Parameters
) -> np.ndarray:
    """Mark the first view's doubtful populations that may be merely rare in the second.

    Their few anchors are a fair sample of them, and those anchors' partners keep together. Strays lie at a
    population's edge, and their partners among the other anchors.
    """
    groups, rare = doubtful_groups(points[0], support < parameters.doubtful), np.zeros(len(support), bool)
    for group in np.flatnonzero(np.bincount(groups[ends[0]] + 1)[1:] >= parameters.witnesses):
        inside, cells = groups[ends[0]] == group, points[0][groups == group]
        offset = points[0][ends[0][inside]].mean(axis=0) - cells.mean(axis=0)
        fair = offset @ offset * inside.sum() < 2.5 * cells.var(axis=0).sum()
        partners = points[1][ends[1]]
        together = inside[nearest(partners, parameters.witnesses, partners[inside]).indices[:, 1:]].mean() > 0.5
        rare[groups == group] = fair and together
    return rare


def reliability(view: int, own: Landmarks, links: Sequence[Link], t: int) -> np.ndarray:
    """Average, over the anchors that a cell's walk meets, how far their agreement exceeds chance."""
    ends = [link for link in links if view in link.views]
    rows = np.concatenate([link.end(view) for link in ends])
    agreement = np.concatenate([np.asarray(link.agreement) for link in ends])
    values = np.column_stack([own.count(rows, 2 * agreement - 1), own.count(rows)]) * (len(own.rows) / len(rows))
    total, met = own.geometry.walk.smooth(values.astype(np.float32), t).T
    # Where the walk meets few anchors, nothing vouches for the cell.
    return own.spread(np.clip(total / (met + 0.1), 0, 1))
