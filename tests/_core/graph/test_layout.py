import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from dta._core.graph import layout


def test_populations_that_no_plane_separates_lie_apart(monkeypatch):
    monkeypatch.setattr(layout, "LANDMARKS", 800)
    rng = np.random.default_rng(0)
    types = rng.integers(20, size=2000)
    points = 8 * np.eye(20)[types] + rng.normal(size=(2000, 20))
    places = layout.Layout.of(points, rng)(np.arange(2000))
    assert KNeighborsClassifier().fit(places[::2], types[::2]).score(places[1::2], types[1::2]) > 0.97


@pytest.mark.parametrize("points", [np.ones((30, 5)), np.eye(3), np.arange(4.0)[:, None]])
def test_degenerate_points_get_finite_places(points):
    places = layout.Layout.of(points, np.random.default_rng(0))(np.arange(len(points)))
    assert places.shape == (len(points), 2)
    assert np.isfinite(places).all()
