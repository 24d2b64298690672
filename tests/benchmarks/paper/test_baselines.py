import numpy as np
import pytest
import scipy.sparse as sp
from paper.methods import match
from paper.problem import Domains, Problem
from paper.scores import graph_accuracy, score, score_reference


@pytest.fixture(scope="module")
def easy():
    """A flat sheet, and a noisy copy that is turned, enlarged and shuffled."""
    rng = np.random.default_rng(0)
    first = rng.random((400, 2)) * [2, 1]
    second = 5 * first @ np.linalg.qr(rng.normal(size=(3, 2)))[0].T + rng.normal(7, 0.05, (400, 3))
    order, labels = rng.permutation(400), (first[:, 0] > 1).astype(str)
    return Problem(Domains(first, second[order]), (labels, labels[order]), np.argsort(order))


@pytest.mark.parametrize("method", ["ssma", "procrustes", "magan", "published"])
def test_each_method_solves_an_easy_problem(easy, method):
    if method == "magan":
        pytest.importorskip("torch")
    anchors = easy.anchors(10)
    found = match(method, easy.domains, anchors, partial=False, magan_steps=80, rng=np.random.default_rng(0))
    scores = score(easy, anchors, found, 0)
    assert scores["foscttm_projection"] < 0.05
    assert scores["adaptation_1"] > 0.9
    assert scores["mse_ridge"] < 0.05 * easy.domains.second.var(axis=0).mean()


@pytest.mark.parametrize("model", ["mse_ridge", "mse_network"])
def test_the_regressions_learn_an_easy_map_and_gain_from_more_pairs(easy, model):
    few, more = (score_reference("prior", easy, easy.anchors(percent), 0)[model] for percent in (1, 10))
    everything = score_reference("all", easy, easy.anchors(1), 0)[model]
    assert everything < more < few
    assert more < 0.03 * easy.domains.second.var(axis=0).mean()


def test_the_graph_classifier_follows_the_edges_and_not_the_cell_itself():
    labels = np.arange(100) % 2
    same = labels[:, None] == labels
    for edges, expected in ((same, 1), (~same, 0), (np.zeros_like(same), 0)):
        scores = graph_accuracy(sp.csr_array(edges + 5 * np.eye(100)), labels, 0)
        assert scores == {"partial_1": expected, "partial_10": expected}
