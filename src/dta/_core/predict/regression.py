"""Ridge regression on the anchors."""

import numpy as np

_PENALTIES = np.geomspace(1e-4, 1e2, 19)


def ridge(inputs: np.ndarray, outputs: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Predict the outputs at `queries`, with the penalty that has the least leave-one-out error."""
    centre, level = inputs.mean(axis=0), outputs.mean(axis=0)
    left, singular, right = np.linalg.svd((inputs - centre).astype(np.float64), full_matrices=False)
    centred = outputs - level
    loadings = left.T @ centred

    def error(penalty: float) -> float:
        shrunk = left * (singular**2 / (singular**2 + penalty))
        leverage = 1 / len(inputs) + (shrunk * left).sum(axis=1)
        return float(np.sum(((centred - shrunk @ loadings) / (1 - leverage[:, None])) ** 2))

    penalty = min(_PENALTIES * (singular[0] ** 2 or 1), key=error)
    slopes = (right.T * (singular / (singular**2 + penalty))) @ loadings
    return ((queries - centre) @ slopes.astype(np.float32) + level).astype(np.float32, copy=False)
