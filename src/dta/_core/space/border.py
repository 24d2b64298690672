"""Sharpen the border of the cells that the anchors miss, by positive-unlabelled logistic regression.

Neighbours are found on all components alike, so a graph blurs two kinds that differ in a few. A regression finds those.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from dta._core.linalg import standardize
from dta._core.space.parameters import Parameters

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def sharpen(
    points: np.ndarray, doubt: np.ndarray, unpaired: np.ndarray, anchors: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """Improve each point's probability of having no counterpart, given the cells of both kinds that it stands for."""
    design = np.column_stack([standardize(points), np.ones(len(points))])
    lost = 1 - parameters.border_strays
    rate = min(anchors.sum() / ((anchors + unpaired) @ (1 - lost * doubt)), 0.99)

    def imitation(odds: np.ndarray) -> tuple[float, np.ndarray]:
        return np.logaddexp(0, odds).sum() - doubt @ odds, expit(odds) - doubt

    def evidence(odds: np.ndarray) -> tuple[float, np.ndarray]:
        absent = expit(odds)
        paired = rate * (1 - lost * absent)
        slope = rate * lost * absent * (1 - absent) * (anchors / paired - unpaired / (1 - paired))
        return -(anchors @ np.log(paired) + unpaired @ np.log1p(-paired)), slope

    guess = _fit(imitation, design, np.zeros(design.shape[1]), parameters.guess_ridge)
    explained = 1 - np.sum((expit(design @ guess) - doubt) ** 2) / (np.sum((doubt - doubt.mean()) ** 2) + 1e-9)
    weights = _fit(evidence, design, guess, parameters.border_ridge / anchors.sum())
    # Few anchors leave gaps by chance, which a regression would widen.
    plenty = min(anchors.sum() / parameters.anchors_for_border, 1)
    share = parameters.border_share * max(explained, 0) ** 0.5 * plenty**0.3
    return expit(share * design @ weights + (1 - share) * logit(np.clip(doubt, 1e-3, 0.999)))


def _fit(loss: Loss, design: np.ndarray, start: np.ndarray, ridge: float) -> np.ndarray:
    """Minimise a loss of the log odds, with a ridge on how far the slopes move from their `start`."""
    penalty = np.append(np.full(len(start) - 1, ridge), 0)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(design @ weights)
        return value + penalty @ (weights - start) ** 2 / 2, slope @ design + penalty * (weights - start)

    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-5}).x
