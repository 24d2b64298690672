import clouds
import numpy as np
import oracle
import pytest
from scipy.optimize import linear_sum_assignment

from dta._core import transport
from dta._core.transport import auction, blocks, generation, pricing
from dta._core.transport.cost import DenseCost, PointCost

KINDS = [clouds.clusters, clouds.ties, clouds.trajectory]


def solve(cost, mass=1.0, seed=0, **options):
    return transport.solve(cost, mass, rng=np.random.default_rng(seed), **options)


@pytest.fixture
def bounded_bidding(monkeypatch):
    """Fail an auction that goes in circles, in place of waiting for it."""
    bid, calls = auction._bid, iter(range(200))
    monkeypatch.setattr(auction, "_bid", lambda *state: (next(calls), bid(*state))[1])


def check_optimal(plan, costs, amount, supply, demand):
    coupling = plan.coupling.toarray()
    assert coupling.min() >= 0
    assert np.all(coupling.sum(axis=1) <= supply * (1 + 1e-12))
    assert np.all(coupling.sum(axis=0) <= demand * (1 + 1e-12))
    assert coupling.sum() == pytest.approx(amount, rel=1e-9)
    assert plan.cost == pytest.approx(np.sum(coupling * costs) / amount, rel=1e-5)
    optimum = np.sum(oracle.transport(costs, amount, supply, demand) * costs) / amount
    assert (plan.solver, plan.gap_is_estimate) == ("exact", False)
    assert 0 <= plan.gap <= 1e-3
    assert plan.cost <= optimum * (1 + plan.gap + 1e-6) + 1e-10


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_are_solved_within_the_certified_gap(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, rng.choice([6, 150]), size=2)
    cost = KINDS[seed % 3](n, m, seed)
    costs = oracle.half_squared_distances(cost.left, cost.right)
    if seed % 5 == 0:
        cost = DenseCost(costs)
    mass = rng.choice([1, rng.uniform(0.55, 1)])
    if seed % 2:
        supply, demand = rng.lognormal(0, 2, n), rng.lognormal(size=m)
        plan = solve(cost, mass, weights=(supply, demand))
        check_optimal(plan, costs, mass * min(supply.sum(), demand.sum()), supply, demand)
    else:
        plan = solve(cost, mass)
        assert np.all(plan.coupling.data == 1)
        check_optimal(plan, costs, round(mass * min(n, m)), np.ones(n), np.ones(m))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "m", "mass"), [(1550, 1550, 1), (2000, 1200, 0.3)])
def test_starting_from_groups_reaches_the_optimum(kind, n, m, mass):
    cost = kind(n, m)
    costs = oracle.half_squared_distances(cost.left, cost.right)
    check_optimal(solve(cost, mass), costs, round(mass * min(n, m)), np.ones(n), np.ones(m))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_heavy_cells_spread_over_many_light_ones(bounded_bidding, seed):
    cost = clouds.clusters(40, 3000, seed)
    supply, demand = np.full(40, 1 / 40), np.full(3000, 1 / 3000)
    plan = solve(cost, weights=(supply, demand))
    check_optimal(plan, oracle.half_squared_distances(cost.left, cost.right), 1, supply, demand)


def test_cells_without_weight_take_no_part():
    cost, weights = clouds.clusters(50, 40), np.arange(50) % 2 * 2.0
    plan = solve(cost, weights=(weights, None))
    assert not plan.coupling[::2].nnz
    np.testing.assert_array_equal(plan.coupling.sum(axis=0), 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "m", "mass"), [(6000, 6000, 1), (6000, 5000, 0.8), (300, 30_000, 1)])
def test_nested_is_near_exact_and_owns_up_to_its_gap(kind, n, m, mass):
    cost = kind(n, m)
    exact, nested = (solve(cost, mass, solver=name) for name in ("exact", "nested"))
    assert (nested.solver, nested.gap_is_estimate) == ("nested", True)
    assert nested.coupling.nnz == round(mass * min(n, m))
    assert max(nested.coupling.sum(axis=0).max(), nested.coupling.sum(axis=1).max()) == 1
    assert nested.cost <= exact.cost * (1 + min(1.5 * nested.gap, 0.02)) + 1e-10
    assert nested.gap < 0.03


def test_nested_visits_a_small_share_of_the_pairs_even_among_identical_cells(monkeypatch):
    visited, scan = [], pricing._scan
    monkeypatch.setattr(pricing, "_scan", lambda block, *rest: visited.append(block.size) or scan(block, *rest))
    solve(clouds.ties(30_000, 30_000), solver="nested")
    assert sum(visited) < 30_000**2 / 2


def test_nested_matches_a_rare_population_to_its_own_kind():
    rng = np.random.default_rng(0)
    cost = clouds.populations(*(np.append(np.full(15, 9), rng.integers(8, size=29_985)) for _ in "lr"), noise=0.04)
    centre = clouds.populations([9], [9], noise=0).left[0]
    rare = [np.flatnonzero(side @ centre > 0.9) for side in (cost.left, cost.right)]
    assert solve(cost, solver="nested").coupling[rare[0]][:, rare[1]].sum() == 15


def test_nested_keeps_to_the_weights_and_refuses_nan():
    cost, rng = clouds.clusters(2000, 2500), np.random.default_rng(0)
    weights = rng.lognormal(size=2000), rng.lognormal(size=2500)
    exact, nested = (solve(cost, 0.9, weights=weights, solver=name) for name in ("exact", "nested"))
    assert nested.coupling.sum() == pytest.approx(exact.coupling.sum())
    assert all(np.all(nested.coupling.sum(axis=1 - side) <= weights[side] * (1 + 1e-12)) for side in (0, 1))
    assert nested.cost <= exact.cost * (1 + min(nested.gap, 0.02))
    cost.right[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        solve(cost, solver="nested")


def test_auto_turns_to_the_nested_solver_when_pricing_all_pairs_is_too_much(monkeypatch):
    monkeypatch.setattr(transport, "_EXACT_PAIRS", 200**2)
    assert [solve(clouds.clusters(n, n)).solver for n in (100, 300)] == ["exact", "nested"]


def test_a_shuffled_copy_is_matched_back():
    points = clouds.clusters(2000, 1).left
    order = np.random.default_rng(0).permutation(2000)
    plan = solve(PointCost(points[order], points))
    np.testing.assert_array_equal(plan.coupling.indices, order)
    assert (plan.cost, plan.gap) == (0, 0)


@pytest.mark.parametrize("n", [200, 2000])
def test_row_order_does_not_decide_ties(n):
    points = np.ones((n, 3), np.float32)
    plan = solve(PointCost(points, points))
    assert plan.coupling.nnz == n
    assert plan.coupling.diagonal().sum() < 10


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_the_points_does_not_matter(unit):
    cost = clouds.clusters(200, 200)
    costs = oracle.half_squared_distances(cost.left, cost.right)
    plan = solve(PointCost(cost.left * np.float32(unit), cost.right * np.float32(unit)))
    assert plan.cost / unit**2 == pytest.approx(costs[linear_sum_assignment(costs)].mean(), rel=1e-3)


def test_pausing_the_auction_changes_nothing(monkeypatch):
    cost = clouds.clusters(200, 300)
    whole = solve(cost, 0.9)
    monkeypatch.setattr(auction, "BLOCK_WORK", 100)
    assert not (solve(cost, 0.9).coupling != whole.coupling).nnz


@pytest.mark.parametrize("solver", ["exact", "nested"])
def test_the_number_of_threads_changes_nothing(solver, monkeypatch):
    partners = []
    for threads in "13":
        monkeypatch.setenv("DTA_NUM_THREADS", threads)
        partners.append(solve(clouds.clusters(3000, 3000), solver=solver).coupling.indices)
    np.testing.assert_array_equal(*partners)


def test_a_solver_that_stops_early_raises(monkeypatch):
    monkeypatch.setattr(generation, "_MAX_ROUNDS", 2)
    with pytest.raises(RuntimeError, match="did not come within"):
        solve(clouds.trajectory(500, 500))


@pytest.mark.parametrize(("n", "mass"), [(0, 1), (10, 0.01)])
def test_nothing_to_move_gives_an_empty_plan(n, mass):
    coupling = solve(clouds.clusters(n, 12), mass).coupling
    assert (coupling.shape, coupling.nnz) == ((n, 12), 0)


def test_bad_input_is_refused():
    cost = clouds.clusters(10, 10)
    with pytest.raises(ValueError, match="between 0 and 1"):
        solve(cost, 1.1)
    with pytest.raises(ValueError, match="weights"):
        solve(cost, weights=(None, np.arange(10.0) - 1))
    cost.right[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        solve(cost)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "m", "mass"), [(4000, 4000, 1), (4500, 3500, 0.8), (2500, 9000, 1)])
def test_blocks_match_one_to_one_at_nearly_the_least_cost(monkeypatch, kind, n, m, mass):
    cost = kind(n, m)
    exact = solve(cost, mass, solver="exact")
    for module in (transport, blocks):
        monkeypatch.setattr(module, "MANY_CELLS", 1500)
    plan = solve(cost, mass, solver="nested")
    rows, columns = plan.coupling.nonzero()
    assert len(set(rows)) == len(set(columns)) == len(rows) == round(mass * min(n, m))
    assert plan.cost == pytest.approx(cost.pairs(rows, columns).mean(), rel=1e-4, abs=1e-9)
    # The groups that the blocks follow are coarse at this size.
    chance = cost.pairs(rows, np.random.default_rng(0).permutation(columns)).mean()
    assert plan.cost <= 1.2 * exact.cost + 1e-3 * chance


def test_blocks_of_identical_cells_leave_no_gap():
    points = np.ones((65_000, 3), np.float32)
    plan = solve(PointCost(points, points), 1)
    assert (plan.coupling.nnz, plan.cost, plan.gap) == (65_000, 0, 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_the_auction_ends_when_every_candidate_pair_is_free(bounded_bidding, weighted, seed):
    rng = np.random.default_rng(0)
    cost = PointCost(*(np.eye(5, dtype=np.float32)[rng.integers(5, size=2000)] for _ in "lr"))
    weights = tuple(rng.lognormal(size=2000) if weighted else None for _ in "lr")
    assert solve(cost, 0.9, seed, weights=weights).cost == pytest.approx(0, abs=1e-9)
