"""Partial transport by POT's network simplex."""

import numpy as np


def dense_plan(costs: np.ndarray, supply: np.ndarray, demand: np.ndarray, amount: float) -> np.ndarray:
    """Move `amount` at the least cost."""
    import ot

    padded = np.pad(costs.astype(np.float64), (0, 1))
    padded[-1, -1] = 2 * costs.max() + 1
    sources = np.append(supply, max(demand.sum() - amount, 0))
    sinks = np.append(demand, max(supply.sum() - amount, 0))
    return ot.emd(sources, sinks, padded, numItermax=2**40)[:-1, :-1]
