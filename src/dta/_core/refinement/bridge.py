"""Undo a batch effect that the anchors carry, which would make them an island in the graph."""

import numpy as np
from scipy.special import chdtrc

from dta._core.linalg import sample_rows
from dta._core.neighbors import nearest

_NEIGHBORS = 10
_MOST_ANCHORS = 400
_MOST_CELLS = 4_000
_SIGNIFICANCE = 1e-3
_STEPS = 20


def undo_shift(points: np.ndarray, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Slide the anchors as one onto the other cells, if their neighbours lie to one side of them beyond chance.

    Neighbours are compared rather than means, so that different proportions are not taken for a batch effect.
    """
    others = np.delete(np.arange(len(points)), anchors)
    if len(others) < 3 * _NEIGHBORS or len(anchors) < 3:
        return points
    cells = points[others[sample_rows(len(others), _MOST_CELLS, rng)]]
    bridge = points[anchors[sample_rows(len(anchors), _MOST_ANCHORS, rng)]]
    if not _one_sided(_pull(bridge, cells)[0]):
        return points
    starts = np.zeros_like(cells[0]), cells.mean(axis=0) - bridge.mean(axis=0)
    shift, _ = min((_slide(bridge, cells, start) for start in starts), key=lambda found: found[1])
    moved = points.copy()
    moved[anchors] += shift
    return moved


def _pull(bridge: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the step from each anchor to the mean of its nearest cells, and how far away those are."""
    near = nearest(cells, _NEIGHBORS, bridge)
    return cells[near.indices].mean(axis=1) - bridge, float(np.log(near.distances.mean(axis=1) + 1e-12).mean())


def _one_sided(steps: np.ndarray) -> bool:
    """Test the mean step against zero; its squared length is about chi-squared (Satterthwaite, 1946)."""
    covariance = np.atleast_2d(np.cov(steps.T)) / len(steps) + 1e-12 * np.eye(steps.shape[1])
    unit = np.sum(covariance**2) / np.trace(covariance)
    return bool(chdtrc(np.trace(covariance) / unit, np.sum(steps.mean(axis=0) ** 2) / unit) < _SIGNIFICANCE)


def _slide(bridge: np.ndarray, cells: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    for _ in range(_STEPS):
        steps, distance = _pull(bridge + shift, cells)
        shift = shift + steps.mean(axis=0)
    return shift, distance
