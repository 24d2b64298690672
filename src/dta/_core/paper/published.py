"""The published method's comparison: equations 1, 2, 4 and 5, with the anchors taken as given."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dta._core.graph.diffusion import Walk
from dta._core.graph.kernel import decay_kernel
from dta._core.model import Link, Settings, Space, View
from dta._core.paper.anchor_walks import anchor_features
from dta._core.paper.cross_diffusion import check_size, cross_cost
from dta._core.paper.embedding import joint_affinity, spectral_embedding
from dta._core.space import coverage
from dta._core.transport.cost import Cost, PointCost
from dta._warn import warn

_COMPONENTS = 10
_FAITHFUL_ENERGY = 0.99


def compare(views: Sequence[View], links: Sequence[Link], settings: Settings, rng: np.random.Generator) -> Space:
    """Compare cells by where their walks meet the anchors."""
    anchors = np.concatenate([link.rows for link in links])
    crossed = settings.cost.startswith("cross_")
    if crossed:
        check_size(*(len(view.points) for view in views))
    first, second = [
        Walk(decay_kernel(view.points, settings.n_neighbors, settings.alpha) if view.graph is None else view.graph)
        for view in views
    ]
    features, energy = anchor_features(
        (first, second), anchors, None if settings.cost == "all_steps" else settings.t, rng
    )
    if energy < _FAITHFUL_ENERGY:
        warn(
            f"The walks to {len(anchors):,} anchors are too large to hold, and their compressed form keeps "
            f"{energy:.0%} of their energy, so the cost only approximates the published one. Use fewer anchors, "
            "or `refine=True`."
        )
    cost: Cost = PointCost(*features)
    if crossed:
        cost = cross_cost(settings.cost, (first.operator, second.operator), anchors, settings.t)
    reached = [np.asarray(part.any(axis=1)) for part in features]

    def embed(coupling: sp.csr_array) -> list[np.ndarray]:
        affinity = joint_affinity(first.kernel, second.kernel, coupling, settings.mu)
        return np.split(spectral_embedding(affinity, settings.n_components or _COMPONENTS, rng), coupling.shape[:1])

    support = [np.zeros((len(part), 2), np.float32) for part in reached]
    for side, view in enumerate(views):
        marks = np.bincount(anchors[:, side], minlength=len(view.points))
        covered = coverage.support(view.points, view.graph, np.ones(len(marks)), marks)
        support[side][:, 1 - side] = np.maximum(covered * reached[side], marks)
    return Space(
        cost=lambda *_: cost,
        embed=embed,
        support=support,
        transportable=reached,
        reliability=[np.ones(len(part), np.float32) for part in reached],
        agreement=[np.full(len(link.rows), np.nan) for link in links],
        suspect=[np.zeros(len(link.rows), bool) for link in links],
    )
