"""Turn shares of a vote into probabilities that are right as often as they claim."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit, logit

from dta._core.linalg import sample_rows
from dta._core.links.screening import N_FOLDS
from dta._core.predict.holdout import Problem, Trial
from dta._core.predict.parameters import DEFAULTS, Parameters
from dta._core.predict.voting import Voters
from dta._core.sizes import SMALL_SAMPLE

#: The grid of the posterior.
_LOG_POWERS, _LOGIT_DOUBTS = np.linspace(-1.2, 1.2, 25), np.linspace(-6, 5, 45)


@dataclass(frozen=True)
class HeldOut:
    """Votes on cells whose label is known but had no part in them."""

    votes: np.ndarray
    truth: np.ndarray
    #: How much to doubt a vote before seeing those.
    doubt: float
    #: For labels that were borrowed from neighbours, how clear each was; infinite for the others.
    clarity: np.ndarray | None = None

    @property
    def accuracy(self) -> float:
        """The share of the cells whose own label won."""
        return float(np.mean(self.votes.argmax(axis=1) == self.truth)) if len(self.truth) else np.nan


@dataclass(frozen=True)
class Calibration:
    """Raises the shares to a `power`, then mixes in the labels' overall `frequency` with the weight `doubt`."""

    power: float
    doubt: float
    frequency: np.ndarray
    full_support: float = DEFAULTS.full_support

    @classmethod
    def fit(cls, held_out: HeldOut, frequency: np.ndarray, parameters: Parameters = DEFAULTS) -> "Calibration":
        """Take both parameters' posterior means, which a dozen held-out cells cannot push to an extreme."""
        powers, doubts = np.exp(_LOG_POWERS), expit(_LOGIT_DOUBTS)
        clarity = np.full(len(held_out.truth), np.inf) if held_out.clarity is None else held_out.clarity
        # A borrowed label has errors of its own. Only the clearer half counts, and takes half the blame for a miss.
        borrowed = np.isfinite(clarity)
        rows = np.flatnonzero(clarity >= (np.median(clarity[borrowed]) if borrowed.any() else 0))
        truth, mistaken = held_out.truth[rows], 1 - (1 - doubts[:, None]) ** (1 + borrowed[rows])
        right = np.array([_sharpen(held_out.votes, power)[rows, truth] for power in powers])[:, None]
        evidence = np.log((1 - mistaken) * right + mistaken * frequency[truth]).sum(axis=2)
        evidence -= (_LOG_POWERS[:, None] / parameters.power_spread) ** 2 / 2
        evidence -= ((_LOGIT_DOUBTS - logit(np.clip(held_out.doubt, 0.02, 0.9))) / parameters.doubt_spread) ** 2 / 2
        posterior = np.exp(evidence - evidence.max())
        posterior /= posterior.sum()
        power, doubt = float(posterior.sum(axis=1) @ powers), float(posterior.sum(axis=0) @ doubts)
        return cls(power, doubt, frequency, parameters.full_support)

    def __call__(self, votes: np.ndarray, support: np.ndarray) -> np.ndarray:
        """Give each label's probability. As far as a cell lacks `support`, any label is as likely as another."""
        shares = (1 - self.doubt) * _sharpen(votes, self.power) + (self.doubt * self.frequency).astype(np.float32)
        support = np.minimum(support / np.float32(self.full_support), 1) ** 2
        return support[:, None] * shares + (1 - support[:, None]) / len(self.frequency)


def across_views(
    problem: Problem, source: int, target: int, codes: np.ndarray, n_labels: int, rng: np.random.Generator
) -> HeldOut:
    """Let view `source` vote on hidden anchors of `target`. Anchors that were fitted would flatter the alignment.

    The prior doubt is how often a cell's label changes with the choice of anchors, which needs no true label.
    """
    codes = codes[problem.rows[source]]
    probes = sample_rows(len(problem.rows[target]), SMALL_SAMPLE, rng)

    def score(trial: Trial) -> tuple[np.ndarray, ...]:
        cells, truth, clarity = trial.labelled(source, target, codes, n_labels)
        cast = trial.voters(source, codes, n_labels, target).vote(trial.points[target][np.append(probes, cells)])
        return cast[len(probes) :], truth, clarity, cast[: len(probes)].argmax(axis=1)

    nothing = np.empty((0, n_labels), np.float32), codes[:0]
    links = [link for link in problem.links if target in link.views]
    if all(link.source == "features" for link in links):
        # No pair is known to be true, so the doubt comes from the links that were held out of the inference.
        return HeldOut(*nothing, 1 - np.mean(np.concatenate([np.asarray(link.agreement) for link in links])))
    # A sample can miss all of a few labelled cells.
    scores = problem.trials(score)[0] if (codes >= 0).any() else []
    if not scores:
        return HeldOut(*nothing, 0.5)
    votes, truth, clarity, winners = zip(*scores, strict=True)
    changes = [np.mean(first != second) for first, second in combinations(winners, 2)]
    return HeldOut(
        np.concatenate(votes), np.concatenate(truth), float(np.mean(changes or 0.1)), np.concatenate(clarity)
    )


def across_batches(voters: Voters, batch: np.ndarray, rng: np.random.Generator) -> HeldOut:
    """Let voters vote on those of other batches. A lone batch is split at random."""
    batch = np.unique(batch, return_inverse=True)[1]
    folds = (batch if batch.any() else rng.permutation(len(batch))) % N_FOLDS
    votes, truth = [np.empty((0, voters.n_labels), np.float32)], [voters.codes[:0]]
    for fold in np.unique(folds) if folds.any() else ():
        asked = rng.permutation(np.flatnonzero(folds == fold))[:SMALL_SAMPLE]
        others = Voters.among(voters.points, voters.codes, voters.n_labels, folds != fold, voters.parameters)
        votes.append(others.vote(voters.points[asked]))
        truth.append(voters.codes[asked])
    return HeldOut(np.concatenate(votes), np.concatenate(truth), 0.1)


def _sharpen(votes: np.ndarray, power: float) -> np.ndarray:
    sharpened = votes ** np.float32(power)
    return sharpened / sharpened.sum(axis=1, keepdims=True)
