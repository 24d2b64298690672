"""Other methods, with the preprocessing that their tutorials use. Each is imported when it is called."""

from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData, concat
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize, scale
from tasks import Study, kind_of

from dta._data.features import link_features

COMPONENTS, GENES = 30, 2_000
_GENE_KINDS = ("rna", "logs")


def normalized(adata: AnnData, kind: str) -> AnnData:
    """Normalise a copy of `rna` counts, `adt` counts or `atac` counts; `logs` and `components` stay as they are."""
    import scanpy as sc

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

    if kind == "atac":
        # At unit length, since peaks are compared by cosine.
        return normalize(TruncatedSVD(COMPONENTS + 1, random_state=0).fit_transform(adata.X)[:, 1:])
    sc.pp.pca(adata, min(COMPONENTS, adata.n_vars - 1))
    return adata.obsm["X_pca"]


def components(adata: AnnData, kind: str) -> np.ndarray:
    """Go from values as they were stored to components, scaling the genes on the way."""
    import scanpy as sc

    if kind == "components":
        return adata.X
    adata = normalized(adata, kind)
    return decomposed(sc.pp.scale(variable(adata), max_value=10, copy=True) if kind in _GENE_KINDS else adata, kind)


def harmony(points: np.ndarray, batches: pd.DataFrame) -> np.ndarray:
    """Run Harmony at its defaults on every column of `batches`."""
    import harmonypy

    return np.asarray(harmonypy.run_harmony(points, batches, list(batches), verbose=False).Z_corr)


def scanorama(adata: AnnData, kind: str) -> np.ndarray:
    """Run Scanorama at its defaults on normalised values with a `batch` column."""
    from scanorama import integrate

    adata = normalized(adata, kind)
    values = sp.csr_matrix((variable(adata) if kind in _GENE_KINDS else adata).X)
    batches = list(adata.obs.groupby("batch", observed=True).indices.values())
    names = np.arange(values.shape[1]).astype(str)
    with redirect_stdout(None):
        parts, _ = integrate([values[rows] for rows in batches], [names] * len(batches), verbose=0)
    return np.vstack(parts)[np.argsort(np.concatenate(batches))]


def bridged(study: Study, corrected: bool) -> list[np.ndarray]:
    """Reduce each modality's sets on their common features, perhaps run Harmony, and fit linear maps on the bridges.

    One bridge gets a regularised CCA. Two that meet in RNA get ridge regressions onto it.
    """
    points = {}
    for mod in dict.fromkeys(mod for bridge in study.bridges.values() for mod in bridge):
        sets = {name: own[mod] for name, own in (study.bridges | {"query": study.queries}).items() if mod in own}
        joined = concat(sets, label="set", index_unique=":")
        own = components(joined, kind_of(mod))
        own = harmony(own, joined.obs[["set"]]) if corrected else own
        points |= {(name, mod): own[joined.obs["set"] == name] for name in sets}
    if len(study.bridges) == 1:
        (name,) = study.bridges
        maps = _cca(*(points[name, mod] for mod in study.queries))
    else:
        homes = {mod: name for name, bridge in study.bridges.items() for mod in bridge}
        ends = [(points[homes[mod], mod], points[homes[mod], "rna"]) for mod in study.queries]
        maps = [RidgeCV(np.geomspace(1e-2, 1e5, 22)).fit(*pair).predict for pair in ends]
    return [normalize(apply(points["query", mod])) for apply, mod in zip(maps, study.queries, strict=True)]


def _cca(*sides: np.ndarray) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Fit a CCA whose ridge is a tenth of the mean variance, and weight each axis by its correlation."""
    means, whitening = [own.mean(axis=0) for own in sides], []
    for own in sides:
        variances, axes = np.linalg.eigh(np.cov(own.T))
        whitening.append(axes / np.sqrt(variances + 0.1 * variances.mean()))
    first, second = ((own - mean) @ matrix for own, mean, matrix in zip(sides, means, whitening, strict=True))
    left, correlations, right = np.linalg.svd(first.T @ second / len(first), full_matrices=False)
    return [
        lambda points: (points - means[0]) @ whitening[0] @ left * correlations,
        lambda points: (points - means[1]) @ whitening[1] @ right.T * correlations,
    ]


def linked(study: Study, corrected: bool) -> list[np.ndarray]:
    """Reduce both queries together on the features that `dta` links, each scaled alone, and perhaps run Harmony."""
    tables = (adata.var for adata in study.queries.values())
    _, *weights = link_features(*tables, owners=tuple(study.queries), gene_annotation=study.genes)
    sides = []
    for (mod, adata), matrix in zip(study.queries.items(), weights, strict=True):
        # Peaks are summed into gene activities, which are then treated as genes.
        values = normalized(AnnData(adata.X @ matrix), "rna").X if mod == "atac" else normalized(adata, mod).X @ matrix
        sides.append(scale(values.toarray() if sp.issparse(values) else values).clip(-10, 10))
    side = np.repeat([0, 1], list(map(len, sides)))
    points = decomposed(AnnData(np.vstack(sides)), "logs")
    points = harmony(points, pd.DataFrame({"side": side.astype(str)})) if corrected else points
    return [normalize(points[side == at]) for at in (0, 1)]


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
