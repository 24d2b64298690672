"""Simulated counts in the layout of the NeurIPS 2021 files."""

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

import dta

BATCHES = ["s1d1", "s1d2", "s2d1"]


def simulated(kind, n_cells, **sizes):
    """Give the counts, `obs` and `var` of both modalities side by side, with the batches interleaved."""
    mod2, feature_type = {"multiome": ("atac", "ATAC"), "cite": ("protein", "ADT")}[kind]
    mdata = dta.datasets.multiome(n_cells, mod2=mod2, **sizes)
    rna = mdata["rna"]
    other = mdata[mod2][rna.obs_names]
    obs = rna.obs[["cell_type"]].assign(batch=pd.Categorical(np.random.default_rng(0).choice(BATCHES, n_cells)))
    # As in the real file, proteins bear the names of their genes.
    names = [*rna.var_names, *(rna.var_names[: other.n_vars] if kind == "cite" else other.var_names)]
    var = pd.DataFrame({"feature_types": pd.Categorical(["GEX"] * rna.n_vars + [feature_type] * other.n_vars)}, names)
    return sp.hstack([rna.X, other.X], format="csr"), obs, var


def write_old_h5ad(path, counts, obs, var):
    """Write as anndata 0.7 did: counts in a layer, other values in `X`, and categories under `__categories`."""
    with h5py.File(path, "w") as file:
        for name, matrix in (("X", counts / 7), ("layers/counts", counts)):
            group = file.create_group(name)
            group.attrs.update({**_encoding(f"{matrix.format}_matrix"), "shape": matrix.shape})
            group.update({"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})
        for name, table in (("obs", obs), ("var", var)):
            group = file.create_group(name)
            group.attrs.update({**_encoding("dataframe"), "_index": "_index", "column-order": list(table.columns)})
            group["_index"] = _text(table.index)
            for column, values in table.items():
                categories = group.create_dataset(f"__categories/{column}", data=_text(values.cat.categories))
                categories.attrs["ordered"] = False
                group.create_dataset(column, data=values.cat.codes.to_numpy()).attrs["categories"] = categories.ref


def _encoding(kind):
    return {"encoding-type": kind, "encoding-version": "0.1.0"}


def _text(values):
    return np.array(list(values), h5py.string_dtype())
