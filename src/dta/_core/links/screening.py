"""Check the anchors against each other: all of them against chance, and each against the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from dta._core.linalg import unit_rows
from dta._core.model import Link
from dta._core.sizes import BLOCK_ROWS, SMALL_SAMPLE
from dta._core.space.cca import CCA
from dta._core.space.parameters import Parameters
from dta._core.threads import parallel_map, row_blocks
from dta._warn import warn

#: True anchors stand further out from chance the more there are: at these counts, by these many standard deviations.
#: Below the first count, weak data and false anchors look alike.
FEWEST_TO_REFUSE = 40
_COUNTS, _DEVIATIONS = (FEWEST_TO_REFUSE, 100), (2, 4)
#: Fewer anchors than this cannot show which of them are false.
_FEWEST_TO_SCREEN = 20
N_FOLDS = 5


def dependence(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> float:
    """Count by how many standard deviations two sets of rows covary more as they are paired than when shuffled."""
    shuffled = [np.sum((first.T @ rng.permutation(second)) ** 2) for _ in range(100)]
    return float((np.sum((first.T @ second) ** 2) - np.mean(shuffled)) / max(np.std(shuffled), 1e-12))


def pair_dependence(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> float:
    """Measure the `dependence` of paired cells, of which an outlier counts no more than any other."""
    rows = rng.permutation(len(first))[:SMALL_SAMPLE]
    first, second = (unit_rows(own[rows] - own[rows].mean(axis=0)) for own in (first, second))
    return dependence(first, second, rng)


def check_dependence(first: np.ndarray, second: np.ndarray, between: str, rng: np.random.Generator) -> None:
    """Refuse anchors that agree no better than shuffled ones; if they are too few to tell, warn."""
    count = len(first)
    if pair_dependence(first, second, rng) >= np.interp(count, _COUNTS, _DEVIATIONS):
        return
    if count >= FEWEST_TO_REFUSE:
        raise ValueError(
            f"The {count:,} anchors agree no better than chance between {between}: cells that are alike on one side "
            "have partners that are unrelated on the other. Check for barcodes that two runs share by accident, "
            'default names ("0", "1", ...) and a shifted or separately sorted table. '
            "`refine=False` takes anchors as given."
        )
    warn(
        f"The {count} anchors are too few to show that they agree better than chance between {between}, so the "
        "alignment may be arbitrary. Pair more cells."
    )


def screen(
    features: Sequence[np.ndarray], samples: Sequence[np.ndarray], links: Sequence[Link], parameters: Parameters
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Hide each pair from the fit, and see whether its cells still land near each other.

    Gives, for each link, the pairs' agreement and the probability that each is true.
    """
    folds = [fold_numbers(link) for link in links]
    weights = [np.ones(len(link.rows)) for link in links]

    def held_out(fold: int) -> list[np.ndarray]:
        kept = [np.maximum(own, 1e-3) * (numbers != fold) for own, numbers in zip(weights, folds, strict=True)]
        axes, found = CCA(features, samples, links, kept, parameters).from_links(), []
        for link, numbers in zip(links, folds, strict=True):
            ends = zip(link.views, link.rows[numbers == fold].T, strict=True)
            places = [axes.directions(view, features[view][rows], parameters) for view, rows in ends]
            found.append(
                agreement(
                    places, [axes.directions(view, samples[view][:SMALL_SAMPLE], parameters) for view in link.views]
                )
            )
        return found

    for _ in range(2):
        by_fold = zip(*parallel_map(held_out, range(N_FOLDS)), strict=True)
        scores = [
            np.concatenate(own)[np.argsort(np.argsort(numbers, stable=True))]
            for own, numbers in zip(by_fold, folds, strict=True)
        ]
        weights = [trust(own) if parameters.screen else np.ones(len(own)) for own in scores]
        if min(own.min(initial=1) for own in weights) > 0.5:
            break
    return scores, weights


def weighed(
    features: Sequence[np.ndarray], samples: Sequence[np.ndarray], links: Sequence[Link], parameters: Parameters
) -> list[Link]:
    """Say what inferred pairs are worth. Beside true pairs, that is whatever places the hidden true ones best."""

    def worth(total: float) -> list[Link]:
        return [
            link if link.source == "given" else replace(link, weight=min(total / max(len(link.rows), 1), 1))
            for link in links
        ]

    def score(candidate: list[Link]) -> np.ndarray:
        found = screen(features, samples, candidate, replace(parameters, screen=False))[0]
        return np.concatenate([own for own, link in zip(found, links, strict=True) if link.source == "given"])

    if len({link.source == "given" for link in links}) == 1:
        return worth(parameters.inferred_worth)
    candidates = list(map(worth, parameters.inferred_worth / 4.0 ** np.arange(4)))
    scores = np.array(list(map(score, candidates)))
    # A few true pairs cannot tell much, so the heaviest weight within a standard error of the best is taken.
    losses = scores[scores.mean(axis=1).argmax()] - scores
    return candidates[np.argmax(losses.mean(axis=1) <= losses.std(axis=1) / np.sqrt(losses.shape[1]))]


def fold_numbers(link: Link) -> np.ndarray:
    """Deal a link's pairs into folds. No seed enters, lest it decide which are set aside."""
    return np.random.default_rng(0).permutation(len(link.rows)) % N_FOLDS


def agreement(pairs: Sequence[np.ndarray], strangers: Sequence[np.ndarray]) -> np.ndarray:
    """Give the share of `strangers` that lie further from a cell than its partner does, on average over both ends.

    All rows have unit length.
    """
    own, shares = np.einsum("ij,ij->i", *pairs)[:, None], np.zeros(len(pairs[0]))
    for rows in row_blocks(len(own), BLOCK_ROWS):
        shares[rows] = sum((pairs[end][rows] @ strangers[1 - end].T <= own[rows]).mean(axis=1) for end in (0, 1)) / 2
    return shares


def trust(shares: np.ndarray) -> np.ndarray:
    """Fit a mixture: false pairs have uniform agreement, and the normal scores of true ones have a higher mean."""
    if len(shares) < _FEWEST_TO_SCREEN:
        return np.ones(len(shares))
    scores = ndtri(np.clip(shares, 0.5 / SMALL_SAMPLE, 1 - 0.5 / SMALL_SAMPLE))
    true = np.where(scores > np.quantile(scores, 0.25), 1.0, 0.5)
    for _ in range(50):
        mean = max(true @ scores / true.sum(), 0)
        spread = np.clip(np.sqrt(true @ (scores - mean) ** 2 / true.sum()), 0.4, 1)
        # Before the evidence, it is as if ten true anchors had been seen and no false one.
        false_share = np.sum(1 - true) / (len(scores) + 10)
        # Agreeing better than a typical true pair is no reason for doubt.
        capped = np.minimum(scores, mean)
        odds = np.exp((capped**2 - ((capped - mean) / spread) ** 2) / 2) / spread
        likelihoods = false_share + (1 - false_share) * odds + 1e-300
        true = 1 - false_share / likelihoods
    mixture = np.log(likelihoods / odds).sum() + _log_likelihood(scores, mean, spread)
    all_true = _log_likelihood(scores, scores.mean(), max(scores.std(), 0.4))
    return true if mixture - all_true > 4 else np.ones(len(scores))


def _log_likelihood(scores: np.ndarray, mean: float, spread: float) -> float:
    return float(-np.sum(((scores - mean) / spread) ** 2 / 2 + np.log(spread)))
