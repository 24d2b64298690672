"""The two baselines that align Laplacian eigenmaps."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orthogonal_procrustes

from dta._core.graph.modes import diffusion_modes

from .problem import Domains, Matching, match_nearest

_N_COMPONENTS = 30
_SMALLEST_EIGENVALUE = 1e-5


def ssma(domains: Domains, anchors: np.ndarray, rng: np.random.Generator) -> Matching:
    """Embed both graphs at once with each anchor pair tied together (Ham, Lee and Saul 2005)."""
    # An infinite penalty on separating a pair is the same as merging its two nodes.
    n_first = len(domains.first)
    node = np.arange(n_first + len(domains.second))
    node[n_first + anchors[:, 1]] = anchors[:, 0]
    node = np.unique(node, return_inverse=True)[1]
    merge = sp.csr_array((np.ones(len(node), np.float32), (np.arange(len(node)), node)))
    latent = _eigenmap(sp.csr_array(merge.T @ sp.block_diag(domains.kernels, format="csr") @ merge), rng)[node]
    return match_nearest(domains, anchors, latent[:n_first], latent[n_first:])


def procrustes(domains: Domains, anchors: np.ndarray, rng: np.random.Generator) -> Matching:
    """Embed each graph alone, then shift, turn and scale one onto the other's anchors (Wang and Mahadevan 2008)."""
    first, second = (_eigenmap(kernel, rng) for kernel in domains.kernels)
    first, second = first - first[anchors[:, 0]].mean(axis=0), second - second[anchors[:, 1]].mean(axis=0)
    rotation, agreement = orthogonal_procrustes(first[anchors[:, 0]], second[anchors[:, 1]])
    scale = agreement / np.sum(first[anchors[:, 0]] ** 2)
    return match_nearest(domains, anchors, scale * first @ rotation, second)


def _eigenmap(affinity: sp.csr_array, rng: np.random.Generator) -> np.ndarray:
    """Weight each eigenvector by its smoothness; unweighted, the rough ones drown the rest."""
    values, vectors = diffusion_modes(affinity, _N_COMPONENTS, rng)
    return vectors / np.sqrt(np.maximum(1 - values, _SMALLEST_EIGENVALUE))
