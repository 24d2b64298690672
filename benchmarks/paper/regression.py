"""Table 1's two models of the map from the first side to the second."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.neural_network import MLPRegressor

_UPDATES = 400
_BATCH = 100


def predict(inputs: np.ndarray, targets: np.ndarray, queries: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Fit a kernel ridge regression and a network to the pairs, and give each one's prediction for `queries`."""
    (centre, unit), (offset, spread) = _moments(inputs), _moments(targets)
    models = {
        "ridge": KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / inputs.shape[1]),
        # The same number of updates whatever the number of pairs.
        "network": MLPRegressor(
            hidden_layer_sizes=(128, 64),
            batch_size=min(_BATCH, len(inputs)),
            max_iter=max(_UPDATES // -(-len(inputs) // _BATCH), 1),
            n_iter_no_change=_UPDATES,
            learning_rate_init=3e-3,
            random_state=seed,
        ),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for model in models.values():
            model.fit((inputs - centre) / unit, (targets - offset) / spread)
    return {name: model.predict((queries - centre) / unit) * spread + offset for name, model in models.items()}


def _moments(values: np.ndarray) -> tuple[np.ndarray, float]:
    return values.mean(axis=0), float(np.sqrt(values.var(axis=0).mean())) or 1.0
