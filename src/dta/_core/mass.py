"""How much mass to transport: the knee of the normalised cost curve."""

import numpy as np

from dta._core.cost import Cost
from dta._core.model import Curve
from dta._core.transport import Weights
from dta._core.transport.simplex import dense_plan


def cost_curve(cost: Cost, *, weights: Weights = (None, None), rng: np.random.Generator) -> Curve:
    """Estimate the cost per unit of mass as more and more is transported."""
    rows, columns = (rng.permutation(size)[: max(1, 200 * size // max(cost.shape))] for size in cost.shape)
    costs = cost.block(rows, columns)
    masses = np.linspace(0.05, 1, 20)
    plans = (dense_plan(costs, np.ones(len(rows)), np.ones(len(columns)), mass * min(costs.shape)) for mass in masses)
    return Curve(masses, np.array([(plan * costs).sum() / plan.sum() for plan in plans]))


def knee(curve: Curve, n_cells: int) -> float:
    """Find the mass past which the cost rises sharply, or 1 if there is none."""
    marginal = np.diff(curve.costs * curve.masses) / np.diff(curve.masses)
    steep = np.flatnonzero(marginal > 0.7)
    return float(curve.masses[steep[0]]) if len(steep) else 1.0
