"""The published method's comparison: equations 1, 2, 4 and 5, with the anchors taken as given."""

import numpy as np
import scipy.sparse as sp

from dta._core.comparison import Comparison
from dta._core.graph.diffusion import Walk
from dta._core.graph.kernel import decay_kernel
from dta._core.model import Domain, Settings
from dta._core.paper.anchor_walks import anchor_features
from dta._core.paper.cross_diffusion import check_size, cross_cost
from dta._core.paper.embedding import joint_affinity, spectral_embedding
from dta._core.space.coverage import Coverage
from dta._core.transport.cost import Cost, PointCost
from dta._warn import warn

_COMPONENTS = 10
_FAITHFUL_ENERGY = 0.99


def compare(domains: list[Domain], anchors: np.ndarray, settings: Settings, rng: np.random.Generator) -> Comparison:
    """Compare cells by where their walks meet the anchors."""
    crossed = settings.cost.startswith("cross_")
    if crossed:
        check_size(*(len(domain.points) for domain in domains))
    first, second = walks = [
        Walk(
            decay_kernel(domain.points, settings.n_neighbors, settings.alpha) if domain.graph is None else domain.graph
        )
        for domain in domains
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
    reached = [part.any(axis=1) for part in features]

    def embed(coupling: sp.csr_array) -> list[np.ndarray]:
        affinity = joint_affinity(first.kernel, second.kernel, coupling, settings.mu)
        return np.split(spectral_embedding(affinity, settings.n_components or _COMPONENTS, rng), coupling.shape[:1])

    private = [Coverage(walks[side], anchors[:, side], rng).private() | ~reached[side] for side in (0, 1)]
    support = [np.ones(len(part)) for part in reached]
    unmeasured = np.full(len(anchors), np.nan)
    return Comparison(cost, reached, private, support, unmeasured, np.zeros(len(anchors), bool), embed)
