import clouds
import numpy as np
import oracle
import pytest

import dta
from dta._core.transport.cost import ALL, DenseCost, PointCost
from dta._core.transport.mass import cost_curve, knee


def chosen_mass(cost, **options):
    return knee(cost_curve(cost, rng=np.random.default_rng(0), **options), min(cost.shape))


def with_private(n, m, private):
    """Six shared populations, and one more on each side."""
    kinds = [np.where(np.arange(size) < private * size, own, np.arange(size) % 6) for size, own in ((n, 6), (m, 7))]
    return clouds.populations(*kinds)


def test_few_cells_give_the_exact_curve():
    cost = clouds.clusters(40, 60)
    costs = oracle.half_squared_distances(cost.left, cost.right)
    curve = cost_curve(cost, rng=np.random.default_rng(0))
    wanted = [np.average(costs, weights=oracle.transport(costs, 40 * mass)) for mass in curve.masses]
    np.testing.assert_allclose(curve.costs, wanted, rtol=1e-5)
    assert curve.chance == pytest.approx(costs.mean())
    assert curve.masses[-1] == 1


@pytest.mark.parametrize("private", [0.1, 0.2, 0.35, 0.5])
@pytest.mark.parametrize(("n", "m"), [(1000, 1000), (1200, 5000), (3000, 1500), (50_000, 3000)])
def test_the_knee_finds_the_shared_mass(private, n, m):
    assert chosen_mass(with_private(n, m, private)) == pytest.approx(1 - private, abs=0.03)


@pytest.mark.parametrize(("n", "m", "n_kinds"), [(200, 200, 6), (1000, 1000, 12), (1000, 1300, 6), (5000, 5000, 30)])
@pytest.mark.parametrize("seed", range(3))
def test_independent_samples_of_the_same_populations_keep_all_mass(n, m, n_kinds, seed):
    rng = np.random.default_rng(seed)
    assert chosen_mass(clouds.populations(rng.integers(n_kinds, size=n), rng.integers(n_kinds, size=m), seed)) == 1


def test_curves_without_a_knee_keep_all_mass():
    same = np.ones((300, 4), np.float32)
    noise = clouds.clusters(800, 800, noise=10)
    for cost in (clouds.trajectory(800, 800), noise, PointCost(same, same), clouds.clusters(1, 3)):
        assert chosen_mass(cost) == 1


def test_a_matrix_with_a_high_baseline_has_the_same_knee():
    matrix = with_private(800, 900, 0.3).block(ALL, ALL)
    assert chosen_mass(DenseCost(50 + 7 * matrix)) == pytest.approx(0.7, abs=0.03)


def test_weights_move_the_knee():
    cost = with_private(1000, 1000, 0.2)
    costs = cost.block(ALL, ALL)
    private = costs.min(axis=1) > 0.3, costs.min(axis=0) > 0.3
    assert chosen_mass(cost, weights=tuple(1.0 + 3 * side for side in private)) == pytest.approx(0.5, abs=0.03)
    assert chosen_mass(cost, weights=tuple(1.0 - side for side in private)) == 1


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("private", "tolerance"), [(0, 0.02), (0.3, 0.05)])
def test_align_chooses_the_shared_mass(refine, private, tolerance):
    mdata = dta.datasets.multiome((700, 900), private=private)
    anchors = mdata.obs_names[mdata.obs["paired"]][::10]
    dta.tl.align(mdata, anchors=anchors, refine=refine)
    truth = 1 - 700 * private / (700 - len(anchors))
    assert mdata.uns["dta"]["mass"] == pytest.approx(truth, abs=tolerance)
