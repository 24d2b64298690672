"""How well the evidence covers each cell: the probability that its neighbourhood holds the anchors that it should."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from dta._core.graph.diffusion import Walk, connected
from dta._core.graph.neighbors import Neighbors, nearest
from dta._core.linalg import sample_rows, spanned
from dta._core.sizes import NEIGHBORS, SAMPLE
from dta._core.space.border import sharpen
from dta._core.space.parameters import DEFAULTS, Parameters

#: Random vectors that measure how far a walk spreads.
_PROBES = 22


def support(
    points: np.ndarray,
    graph: sp.csr_array | None,
    cells: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray | None = None,
    parameters: Parameters = DEFAULTS,
) -> np.ndarray:
    """Give each point's support, given how many `cells` and `anchors` it stands for. No seed enters.

    `weights` say how much of the evidence against each point counts.
    """
    rng, n_points, model = np.random.default_rng(0), len(points), parameters.depletion
    n_nodes = int(max(parameters.nodes_per_anchor * anchors.sum(), parameters.fewest_nodes))
    weights = np.ones(n_points) if weights is None else weights
    if graph is None and n_nodes < 0.7 * n_points:
        nodes = rng.permutation(n_points)[:n_nodes]
        owners = nearest(points[nodes], 3, points).indices
        cells, anchors = (np.bincount(owners[:, 0], own, n_nodes) for own in (cells, anchors))
        return support(points[nodes], None, cells, anchors, weights[nodes], parameters)[owners].mean(axis=1)
    given = anchors
    if graph is None:
        near = nearest(points, NEIGHBORS)
        edges = near.matrix(np.ones_like(near.distances), n_points)
        graph = edges + edges.T + 2 * sp.eye_array(n_points, dtype=np.float32, format="csr")
        cells, anchors = _handed_over(points, near, cells, anchors)
    walk = Walk(graph)
    found, expected = _counts(walk, cells, anchors, parameters.walk_steps, rng)
    # Anchors come from a sample with proportions of its own, so a neighbourhood is held against its surroundings.
    expected[:-1] *= np.minimum(1.3 * (found[-1] + 2) / (expected[-1] + 2), 1)
    evidence = np.max(list(map(model.absent, found, expected)), axis=0) - model.prior
    # With few anchors, even the longest walk sees only part of the gap that a whole population leaves.
    evidence *= np.clip((parameters.anchors_for_walks / max(anchors.sum(), 1)) ** 0.2, 1, 1.4)
    doubt = expit(model.prior + weights * evidence)
    for _ in range(2):  # neighbours vote, which moves the border to the graph's bottlenecks
        doubt = expit(1.5 * logit(np.clip(walk.smooth(doubt[:, None].astype(np.float32), 2)[:, 0], 1e-3, 0.999)) + 0.4)
    # The regression takes anchors for a random sample. Those of another lab are not, and it would learn the lab.
    if np.minimum(anchors, given).sum() > given.sum() / 2:
        doubt = sharpen(points, doubt, weights * np.maximum(cells - anchors, 0), anchors, parameters)
    return ((1 - doubt) * connected(graph, np.flatnonzero(anchors))).astype(np.float32)


def is_broad(unpaired: np.ndarray, anchors: np.ndarray) -> bool:
    """Tell whether cells that lie apart from the anchors vary as those do: another run, not a population of its own."""
    share = spanned(*(own[sample_rows(len(own), SAMPLE, np.random.default_rng(0))] for own in (unpaired, anchors)))
    # The fewer cells are left unpaired, the likelier it is that they were left for a reason.
    return bool(share > np.interp(len(anchors) / (len(anchors) + len(unpaired)), (0, 1), (0.25, 0.6)))


def _handed_over(
    points: np.ndarray, near: Neighbors, cells: np.ndarray, anchors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count anchors at their nearest unpaired cells, as far as they keep to themselves, as those of another lab do."""
    paired = anchors > cells / 2
    if paired.sum() < NEIGHBORS or (~paired).sum() < NEIGHBORS:
        return cells, anchors
    apart = 1 - np.mean(~paired[near.indices[paired]]) / np.mean(~paired)
    if apart < 0.1 or not is_broad(points[~paired], points[paired]):
        return cells, anchors
    unpaired = nearest(points[~paired], 10, points[paired])
    shares = (unpaired.distances < 2 * near.distances[paired, -1:]) * min(4 * apart, 1) / 10
    left, moved = np.ones(len(points)), anchors[paired, None] * shares
    left[paired] = 1 - shares.sum(axis=1)
    arrived = np.bincount(np.flatnonzero(~paired)[unpaired.indices].ravel(), moved.ravel(), len(points))
    return cells * left + 1e-6, anchors * left + arrived


def _counts(
    walk: Walk, cells: np.ndarray, anchors: np.ndarray, steps: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give, steps by points, the anchors that each walk meets and those expected, scaled to vary as counts do."""
    # Diffused noise tells how many cells a walk spreads over.
    noise = rng.choice([-1, 1], (len(cells), _PROBES)) * np.sqrt(cells)[:, None]
    values, found, expected = np.column_stack([anchors, cells, noise]).astype(np.float32), [], []
    for n_steps in np.diff([0, *steps]):
        values = walk.smooth(values, n_steps)
        scale = values[:, 1] / (walk.smooth(np.mean(values[:, 2:] ** 2, axis=1, keepdims=True), 2)[:, 0] + 1e-12)
        found.append(values[:, 0] * scale)
        expected.append(values[:, 1] * scale * anchors.sum() / cells.sum() + 1e-9)
    return np.array(found, np.float64), np.array(expected, np.float64)
