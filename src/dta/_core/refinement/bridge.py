"""Undo a batch effect that the anchors carry, which would make them an island in the graph."""

import numpy as np
from scipy.special import chdtrc

from dta._core.graph.neighbors import kmeans, nearest
from dta._core.integration import integrate
from dta._core.linalg import sample_rows

_NEIGHBORS = 10
_MOST_ANCHORS = 400
_MOST_CELLS = 4_000
_SIGNIFICANCE = 1e-3
_TESTED_SHARE = 0.7
_STEPS = 20
_FEWEST_ANCHORS = 5
_GROUPS = 6
#: The share of the cells where a group lands that must have their nearest anchor in it.
_UNCONTESTED = 0.85
_ANCHORS_PER_GROUP = 20


def undo_shift(points: np.ndarray, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move the anchors onto the other cells, if their neighbours lie to one side of them beyond chance.

    Neighbours are compared rather than means, so that different proportions are not taken for a batch effect.
    """
    others = np.delete(np.arange(len(points)), anchors)
    if len(others) < 3 * _NEIGHBORS or len(anchors) < _FEWEST_ANCHORS:
        return points
    cells = points[others[sample_rows(len(others), _MOST_CELLS, rng)]]
    sampled = sample_rows(len(anchors), _MOST_ANCHORS, rng)
    bridge = points[anchors[sampled]]
    steps = _pull(bridge, cells)[0]
    # A type that is scarce among the other cells pulls its anchors far to one side; a batch effect pulls the rest too.
    if not _one_sided(steps[np.argsort(np.linalg.norm(steps, axis=1))[: int(_TESTED_SHARE * len(steps))]]):
        return points
    # The batch correction makes only short moves when populations are indistinct, so it also starts from a slide.
    starts = np.zeros_like(cells[0]), _slide(bridge, cells, cells.mean(axis=0) - bridge.mean(axis=0))
    corrected = [_correct(points[anchors] + start, cells, rng) for start in starts]
    moved = points.copy()
    best = min(corrected, key=lambda own: _pull(own[sampled], cells)[1])
    moved[anchors] = _land_islands(best, sampled, cells)
    return moved


def _land_islands(bridge: np.ndarray, sampled: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Slide each group of anchors that is still apart onto its nearest cells, unless other anchors claim those."""
    groups = kmeans(bridge, int(np.clip(len(bridge) // _ANCHORS_PER_GROUP, 1, _GROUPS)))
    for group in range(groups.max() + 1):
        is_own = groups[sampled] == group
        own = bridge[sampled[is_own]]
        if len(own) < _FEWEST_ANCHORS or not _one_sided(_pull(own, cells)[0]):
            continue
        shift = _slide(own, cells, np.zeros_like(cells[0]))
        landing = cells[nearest(cells, _NEIGHBORS, own + shift).indices.ravel()]
        claims = is_own[nearest(bridge[sampled] + np.outer(is_own, shift), 1, landing).indices]
        if claims.mean() >= _UNCONTESTED:
            bridge[groups == group] += shift
    return bridge


def _correct(bridge: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    both, batches = np.concatenate([cells, bridge]), np.repeat([0, 1], [len(cells), len(bridge)])
    return integrate(both, batches, np.arange(len(both)), reference=0, rng=rng).points[len(cells) :]


def _pull(bridge: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the step from each anchor to the mean of its nearest cells, and how far away those are."""
    near = nearest(cells, _NEIGHBORS, bridge)
    return cells[near.indices].mean(axis=1) - bridge, float(np.log(near.distances.mean(axis=1) + 1e-12).mean())


def _one_sided(steps: np.ndarray) -> bool:
    """Test the mean step against zero; its squared length is about chi-squared (Satterthwaite, 1946)."""
    covariance = np.atleast_2d(np.cov(steps.T)) / len(steps) + 1e-12 * np.eye(steps.shape[1])
    unit = np.sum(covariance**2) / np.trace(covariance)
    return bool(chdtrc(np.trace(covariance) / unit, np.sum(steps.mean(axis=0) ** 2) / unit) < _SIGNIFICANCE)


def _slide(bridge: np.ndarray, cells: np.ndarray, shift: np.ndarray) -> np.ndarray:
    for _ in range(_STEPS):
        shift = shift + _pull(bridge + shift, cells)[0].mean(axis=0)
    return shift
