import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from scipy.stats import gmean
from sklearn.preprocessing import normalize

import dta


def reduced(matrix, mod=None, **options):
    adata = dta.pp.reduce(ad.AnnData(matrix), mod, copy=True, **options)
    return adata.obsm["X_reduced"], adata.uns["X_reduced"]


def test_rna_is_scanpys_normalisation_and_pca(counts):
    adata = counts["rna"].copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    adata.X = adata.X.toarray() / np.sqrt(adata.X.toarray().std(axis=0) + 0.01)
    sc.pp.pca(adata, n_comps=3)
    points, record = reduced(counts["rna"].X, "rna", n_comps=3)
    assert record["reduction"]["normalization"] == "log_depth"
    np.testing.assert_allclose(pdist(points), pdist(adata.obsm["X_pca"]), atol=1e-2)


def test_normalised_rna_is_not_normalised_again(counts):
    adata = counts["rna"].copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    points, expected = (reduced(own.X, "rna", n_comps=3)[0] for own in (adata, counts["rna"]))
    np.testing.assert_allclose(points, expected, atol=0.05)


def test_variable_genes_are_kept():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.uniform(0.3, 3, 4000), (200, 1))
    rates[:100, :50] = 4
    rates[100:, :50] = 0
    kept = reduced(rng.poisson(rates), "rna", n_comps=2)[1]["reduction"]["kept"]
    assert len(kept) < 4000
    assert set(range(50)) <= set(kept)


def test_atac_drops_the_component_that_tracks_depth():
    rng = np.random.default_rng(0)
    depth, kind = rng.lognormal(0, 0.7, 400), rng.integers(2, size=400)
    matrix = rng.poisson(0.1 * depth[:, None] * rng.gamma(8, 1 / 8, (2, 2000))[kind])
    points, _ = reduced(sp.csr_matrix(matrix), "atac", n_comps=5)
    assert points.shape[1] == 5
    assert np.abs(np.corrcoef(np.log(depth), points.T)[0, 1:]).max() < 0.75
    assert np.abs(np.corrcoef(kind, points.T)[0, 1:]).max() > 0.8


def clr(x):
    return np.log((x + 1) / gmean(x + 1, axis=1, keepdims=True))


def tfidf(x):
    return normalize((x > 0) * np.log(1 + len(x) / (x > 0).sum(axis=0)))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    ("recipe", "formula"),
    [("protein", clr), ("atac", tfidf), ("cytometry", lambda x: np.arcsinh(x / 5)), ("scale", lambda x: x / x.std(0))],
)
def test_small_panels_follow_their_formula_and_skip_the_svd(recipe, formula, layout):
    matrix = np.random.default_rng(0).negative_binomial(0.4, 0.02, (50, 12)).astype(float)
    expected = formula(matrix)
    np.testing.assert_allclose(reduced(layout(matrix), recipe=recipe)[0], expected - expected.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize(
    ("mod", "recipe"),
    [("GEX", "rna"), ("scRNA-seq", "rna"), ("peaks", "atac"), ("prot", "protein"), ("flow", "cytometry")],
)
def test_recipe_follows_the_name(counts, mod, recipe):
    assert reduced(counts["atac"].X, mod, n_comps=2)[1]["recipe"] == recipe


def test_recipe_follows_the_values_when_the_name_says_nothing():
    rng = np.random.default_rng(0)
    sequenced, pixels = rng.poisson(0.3, (40, 600)), rng.integers(256, size=(40, 600))
    assert [reduced(matrix, "mod1")[1]["recipe"] for matrix in (sequenced, pixels)] == ["rna", "scale"]
    peaks = ad.AnnData(sequenced, var=pd.DataFrame(index=[f"chr1:{i}000-{i}500" for i in range(600)]))
    assert dta.pp.reduce(peaks, copy=True).uns["X_reduced"]["recipe"] == "atac"


@pytest.mark.parametrize("mod", ["rna", "atac"])
@pytest.mark.parametrize(
    "layout", [sp.csc_matrix, sp.csr_array, lambda x: x.toarray().astype(np.uint16), lambda x: x.astype(np.int64)]
)
def test_storage_does_not_matter_and_does_not_change(counts, mod, layout):
    adata = ad.AnnData(layout(counts[mod].X))
    dta.pp.reduce(adata, mod, n_comps=3)
    np.testing.assert_allclose(adata.obsm["X_reduced"], reduced(counts[mod].X, mod, n_comps=3)[0], atol=5e-3)
    assert (sp.csr_matrix(adata.X) != counts[mod].X).nnz == 0


def test_empty_cells_and_features_change_nothing(counts):
    matrix = counts["atac"].X
    padded = sp.block_diag([matrix, sp.csr_matrix((150, 20))], format="csr")
    points = reduced(padded, "atac", n_comps=3)[0]
    np.testing.assert_allclose(points[:200], reduced(matrix, "atac", n_comps=3)[0], atol=5e-3)
    assert not points[200:].any()


def test_values_far_from_the_origin_keep_their_differences():
    matrix = np.random.default_rng(0).normal(size=(100, 5))
    np.testing.assert_allclose(reduced(matrix + 1e8)[0], reduced(matrix)[0], atol=1e-4)


def test_a_thousand_components():
    matrix = sp.csr_matrix(np.random.default_rng(0).poisson(0.2, (1100, 1050)))
    assert reduced(matrix, "rna", n_comps=1000)[0].shape == (1100, 1000)


def test_a_bad_modality_leaves_the_good_one_unwritten(counts):
    counts["atac"].X.data[0] = np.inf
    with pytest.raises(ValueError, match="infinite values in 1 cell of modality 'atac'"):
        dta.pp.reduce(counts)
    assert "X_reduced" not in counts["rna"].obsm


def test_real_peaks_reduce_to_finite_components(data_dir):
    mdata = md.read_h5mu(data_dir / "neurips_multiome_500.h5mu")
    dta.pp.reduce(mdata)
    assert [adata.uns["X_reduced"]["recipe"] for adata in mdata.mod.values()] == ["rna", "atac"]
    assert np.isfinite(mdata["atac"].obsm["X_reduced"]).all()


def test_components_in_x_keep_their_scale():
    scales = np.geomspace(10, 1, 12)
    values = np.random.default_rng(0).normal(size=(500, 12)) * scales
    for order, recipe, expected in ((np.arange(12), "components", scales), (np.arange(12)[::-1], "scale", 1)):
        adata = ad.AnnData(values[:, order])
        dta.pp.reduce(adata)
        assert adata.uns["X_reduced"]["recipe"] == recipe
        np.testing.assert_allclose(adata.obsm["X_reduced"].std(axis=0), expected, rtol=0.15)
