import numpy as np
import pytest

from dta._core.predict.calibration import Calibration, HeldOut
from dta._core.predict.voting import Voters


@pytest.mark.parametrize(("power", "doubt"), [(1.0, 0.05), (0.6, 0.3), (1.8, 0.7)])
def test_the_true_distortion_is_recovered(power, doubt):
    rng = np.random.default_rng(0)
    votes, frequency = rng.dirichlet(np.full(4, 0.3), 4000), np.array([0.4, 0.3, 0.2, 0.1])
    true = (1 - doubt) * votes**power / (votes**power).sum(axis=1, keepdims=True) + doubt * frequency
    found = Calibration.fit(HeldOut(votes, rng.multinomial(1, true).argmax(axis=1), 0.2), frequency)
    assert np.abs(found(votes, np.ones(4000)) - true).max() < 0.06


def test_without_held_out_cells_the_prior_decides():
    nothing, frequency = (np.empty((0, 2)), np.empty(0, int)), np.full(2, 0.5)
    sure, unsure = (
        Calibration.fit(HeldOut(*nothing, doubt), frequency)(np.eye(2), np.ones(2)).max() for doubt in (0.02, 0.8)
    )
    assert 0.55 < unsure < 0.7 < 0.95 < sure < 1


def test_missing_support_flattens_the_probabilities():
    probabilities = Calibration(1.0, 0.0, np.full(4, 0.25))(np.eye(4)[[0] * 4], np.array([1, 0.8, 0.6, 0]))
    np.testing.assert_allclose(probabilities[[0, 3]], [[1, 0, 0, 0], [0.25] * 4], atol=1e-6)
    assert 0.8 > probabilities[1, 0] > probabilities[2, 0] > 0.25


def test_a_rare_population_is_not_outvoted():
    points = np.random.default_rng(0).normal(size=(500, 3))
    points[:8] += 10
    voters = Voters.among(points, (np.arange(500) < 8).astype(int), 2, np.ones(500, bool))
    assert voters.vote(np.full((1, 3), 10.0))[0, 1] > 0.99


def test_identical_cells_share_the_vote_by_the_root_of_their_labels_frequency():
    voters = Voters.among(np.ones((4, 2)), np.array([0, 0, 0, 1]), 2, np.ones(4, bool))
    np.testing.assert_allclose(voters.vote(np.ones((1, 2))), [[0.634, 0.366]], atol=0.04)
