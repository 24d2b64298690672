"""Variants of simulated samples, as labs and pipelines produce them, and scores of what became of them."""

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp


def values(adata):
    return sp.csr_array(adata.X).toarray().astype(np.float64)


def holding(adata, matrix, names=None):
    """The same cells with another matrix."""
    var = adata.var.copy() if names is None else pd.DataFrame(index=list(names))
    return ad.AnnData(sp.csr_matrix(matrix, dtype=np.float32), obs=adata.obs.copy(), var=var)


def per(total, matrix):
    return total * matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-9)


def other_run(adata, seed, effect=0.7):
    """The cells as captured by a protocol that has its own efficiency for each feature."""
    rng = np.random.default_rng(seed)
    expected = values(adata) * rng.lognormal(0, effect, adata.n_vars)
    return holding(adata, np.floor(expected + rng.random(expected.shape)))


def right(adata, name="dta_cell_type"):
    """Mark the cells that were given their true label."""
    return adata.obs[name].astype(object) == adata.obs["cell_type"].astype(object)


def alone(adata, name="dta_status"):
    return adata.obs[name] == "no_counterpart"


def correlations(first, second):
    """For each column."""
    first, second = (pd.DataFrame(np.asarray(own, float)) for own in (first, second))
    return first.corrwith(second).to_numpy()
