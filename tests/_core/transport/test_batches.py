import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dta._core.transport.batches import match_batches


def match(points, codes, eligible=None):
    eligible = np.ones(len(codes), bool) if eligible is None else eligible
    return match_batches(points, codes, eligible, np.random.default_rng(0))


@pytest.mark.parametrize("n_batches", [2, 3, 500])
@pytest.mark.parametrize("noise", [0, 1])
def test_free_cells_are_paired_once_with_their_own_kind_in_another_batch(n_batches, noise):
    rng = np.random.default_rng(0)
    kinds = np.append(np.zeros(40, int), rng.integers(1, 9, size=5960))
    points = rng.normal(0, 4, (9, 20))[kinds] + rng.normal(0, noise, (6000, 20))
    codes, eligible = rng.integers(n_batches, size=6000), np.arange(6000) < 5500
    eligible[[100, 101]] = False
    pairs = np.concatenate(match(points, codes, eligible))
    assert len(set(pairs.flat) & set(range(5500)) - {100, 101}) == pairs.size > 0.7 * 5500
    assert (codes[pairs[:, 0]] != codes[pairs[:, 1]]).all()
    assert (kinds[pairs[:, 0]] == kinds[pairs[:, 1]]).mean() > 0.98
    assert (kinds[pairs] == 0).all(axis=1).sum() >= 12


def test_one_block_follows_the_definitions():
    points, codes = np.random.default_rng(0).normal(size=(120, 6)), (np.arange(120) < 50).astype(int)
    matched, anchors = match(points, codes)
    distances = cdist(points, points, "sqeuclidean")
    partners = np.where(codes[:, None] != codes, distances, np.inf).argmin(axis=1)
    near = [set(row) for row in np.argsort(distances)[:, :11]]
    mutual = [(cell, partners[cell]) for cell in range(50) if partners[partners[cell]] == cell]
    assert set(map(tuple, np.sort(anchors))) == {(a, b) for a, b in mutual if len(near[a] & near[b]) >= 6} != set()
    costs = distances[np.ix_(*(np.setdiff1d(np.flatnonzero(codes == code), anchors) for code in (0, 1)))]
    assert distances[tuple(matched.T)].sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize("n_eligible", [0, 1, 300])
def test_one_batch_or_no_cells_give_no_pairs(n_eligible):
    found = match(np.random.default_rng(0).normal(size=(300, 3)), np.zeros(300, int), np.arange(300) < n_eligible)
    assert [pairs.shape for pairs in found] == [(0, 2), (0, 2)]
