import numpy as np
import pytest
from scipy.optimize import linprog

from dta._core.transport import simplex


@pytest.mark.parametrize("share", [0.4, 1])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_plan_solves_the_linear_programme(share, unit):
    rng = np.random.default_rng(0)
    costs, supply, demand = rng.random((6, 9)), rng.random(6), rng.random(9)
    amount = share * min(supply.sum(), demand.sum())
    sums = np.vstack([np.kron(np.eye(6), np.ones(9)), np.kron(np.ones(6), np.eye(9))])
    wanted = linprog(costs.ravel(), sums, np.append(supply, demand), np.ones((1, 54)), [amount]).x
    plan = simplex.dense_plan(costs * unit, supply / unit, demand / unit, amount / unit)
    np.testing.assert_allclose(plan.ravel() * unit, wanted, atol=1e-7)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_running_out_of_pivots_raises(monkeypatch):
    monkeypatch.setattr(simplex, "_MAX_PIVOTS", 5)
    with pytest.raises(RuntimeError, match="stopped early"):
        simplex.dense_plan(np.random.default_rng(0).random((30, 30)), np.ones(30), np.ones(30), 30)
