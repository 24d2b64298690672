"""However a matrix was prepared, it gives about the result of its raw counts, or is refused."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from samples import alone, holding, other_run, per, values
from scipy.spatial.distance import pdist

import dta
from dta._mudata import new_mudata

RNA_FORMS = {
    "per million": lambda x, rng: per(1e6, x),
    "proportions": lambda x, rng: per(1, x),
    "TPM": lambda x, rng: per(1e6, x / rng.lognormal(0, 0.3, x.shape[1])),
    "estimated counts": lambda x, rng: x * rng.uniform(0.85, 1.15, x.shape),
    "one fraction": lambda x, rng: x + 0.5 * (np.arange(x.size).reshape(x.shape) == 7),
    "size factors": lambda x, rng: per(600, x) * rng.lognormal(0, 0.1, (len(x), 1)),
    "logs of counts": lambda x, rng: np.log1p(x),
    "logs": lambda x, rng: np.log1p(per(1e4, x)),
    "rounded logs": lambda x, rng: np.log1p(per(1e4, x)).round(2),
    "log2 per million": lambda x, rng: np.log2(1 + per(1e6, x)),
    "log10": lambda x, rng: np.log10(1 + per(1e4, x)),
}
ATAC_FORMS = {
    "depth-normalised": lambda x: per(1e4, x),
    "logs": lambda x: np.log1p(per(1e4, x)),
    "binary": lambda x: x > 0,
    "TF-IDF": lambda x: np.log1p(per(1e4, x) * len(x) / np.maximum(x.sum(axis=0), 1)),
}


@pytest.fixture(scope="module")
def cells():
    """With features whose names say nothing."""
    mdata = dta.datasets.multiome(300, n_genes=600, n_features=1000, n_types=5)
    return {mod: holding(adata, adata.X, map(str, range(adata.n_vars))) for mod, adata in mdata.mod.items()}


def reduced(adata, mod=None, **options):
    adata = dta.pp.reduce(adata, mod, n_comps=8, copy=True, **options)
    return adata.uns["X_reduced"]["recipe"], pdist(adata.obsm["X_reduced"])


def assert_alike(found, expected, least=0.97):
    assert found[0] == expected[0]
    assert np.corrcoef(found[1], expected[1])[0, 1] > least


def peaks(n, width=500):
    return [f"chr1:{2 * width * i + 1}-{2 * width * i + width}" for i in range(n)]


@pytest.mark.parametrize(("n_genes", "mod"), [(600, None), (600, "rna"), (120, "rna"), (120, None)])
@pytest.mark.parametrize("form", RNA_FORMS)
def test_rna_in_any_unit_gives_the_result_of_its_counts(cells, form, n_genes, mod):
    matrix = RNA_FORMS[form](values(cells["rna"]), np.random.default_rng(0))
    found = reduced(holding(cells["rna"], matrix)[:, :n_genes], mod)
    assert_alike(found, reduced(cells["rna"][:, :n_genes], recipe="rna"), 0.95)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("form", ATAC_FORMS)
def test_normalised_peaks_give_the_result_of_their_counts(cells, form, by_name):
    atac = holding(cells["atac"], ATAC_FORMS[form](values(cells["atac"])), None if by_name else peaks(1000))
    assert_alike(reduced(atac, "atac" if by_name else None), reduced(cells["atac"], recipe="atac"), 0.999)


@pytest.mark.parametrize("name", ["peak_{}", "{}"])
def test_peaks_without_coordinates_are_not_taken_for_genes(name):
    atac = dta.datasets.multiome(200, n_genes=10, n_features=3000)["atac"]
    found = reduced(holding(atac, per(1e4, values(atac) > 0), map(name.format, range(3000))))
    assert_alike(found, reduced(atac, recipe="atac"), 0.999)


@pytest.mark.parametrize("first", ["counts", "logs"])
def test_antibodies_are_told_by_their_names_whichever_set_is_logged(first):
    adt = dta.datasets.multiome(300, mod2="protein", n_genes=10, n_features=6)["protein"]
    adt.var_names = ["CD3", "CD16", "CD25", "CD56", "CD45RA", "PD-1"]
    sets = {"counts": adt[:150], "logs": holding(adt[150:], np.log1p(values(adt[150:])))}
    found = dta.tl.integrate(dta.pp.concat({first: sets[first]} | sets), "batch", copy=True)
    assert found.uns["dta"]["recipe"]["recipe"] == "protein"
    assert alone(found).mean() < 0.05


@pytest.mark.parametrize("form", ["counts", "per million", "logs"])
@pytest.mark.parametrize("features", ["wide bins", "gene activities"])
def test_features_that_are_always_open_are_not_binarised(cells, features, form):
    rng = np.random.default_rng(0)
    counts = rng.poisson(4 * values(cells["rna"]) + 6).astype(float)
    names = peaks(600, 100_000) if features == "wide bins" else None
    atac = holding(cells["rna"], RNA_FORMS[form](counts, rng) if form in RNA_FORMS else counts, names)
    assert_alike(reduced(atac, "atac"), reduced(holding(cells["rna"], counts), recipe="rna"), 0.95)


@pytest.mark.parametrize("mod", ["protoplast_rna", "protoplasts", "cite_rna", "adt", "atac"])
def test_a_declared_type_outranks_the_name(cells, mod):
    rna = cells["rna"].copy()
    rna.var["feature_types"] = "Gene Expression"
    assert_alike(reduced(rna, mod), reduced(cells["rna"], "rna"), 0.9999)


@pytest.mark.parametrize("mod", ["protoplast_rna", "protoplasts", "overflow", "prot"])
def test_the_values_outrank_the_name(cells, mod):
    assert_alike(reduced(cells["rna"], mod), reduced(cells["rna"], "rna"), 0.9999)


def test_scanpys_record_of_logs_does_not_apply_to_restored_counts(cells):
    rna = cells["rna"].copy()
    rna.layers["counts"] = rna.X.copy()
    sc.pp.normalize_total(rna)
    sc.pp.log1p(rna, base=2)
    expected = reduced(cells["rna"])
    assert_alike(reduced(rna), expected)
    assert_alike(reduced(rna, layer="counts"), expected, 0.9999)
    rna.X = rna.layers["counts"]
    assert_alike(reduced(rna), expected, 0.9999)


@pytest.mark.parametrize("form", ["depth-normalised", "logs", "CLR", "Seurat's CLR"])
def test_normalised_antibodies_give_the_result_of_their_counts(form):
    adt = dta.datasets.multiome(300, mod2="protein", n_genes=10)["protein"]
    counts, logs = values(adt), np.log1p(values(adt))
    forms = {
        "depth-normalised": per(2000, counts),
        "logs": logs,
        "CLR": logs - logs.mean(axis=1, keepdims=True),
        "Seurat's CLR": np.log1p(counts / np.exp(logs.mean(axis=1, keepdims=True))),
    }
    assert_alike(reduced(holding(adt, forms[form]), "adt"), reduced(adt, "adt"), 0.95)


def test_a_panel_that_could_be_anything_is_refused():
    rng = np.random.default_rng(0)
    adata = ad.AnnData(rng.lognormal(3, 1.5, (200, 40)))
    with pytest.raises(ValueError, match="Give `recipe` as 'rna', 'protein' or 'cytometry'"):
        dta.pp.reduce(adata)
    assert not adata.obsm


def test_features_of_two_declared_types_need_a_recipe(cells):
    both = holding(cells["rna"], np.c_[values(cells["rna"]), values(cells["atac"])[:, :50]], map(str, range(650)))
    both.var["feature_types"] = ["Gene Expression"] * 600 + ["Antibody Capture"] * 50
    with pytest.raises(ValueError, match=r"several types.*`recipe`"):
        reduced(both)
    assert_alike(reduced(both, recipe="rna"), reduced(cells["rna"]), 0.9999)


@pytest.mark.parametrize(
    ("mod", "tag", "declared"),
    [
        ("rna", "tag{}", "Multiplexing Capture"),
        ("rna", "TP53-{}", "CRISPR Guide Capture"),
        ("rna", "sgRNA_{}", None),
        ("protein", "HTO-{}", None),
        ("protein", "Hash{}", None),
        ("protein", "SampleTag0{}_hs", None),
        ("protein", "Hashtag{}_TotalSeqB", "Antibody Capture"),
    ],
)
def test_hashtags_and_guides_stay_out(mod, tag, declared):
    adata = dta.datasets.multiome(200, mod2="protein", n_genes=200)[mod]
    tags = np.random.default_rng(0).poisson(5 + 2000 * np.eye(4)[np.arange(200) % 4])
    tagged = holding(adata, np.c_[values(adata), tags], [*adata.var_names, *map(tag.format, range(4))])
    if declared:
        own = "Gene Expression" if mod == "rna" else "Antibody Capture"
        tagged.var["feature_types"] = [own] * adata.n_vars + [declared] * 4
    assert_alike(reduced(tagged, mod), reduced(adata, mod), 0.9999)


def two_labs(cells, prepare):
    first, second = cells["rna"][:150], other_run(cells["rna"][150:], 0)
    return {"lab1": first, "lab2": holding(second, prepare(values(second)))}


@pytest.mark.parametrize("form", ["per million", "logs", "log2 per million"])
def test_batches_that_were_normalised_differently_come_to_one_scale(cells, form):
    found, expected = (
        dta.tl.integrate(dta.pp.concat(two_labs(cells, prepare)), "batch", copy=True)
        for prepare in (lambda x: RNA_FORMS[form](x, None), lambda x: x)
    )
    assert np.corrcoef(pdist(found.obsm["X_dta"]), pdist(expected.obsm["X_dta"]))[0, 1] > 0.95
    assert alone(found).mean() < 0.03


def test_a_scaled_batch_among_counts_is_refused_by_name(cells):
    adata = dta.pp.concat(two_labs(cells, lambda x: sc.pp.scale(np.log1p(x))))
    with pytest.raises(ValueError, match="'lab1' holds raw values but 'lab2' holds scaled"):
        dta.tl.integrate(adata, "batch")
    assert not adata.obsm


def test_whitened_components_do_as_well_as_those_at_their_natural_scale():
    mdata = dta.datasets.multiome(600, n_genes=200, n_features=1000)
    atac, scores = mdata["atac"], {}
    centred = np.log1p(per(100, values(atac)))
    left, sizes, _ = np.linalg.svd(centred - centred.mean(axis=0), full_matrices=False)
    atac.obsm.update(natural=(left * sizes)[:, :50], whitened=left[:, :50] * np.sqrt(600))
    for key in ("natural", "whitened"):
        dta.tl.align(mdata, anchors=mdata.obs_names[::10], use_rep={"atac": key})
        scores[key] = dta.metrics.foscttm(mdata)
    assert scores["whitened"] < scores["natural"] + 0.02 < 0.12


@pytest.mark.parametrize("change", [lambda x: x / x.std(axis=0), lambda x: 10 * x, lambda x: x[:, ::-1]])
def test_the_record_of_components_that_were_changed_is_not_trusted(counts, change):
    dta.pp.reduce(counts, n_comps=6)
    counts["rna"].obsm["X_reduced"] = change(counts["rna"].obsm["X_reduced"])
    dta.tl.align(counts, anchors=counts.obs_names[::4], use_rep="X_reduced")
    new = dta.tl.map_cells(counts, counts["rna"], "rna", copy=True)
    np.testing.assert_allclose(new.obsm["dta_rep"], counts["rna"].obsm["X_reduced"], atol=1e-4)
    assert alone(new).mean() < 0.05
    del new.obsm["X_reduced"]
    with pytest.raises(KeyError, match=r"no 'X_reduced'.*new data"):
        dta.tl.map_cells(counts, new, "rna")


@pytest.mark.parametrize("use_rep", [None, "X_reduced"])
def test_a_row_of_zeros_is_a_cell_that_was_not_measured(counts, use_rep):
    names = counts.obs_names
    rna, atac, blank = counts["rna"][names].copy(), counts["atac"][names], np.arange(200) % 4 == 1
    rna.obs["blank"] = blank
    mdata = new_mudata({"rna": rna, "atac": holding(atac, values(atac) * ~blank[:, None])})
    dta.pp.reduce(mdata)
    dta.tl.align(mdata, anchors=names[::3], use_rep=use_rep)
    np.testing.assert_allclose(mdata.obsm["X_dta"][blank], rna.obsm["X_dta"][blank], atol=1e-5)
    assert alone(mdata["atac"])[blank].all()
    assert not set(names[blank]) & set(dta.get.pairs(mdata)["atac"])
    mdata["atac"].layers["measured"] = np.tile(~blank[:, None], 300).astype(float)
    imputed = dta.tl.impute(mdata, atac.var_names[0], layer="measured", normalize=False).X
    np.testing.assert_allclose(pd.Series(imputed[blank, 0]).dropna(), 1, atol=1e-5)
    assert np.isfinite(imputed[blank]).mean() > 0.9
