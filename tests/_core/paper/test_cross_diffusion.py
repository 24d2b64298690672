import numpy as np
import oracle
import pytest
import scipy.sparse as sp

from dta._core.paper.cross_diffusion import LOG_FLOOR, MAX_CELLS, cross_cost

NAMES = ["cross_euclidean", "cross_log", "cross_cosine"]


@pytest.mark.parametrize("name", NAMES)
def test_each_distance_is_that_of_the_slides(name):
    rng = np.random.default_rng(0)
    kernels = [oracle.kernel(rng.random((size, 2)), k=5) for size in (70, 90)]
    anchors = np.column_stack([rng.permutation(70)[:12], rng.permutation(90)[:12]])
    operators = tuple(sp.csr_array(oracle.walk(kernel, 1)) for kernel in kernels)
    wanted = oracle.cross_cost(name, [oracle.walk(kernel, 6) for kernel in kernels], anchors, LOG_FLOOR)
    np.testing.assert_allclose(cross_cost(name, operators, anchors, 6).matrix, wanted, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_cells_that_reach_no_anchor_have_finite_costs(name):
    stay = sp.eye_array(5, format="csr")
    costs = cross_cost(name, (stay, stay), np.array([[0, 1]]), 3).matrix
    assert np.isfinite(costs).all()
    assert costs.argmin() == 1


def test_too_many_cells_are_refused():
    operators = sp.eye_array(10, format="csr"), sp.eye_array(MAX_CELLS + 1, format="csr")
    with pytest.raises(ValueError, match="at most 8,000 cells"):
        cross_cost("cross_log", operators, np.array([[0, 0]]), 10)
