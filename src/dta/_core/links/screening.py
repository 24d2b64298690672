"""Check the anchors against each other: all of them against chance, and each against the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dta._core.linalg import sample_rows, unit_rows
from dta._core.refinement.correlation import Learner, Sample
from dta._warn import warn

#: True anchors stand further out from chance the more there are: at these counts, by these many standard deviations.
#: Below the first count, weak data and false anchors look alike.
_COUNTS, _DEVIATIONS = (40, 100), (2, 4)
#: Fewer anchors than this cannot show which of them are false.
_FEWEST_TO_SCREEN = 20
_FOLDS = 5
_PASSES = 2
_STRANGERS = 500
_QUERY_BLOCK = 10_000
_TESTED_PAIRS = 400
_SHUFFLES = 100
#: Before the evidence, it is as if this many true anchors had been seen and no false one.
_BENEFIT_OF_DOUBT = 10
#: The gain in log likelihood from which some anchors are believed to be false.
_EVIDENCE = 4
_SUSPECT_BELOW = 0.4
_LEAST_SPREAD = 0.4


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


def check_dependence(pairs: list[np.ndarray], rng: np.random.Generator) -> None:
    """Refuse anchors that agree no better than shuffled ones; if they are too few to tell, warn."""
    count = len(pairs[0])
    if _dependence(pairs, rng) >= np.interp(count, _COUNTS, _DEVIATIONS):
        return
    if count >= _COUNTS[0]:
        raise ValueError(
            f"The {count:,} anchors agree no better than chance: cells that are alike on one side have partners "
            "that are unrelated on the other. Check for barcodes that two runs share by accident, default names "
            '("0", "1", ...) and a shifted or separately sorted table. `refine=False` takes anchors as given.'
        )
    warn(
        f"The {count} anchors are too few to show that they agree better than chance, so the alignment may be "
        "arbitrary. Pair more cells."
    )


def _dependence(pairs: list[np.ndarray], rng: np.random.Generator) -> float:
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
        if count >= _FEWEST_TO_SCREEN:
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
        spread = np.clip(np.sqrt(np.average((scores - mean) ** 2, weights=trust)), _LEAST_SPREAD, 1)
        false_share = np.sum(1 - trust) / (len(scores) + _BENEFIT_OF_DOUBT)
        # Agreeing better than a typical true pair is no reason for doubt.
        capped = np.minimum(scores, mean)
        odds = np.exp((capped**2 - ((capped - mean) / spread) ** 2) / 2) / spread
        likelihoods = false_share + (1 - false_share) * odds + 1e-300
        trust = 1 - false_share / likelihoods
    mixture = np.log(likelihoods / odds).sum() + _log_likelihood(scores, mean, spread)
    all_true = _log_likelihood(scores, scores.mean(), max(scores.std(), _LEAST_SPREAD))
    return trust if mixture - all_true > _EVIDENCE else np.ones(len(scores))


def _log_likelihood(scores: np.ndarray, mean: float, spread: float) -> float:
    return float(-np.sum(((scores - mean) / spread) ** 2 / 2 + np.log(spread)))
