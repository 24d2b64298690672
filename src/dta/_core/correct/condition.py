"""Put back the differences between conditions that correcting their samples removed."""

import numpy as np

from dta._core.correct.parameters import Parameters
from dta._core.graph.clusters import Clusters, beyond_noise, count_by, sums_by
from dta._core.linalg import crossed
from dta._core.model import Covariates

_ROUNDS = 4


def is_nested(codes: np.ndarray, condition: np.ndarray | None) -> bool:
    """Tell whether every level of `codes` lies within one condition."""
    return condition is not None and crossed(codes, condition).max() + 1 == len(np.unique(codes))


def restore_condition(
    before: np.ndarray,
    after: np.ndarray,
    places: np.ndarray,
    order: np.ndarray,
    covariates: Covariates,
    rng: np.random.Generator,
    parameters: Parameters,
) -> np.ndarray:
    """In each cluster of `places`, regress the samples' means on the condition, and add what was lost of that effect.

    Samples are the replicates, not cells: an effect is shrunk by what the variance between samples explains.
    """
    columns, condition = covariates.batches, np.asarray(covariates.keep)
    sample = crossed(condition, *columns)[order]
    first = order[np.unique(sample, return_index=True)[1]]
    levels = np.eye(condition.max() + 1)[condition[first]]
    # A column that cuts across conditions is adjusted for. One nested in them supplies the replicates.
    crossing = [np.eye(own.max() + 1)[own[first]] for own in columns if not is_nested(own, condition)]
    design, n_levels = np.hstack([levels, *crossing]), levels.shape[1]
    restored, old, new = after.copy(), before[order], after[order]
    for _ in range(_ROUNDS):  # on new clusters each time, which smooths their borders away
        labels = Clusters.of(places[order], min(parameters.condition_clusters, len(order) // 50), rng).labels
        counts = count_by(labels, sample, (labels.max() + 1, len(first)))
        means = [
            sums_by(labels * len(first) + sample, own, counts.size).reshape(*counts.shape, -1)
            / np.maximum(counts, 1)[..., None]
            for own in (old, new)
        ]
        lost = np.array([_lost_effect(design, n_levels, parameters, *own) for own in zip(counts, *means, strict=True)])
        restored[order] += (lost[labels, condition[order]] / _ROUNDS).astype(restored.dtype)
    return restored


def _lost_effect(
    design: np.ndarray, n_levels: int, parameters: Parameters, counts: np.ndarray, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Give, conditions by dimensions, the part of their differences in `old` beyond chance that `new` lacks."""
    # Samples differ, so beyond a few cells more of them hardly add to a sample's weight.
    root = np.sqrt(counts / (counts + parameters.pseudocount))[:, None]
    solve, shares = np.linalg.pinv(root * design, 1e-6), counts @ design[:, :n_levels] / counts.sum()
    contrast = (solve[:n_levels] - shares @ solve[:n_levels]) * (shares > 0)[:, None]
    old, new = (root * (own - counts @ own / counts.sum()) for own in (old, new))
    effect, left = contrast @ old, contrast @ new
    freedom = np.count_nonzero(counts) - np.trace(solve @ (root * design))
    if freedom < 0.5:  # no replicates, so the conditions share their batches, and the correction left them alone
        return np.zeros_like(effect)
    noise = np.sum((old - root * design @ solve @ old) ** 2) / freedom * np.sum(contrast**2, axis=1)
    kept = beyond_noise(np.sum(effect**2, axis=1), noise)[:, None]
    return kept * (effect - left)
