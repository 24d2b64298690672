"""Sharpen the border of the cells that the anchors miss, by positive-unlabelled logistic regression.

Neighbours are found on all components alike, so a graph blurs two kinds that differ in a few. A regression finds those.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from dta._core.linalg import standardize

#: The rate of anchors among cells without counterpart, relative to that among the others.
_STRAYS = 0.05
#: The ridge on the first guess, and that on the change to it times the number of anchors.
_RIDGE, _CHANGE_RIDGE = 0.1, 150
#: The regression's share of the final log odds.
_SHARE = 0.75

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def sharpen(points: np.ndarray, doubt: np.ndarray, unpaired: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Improve each point's probability of having no counterpart, given the cells of both kinds that it stands for."""
    design = np.column_stack([standardize(points), np.ones(len(points))])
    rate = min(anchors.sum() / ((anchors + unpaired) @ (1 - (1 - _STRAYS) * doubt)), 0.99)

    def imitation(odds: np.ndarray) -> tuple[float, np.ndarray]:
        return np.logaddexp(0, odds).sum() - doubt @ odds, expit(odds) - doubt

    def evidence(odds: np.ndarray) -> tuple[float, np.ndarray]:
        absent = expit(odds)
        paired = rate * (1 - (1 - _STRAYS) * absent)
        slope = rate * (1 - _STRAYS) * absent * (1 - absent) * (anchors / paired - unpaired / (1 - paired))
        return -(anchors @ np.log(paired) + unpaired @ np.log1p(-paired)), slope

    guess = _fit(imitation, design, np.zeros(design.shape[1]), _RIDGE)
    odds = design @ _fit(evidence, design, guess, _CHANGE_RIDGE / anchors.sum())
    # Doubt is only added, since no plane may set all the doubted populations apart.
    return np.maximum(doubt, expit(_SHARE * odds + (1 - _SHARE) * logit(np.clip(doubt, 1e-3, 0.999))))


def _fit(loss: Loss, design: np.ndarray, start: np.ndarray, ridge: float) -> np.ndarray:
    """Minimise a loss of the log odds, with a ridge on how far the slopes move from their `start`."""
    penalty = np.append(np.full(len(start) - 1, ridge), 0)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(design @ weights)
        return value + penalty @ (weights - start) ** 2 / 2, slope @ design + penalty * (weights - start)

    return minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-5}).x
