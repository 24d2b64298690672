"""Column generation: solve on a few pairs, add those that the duals ask for, repeat."""

import numpy as np
import scipy.sparse as sp

from dta._core.threads import parallel_map
from dta._core.transport.auction import auction
from dta._core.transport.cost import PointCost
from dta._core.transport.groups import Groups, group, inherited_duals, neighbourhoods, share_out
from dta._core.transport.pricing import survey
from dta._core.transport.problem import Duals, Problem, Solution, with_costs
from dta._progress import track

#: Share of the largest cost below which differences are rounding.
RESOLUTION = 1e-11

#: Relative gaps at which to stop: for an exact plan, a nested one or a mere start, and one among very many cells,
#: where the next best partner is hardly farther.
EXACT, ROUGH, LOOSE = 1e-3, 0.02, 0.2

_MAX_ROUNDS = 200
_NEW_PARTNERS = 16
#: Problems with more pairs start from a plan between groups.
_SMALL = 1_500**2
#: The last bid step and the noise in choosing partners, as a share of the gap that is left.
_FINENESS = 0.03


def generate(
    problem: Problem, tolerance: float, rng: np.random.Generator, *, nested: bool = False
) -> tuple[Solution, float]:
    """Solve to a relative duality gap of `tolerance`; returns the solution and its gap over the pairs searched.

    Those are all pairs, or if `nested` only each row's cheap groups of columns, which takes near-linear time.
    """
    cost, ceiling = problem.cost, problem.cost.ceiling() or 1.0
    if not np.isfinite(ceiling):
        raise ValueError("The transport cost has NaN or infinite values.")
    pairs, duals = _start(problem, rng)
    mean = max(float(with_costs(pairs, cost).data.mean()), RESOLUTION * ceiling)
    solution, slack = None, mean / 10
    for _ in track(iter(range(_MAX_ROUNDS)), "Transport"):
        scale, noise = ceiling + duals.prices.max(), _FINENESS * slack
        dtype = np.float32 if np.finfo(np.float32).eps * scale < tolerance * mean / 5 else np.float64
        found = survey(
            cost,
            duals.prices,
            paid=duals.paid,
            within=neighbourhoods(cost, duals.prices, noise, rng) if nested and isinstance(cost, PointCost) else None,
            n_partners=_NEW_PARTNERS,
            temperature=noise,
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


def _start(problem: Problem, rng: np.random.Generator) -> tuple[sp.csr_array, Duals]:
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
    return (left, right), generate(between, ROUGH, rng)[0]
