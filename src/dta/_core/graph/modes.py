"""The slowest modes of a random walk."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from dta._core.linalg import multiply
from dta._core.sizes import SMALL_SAMPLE
from dta._progress import track

_SPARE_VECTORS = 8
_DEGREE = 16
_MAX_ROUNDS = 2_000


def diffusion_modes(
    affinity: sp.csr_array, n_modes: int, rng: np.random.Generator, *, tolerance: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    """Find the walk's leading eigenvalues and eigenvectors, the constant one left out.

    A block of vectors is filtered by Chebyshev polynomials. Unlike Lanczos, that finds every copy of a
    repeated eigenvalue, of which separate populations give many.
    """
    n = affinity.shape[0]
    n_modes = min(n_modes, n - 1)
    root = np.sqrt(np.maximum(affinity.sum(axis=1), 1e-30)).astype(np.float32)
    data = affinity.data / np.repeat(root, np.diff(affinity.indptr))
    data /= root[affinity.indices]
    operator = sp.csr_array((data.astype(np.float32, copy=False), affinity.indices, affinity.indptr), shape=(n, n))
    constant = (root / np.linalg.norm(root))[:, None]

    if n <= max(SMALL_SAMPLE, 4 * n_modes):
        values, vectors = np.linalg.eigh(operator.toarray() - 3 * constant * constant.T)
        values, vectors = values[::-1], vectors[:, ::-1]
    else:
        vectors, edge = rng.standard_normal((n, n_modes + _SPARE_VECTORS), np.float32), 0.5
        for _ in track(iter(range(_MAX_ROUNDS)), "Eigenvectors"):
            vectors = _filter(operator, vectors, edge)
            vectors -= constant * (constant.T @ vectors)
            vectors = scipy.linalg.qr(vectors, mode="economic", overwrite_a=True, check_finite=False)[0]
            images = multiply(operator, vectors)
            values, rotation = np.linalg.eigh(vectors.T @ images)
            values, rotation = values[::-1], np.ascontiguousarray(rotation[:, ::-1])
            vectors, edge = vectors @ rotation, min(float(values[-1]), 0.9999)
            residuals = images @ rotation[:, :n_modes] - vectors[:, :n_modes] * values[:n_modes]
            if np.linalg.norm(residuals, axis=0).max() < tolerance:
                break
        else:
            raise RuntimeError("The graph's eigenvectors did not converge. Raise `n_neighbors` to connect it better.")
    return values[:n_modes], vectors[:, :n_modes] / constant


def _filter(operator: sp.csr_array, vectors: np.ndarray, edge: float) -> np.ndarray:
    """Damp the eigenvalues from -1 to `edge`."""
    centre, radius = (edge - 1) / 2, (edge + 1) / 2
    # Any more gain and single precision would lose the weaker vectors.
    degree = int(np.clip(np.arccosh(1e4) / np.arccosh((1 - centre) / radius), 2, _DEGREE))
    previous, current = vectors, (multiply(operator, vectors) - centre * vectors) / radius
    for _ in range(degree - 1):
        following = multiply(operator, current)
        following -= centre * current
        following *= 2 / radius
        following -= previous
        previous, current = current, following
    return current
