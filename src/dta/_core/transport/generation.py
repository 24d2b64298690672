"""Column generation: solve on a few pairs, add those that the duals ask for, repeat."""

import numpy as np
import scipy.sparse as sp

from dta._core.threads import parallel_map
from dta._core.transport.auction import auction
from dta._core.transport.cost import Cost, PointCost
from dta._core.transport.groups import Groups, group, inherited_duals, share_out
from dta._core.transport.pricing import survey
from dta._core.transport.problem import Duals, Problem, Solution, with_costs
from dta._progress import track

#: Share of the largest cost below which differences are rounding.
RESOLUTION = 1e-11

_MAX_ROUNDS = 200
_NEW_PARTNERS = 8
#: Problems with more pairs start from a plan between groups.
_SMALL = 1_500**2
_COARSE_TOLERANCE = 0.01
#: The last bid step and the noise in choosing partners, as a share of the gap that is left.
_FINENESS = 0.03


def generate(problem: Problem, tolerance: float, rng: np.random.Generator) -> tuple[Solution, float]:
    """Solve to a relative duality gap of `tolerance`; returns the solution and its gap, certified over all pairs."""
    cost, ceiling = problem.cost, largest_cost(problem.cost)
    pairs, duals = start(problem, rng)
    mean = max(float(with_costs(pairs, cost).data.mean()), RESOLUTION * ceiling)
    solution, slack = None, mean / 10
    for _ in track(iter(range(_MAX_ROUNDS)), "Transport"):
        scale = ceiling + duals.prices.max()
        dtype = np.float32 if np.finfo(np.float32).eps * scale < tolerance * mean / 5 else np.float64
        found = survey(
            cost,
            duals.prices,
            paid=duals.paid,
            n_partners=_NEW_PARTNERS,
            temperature=_FINENESS * slack,
            dtype=dtype,
            rng=rng,
        )
        if solution is not None:
            feasible = problem.duals(np.minimum(found.paid, duals.paid), duals.prices)
            bound = max(problem.bound(feasible) - float(np.finfo(dtype).eps) * scale, 0)
            slack = mean - bound
            if slack <= RESOLUTION * ceiling:
                return solution, 0.0
            if slack <= tolerance * bound:
                return solution, float(slack / bound)
        # A column without a price cannot be too dear, so the rows' own choices serve it.
        pairs = pairs + found.pairs(duals.prices > 0)
        last_step = max(_FINENESS * slack, tolerance * mean / 2, RESOLUTION * ceiling / 10)
        solution = auction(problem, with_costs(pairs, cost), duals.prices, slack, last_step)
        duals, mean = solution.duals, solution.cost
    raise RuntimeError(f"The transport solver did not come within {tolerance:.1%} of the optimum.")


def largest_cost(cost: Cost) -> float:
    """Give a positive value that no cost exceeds."""
    ceiling = cost.ceiling() or 1.0
    if not np.isfinite(ceiling):
        raise ValueError("The transport cost has NaN or infinite values.")
    return ceiling


def start(problem: Problem, rng: np.random.Generator) -> tuple[sp.csr_array, Duals]:
    """Find pairs that admit a plan, and a first guess at the duals."""
    cost, (n, m) = problem.cost, problem.cost.shape
    if n * m <= _SMALL or not isinstance(cost, PointCost):
        everyone = sp.csr_array(problem.supply[None]), sp.csr_array(problem.demand[None])
        return share_out(sp.coo_array([[problem.amount]]), everyone, rng), Duals(np.zeros(n), np.zeros(m), 0.0)
    groups, coarse = coarse_plan(problem, cost, rng)
    pairs = share_out(coarse.flow, (groups[0].members, groups[1].members), rng)
    return pairs, inherited_duals(problem, cost, groups, coarse, rng)


def coarse_plan(problem: Problem, cost: PointCost, rng: np.random.Generator) -> tuple[tuple[Groups, Groups], Solution]:
    """Group each side's cells, and solve the problem between the groups."""
    sides = zip((cost.left, cost.right), (problem.supply, problem.demand), rng.spawn(2), strict=True)
    left, right = parallel_map(lambda side: group(*side), sides)
    between = Problem(PointCost(left.centres, right.centres), left.masses, right.masses, problem.amount)
    return (left, right), generate(between, _COARSE_TOLERANCE, rng)[0]
