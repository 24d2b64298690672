"""Inputs for the timings. A MuData has the names of its anchors, a twentieth of the cells, in `.uns["anchors"]`."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData, read_h5mu

from dta._mudata import new_mudata, quietly

DIMENSIONS = 30
RARE_CELLS, RARE_ANCHORS = 150, 8
_CLUSTERS, _LATENT, _HIDDEN = 20, 8, 60
#: Counts are drawn from this many states of each cluster.
_STATES = 10
_GENE_READS, _PEAK_READS = 1_600, 4_000


def views(
    n: int, *, trajectory: bool = False, rare: bool = False, n_views: int = 2, dimensions: int = DIMENSIONS
) -> MuData:
    """Noisy non-linear views of clustered cells, or of one winding path. The `rare` cells form one more cluster."""
    rng = np.random.default_rng(0)
    types, anchors = rng.choice(_CLUSTERS, n, p=rng.dirichlet(np.full(_CLUSTERS, 3))), np.arange(n // 20)
    if rare:
        types[-RARE_CELLS:], anchors = _CLUSTERS, np.append(anchors, np.arange(n - RARE_ANCHORS, n))
    if trajectory:
        time = rng.random((n, 1))
        latent = rng.normal(3 * np.sin(time * rng.uniform(2, 12, _LATENT) + rng.uniform(0, 6, _LATENT)), 0.2)
        types = (time[:, 0] * _CLUSTERS).astype(int)
    else:
        latent = rng.normal(rng.normal(0, 3, (_CLUSTERS + 1, _LATENT))[types])
    sides = {}
    for name in ("rna", "atac", "adt")[:n_views]:
        inner, outer = rng.normal(0, 0.25, (_LATENT, _HIDDEN)), rng.normal(0, 0.25, (_HIDDEN, dimensions))
        cells = rng.permutation(n)
        points = rng.normal(np.tanh(latent[cells] @ inner) @ outer, 0.2).astype(np.float32)
        sides[name] = _modality(points, cells, types, name)
    return paired(sides, anchors)


def resampled(n: int, path: Path) -> MuData:
    """Draw cells from a paired file of components, and add noise of a tenth of each component's spread."""
    with quietly():
        source, rng = read_h5mu(path), np.random.default_rng(0)
    drawn, sides = rng.choice(source.obs_names, n), {}
    for name, adata in source.mod.items():
        cells = rng.permutation(n)
        points = rng.normal(adata.X[adata.obs_names.get_indexer(drawn[cells])], 0.1 * adata.X.std(axis=0))
        sides[name] = _modality(points.astype(np.float32), cells, np.zeros(n, int), name)
    return paired(sides, np.arange(n // 20))


def multiome(n: int, n_genes: int, n_peaks: int) -> MuData:
    """Paired sparse counts of clustered cells."""
    rng = np.random.default_rng(0)
    latent = _states(rng)
    states, sides = rng.integers(len(latent), size=n), {}
    for name, width, reads in (("rna", n_genes, _GENE_READS), ("atac", n_peaks, _PEAK_READS)):
        cells = rng.permutation(n)
        counts = _counts(_log_rates(latent, width, rng), states[cells], reads, rng)
        sides[name] = _modality(counts, cells, states // _STATES, name)
    return paired(sides, np.arange(n // 20))


def atlas_and_query(n: int) -> tuple[AnnData, AnnData]:
    """Draw counts of 5,000 genes: `n` cells of one batch, and an atlas of a quarter as many in three others."""
    rng = np.random.default_rng(0)
    latent = _states(rng)
    rates = _log_rates(latent, 5_000, rng)
    rates = np.vstack([rates + rng.normal(0, 0.3, rates.shape[1]) for _ in range(4)])
    batch = np.append(rng.integers(3, size=max(n // 4, 400)), np.full(n, 3))
    states = rng.integers(len(latent), size=len(batch))
    counts = _counts(rates, batch * len(latent) + states, _GENE_READS // 2, rng)
    cells = _modality(counts, np.arange(len(batch)), states // _STATES, "rna")
    cells.obs["batch"] = pd.Categorical(batch.astype(str))
    return cells[batch < 3].copy(), cells[batch == 3].copy()


def batches(n: int, n_batches: int) -> AnnData:
    """Components of types in varying proportions, shifted by batch and a little by batch and type."""
    rng, n_types = np.random.default_rng(0), 12
    batch = rng.integers(n_batches, size=n)
    shares = rng.dirichlet(np.full(n_types, 2), n_batches).cumsum(axis=1)
    types = (rng.random((n, 1)) > shares[batch, :-1]).sum(axis=1)
    centres = rng.normal(0, 1.5, (n_types, DIMENSIONS)) + rng.normal(0, 0.6, (n_batches, 1, DIMENSIONS))
    points = rng.normal(rng.normal(centres, 0.2)[batch, types]).astype(np.float32)
    adata = _modality(points, np.arange(n), types, "pc")
    adata.obs["batch"] = pd.Categorical(batch.astype(str))
    return adata


def _states(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(np.repeat(rng.normal(size=(_CLUSTERS, _LATENT)), _STATES, axis=0), 0.4)


def _log_rates(latent: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    return latent @ rng.normal(0, 0.2, (_LATENT, width)) + rng.normal(size=width)


def _counts(log_rates: np.ndarray, states: np.ndarray, reads: int, rng: np.random.Generator) -> sp.csr_matrix:
    starts = np.append(0, np.cumsum(1 + rng.lognormal(np.log(reads), 0.3, len(states)).astype(int)))
    features = np.empty(starts[-1], np.int32)
    for state, rates in enumerate(log_rates):
        bounds = np.cumsum(np.exp(rates))
        for row in np.flatnonzero(states == state):
            draws = np.sort(rng.random(starts[row + 1] - starts[row])) * bounds[-1]
            features[starts[row] : starts[row + 1]] = np.searchsorted(bounds[:-1], draws)
    counts = sp.csr_matrix((np.ones(len(features), np.float32), features, starts), (len(states), log_rates.shape[1]))
    counts.sum_duplicates()
    return counts


def _modality(values: np.ndarray | sp.csr_matrix, cells: np.ndarray, types: np.ndarray, name: str) -> AnnData:
    names = [*(f"type{kind}" for kind in range(_CLUSTERS)), "rare"]
    obs = pd.DataFrame({"cell_type": pd.Categorical.from_codes(types[cells], names)}, cells.astype(str))
    return AnnData(values, obs=obs, var=pd.DataFrame(index=[f"{name}{at}" for at in range(values.shape[1])]))


def paired(sides: dict[str, AnnData], anchors: np.ndarray) -> MuData:
    """Join modalities, given the cells that are anchors. A cell's name is its number."""
    mdata = new_mudata(sides)
    mdata.uns["anchors"] = anchors.astype(str).astype(object)
    return mdata
