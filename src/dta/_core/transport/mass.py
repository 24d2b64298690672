"""How much mass to transport: the knee of the normalised cost curve."""

import numpy as np

from dta._core.linalg import row_normalize, sample_rows
from dta._core.model import Curve
from dta._core.threads import kernel
from dta._core.transport import Weights, whole_masses
from dta._core.transport.cost import ALL, Cost, PointCost
from dta._core.transport.groups import Groups, group

_GROUPS = 150
_GRID = 40
#: Larger sides are grouped from a sample of this size, in which a share errs by a tenth of the grid's step.
_SAMPLE = 40_000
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

    Unlike a small subsample, groups keep each population's share. Their costs leave out the noise within a group.
    """
    supply, demand, _ = whole_masses(weights, cost.shape, divisible=True)
    if not (supply.all() and demand.all()):
        cost, supply, demand = cost.subset(supply > 0, demand > 0), supply[supply > 0], demand[demand > 0]
    costs, supply, demand = _between_groups(cost, supply, demand, rng)
    masses = np.arange(1, _GRID + 1) / _GRID
    moved, spent = _cheapest_first(np.ascontiguousarray(costs, np.float64), supply.copy(), demand.copy())
    amounts = masses * moved[-1]
    chance = (supply / supply.sum()) @ costs @ (demand / demand.sum())
    return Curve(masses, np.interp(amounts, moved, spent) / amounts, float(chance))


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
        left, right = _sampled_groups(cost.left, supply, rng), _sampled_groups(cost.right, demand, rng)
        costs = np.maximum(PointCost(left.centres, right.centres).block(ALL, ALL, np.float64), 0)
    else:
        left, right = (
            group(side.block(ALL, sample_rows(side.shape[1], _LANDMARKS, rng)), masses, rng, _GROUPS)
            for side, masses in ((cost, supply), (cost.transpose(), demand))
        )
        costs = row_normalize(left.members).astype(np.float32) @ cost.matrix @ row_normalize(right.members).T
    return costs, left.masses, right.masses


def _sampled_groups(points: np.ndarray, masses: np.ndarray, rng: np.random.Generator) -> Groups:
    if len(points) > _SAMPLE:
        points = points[np.sort(rng.choice(len(points), _SAMPLE, p=masses / masses.sum()))]
        masses = np.full(_SAMPLE, max(masses.sum() // _SAMPLE, 1))
    return group(points, masses, rng, _GROUPS)


@kernel
def _cheapest_first(costs: np.ndarray, supply: np.ndarray, demand: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Use up the masses by successive shortest paths, which is optimal at every amount; gives amounts and costs."""
    n, m = costs.shape
    flow, moved, spent = np.zeros((m, n), np.int64), [0.0], [0.0]
    row_duals, column_duals = np.zeros(n), np.zeros(m)
    while supply.any() and demand.any():
        # Dijkstra's search from all rows with mass left, forward along any pair and back along those in use.
        to_row, to_column = np.full(n, np.inf), np.full(m, np.inf)
        from_column, from_row, is_open = np.full(n, -1), np.full(m, -1), np.ones(m, np.bool_)
        column, length = -1, 0.0
        while column < 0 or not demand[column]:
            for row in range(n):
                if to_row[row] == np.inf and (supply[row] if column < 0 else flow[column, row]):
                    to_row[row], from_column[row], offset = length, column, length + row_duals[row]
                    for other in range(m):
                        # The floor keeps rounding from reopening a column.
                        through = max(offset + costs[row, other] - column_duals[other], length)
                        from_row[other] = row if through < to_column[other] else from_row[other]
                        to_column[other] = min(through, to_column[other])
            column = -1
            for other in range(m):
                if is_open[other] and (column < 0 or to_column[other] < length):
                    column, length = other, to_column[other]
            is_open[column] = False
        for row in range(n):
            row_duals[row] += min(to_row[row], length)
        for other in range(m):
            column_duals[other] += min(to_column[other], length)
        amount, row = demand[column], from_row[column]
        while from_column[row] >= 0:
            amount, row = min(amount, flow[from_column[row], row]), from_row[from_column[row]]
        amount = min(amount, supply[row])
        supply[row] -= amount
        demand[column] -= amount
        moved.append(moved[-1] + amount)
        spent.append(spent[-1] + amount * column_duals[column])
        while column >= 0:
            row = from_row[column]
            flow[column, row] += amount
            column = from_column[row]
            if column >= 0:
                flow[column, row] -= amount
    return np.array(moved), np.array(spent)
