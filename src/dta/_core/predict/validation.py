"""Score the hidden pairs of a trial, beside a ridge regression on the same anchors."""

from dataclasses import replace
from typing import Any

import numpy as np

from dta._core.predict.holdout import Problem, Trial
from dta._core.predict.ranks import count_closer


def score_pairs(problem: Problem, source: int, codes: np.ndarray | None, trial: Trial) -> list[dict[str, Any]]:
    """Give each hidden pair's FOSCTTM and whether its label came out right, for each link and method."""
    rows = []
    for link in (link for link in trial.hidden if link.source == "given"):
        used = next(own for own in trial.used if (own.views, own.source) == (link.views, link.source))
        # The baseline predicts the view that has the labels from the other.
        known = source if source in link.views else link.views[0]
        target = sum(link.views) - known
        points = [view.points for view in problem.views]
        points[target] = _ridge(points[target][used.end(target)], points[known][used.end(known)], points[target])
        for method, own in (("dta", trial), ("ridge", replace(trial, points=points))):
            shares = []
            for view, other in (link.views, link.views[::-1]):
                free = np.delete(np.arange(len(own.points[view])), used.end(view))
                partners = np.searchsorted(free, link.end(view))
                closer = count_closer(own.points[other][link.end(other)], own.points[view][free], partners)
                shares.append(closer / max(len(free) - 1, 1))
            scores = {
                "side1": link.views[0],
                "side2": link.views[1],
                "method": method,
                "n_anchors": len(used.rows),
                "cell": link.rows[:, 0],
                "foscttm": np.mean(shares, axis=0),
            }
            if codes is not None and (codes >= 0).any() and known == source:
                cells, truth, _ = replace(trial, hidden=[link]).labelled(source, target, codes, codes.max() + 1)
                votes = own.voters(source, codes, codes.max() + 1, target).vote(own.points[target][cells])
                scores["label_accuracy"] = (votes.argmax(axis=1) == truth).astype(float)
            rows.append(scores)
    return rows


def _ridge(inputs: np.ndarray, outputs: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Predict the outputs at `queries`, with the penalty that has the least leave-one-out error."""
    from sklearn.linear_model import RidgeCV

    penalties = np.geomspace(1e-4, 1e2, 19) * (len(inputs) * inputs.var(axis=0, dtype=np.float64).sum() or 1)
    fitted = RidgeCV(penalties).fit(inputs.astype(np.float64), outputs)
    return fitted.predict(queries).reshape(len(queries), -1).astype(np.float32)
