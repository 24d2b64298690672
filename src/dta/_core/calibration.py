"""Turn shares of a vote into probabilities that are right as often as they claim."""

from dataclasses import dataclass

import numpy as np

from dta._core.holdout import MAX_CELLS, Problem
from dta._core.voting import Voters
from dta._progress import track

_CALIBRATING_CELLS = 400
_POWERS = np.geomspace(0.25, 4, 17)
_DOUBTS = np.linspace(0.01, 0.99, 50) ** 2


@dataclass(frozen=True)
class Calibration:
    """Raises the shares to a `power`, then mixes in the labels' overall `frequency` with the weight `doubt`."""

    power: float
    doubt: float
    frequency: np.ndarray
    #: How many cells of known label it rests on, and the share of them that won their vote.
    n_cells: int
    accuracy: float

    @classmethod
    def fit(cls, votes: np.ndarray, truth: np.ndarray, frequency: np.ndarray) -> "Calibration":
        """Average the parameters over their posterior."""
        rows = np.arange(len(truth))
        right = np.array([_sharpen(votes, power)[rows, truth] for power in _POWERS])[:, None]
        doubts = _DOUBTS[:, None]
        evidence = np.log((1 - doubts) * right + doubts * frequency[truth]).sum(axis=2)
        evidence -= 2 * np.log(_POWERS)[:, None] ** 2
        posterior = np.exp(evidence - evidence.max())
        posterior /= posterior.sum()
        accuracy = float(np.mean(votes.argmax(axis=1) == truth)) if len(truth) else np.nan
        return cls(posterior.sum(axis=1) @ _POWERS, posterior.sum(axis=0) @ _DOUBTS, frequency, len(truth), accuracy)

    def __call__(self, votes: np.ndarray) -> np.ndarray:
        """Give each label's probability."""
        return ((1 - self.doubt) * _sharpen(votes, self.power) + self.doubt * self.frequency).astype(np.float32)


def across_sides(
    problem: Problem, source: int, codes: np.ndarray, n_labels: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Collect votes and true labels for hidden anchors. Anchors that were fitted would flatter the alignment."""
    problem, rows = problem.sample(MAX_CELLS, rng)
    codes = codes[rows[source]]
    found = [(np.empty((0, n_labels), np.float32), codes[:0])]
    for used, hidden in track(list(problem.folds(_CALIBRATING_CELLS)), "Calibrating"):
        found.append(problem.trial(used, hidden, rng).votes(source, codes, n_labels)[:2])
    votes, truth = zip(*found, strict=True)
    return np.concatenate(votes), np.concatenate(truth)


def across_batches(voters: Voters, batch: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Collect votes and true labels for voters, from those of other batches. A lone batch is split at random."""
    n_folds = min(5, len(voters.codes))
    batch = np.unique(batch, return_inverse=True)[1]
    folds = (batch if batch.any() else rng.permutation(len(batch))) % n_folds
    found = [(np.empty((0, voters.n_labels), np.float32), voters.codes[:0])]
    for fold in np.unique(folds) if n_folds > 1 else ():
        asked = rng.permutation(np.flatnonzero(folds == fold))[:_CALIBRATING_CELLS]
        others = Voters.among(voters.points, voters.codes, voters.n_labels, folds != fold)
        found.append((others.vote(voters.points[asked]), voters.codes[asked]))
    votes, truth = zip(*found, strict=True)
    return np.concatenate(votes), np.concatenate(truth)


def _sharpen(votes: np.ndarray, power: float) -> np.ndarray:
    sharpened = votes ** np.float32(power)
    return sharpened / sharpened.sum(axis=1, keepdims=True)
