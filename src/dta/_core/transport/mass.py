"""How much mass to transport: the knee of the normalised cost curve."""

from dataclasses import dataclass

import numpy as np

from dta._core.linalg import row_normalize, sample_rows
from dta._core.model import Curve
from dta._core.sizes import LANDMARKS
from dta._core.transport import Weights, whole_masses
from dta._core.transport.cost import ALL, Cost, PointCost
from dta._core.transport.dense import dense_plan
from dta._core.transport.groups import Groups, group

_GROUPS = 150
_GRID = 40


@dataclass(frozen=True)
class Parameters:
    """What counts as a knee: a step in the marginal cost."""

    #: Within this much mass, it grows by this factor and reaches this share of the cost of a random match.
    width: float = 0.1
    factor: float = 3.0
    height: float = 1 / 3
    #: The last matches are always poor: at least this share, and more by the sampling error of the populations' sizes.
    tail: float = 0.06
    sampling_error: float = 2.7


DEFAULTS = Parameters()


def cost_curve(cost: Cost, *, weights: Weights = (None, None), rng: np.random.Generator) -> Curve:
    """Trace the cost per unit of mass as more is transported, between weighted groups of cells.

    Unlike a small subsample, groups keep each population's share. Their costs leave out the noise within a group.
    """
    supply, demand, _ = whole_masses(weights, cost.shape, divisible=True)
    if not (supply.all() and demand.all()):
        cost, supply, demand = cost.subset(supply > 0, demand > 0), supply[supply > 0], demand[demand > 0]
    costs, supply, demand = _between_groups(cost, supply, demand, rng)
    masses = np.arange(1, _GRID + 1) / _GRID
    _, moved, spent = dense_plan(costs, supply, demand)
    amounts = masses * moved[-1]
    chance = (supply / supply.sum()) @ costs @ (demand / demand.sum())
    return Curve(masses, np.interp(amounts, moved, spent) / amounts, float(chance))


def knee(curve: Curve, n_cells: int, parameters: Parameters = DEFAULTS) -> float:
    """Find the mass at which further matches abruptly become about as bad as random ones, or 1 if there is none.

    `n_cells` counts the smaller side: the fewer cells, the more two samples of the same populations differ.
    """
    edges = np.append(0, curve.masses)
    masses = (edges[:-1] + edges[1:]) / 2
    marginal = np.diff(np.append(0, curve.masses * curve.costs)) / np.diff(edges)
    room = curve.chance - marginal[0]
    if room <= 1e-6 * curve.chance:
        return 1.0
    ends = np.linspace(0, 1 - max(parameters.tail, parameters.sampling_error / np.sqrt(n_cells)), 200)
    starts = ends - parameters.width
    before, after = (np.interp(at, masses, (marginal - marginal[0]) / room) for at in (starts, ends))
    # A rise right at the start only says that a few matches were unusually good.
    steps = np.flatnonzero(
        (after >= np.maximum(parameters.height, parameters.factor * before)) & (starts >= parameters.width)
    )
    if not len(steps):
        return 1.0
    step = steps[np.argmax((after - before)[steps])]
    # The knee is the foot of the step, taken a third of the way up.
    return float(ends[np.argmax(after >= before[step] + (after[step] - before[step]) / 3)])


def _between_groups(
    cost: Cost, supply: np.ndarray, demand: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if isinstance(cost, PointCost):
        left, right = _sampled_groups(cost.left, supply, rng), _sampled_groups(cost.right, demand, rng)
        costs = np.maximum(PointCost(left.centres, right.centres).block(ALL, ALL, np.float64), 0)
    else:  # a matrix has no coordinates, so cells are grouped by their costs with some of the other side
        left, right = (
            group(side.block(ALL, sample_rows(side.shape[1], _GROUPS, rng)), masses, rng, _GROUPS)
            for side, masses in ((cost, supply), (cost.transpose(), demand))
        )
        costs = row_normalize(left.members).astype(np.float32) @ cost.matrix @ row_normalize(right.members).T
    return costs, left.masses, right.masses


def _sampled_groups(points: np.ndarray, masses: np.ndarray, rng: np.random.Generator) -> Groups:
    if len(points) > LANDMARKS:
        points = points[np.sort(rng.choice(len(points), LANDMARKS, p=masses / masses.sum()))]
        masses = np.full(LANDMARKS, max(masses.sum() // LANDMARKS, 1))
    return group(points, masses, rng, _GROUPS)
