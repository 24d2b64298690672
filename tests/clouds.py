"""Point clouds that are hard to transport, each in its own way."""

import numpy as np

from dta._core.transport.cost import PointCost


def unit(points):
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


def populations(first, second, seed=0, noise=0.08):
    """Noisy clusters, from each side's list of cluster numbers."""
    rng = np.random.default_rng(seed)
    centres = unit(rng.normal(size=(40, 20)))
    return PointCost(
        *(unit(centres[rng.permutation(kinds)] + rng.normal(0, noise, (len(kinds), 20))) for kinds in (first, second))
    )


def clusters(n, m, seed=0, noise=0.08):
    """The same clusters in different proportions."""
    rng = np.random.default_rng(seed)
    return populations(*(rng.choice(8, size, p=rng.dirichlet(np.full(8, 5))) for size in (n, m)), seed, noise)


def ties(n, m, seed=0):
    """Many copies of a few cells."""
    return clusters(n, m, seed, noise=0)


def trajectory(n, m, seed=0):
    """Smooth bumps along a line, like diffusion features: many dimensions, near-ties and tiny costs."""
    rng = np.random.default_rng(seed)
    places = np.linspace(0, 1, 100)
    return PointCost(*(unit(np.exp(-(((rng.random((size, 1)) - places) / 0.3) ** 2))) for size in (n, m)))
