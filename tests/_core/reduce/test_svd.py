import numpy as np
import pytest
import scipy.sparse as sp

from dta._core.reduce.svd import principal_axes, project


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_features", [40, 400])
def test_axes_equal_those_of_a_dense_svd(layout, n_features):
    rng = np.random.default_rng(0)
    matrix = rng.poisson(rng.gamma(0.5, 1, (300, 6)) @ rng.gamma(0.3, 1, (6, n_features))).astype(float)
    mean, scale = matrix.mean(axis=0), rng.uniform(0.5, 2, n_features)
    axes = principal_axes(list(map(layout, np.split(matrix, 6))), [mean] * 6, scale, 5, rng)
    expected = np.linalg.svd((matrix - mean) * scale, full_matrices=False)[2][:5]
    np.testing.assert_allclose(np.abs(expected @ axes), np.eye(5), atol=1e-3)


def test_axes_without_variance_are_left_out():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4, 500))
    axes = principal_axes([matrix], [matrix.mean(axis=0)], np.ones(500), 30, rng)
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-4)


def test_a_matrix_wider_than_one_band_gives_the_same_axes():
    rng = np.random.default_rng(0)
    matrix = rng.poisson(rng.gamma(1, 1, (60, 3)) @ rng.gamma(0.1, 1, (3, 25_000))).astype(float)
    mean, scale = matrix.mean(axis=0), np.ones(25_000)
    axes = principal_axes([sp.csr_array(matrix)], [mean], scale, 3, rng)
    np.testing.assert_allclose(
        np.abs(np.linalg.svd(matrix - mean, full_matrices=False)[2][:3] @ axes), np.eye(3), atol=1e-3
    )


@pytest.mark.parametrize("width", [1, 30, 32])
def test_project_is_the_matrix_product(width):
    chunk = sp.random_array((20, 30_000), density=0.002, format="csr", dtype=np.float32, rng=0)
    directions = np.random.default_rng(0).normal(size=(30_000, width))
    np.testing.assert_allclose(project(chunk, directions), chunk @ directions, atol=1e-4)
