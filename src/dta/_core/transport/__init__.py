"""Partial optimal transport (eq. 3)."""

import numpy as np
import scipy.sparse as sp

from dta._core.model import Plan, SolverName
from dta._core.transport.blocks import MANY_CELLS, in_blocks
from dta._core.transport.cost import Cost, PointCost
from dta._core.transport.entropic import soften
from dta._core.transport.generation import EXACT, LOOSE, ROUGH, generate
from dta._core.transport.groups import by_place
from dta._core.transport.problem import Problem

Weights = tuple[np.ndarray | None, np.ndarray | None]

#: "auto" is exact up to this many pairs.
_EXACT_PAIRS = 10_000**2
_MASS_BITS = 48


def solve(
    cost: Cost,
    mass: float,
    *,
    weights: Weights = (None, None),
    epsilon: float = 0.0,
    solver: SolverName = "auto",
    rng: np.random.Generator,
) -> Plan:
    """Transport the share `mass` of the smaller side's weight at the least cost.

    Without `weights`, `round(mass * min(n, m))` cells are matched one to one. With them, no cell sends or receives
    more than its weight. A positive `epsilon`, in units of the cost, adds the entropy term.
    """
    if not 0 <= mass <= 1:
        raise ValueError(f"The mass to transport must lie between 0 and 1, not {mass}.")
    if cost.shape[0] > cost.shape[1]:
        plan = solve(cost.transpose(), mass, weights=weights[::-1], epsilon=epsilon, solver=solver, rng=rng)
        return Plan(plan.coupling.T.tocsr(), plan.cost, plan.solver, plan.gap, plan.gap_is_estimate)
    name = _choose(cost, solver)
    nested = name == "nested"
    whole = not epsilon and all(given is None for given in weights)
    supply, demand, unit = whole_masses(weights, cost.shape, divisible=not whole)
    amount = round(mass * int(min(supply.sum(), demand.sum())))
    if not amount:
        return Plan(sp.csr_array(cost.shape), 0.0, name, 0.0, False)
    rows, columns = np.flatnonzero(supply), np.flatnonzero(demand)
    if nested and whole and amount > MANY_CELLS and isinstance(cost, PointCost):
        flow, mean, gap = in_blocks(Problem(cost, supply, demand, amount), cost, rng)
        return Plan(flow.tocsr(), mean, name, gap, True)
    if nested and isinstance(cost, PointCost):
        rows, columns = by_place(cost, rows, columns, rng)
    active = cost.subset(rows, columns) if nested or not (supply.all() and demand.all()) else cost
    problem = Problem(active, supply[rows], demand[columns], amount)
    tolerance = LOOSE if nested and len(rows) > MANY_CELLS else ROUGH if nested or epsilon else EXACT
    solution, gap = generate(problem, tolerance, rng, nested=nested)
    if epsilon:
        name, (solution, gap) = "entropic", soften(problem, solution, epsilon, rng, nested=nested)
    flow = solution.flow
    coupling = sp.csr_array((flow.data * unit, (rows[flow.row], columns[flow.col])), shape=cost.shape)
    return Plan(coupling, solution.cost, name, gap, name != "exact")


def whole_masses(weights: Weights, shape: tuple[int, int], *, divisible: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Count both sides' weights in a common unit, which is also returned. Indivisible cells count one each."""
    sides = [
        np.ones(size) if given is None else np.asarray(given, float) for given, size in zip(weights, shape, strict=True)
    ]
    if not all(np.isfinite(side).all() and (side >= 0).all() for side in sides):
        raise ValueError("The cells' weights must be finite and not negative.")
    unit = 2.0 ** (int(np.frexp(max(side.sum() for side in sides))[1]) - _MASS_BITS) if divisible else 1.0
    return (sides[0] / unit).astype(np.int64), (sides[1] / unit).astype(np.int64), unit


def _choose(cost: Cost, solver: SolverName) -> str:
    if not isinstance(cost, PointCost):  # a matrix has no geometry to nest, and all its pairs are there already
        return "exact"
    if solver != "auto":
        return solver
    return "exact" if cost.shape[0] * cost.shape[1] <= _EXACT_PAIRS else "nested"
