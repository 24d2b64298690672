"""Each step of the published method, and the whole of it, against the dense equations."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from scipy.linalg import subspace_angles

from dta._core import fit
from dta._core.graph.diffusion import Walk
from dta._core.graph.kernel import THRESHOLD, decay_kernel
from dta._core.model import Link, Settings, Status, View
from dta._core.paper import anchor_walks
from dta._core.paper.cross_diffusion import LOG_FLOOR
from dta._core.paper.embedding import joint_affinity, spectral_embedding
from dta._core.transport.cost import ALL, PointCost

N, M, N_ANCHORS = 220, 260, 30


@pytest.fixture(scope="module")
def sides():
    """Two curved views of one sheet, each in its own order, and the rows of the anchors."""
    rng = np.random.default_rng(0)
    latent = rng.random((M, 2)) * (2, 1)
    orders = rng.permutation(N), rng.permutation(M)
    points = [np.sin(latent[order] @ rng.normal(size=(2, size))) for order, size in zip(orders, (6, 9), strict=True)]
    return [side.astype(np.float32) for side in points], np.column_stack([np.argsort(o)[:N_ANCHORS] for o in orders])


@pytest.fixture(scope="module")
def kernels(sides):
    return [oracle.kernel(points) for points in sides[0]]


def dense_cost(name, kernels, anchors):
    if name == "all_steps":
        steps = range(1, anchor_walks._ALL_STEPS + 1)
        return oracle.cosine_cost([sum(oracle.walk(kernel, t) for t in steps) for kernel in kernels], anchors)
    walks = [oracle.walk(kernel) for kernel in kernels]
    return (
        oracle.cosine_cost(walks, anchors) if name == "cosine" else oracle.cross_cost(name, walks, anchors, LOG_FLOOR)
    )


def align(sides, **options):
    settings = Settings(refine=False, **options)
    return fit.align(list(map(View, sides[0])), [Link((0, 1), sides[1])], settings, np.random.default_rng(0))


@pytest.mark.parametrize(("k", "alpha"), [(10, 10), (3, 40), (5, 2)])
def test_kernel(sides, k, alpha):
    points = sides[0][0]
    np.testing.assert_allclose(
        decay_kernel(points, k, alpha).toarray(), oracle.kernel(points, k, alpha), atol=5 * THRESHOLD
    )


@pytest.mark.parametrize(("name", "t"), [("cosine", 10), ("all_steps", None)])
def test_diffusion_and_cost(sides, kernels, name, t):
    walks = tuple(Walk(sp.csr_array(kernel.astype(np.float32))) for kernel in kernels)
    features, _ = anchor_walks.anchor_features(walks, sides[1], t, np.random.default_rng(0))
    np.testing.assert_allclose(PointCost(*features).block(ALL, ALL), dense_cost(name, kernels, sides[1]), atol=1e-5)


def test_compressed_features_keep_the_cost(kernels, monkeypatch):
    monkeypatch.setattr(anchor_walks, "MAX_FEATURE_ENTRIES", 0)
    anchors = np.column_stack([np.arange(200)] * 2)
    walk = Walk(sp.csr_array(kernels[0].astype(np.float32)))
    features, _ = anchor_walks.anchor_features((walk, walk), anchors, 10, np.random.default_rng(0))
    assert features[0].shape[1] < len(anchors)
    wanted = dense_cost("cosine", [kernels[0]] * 2, anchors)
    np.testing.assert_allclose(PointCost(*features).block(ALL, ALL), wanted, atol=1e-3)


@pytest.mark.parametrize("mu", [0.2, 2 / 3])
def test_joint_affinity_and_embedding(kernels, mu):
    rng = np.random.default_rng(0)
    coupling = sp.random_array((N, M), density=0.002, format="csr", rng=rng) / 7
    wanted = oracle.joint_affinity(*kernels, coupling.toarray(), mu)
    affinity = joint_affinity(*map(sp.csr_array, kernels), coupling, mu)
    np.testing.assert_allclose(affinity.toarray(), wanted, atol=1e-6)
    found, axes = spectral_embedding(affinity, 5, rng), oracle.embedding(wanted, 5)
    assert np.abs(np.corrcoef(found.T, axes.T).diagonal(5)).min() > 0.9999


@pytest.mark.parametrize("name", ["cosine", "all_steps", "cross_euclidean", "cross_log", "cross_cosine"])
@pytest.mark.parametrize("mass", [1.0, 0.7])
def test_the_whole_method_finds_the_optimal_plan(sides, kernels, name, mass):
    anchors, result = sides[1], align(sides, cost=name, mass=mass)
    coupling = result.couplings[0, 1].plan.coupling.toarray()
    assert np.all(coupling[tuple(anchors.T)] == 1)
    free = np.ix_(*(np.setdiff1d(np.arange(size), own) for size, own in zip((N, M), anchors.T, strict=True)))
    costs, amount = dense_cost(name, kernels, anchors)[free], round(mass * (N - N_ANCHORS))
    optimum = np.average(costs, weights=oracle.transport(costs, amount))
    assert coupling[free].sum() == amount == coupling.sum() - N_ANCHORS
    assert np.average(costs, weights=coupling[free]) == pytest.approx(optimum, rel=1e-3)
    assert result.couplings[0, 1].plan.cost == pytest.approx(optimum, rel=2e-3)


@pytest.mark.parametrize("epsilon", [0, 0.02])
def test_the_whole_method_projects_and_embeds_by_its_plan(sides, kernels, epsilon):
    result = align(sides, mass=1.0, epsilon=epsilon, mu=0.6, n_components=4)
    coupling = result.couplings[0, 1].plan.coupling.toarray()
    for placed, own, other in zip(result.couplings[0, 1].sides, (coupling, coupling.T), sides[0][::-1], strict=True):
        coupled = placed.status <= Status.MATCHED
        assert coupled.sum() >= N
        np.testing.assert_allclose(placed.projection[coupled], oracle.barycentres(own[coupled], other), atol=1e-5)
    wanted = oracle.embedding(oracle.joint_affinity(*kernels, coupling, 0.6), 4)
    assert subspace_angles(np.vstack(result.embeddings), wanted).max() < 0.01
