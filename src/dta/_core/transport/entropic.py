"""Partial transport with an entropy term, by Sinkhorn scaling from the duals of the hard plan."""

import numpy as np
import scipy.sparse as sp

from dta._core.transport.auction import auction
from dta._core.transport.cost import PointCost
from dta._core.transport.generation import RESOLUTION
from dta._core.transport.groups import neighbourhoods
from dta._core.transport.pricing import survey
from dta._core.transport.problem import Duals, Problem, Solution, pattern, with_costs
from dta._progress import track

#: Up to this many pairs all take part; beyond, each cell brings its `_PARTNERS` best.
ALL_PAIRS = 2_000**2
_PARTNERS = 32
#: Share of the mass that may be misplaced. The last digits come slowly, so only quick runs go after them.
_FINE, _ENOUGH, _QUICK = 1e-7, 1e-3, 200
_MAX_ITERATIONS = 20_000
_NEGLIGIBLE = 1e-9


def soften(
    problem: Problem, hard: Solution, epsilon: float, rng: np.random.Generator, *, nested: bool
) -> tuple[Solution, float]:
    """Minimise the cost plus `epsilon * sum(T log T)`; returns the solution and its gap on the pairs in use."""
    graph = with_costs(_support(problem, hard, epsilon, nested, rng), problem.cost)
    epsilon = max(epsilon, RESOLUTION * problem.cost.ceiling())
    # With duals that are right to within epsilon, no entry that matters overflows or vanishes.
    start = auction(problem, graph, hard.duals.prices, hard.cost / 100, epsilon / 2).duals
    rows = graph.tocoo(copy=False).row
    kernel = graph.astype(np.float64)
    kernel.data = np.exp((start.paid[rows] - start.prices[graph.indices] - graph.data) / epsilon)
    row_scales, column_scales, gap = _scale(problem, kernel, start, epsilon)
    amounts = kernel.data * row_scales[rows] * column_scales[graph.indices]
    kept = amounts > _NEGLIGIBLE * problem.supply[rows]
    flow = sp.coo_array((amounts[kept], (rows[kept], graph.indices[kept])), shape=graph.shape)
    cost = float(np.average(graph.data, weights=amounts))
    return Solution(flow, cost, start), gap / (cost + epsilon)


def _support(problem: Problem, hard: Solution, epsilon: float, nested: bool, rng: np.random.Generator) -> sp.csr_array:
    cost, (paid, prices, _) = problem.cost, hard.duals
    if cost.shape[0] * cost.shape[1] <= ALL_PAIRS:
        return sp.csr_array(np.ones(cost.shape, bool))
    within = None
    if nested and isinstance(cost, PointCost):
        within = neighbourhoods(cost, prices, epsilon / 10, rng, _PARTNERS // 2)
    found = survey(cost, prices, paid=paid, within=within, n_partners=_PARTNERS, temperature=epsilon / 10, rng=rng)
    return found.pairs() + pattern(hard.flow.row, hard.flow.col, cost.shape)


def _scale(
    problem: Problem, kernel: sp.csr_array, start: Duals, epsilon: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Find the factors of rows and columns, and the duality gap per unit of mass."""
    # How far each cell is held down to its capacity, in logarithms; the kernel includes the first values.
    row_start, column_start = (start.paid - start.limit) / epsilon, -start.prices / epsilon
    offered = kernel.sum(axis=1)
    for iteration in track(iter(range(_MAX_ITERATIONS)), "Soft transport"):
        _, row_holds = _fill(offered, row_start, problem.supply, problem.amount)
        row_scales = _centred_exp(row_holds - row_start)
        level, column_holds = _fill(row_scales @ kernel, column_start, problem.demand, problem.amount)
        column_scales = np.exp(level + column_holds - column_start)
        offered = kernel @ column_scales
        sent = row_scales * offered
        spare = problem.supply - sent
        error = np.sum(np.where(row_holds < 0, np.abs(spare), np.maximum(-spare, 0))) / problem.amount
        if error <= (_FINE if iteration < _QUICK else _ENOUGH):
            gap = epsilon * abs(np.sum(row_holds * spare)) / problem.amount
            return row_scales * problem.supply / np.maximum(sent, problem.supply), column_scales, float(gap)
    raise RuntimeError(f"The soft transport did not converge with epsilon={epsilon:g}. Use a larger one, or 0.")


def _centred_exp(values: np.ndarray) -> np.ndarray:
    return np.exp(values - values.max())


def _fill(sums: np.ndarray, included: np.ndarray, capacity: np.ndarray, amount: int) -> tuple[float, np.ndarray]:
    """Raise a common level until the cells, each cut off at its capacity, hold `amount`. All in logarithms."""
    free = np.log(np.maximum(sums, np.finfo(float).tiny)) - included
    brims = np.log(capacity) - free
    if amount == capacity.sum():
        level = brims.max()
    else:
        order = np.argsort(brims)
        missing = amount - (np.cumsum(capacity[order]) - capacity[order])
        rest = np.logaddexp.accumulate(free[order][::-1])[::-1]
        # Counting too few or too many cells as full overstates what they hold, and so understates the level.
        level = np.max(np.log(missing[missing > 0]) - rest[missing > 0])
    return float(level), np.minimum(brims - level, 0)
