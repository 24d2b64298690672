"""Check the anchors against each other: all of them against chance, and each against the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dta._core.linalg import sample_rows, unit_rows
from dta._core.refinement.correlation import Learner, Sample

#: Fewer anchors than this cannot show that they agree, nor which of them do not.
FEWEST_TO_JUDGE = 20
_FOLDS = 5
_PASSES = 2
_STRANGERS = 500
_QUERY_BLOCK = 10_000
_TESTED_PAIRS = 400
_SHUFFLES = 100
#: Before the evidence, it is as if this many true anchors had been seen and no false one.
_BENEFIT_OF_DOUBT = 10
_SUSPECT_BELOW = 0.25


@dataclass(frozen=True)
class Screening:
    """For each anchor pair, what the others say of it."""

    #: The share of random cells that lie further from the held-out cell than its partner does.
    agreement: np.ndarray
    #: The probability that the pair is true.
    trust: np.ndarray

    @property
    def suspect(self) -> np.ndarray:
        """The pairs that are probably false."""
        return self.trust < _SUSPECT_BELOW


def dependence(pairs: list[np.ndarray], rng: np.random.Generator) -> float:
    """Count by how many standard deviations the pairs' squared cross-covariance exceeds that of shuffled pairs."""
    rows = sample_rows(len(pairs[0]), _TESTED_PAIRS, rng)
    first, second = (unit_rows(own[rows] - own[rows].mean(axis=0)) for own in pairs)
    shuffled = [np.sum((first.T @ rng.permutation(second)) ** 2) for _ in range(_SHUFFLES)]
    return float((np.sum((first.T @ second) ** 2) - np.mean(shuffled)) / max(np.std(shuffled), 1e-12))


def screen(pairs: list[np.ndarray], samples: list[Sample], rng: np.random.Generator) -> Screening:
    """Hide each anchor from the fit, and see whether its two cells still land near each other."""
    count = len(pairs[0])
    trust, agreement = np.ones(count), np.empty(count)
    for _ in range(_PASSES):
        for hidden in np.array_split(rng.permutation(count), min(_FOLDS, count)):
            agreement[hidden] = _agreement(pairs, hidden, trust, samples)
        if count >= FEWEST_TO_JUDGE:
            trust = _trust(agreement)
        if trust.min() > 0.5:
            break
    return Screening(agreement, trust)


def _agreement(pairs: list[np.ndarray], hidden: np.ndarray, trust: np.ndarray, samples: list[Sample]) -> np.ndarray:
    trust = np.maximum(trust, 1e-3)
    trust[hidden] = 0
    space = Learner(pairs, trust.astype(np.float32), samples).from_anchors()
    places = [unit_rows(space.coordinates(side, pairs[side][hidden])) for side in (0, 1)]
    own = np.einsum("ij,ij->i", *places)[:, None]
    agreement = np.zeros(len(hidden))
    for side in (0, 1):
        strangers = unit_rows(space.coordinates(1 - side, samples[1 - side].features[:_STRANGERS]))
        for start in range(0, len(hidden), _QUERY_BLOCK):
            block = slice(start, start + _QUERY_BLOCK)
            agreement[block] += (places[side][block] @ strangers.T <= own[block]).mean(axis=1) / 2
    return agreement


def _trust(agreement: np.ndarray) -> np.ndarray:
    """Fit a mixture: false pairs have uniform agreement, and the normal scores of true ones have a higher mean."""
    scores = ndtri(np.clip(agreement, 0.5 / _STRANGERS, 1 - 0.5 / _STRANGERS))
    trust = np.where(scores > np.quantile(scores, 0.25), 1.0, 0.5)
    for _ in range(100):
        mean = max(np.average(scores, weights=trust), 0)
        spread = np.clip(np.sqrt(np.average((scores - mean) ** 2, weights=trust)), 0.4, 1)
        false_share = np.sum(1 - trust) / (len(scores) + _BENEFIT_OF_DOUBT)
        # Agreeing better than a typical true pair is no reason for doubt.
        capped = np.minimum(scores, mean)
        odds = np.exp((capped**2 - ((capped - mean) / spread) ** 2) / 2) / spread
        trust = 1 - false_share / (false_share + (1 - false_share) * odds + 1e-300)
    return trust
