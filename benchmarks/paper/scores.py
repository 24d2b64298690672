"""The measures of Tables 1 to 4 and of the slides, for one run."""

import numpy as np
import scipy.sparse as sp

from dta import metrics
from dta._core.paper.embedding import spectral_embedding

from .problem import Matching, Problem
from .regression import predict

TEST_SHARE = 0.2
MAX_TRAINING_PAIRS = 2000
_VOTERS = (1, 10)
#: The paper does not state its mu; this is the value in its authors' code.
_AUTHORS_MU = 2 / 3


def score_reference(method: str, problem: Problem, anchors: np.ndarray, seed: int) -> dict[str, float]:
    """Score what needs no alignment: knowing only the anchors (`"prior"`), or every pair (`"all"`)."""
    if problem.is_partial:
        paired = np.flatnonzero(problem.partner >= 0)
        pairs = anchors.T if method == "prior" else (paired, problem.partner[paired])
        coupling = sp.csr_array((np.ones(len(pairs[0])), tuple(pairs)), shape=tuple(map(len, problem.labels)))
        return _partial(problem, anchors, coupling, seed)
    targets = problem.domains.second[problem.partner]
    if method == "prior":
        targets[np.setdiff1d(np.arange(len(targets)), anchors[:, 0])] = np.nan
    return _regression(problem, targets, seed)


def score(problem: Problem, anchors: np.ndarray, matching: Matching, seed: int) -> dict[str, float]:
    """Score a method's answer on the cells that were not anchors."""
    if problem.is_partial:
        return {"mass": matching.mass, **_partial(problem, anchors, matching.coupling, seed)}

    second = problem.domains.second
    rows = np.setdiff1d(np.arange(len(problem.partner)), anchors[:, 0])
    partners = problem.partner[rows]
    # A cell that the method would not place still counts, from the middle of the other side.
    projection = np.where(np.isnan(matching.projection), second.mean(axis=0), matching.projection)
    scores = {"foscttm_projection": metrics.foscttm(projection[rows], second[partners])}
    embedding = spectral_embedding(problem.domains.affinity(matching.coupling), 10, np.random.default_rng(seed))
    for name, points in {"2d": embedding[:, :2], "10d": embedding, "latent": matching.latent}.items():
        scores[f"foscttm_{name}"] = metrics.foscttm(points[rows], points[len(problem.partner) + partners])
    for k in _VOTERS:
        scores[f"adaptation_{k}"] = metrics.label_transfer_accuracy(
            projection[rows], problem.labels[0][rows], second, problem.labels[1], n_neighbors=k
        )
    ranks = metrics.partner_rank(second, assigned(matching.coupling)[rows], partners)
    scores |= {f"rank_{name}": float(value) for name, value in ranks.items()}
    return scores | _regression(problem, matching.projection, seed)


def assigned(coupling: sp.csr_array) -> np.ndarray:
    """Give each row's main partner, or -1."""
    return np.where(coupling.sum(axis=1) > 0, coupling.argmax(axis=1), -1)


def _partial(problem: Problem, anchors: np.ndarray, coupling: sp.csr_array, seed: int) -> dict[str, float]:
    partners, shared = assigned(coupling), problem.partner >= 0
    right = (partners >= 0) & (problem.labels[1][partners] == problem.labels[0])
    labels = np.concatenate(problem.labels)
    authors, ours = (graph_accuracy(problem.domains.affinity(coupling, mu), labels, seed) for mu in (_AUTHORS_MU, 0.5))
    return {
        **authors,
        **{f"{name}_half": value for name, value in ours.items()},
        "shared_right": float(right[np.setdiff1d(np.flatnonzero(shared), anchors[:, 0])].mean()),
        "private_unmatched": float(np.mean(partners[~shared] < 0)),
    }


def graph_accuracy(affinity: sp.csr_array, labels: np.ndarray, seed: int) -> dict[str, float]:
    """Classify random cells of both sides by their most similar other cells in the joint graph (Table 4)."""
    test, train = np.split(np.random.default_rng(seed).permutation(len(labels)), [round(TEST_SHARE * len(labels))])
    codes = np.unique(labels, return_inverse=True)[1]
    similar = affinity[test][:, train].toarray()
    order = np.argsort(-similar, axis=1, kind="stable")[:, : max(_VOTERS)]
    linked = np.take_along_axis(similar, order, axis=1) > 0
    ballots = (codes[train][order, None] == np.arange(codes.max() + 1)) & linked[:, :, None]
    return {
        f"partial_{k}": float(np.mean((ballots[:, :k].sum(axis=1).argmax(axis=1) == codes[test]) & linked[:, 0]))
        for k in _VOTERS
    }


def _regression(problem: Problem, targets: np.ndarray, seed: int) -> dict[str, float]:
    """Train on the first rows, which hold the anchors, with the targets that are known; test on the last rows."""
    first, second = problem.domains.first, problem.domains.second
    train, test = np.split(np.arange(len(first)), [round((1 - TEST_SHARE) * len(first))])
    train = train[np.isfinite(targets[train]).all(axis=1)][:MAX_TRAINING_PAIRS]
    return {
        f"mse_{name}": metrics.feature_mapping_error(predicted, second[problem.partner[test]])
        for name, predicted in predict(first[train], targets[train], first[test], seed).items()
    }
