"""How much mass to transport: the knee of the normalised cost curve."""

import numpy as np

from dta._core.graph.groups import group
from dta._core.linalg import row_normalize, sample_rows
from dta._core.model import Curve
from dta._core.transport import Weights, whole_masses
from dta._core.transport.cost import ALL, Cost, PointCost
from dta._core.transport.simplex import dense_plan

_GROUPS = 150
_GRID = 40
#: A matrix of costs has no coordinates, so its cells are grouped by their costs with this many of the other side.
_LANDMARKS = 128

#: A knee is a step in the marginal cost: within this much mass, ...
_WIDTH = 0.1
#: ... it grows by this factor and reaches this share of the cost of a random match.
_FACTOR, _HEIGHT = 3.0, 1 / 3
#: The last matches are always poor: at least this share, and more by the sampling error of the populations' sizes.
_TAIL, _SAMPLING_ERROR = 0.06, 2.7


def cost_curve(cost: Cost, *, weights: Weights = (None, None), rng: np.random.Generator) -> Curve:
    """Trace the cost per unit of mass as more is transported, between weighted groups of cells.

    Unlike a subsample, groups keep each population's share. Their costs leave out the noise within a group.
    """
    supply, demand, _ = whole_masses(weights, cost.shape, divisible=True)
    if not (supply.all() and demand.all()):
        cost, supply, demand = cost.subset(supply > 0, demand > 0), supply[supply > 0], demand[demand > 0]
    costs, supply, demand = _between_groups(cost, supply, demand, rng)
    masses = np.arange(1, _GRID + 1) / _GRID
    plans = (dense_plan(costs, supply, demand, mass * min(supply.sum(), demand.sum())) for mass in masses)
    chance = (supply / supply.sum()) @ costs @ (demand / demand.sum())
    return Curve(masses, np.array([np.average(costs, weights=plan) for plan in plans]), float(chance))


def knee(curve: Curve, n_cells: int) -> float:
    """Find the mass at which further matches abruptly become about as bad as random ones, or 1 if there is none.

    `n_cells` counts the smaller side: the fewer cells, the more two samples of the same populations differ.
    """
    edges = np.append(0, curve.masses)
    masses = (edges[:-1] + edges[1:]) / 2
    marginal = np.diff(np.append(0, curve.masses * curve.costs)) / np.diff(edges)
    room = curve.chance - marginal[0]
    if room <= 1e-6 * curve.chance:
        return 1.0
    ends = np.linspace(0, 1 - max(_TAIL, _SAMPLING_ERROR / np.sqrt(n_cells)), 200)
    before, after = (np.interp(at, masses, (marginal - marginal[0]) / room) for at in (ends - _WIDTH, ends))
    # A rise right at the start only says that a few matches were unusually good.
    steps = np.flatnonzero((after >= _HEIGHT) & (after >= _FACTOR * before) & (ends >= 2 * _WIDTH))
    if not len(steps):
        return 1.0
    step = steps[np.argmax((after - before)[steps])]
    # The knee is the foot of the step, taken a third of the way up.
    return float(ends[np.argmax(after >= before[step] + (after[step] - before[step]) / 3)])


def _between_groups(
    cost: Cost, supply: np.ndarray, demand: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if isinstance(cost, PointCost):
        left, right = group(cost.left, supply, rng, _GROUPS), group(cost.right, demand, rng, _GROUPS)
        costs = np.maximum(PointCost(left.centres, right.centres).block(ALL, ALL, np.float64), 0)
    else:
        left, right = (
            group(side.block(ALL, sample_rows(side.shape[1], _LANDMARKS, rng)), masses, rng, _GROUPS)
            for side, masses in ((cost, supply), (cost.transpose(), demand))
        )
        costs = row_normalize(left.members).astype(np.float32) @ cost.matrix @ row_normalize(right.members).T
    return costs, left.masses, right.masses
