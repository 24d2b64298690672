"""A feature that a data set lacks is not measured there: it misleads nothing, and can be imputed."""

import anndata as ad
import numpy as np
import pytest
from samples import alone, correlations, holding, other_run, right, values

import dta
from dta._mudata import new_mudata


@pytest.fixture(scope="module")
def cite():
    mdata = dta.datasets.multiome(600, mod2="protein", n_genes=300, n_types=5)
    return {mod: adata[mdata.obs_names].copy() for mod, adata in mdata.mod.items()}


def joined(how, adata, n_kept):
    """Two sets, of which the second and larger lacks the later features."""
    sets = {"full": adata[:200], "small": adata[200:, :n_kept]}
    if how == "outer join":
        return ad.concat(sets, join="outer", label="batch")[:, adata.var_names].copy()
    result = dta.pp.concat(sets)
    result.obs_names = adata.obs_names
    return result


@pytest.mark.parametrize("how", ["concat", "outer join"])
@pytest.mark.parametrize(
    ("mod", "n_kept"),
    [
        ("protein", 18),
        ("protein", 29),
        ("rna", 100),
    ],
)
def test_a_set_with_a_small_panel_is_integrated_and_gets_the_features_it_lacks(cite, how, mod, n_kept):
    adata = joined(how, cite[mod], n_kept)
    dta.tl.integrate(adata, "batch", recipe=mod)
    assert len(adata.uns["dta"]["recipe"]["reduction"]["kept"]) == cite[mod].n_vars
    assert dta.metrics.batch_mixing(adata, "batch", labels_key="cell_type") > 0.8
    assert alone(adata).mean() < 0.03
    imputed = dta.tl.impute(adata, adata.var_names[n_kept:], normalize=False).X[200:]
    truth = values(cite[mod])[200:, n_kept:]
    assert np.nanmean(imputed) == pytest.approx(truth.mean(), rel=0.2)
    assert np.nanmedian(correlations(imputed, truth)) > (0.5 if mod == "protein" else 0.1)


@pytest.mark.parametrize("how", ["concat", "outer join"])
def test_cells_that_lack_an_antibody_take_no_part_in_predicting_it(cite, how):
    mdata = new_mudata({"rna": cite["rna"].copy(), "adt": joined(how, cite["protein"], 24)})
    dta.tl.align(mdata, anchors=mdata.obs_names[::6], batch_key={"adt": "batch"})
    imputed = dta.tl.impute(mdata, mdata["adt"].var_names[24:], normalize=False)
    np.testing.assert_allclose(np.nanmean(imputed.X, axis=0), values(cite["protein"])[:, 24:].mean(axis=0), rtol=0.2)


@pytest.mark.filterwarnings("ignore:The new data")
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("mod", ["rna", "protein"])
def test_a_query_may_lack_features_or_hold_zeros_for_them(cite, mod, padded):
    mdata = new_mudata({name: adata[:400].copy() for name, adata in cite.items()})
    dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    query, kept = cite[mod][400:], np.arange(cite[mod].n_vars) % 4 > 0
    query = holding(query, values(query) * kept) if padded else query[:, kept].copy()
    dta.tl.map_cells(mdata, query, labels_key="cell_type")
    assert right(query).mean() > 0.9


def test_an_antibody_is_found_and_mapped_under_another_spelling(cite):
    names = [f"CD{number}" for number in range(1, 30)]
    adt = holding(cite["protein"], values(cite["protein"]), [f"{name}_TotalSeqB" for name in (*names, "CD279")])
    mdata = new_mudata({"rna": cite["rna"][:400].copy(), "adt": adt[:400].copy()})
    dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    assert list(dta.tl.impute(mdata, ["PD-1", "CD4"]).var_names) == ["CD279_TotalSeqB", "CD4_TotalSeqB"]
    query = other_run(holding(adt, values(adt), [f"anti-{name}" for name in (*names, "PD-1")])[400:, ::-1], 0, 0.1)
    dta.tl.map_cells(mdata, query, labels_key="cell_type")
    assert right(query).mean() > 0.9
    assert len(query.uns["dta_mapping"]["feature_matching"]) == 30


def test_antibodies_that_only_the_bridge_has_do_not_shape_the_space_but_are_imputed(cite):
    bridge = new_mudata({mod: adata[:200].copy() for mod, adata in cite.items()})
    mdata = dta.pp.mosaic(bridge, rna=cite["rna"][200:400], protein=cite["protein"][400:, :12])
    dta.tl.align(mdata, anchors="anchor", batch_key="batch")
    assert mdata["protein"].obsm["dta_rep"].shape[1] == 12
    imputed = dta.tl.impute(mdata, cite["protein"].var_names[12:], normalize=False)
    unpaired = ~mdata["rna"].obs["anchor"].to_numpy(bool)
    assert np.nanmedian(correlations(imputed.X[unpaired], values(cite["protein"])[200:400, 12:])) > 0.5
