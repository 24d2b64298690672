import numpy as np
import pytest

from dta._core.space.border import sharpen
from dta._core.space.parameters import DEFAULTS


@pytest.mark.parametrize("seed", range(3))
def test_a_vague_guess_becomes_the_border_that_the_anchors_show(seed):
    rng = np.random.default_rng(seed)
    absent, points = rng.random(3000) < 0.15, rng.normal(size=(3000, 20))
    points[absent, 0] += 4
    anchors = (rng.random(3000) < 0.25) & ~absent
    guess = np.where(points[:, 0] > 4.5, 0.9, 0.02)
    doubt = sharpen(points, guess, 1.0 * ~anchors, 1.0 * anchors, DEFAULTS)
    assert (guess[absent] > 0.5).mean() < 0.4
    assert (doubt[absent] > 0.5).mean() > 0.6
    assert (doubt[~absent] > 0.5).mean() < 0.01


def test_populations_that_no_plane_sets_apart_keep_their_doubt():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 2))
    absent = np.abs(points[:, 0]) > 1.8
    anchors = (rng.random(2000) < 0.3) & ~absent
    doubt = sharpen(points, np.where(absent, 0.99, 0.01), 1.0 * ~anchors, 1.0 * anchors, DEFAULTS)
    assert ((doubt > 0.5) == absent).mean() > 0.99
