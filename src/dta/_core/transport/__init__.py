"""Partial optimal transport (eq. 3)."""

import numpy as np
import scipy.sparse as sp

from dta._core.cost import Cost
from dta._core.model import Plan, SolverName
from dta._core.transport.simplex import dense_plan

Weights = tuple[np.ndarray | None, np.ndarray | None]


def solve(
    cost: Cost,
    mass: float,
    *,
    weights: Weights = (None, None),
    epsilon: float = 0.0,
    solver: SolverName = "auto",
    rng: np.random.Generator,
) -> Plan:
    """Transport the share `mass` of the smaller side at the least cost."""
    supply, demand = (
        np.ones(size) if given is None else given for given, size in zip(weights, cost.shape, strict=True)
    )
    amount = mass * min(supply.sum(), demand.sum())
    if all(given is None for given in weights):
        amount = round(amount)
    costs = cost.block(slice(None), slice(None))
    flow = dense_plan(costs, supply, demand, amount)
    return Plan(sp.csr_array(flow), float((flow * costs).sum() / amount), "exact", 0.0, False)
