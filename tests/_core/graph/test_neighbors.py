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


@pytest.mark.parametrize("n_groups", [10, 100])
@pytest.mark.parametrize("seed", range(3))
def test_small_distant_clusters_get_groups_of_their_own(n_groups, seed):
    points = np.random.default_rng(seed).normal(size=(30_000, 20))
    points[:15, 0] += 30
    points[15:30, 1] += 30
    labels = kmeans(points, n_groups, seed)
    assert not set(labels[:15]) & set(labels[15:])
    assert not set(labels[15:30]) & set(labels[30:])


@pytest.mark.parametrize("k", [1, 2, 40, 700])
def test_exact_search_finds_the_true_neighbours(k):
    points, queries = np.split(np.random.default_rng(0).normal(size=(1500, 7)), [1200])
    found, distances = nearest(points, k, queries), cdist(queries, points)
    np.testing.assert_allclose(found.distances, np.sort(distances, axis=1)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, axis=1), rtol=1e-5)


@pytest.mark.parametrize("exact_pairs", [0, 10**9])
@pytest.mark.parametrize("k", [1, 5])
def test_an_extreme_cell_gets_neighbours_and_disturbs_no_other(exact_pairs, k, monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_PAIRS", exact_pairs)
    points = np.random.default_rng(0).normal(size=(1500, 3))
    expected = nearest(points[1:], k).distances
    points[0] = 1e30
    np.testing.assert_allclose(nearest(points, k).distances[1:], expected, rtol=1e-3)
    found = nearest(points[1:], k, points[:1])
    assert len(set(found.indices[0]) & set(range(1499))) == k
    np.testing.assert_allclose(found.distances, 3**0.5 * 1e30, rtol=1e-5)


@pytest.mark.parametrize("value", [1e300, np.inf, np.nan])
def test_values_without_a_distance_are_refused(value):
    with pytest.raises(ValueError, match="extreme values"):
        nearest(np.eye(4), 2, np.full((1, 4), value))


def test_approximate_search_among_many_copies(monkeypatch):
    monkeypatch.setattr(neighbors, "EXACT_PAIRS", 0)
    assert not nearest(np.repeat(np.eye(3), 2000, axis=0), 10).distances.any()


def test_no_queries_and_no_other_cells():
    assert nearest(np.eye(3), 2, np.empty((0, 3))).indices.shape == (0, 2)
    assert nearest(np.ones((1, 3)), 2).indices.shape == (1, 0)
