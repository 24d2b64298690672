"""Hold the user's pairs of cells against chance."""

import numpy as np

_FEWEST_PAIRS = 30
_STANDARD_ERRORS = 2.5


def pairs_look_random(points: np.ndarray, batch_codes: np.ndarray, pairs: np.ndarray) -> bool:
    """Tell whether enough pairs differ, beyond their batches' shift, as much as random cells of those batches do."""
    pairs = np.take_along_axis(pairs, np.argsort(batch_codes[pairs], axis=1), axis=1)
    spread = {code: points[batch_codes == code].var(axis=0).sum() for code in np.unique(batch_codes[pairs])}
    links, link_of = np.unique(batch_codes[pairs], axis=0, return_inverse=True)
    gains: list[float] = []
    for number, (first, second) in enumerate(links):
        own = pairs[link_of == number]
        if len(own) > 1:
            steps = points[own[:, 0]] - points[own[:, 1]]
            squares = np.square(steps - steps.mean(axis=0)).sum(axis=1) * len(own) / (len(own) - 1)
            gains.extend(spread[first] + spread[second] - squares)
    return len(gains) >= _FEWEST_PAIRS and bool(np.mean(gains) < _STANDARD_ERRORS * np.std(gains) / len(gains) ** 0.5)
