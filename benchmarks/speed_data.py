"""Inputs for the timings, made in pieces so that they add little to the peak memory."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._mudata import new_mudata

DIMENSIONS = 30
_CLUSTERS, _LATENT, _HIDDEN = 20, 8, 60
_PIECE = 20_000


def views(n: int, m: int, *, trajectory: bool = False) -> MuData:
    """Two noisy non-linear views of clustered cells, or of one winding path. The smaller side's cells are in both."""
    rng = np.random.default_rng(0)
    size = max(n, m)
    if trajectory:
        latent = 3 * np.sin(rng.random((size, 1)) * rng.uniform(2, 12, _LATENT) + rng.uniform(0, 6, _LATENT))
        latent += rng.normal(0, 0.2, latent.shape)
    else:
        clusters = rng.choice(_CLUSTERS, size, p=rng.dirichlet(np.full(_CLUSTERS, 3)))
        latent = rng.normal(0, 3, (_CLUSTERS, _LATENT))[clusters] + rng.normal(size=(size, _LATENT))
    sides = {}
    for name, cells in (("rna", rng.permutation(n)), ("atac", rng.permutation(m))):
        inner, outer = rng.normal(0, 0.25, (_LATENT, _HIDDEN)), rng.normal(0, 0.25, (_HIDDEN, DIMENSIONS))
        points = np.empty((len(cells), DIMENSIONS), np.float32)
        for start in range(0, len(cells), _PIECE):
            clean = np.tanh(latent[cells[start : start + _PIECE]] @ inner) @ outer
            points[start : start + _PIECE] = rng.normal(clean, 0.2)
        sides[name] = _modality(points, cells, name)
    return new_mudata(sides)


def sparse_counts(n: int, n_genes: int, n_peaks: int) -> MuData:
    """Paired counts of clustered cells, with about 8% of the genes and 3% of the peaks detected in a cell."""
    rng = np.random.default_rng(0)
    states = 10 * _CLUSTERS
    latent = np.repeat(rng.normal(size=(_CLUSTERS, _LATENT)), 10, axis=0) + rng.normal(0, 0.4, (states, _LATENT))
    state_of = rng.integers(states, size=n)
    sides = {}
    for name, width, share in (("rna", n_genes, 0.12), ("atac", n_peaks, 0.035)):
        odds = np.exp(latent @ rng.normal(0, 0.2, (_LATENT, width)) + rng.normal(size=width))
        odds = np.cumsum(odds / odds.sum(axis=1, keepdims=True), axis=1)
        cells = rng.permutation(n)
        starts = np.append(0, np.cumsum(1 + rng.lognormal(np.log(share * width), 0.3, n).astype(int)))
        features = np.empty(starts[-1], np.int32)
        for row, state in enumerate(state_of[cells]):
            reads = np.sort(rng.random(starts[row + 1] - starts[row]))
            features[starts[row] : starts[row + 1]] = np.searchsorted(odds[state, :-1], reads)
        counts = sp.csr_matrix((np.ones(len(features), np.float32), features, starts), shape=(n, width))
        counts.sum_duplicates()
        sides[name] = _modality(counts, cells, name)
    return new_mudata(sides)


def choose_anchors(mdata: MuData, count: int | None = None) -> np.ndarray:
    """Draw names that are in both modalities, by default 5% of them."""
    shared = mdata["rna"].obs_names.intersection(mdata["atac"].obs_names)
    return shared[np.random.default_rng(0).permutation(len(shared))[: count or len(shared) // 20]].to_numpy()


def _modality(values: np.ndarray | sp.csr_matrix, cells: np.ndarray, name: str) -> AnnData:
    var = pd.DataFrame(index=[f"{name}{feature}" for feature in range(values.shape[1])])
    return AnnData(values, obs=pd.DataFrame(index=[f"cell{cell}" for cell in cells]), var=var)
