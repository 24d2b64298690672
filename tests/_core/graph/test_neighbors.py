import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dta._core.graph import neighbors
from dta._core.graph.kernel import decay_kernel
from dta._core.graph.neighbors import kmeans, nearest


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e7, 1), (0, 1e-25), (0, 1e25)])
def test_exact_search_in_any_units(origin, unit):
    points = np.random.default_rng(0).normal(size=(200, 5))
    found = nearest(points * unit + origin, 7)
    expected = np.sort(cdist(points, points), axis=1)[:, 1:8]
    np.testing.assert_allclose(found.distances / unit, expected, rtol=1e-4)


def test_approximate_search_finds_nearly_all(monkeypatch):
    points = np.random.default_rng(0).normal(size=(5_000, 6))
    exact = nearest(points, 10).indices
    monkeypatch.setattr(neighbors, "EXACT_PAIRS", 0)
    found = nearest(points, 10).indices
    assert (exact[:, :, None] == found[:, None, :]).any(axis=2).mean() > 0.97


def test_approximate_search_fills_rows_beyond_its_groups(monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_PAIRS", 0)
    points = np.random.default_rng(0).normal(size=(1_000, 3))
    assert all(len(set(row)) == 600 and row.min() >= 0 for row in nearest(points, 600, points[:20]).indices)


def test_identical_cells_are_at_distance_zero_and_never_their_own_neighbour():
    points = np.repeat(np.random.default_rng(0).normal(size=(5, 30)), 20, axis=0)
    found = nearest(points, 4)
    assert not found.distances.any()
    assert (found.indices != np.arange(100)[:, None]).all()


@pytest.mark.parametrize("whole_tail", [True, False])
def test_many_copies_of_a_cell_stay_linked_to_the_rest(whole_tail):
    points = np.random.default_rng(0).normal(size=(300, 4))
    points[:100] = 8
    kernel = decay_kernel(points, 10, 10, whole_tail=whole_tail).toarray()
    np.testing.assert_allclose(kernel[:100, :100], 1)
    assert (kernel[:100, 100:].sum(axis=1) > 0.1).all()


def test_groups_are_numbered_without_gaps():
    labels = kmeans(np.repeat(np.eye(3), 50, axis=0), 10)
    assert np.bincount(labels).tolist() == [50, 50, 50]
