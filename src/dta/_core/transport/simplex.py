"""Small dense transport problems, by POT's network simplex."""

import numpy as np

_OPTIMAL = 1
_MAX_PIVOTS = 2**31 - 1


def dense_plan(costs: np.ndarray, supply: np.ndarray, demand: np.ndarray, amount: float) -> np.ndarray:
    """Move `amount` at the least cost, within each row's supply and each column's demand."""
    import ot

    # A dummy on each side absorbs what stays behind; a high cost keeps the two from serving each other.
    padded = np.pad(costs.astype(np.float64) / (np.abs(costs).max() or 1), (0, 1))
    padded[-1, -1] = 3
    sources = np.append(supply, max(demand.sum() - amount, 0))
    sinks = np.append(demand, max(supply.sum() - amount, 0))
    # POT wants a total near one, and a power of two leaves whole masses exact.
    total = 2.0 ** np.frexp(sources.sum())[1]
    if not amount:
        return np.zeros(costs.shape)
    plan, log = ot.emd(sources / total, sinks / total, padded, numItermax=_MAX_PIVOTS, log=True, center_dual=False)
    if log["result_code"] != _OPTIMAL:
        raise RuntimeError(f"The transport solver stopped early: {log['warning']}")
    return plan[:-1, :-1] * total
