import clouds
import numpy as np
import oracle
import ot
import pytest

from dta._core.transport import entropic, solve


def soft(cost, mass, epsilon, **options):
    return solve(cost, mass, epsilon=epsilon, rng=np.random.default_rng(0), **options)


@pytest.mark.parametrize("epsilon", [0.05, 1])
@pytest.mark.parametrize(("n", "m", "mass"), [(40, 40, 1), (40, 40, 0.7), (60, 30, 0.9), (30, 60, 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_soft_plan_is_that_of_pot(epsilon, n, m, mass, weighted):
    cost, rng = clouds.clusters(n, m), np.random.default_rng(0)
    costs = oracle.half_squared_distances(cost.left, cost.right)
    supply, demand = (rng.uniform(0.5, 2, size) if weighted else np.ones(size) for size in (n, m))
    amount = mass * min(supply.sum(), demand.sum())
    if mass == 1 and supply.sum() == demand.sum():
        wanted = ot.sinkhorn(supply, demand, costs, epsilon, numItermax=10_000)
    else:
        wanted = ot.partial.entropic_partial_wasserstein(
            supply, demand, costs, epsilon, m=amount * (1 - 1e-12), numItermax=20_000, stopThr=1e-9
        )
    plan = soft(cost, mass, epsilon, weights=(supply, demand) if weighted else (None, None))
    assert np.abs(plan.coupling.toarray() - wanted).sum() < 3e-3 * amount
    assert plan.cost == pytest.approx(np.sum(wanted * costs) / amount, rel=3e-3)


@pytest.mark.parametrize("mass", [1, 0.6])
def test_a_tiny_epsilon_gives_the_hard_cost(mass):
    cost = clouds.clusters(100, 100)
    assert soft(cost, mass, 1e-7).cost == pytest.approx(soft(cost, mass, 0).cost, rel=5e-3)


@pytest.mark.parametrize("solver", ["exact", "nested"])
def test_large_input_stays_sparse_and_near_the_dense_plan(monkeypatch, solver):
    cost = clouds.clusters(600, 700)
    dense = soft(cost, 0.9, 0.004).coupling
    monkeypatch.setattr(entropic, "ALL_PAIRS", 0)
    sparse = soft(cost, 0.9, 0.004, solver=solver).coupling
    assert sparse.nnz <= 33 * (600 + 700)
    assert max(sparse.sum(axis=0).max(), sparse.sum(axis=1).max()) <= 1 + 1e-9
    assert sparse.sum() == pytest.approx(540, rel=1e-3)
    assert abs(sparse - dense).sum() / 2 < 0.1 * 540


def test_scaling_that_stops_early_raises(monkeypatch):
    monkeypatch.setattr(entropic, "_MAX_ITERATIONS", 2)
    with pytest.raises(RuntimeError, match="did not converge"):
        soft(clouds.clusters(50, 50), 1, 0.01)
