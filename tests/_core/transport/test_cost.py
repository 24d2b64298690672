import clouds
import numpy as np
import oracle
import pytest

from dta._core.transport.cost import ALL, DenseCost, PointCost


@pytest.mark.parametrize("dense", [False, True])
def test_every_view_of_a_cost_agrees_with_the_matrix(dense):
    points = clouds.clusters(30, 40)
    matrix = oracle.half_squared_distances(points.left, points.right)
    cost = DenseCost(matrix) if dense else points
    rows, columns = np.array([7, 2, 29]), np.array([39, 0, 5])
    wanted = matrix[np.ix_(rows, columns)]

    assert cost.shape == (30, 40)
    assert matrix.max() <= cost.ceiling() <= 4 * matrix.max()
    np.testing.assert_allclose(cost.block(rows, columns), wanted, atol=1e-6)
    np.testing.assert_allclose(cost.subset(rows, columns).transpose().block(ALL, ALL), wanted.T, atol=1e-6)
    np.testing.assert_allclose(cost.pairs(rows, columns), wanted.diagonal(), rtol=1e-6)


def test_small_distances_survive_a_far_origin():
    left, right = (1000 + np.random.default_rng(0).random((2, 20, 3))).astype(np.float32)
    wanted = oracle.half_squared_distances(left, right)
    np.testing.assert_allclose(PointCost(left, right).block(ALL, ALL), wanted, atol=1e-6)
