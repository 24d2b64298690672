"""Entropic transport that need not respect its marginals."""

import numpy as np


def unbalanced_plan(
    gibbs: np.ndarray, supply: np.ndarray, demand: np.ndarray, balance: tuple[float, float], n_steps: int
) -> np.ndarray:
    """Scale the kernel `gibbs`, in place, to a plan of total mass one (Chizat et al., 2018).

    A side's `balance` is 1 to force its marginal and 0 to leave it free.
    """
    tiny, columns = np.finfo(gibbs.dtype).tiny ** 0.5, demand
    rows = supply / (gibbs @ columns + tiny) ** balance[0]
    for _ in range(n_steps):
        columns = demand / (rows @ gibbs + tiny) ** balance[1]
        rows = supply / (gibbs @ columns + tiny) ** balance[0]
    gibbs *= (rows / (rows @ gibbs @ columns))[:, None]
    gibbs *= columns
    return gibbs
