"""Column generation in near-linear time: each row searches only the groups of columns that are cheap for it."""

import numpy as np

from dta._core.transport.auction import auction, rehearse
from dta._core.transport.cost import PointCost
from dta._core.transport.generation import RESOLUTION, largest_cost, start
from dta._core.transport.groups import neighbourhoods
from dta._core.transport.pricing import survey
from dta._core.transport.problem import Problem, Solution, with_costs
from dta._progress import track

_MAX_ROUNDS = 8
_NEW_PARTNERS = 16
#: A round is taken to leave at most this share of what it gained.
_LEFT = 0.2
#: Rounds go on while the estimated gap is larger. Among many cells, the next best partner is hardly farther.
TOLERANCE, LOOSE_TOLERANCE, MANY_CELLS = 0.02, 0.2, 60_000
#: Shares of the mean cost: the noise in choosing partners, how far the first round may raise an offer, and bid steps.
_NOISE, _REACH = 0.01, 2.0
_REHEARSAL_STEP, _FIRST_STEP, _LAST_STEP = 0.04, 0.24, 0.015


def nest(problem: Problem, cost: PointCost, rng: np.random.Generator, tolerance: float) -> tuple[Solution, float]:
    """Give a solution and an estimate of its gap: that over the pairs in use, plus a share of the last round's gain."""
    floor = RESOLUTION * largest_cost(cost)
    pairs, duals = start(problem, rng)
    mean = max(float(with_costs(pairs, cost).data.mean()), floor)
    for turn in track(iter(range(_MAX_ROUNDS)), "Transport"):
        noise = _NOISE * mean
        found = survey(
            cost,
            duals.prices,
            paid=duals.paid,
            within=neighbourhoods(cost, duals.prices, noise, rng),
            n_partners=_NEW_PARTNERS,
            temperature=noise,
            rng=rng,
        )
        pairs = pairs + found.pairs(duals.prices > 0)
        graph = with_costs(pairs, cost)
        if not turn:
            # So few pairs have bottlenecks, and forcing all mass through them is slow and distorts the prices.
            spent, duals = rehearse(problem, graph, duals.prices, _REHEARSAL_STEP * mean, _REACH * mean)
            mean = max(spent, floor)
            continue
        solution = auction(problem, graph, duals.prices, _FIRST_STEP * mean, max(_LAST_STEP * mean, floor / 10))
        slack = solution.cost - max(problem.bound(solution.duals), 0) + _LEFT * abs(mean - solution.cost)
        duals, mean = solution.duals, max(solution.cost, floor)
        gap = 0.0 if solution.cost <= floor else slack / mean
        if gap <= tolerance:
            break
    return solution, gap
