"""Other methods, with the preprocessing that their tutorials use. Each imports its library when it is called."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

COMPONENTS, GENES = 30, 2_000


def normalized(adata: AnnData, kind: str) -> AnnData:
    """Normalise a copy of `rna` counts, `adt` counts or `atac` counts; `logs` stay as they are."""
    import scanpy as sc
    from sklearn.feature_extraction.text import TfidfTransformer

    adata = AnnData(adata.X.astype(np.float32), obs=adata.obs.copy(), var=adata.var[[]])
    if kind == "rna":
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    elif kind == "adt":
        logs = np.log1p(adata.to_df().to_numpy())
        adata.X = logs - logs.mean(axis=1, keepdims=True)
    elif kind == "atac":
        adata.X = TfidfTransformer(norm="l1").fit_transform(sp.csr_matrix(adata.X))
        adata.X.data *= 1e4
        np.log1p(adata.X.data, out=adata.X.data)
    return adata


def variable(adata: AnnData) -> AnnData:
    """Keep the variable genes of logged values."""
    import scanpy as sc

    if adata.n_vars <= GENES:
        return adata
    return adata[:, sc.pp.highly_variable_genes(adata, n_top_genes=GENES, inplace=False)["highly_variable"]].copy()


def decomposed(adata: AnnData, kind: str) -> np.ndarray:
    """Give scanpy's PCA of normalised values, or for peaks scikit-learn's truncated SVD without its depth component."""
    import scanpy as sc
    from sklearn.decomposition import TruncatedSVD

    if kind == "atac":
        return TruncatedSVD(COMPONENTS + 1, random_state=0).fit_transform(adata.X)[:, 1:]
    sc.pp.pca(adata, min(COMPONENTS, adata.n_vars - 1))
    return adata.obsm["X_pca"]


def harmony(points: np.ndarray, batches: pd.DataFrame) -> np.ndarray:
    """Run Harmony at its defaults on every column of `batches`."""
    import harmonypy

    return np.asarray(harmonypy.run_harmony(points, batches, list(batches), verbose=False).Z_corr)


def symphony_reference(atlas: AnnData, kind: str) -> AnnData:
    """Build symphonypy's reference from cells with a `batch` column."""
    import scanpy as sc
    import symphonypy

    atlas = variable(normalized(atlas, kind))
    sc.pp.scale(atlas, max_value=10)
    sc.pp.pca(atlas, min(COMPONENTS, atlas.n_vars - 1), zero_center=False)
    symphonypy.pp.harmony_integrate(atlas, key="batch")
    return atlas


def symphony_map(reference: AnnData, query: AnnData, kind: str) -> AnnData:
    """Place one batch on that reference."""
    import symphonypy

    query = normalized(query, kind)
    symphonypy.tl.map_embedding(query, reference, use_genes_column=None)
    return query


def symphony_labels(reference: AnnData, mapped: AnnData) -> np.ndarray:
    """Let the reference's cells vote on the types of the mapped ones."""
    import symphonypy

    symphonypy.tl.transfer_labels_kNN(mapped, reference, "cell_type", query_labels="voted")
    return mapped.obs["voted"].to_numpy(str)
