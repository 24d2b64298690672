import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from dta._core.model import Link, Settings, View
from dta._core.predict.holdout import Problem


def sampled(views, links, max_cells):
    shared = [np.ones(len(view.points), bool) for view in views]
    return Problem.sampled(views, links, Settings(), shared, max_cells, np.random.default_rng(0))


@pytest.mark.parametrize(("n_anchors", "max_cells", "kept"), [(20, 150, 20), (290, 150, 100), (290, 500, 290)])
def test_a_sample_keeps_pairs_together(n_anchors, max_cells, kept):
    rng, sizes = np.random.default_rng(0), (500, 300)
    anchors = np.column_stack([rng.permutation(size)[:n_anchors] for size in sizes])
    sample = sampled([View(np.arange(size)[:, None]) for size in sizes], [Link((0, 1), anchors)], max_cells)
    pairs = {tuple(sample.views[side].points[pair[side], 0] for side in (0, 1)) for pair in sample.links[0].rows}
    assert len(pairs) == kept
    assert pairs <= set(map(tuple, anchors))
    for view, own, size in zip(sample.views, sample.rows, sizes, strict=True):
        assert view.points[:, 0].tolist() == own.tolist()
        assert len(set(own)) == min(max_cells, size - n_anchors + kept)


def test_a_cell_of_three_views_is_hidden_once_and_then_in_no_link():
    rng, same = np.random.default_rng(0), np.column_stack([np.arange(23)] * 2)
    views = [View(rng.normal(size=(60, 4))) for _ in range(3)]
    problem = sampled(views, [Link(pair, same) for pair in ((0, 1), (0, 2), (1, 2))], 100)

    def cells(links):
        return {cell for link in links for view in link.views for cell in problem.rows[view][link.end(view)]}

    (folds,) = problem.trials(lambda trial: (cells(trial.used), cells(trial.hidden)))
    assert sorted(cell for _, hidden in folds for cell in hidden) == list(range(23))
    assert all(used and not used & hidden for used, hidden in folds)


def test_every_fold_fits_on_as_many_pairs_when_links_share_cells():
    rng = np.random.default_rng(0)
    views = [View(rng.normal(size=(150, 4))) for _ in range(3)]
    cells = {(0, 1): np.arange(0, 150, 3), (0, 2): np.arange(0, 150, 5)}
    problem = sampled(views, [Link(pair, np.column_stack([own, own])) for pair, own in cells.items()], 300)
    (folds,) = problem.trials(lambda trial: tuple(len(link.rows) for link in trial.used))
    assert len(set(folds)) == 1


def test_a_sampled_graph_keeps_what_the_whole_one_connects():
    chain = sp.diags_array([np.ones(99)] * 2, offsets=[-1, 1])
    graph = sp.csr_array(sp.block_diag([chain, chain]))
    part = View(np.zeros((200, 1)), graph).subset(np.arange(0, 200, 10))
    assert connected_components(part.graph)[1].tolist() == [0] * 10 + [1] * 10
    assert part.graph.sum() == graph.sum()
