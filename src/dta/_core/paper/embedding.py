"""The joint spectral embedding (equations 4 and 5)."""

import numpy as np
import scipy.sparse as sp

from dta._core.graph.modes import diffusion_modes


def joint_affinity(first: sp.csr_array, second: sp.csr_array, coupling: sp.csr_array, mu: float) -> sp.csr_array:
    """Build equation 5 from both kernels and the coupling, which is first scaled to a maximum of one."""
    coupling = (coupling / coupling.max()).astype(np.float32)
    cross = (1 - mu) * (first @ coupling + coupling @ second)
    return sp.block_array([[mu * first, cross], [cross.T.tocsr(), mu * second]], format="csr")


def spectral_embedding(affinity: sp.csr_array, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """Solve `L f = lambda D f` for the smoothest `f` after the constant one, each with unit variance under D."""
    return diffusion_modes(affinity, n_components, rng)[1]
