import numpy as np
import pytest
from scipy.optimize import linprog

from dta._core.transport.dense import dense_plan


@pytest.mark.parametrize("mass", [0.4, 1])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_plan_solves_the_linear_programme_at_every_amount(mass, unit):
    rng = np.random.default_rng(0)
    costs, supply, demand = rng.random((6, 9)), rng.random(6), rng.random(9)
    sums = np.vstack([np.kron(np.eye(6), np.ones(9)), np.kron(np.ones(6), np.eye(9))])
    plan = dense_plan(costs * unit, supply / unit, demand / unit, mass)
    for amount in mass * min(supply.sum(), demand.sum()) * np.array([0.5, 1]):
        wanted = linprog(costs.ravel(), sums, np.append(supply, demand), np.ones((1, 54)), [amount])
        assert np.interp(amount / unit, plan.moved, plan.spent) == pytest.approx(wanted.fun)
    np.testing.assert_allclose(plan.flow.ravel() * unit, wanted.x, atol=1e-7)
