import numpy as np
import pytest

from dta._core.model import Domain, Settings
from dta._core.predict.holdout import Problem


def numbered(n_anchors, sizes=(500, 300)):
    rng = np.random.default_rng(0)
    anchors = np.column_stack([rng.permutation(size)[:n_anchors] for size in sizes])
    return Problem(tuple(Domain(np.arange(size)[:, None]) for size in sizes), anchors, Settings(refine=False))


@pytest.mark.parametrize(("n_anchors", "max_cells", "kept"), [(20, 150, 20), (290, 150, 100), (290, 500, 290)])
def test_a_sample_keeps_pairs_together(n_anchors, max_cells, kept):
    problem = numbered(n_anchors)
    sample, rows = problem.sample(max_cells, np.random.default_rng(0))
    pairs = {tuple(sample.domains[side].points[pair[side], 0] for side in (0, 1)) for pair in sample.anchors}
    assert len(pairs) == kept
    assert pairs <= set(map(tuple, problem.anchors))
    for domain, own, whole in zip(sample.domains, rows, problem.domains, strict=True):
        assert domain.points[:, 0].tolist() == own.tolist()
        assert len(set(own)) == min(max_cells, len(whole.points) - n_anchors + kept)


def test_each_anchor_is_hidden_once_and_then_not_used():
    problem = numbered(23)
    folds = list(problem.folds(100))
    np.testing.assert_array_equal(np.concatenate([hidden for _, hidden in folds]), problem.anchors)
    assert all(len({*used[:, 0], *hidden[:, 0]}) == len(used) + len(hidden) == 23 for used, hidden in folds)
    assert len(list(problem.folds(6))) == 2
