import numpy as np
import pytest
from scipy.linalg import sqrtm

from dta._core.correct import correct
from dta._core.correct.stretch import gaussian_maps
from dta._core.model import Covariates


def clouds(shares, *, n=300, dims=20, shift=0.7, seed=0):
    """Give shifted points, batches, types and the points without their shift."""
    rng = np.random.default_rng(seed)
    shares = np.divide(shares, np.sum(shares, axis=1, keepdims=True))
    batch = rng.permutation(np.repeat(np.arange(len(shares)), n))
    kind = np.array([rng.choice(shares.shape[1], p=shares[code]) for code in batch])
    truth = rng.normal(rng.normal(0, 3, (shares.shape[1], dims))[kind])
    return truth + rng.normal(0, shift, (len(shares), dims))[batch], batch, kind, truth


def error(points, truth):
    """Give the distance from the truth per dimension, up to a common shift; a type's own spread is 1."""
    return np.sqrt((points - truth).var(axis=0).mean())


def run(points, batch):
    rng = np.random.default_rng(0)
    return correct(points, rng.permutation(len(points)), Covariates([batch]), rng)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "shares",
    [
        pytest.param([[6, 1, 1, 2], [1, 6, 2, 1], [1, 1, 8, 3]], id="proportions"),
        pytest.param([[1, 1, 1, 1, 0], [1, 1, 1, 0, 1], [1, 1, 1, 0, 0]], id="private"),
        pytest.param([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]], id="chain"),
        pytest.param([[1, 1, 1], [1, 0, 0], [0, 1, 0]], id="sorted"),
    ],
)
def test_every_cell_returns_to_where_it_was(shares, seed):
    points, batch, _, truth = clouds(shares, seed=seed)
    assert error(points, truth) > 0.45
    assert error(run(points, batch).points, truth) < 0.2


@pytest.mark.parametrize(("dims", "shift"), [(4, 2), (20, 10), (120, 1)])
def test_few_or_many_dimensions_and_a_long_shift(dims, shift):
    points, batch, _, truth = clouds([[2, 1, 1, 1], [1, 1, 2, 1]], dims=dims, shift=shift)
    assert error(run(points, batch).points, truth) < 0.2


def test_a_small_bridge_moves_onto_the_large_batch():
    points, batch, _, truth = clouds([[5, 3, 1, 1], [1, 2, 3, 1]], n=[3000, 30], shift=2)
    corrected = run(points, batch).points
    residual = corrected - truth
    assert np.abs(residual[batch == 1].mean(axis=0) - residual[batch == 0].mean(axis=0)).mean() < 0.25
    assert error(corrected[batch == 1], truth[batch == 1]) < 0.4


def test_transport_joins_a_type_that_moved_further_than_the_rest():
    points, batch, kind, _ = clouds([[1, 1, 1]] * 2, n=900)
    points[(batch == 1) & (kind == 0)] += 1.7
    corrected = run(points, batch).points
    first, second = (corrected[(batch == code) & (kind == 0)].mean(axis=0) for code in (0, 1))
    assert np.abs(first - second).mean() < 0.15


def test_without_a_batch_effect_almost_nothing_moves():
    points, batch, _, _ = clouds([[3, 1, 1, 1, 0], [1, 1, 3, 0, 1]], n=1000, shift=0)
    assert error(run(points, batch).points, points) < 0.06


def test_a_noisier_batch_gets_the_same_spread():
    points, batch, kind, _ = clouds([[1, 1]] * 2, n=2000)
    points[batch == 1] += np.random.default_rng(1).normal(size=(2000, 20))
    corrected = run(points, batch).points
    first, second = (corrected[(batch == code) & (kind == 0)].std(axis=0).mean() for code in (0, 1))
    assert second / first == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("distance", [50, 1000])
def test_an_outlier_does_not_steer_the_rest(distance):
    points, batch, _, truth = clouds([[1, 1, 1]] * 2, n=[3000, 4000])
    points[0] += distance
    assert error(run(points, batch).points[1:], truth[1:]) < 0.15


def test_the_linear_map_is_gaussian_transport_to_first_order():
    rng = np.random.default_rng(0)
    change = rng.normal(0, 0.02, (4, 4))
    target = np.diag([4.0, 2, 1, 0.5])
    own = target + change + change.T
    root = sqrtm(own)
    exact = np.linalg.inv(root) @ sqrtm(root @ target @ root) @ np.linalg.inv(root) - np.eye(4)
    found = gaussian_maps(own[None, None], target[None, None], np.zeros((1, 1)), 0)[0, 0]
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)


def test_batches_without_common_populations_form_families():
    points, batch, _, _ = clouds([[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]])
    correction = run(points, batch)
    assert sorted(sorted(set(batch[correction.family == number])) for number in (0, 1)) == [[0, 1], [2, 3]]
    np.testing.assert_array_equal(correction.points[batch == 4], points[batch == 4])


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_units_do_not_matter(unit, origin):
    points, batch, _, truth = clouds([[1, 1, 1]] * 2)
    assert error((run(points * unit + origin, batch).points - origin) / unit, truth) < 0.2


@pytest.mark.parametrize("distinct", [1, 3])
def test_identical_cells_stay(distinct):
    points = np.eye(5)[np.arange(600) % distinct]
    np.testing.assert_allclose(run(points, np.arange(600) % 2).points, points, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("share", "joined"), [(0.01, False), (0.07, True), (1, True)])
def test_a_batch_is_not_moved_onto_a_few_strays(share, joined, seed):
    points, batch, _, _ = clouds([[1, 1, 1, 3 * share], [0, 0, 0, 1]], n=[1500, 300], seed=seed)
    assert (run(points, batch).family >= 0).all() == joined
