import anndata as ad
import numpy as np
import pytest
from samples import correlations, holding, other_run, right, values
from sklearn.neighbors import KNeighborsClassifier

import dta
from dta._mudata import new_mudata


@pytest.fixture(scope="module")
def cells():
    mdata = dta.datasets.multiome(1000, mod2="protein", n_genes=300, n_types=5)
    return {mod: adata[mdata.obs_names].copy() for mod, adata in mdata.mod.items()}


@pytest.fixture(scope="module")
def study(cells):
    mdata = new_mudata({mod: adata[:600].copy() for mod, adata in cells.items()})
    mdata["rna"].obs["lineage"] = np.where(mdata["rna"].obs["cell_type"] == "type_1", "first", "other")
    dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    return mdata


@pytest.fixture(scope="module")
def saved(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "reference.h5mu"
    dta.io.write(dta.get.reference(study, ["cell_type", "lineage"], features={"protein": True}, max_cells=300), path)
    return dta.io.read(path)


@pytest.fixture(scope="module")
def atlas(cells):
    adata = ad.concat({"1": other_run(cells["rna"][:300], 1), "2": other_run(cells["rna"][300:600], 2)}, label="batch")
    dta.tl.integrate(adata, "batch")
    return adata


def test_a_reference_holds_a_sample_and_only_the_chosen_features(saved):
    assert saved["rna"].n_vars == 0
    assert saved["protein"].n_vars == 30
    assert max(adata.n_obs for adata in saved.mod.values()) < 450


@pytest.mark.parametrize("mod", ["rna", "protein"])
def test_a_saved_reference_gives_labels_features_and_a_place(saved, cells, mod, tmp_path):
    query, logs = cells[mod][600:].copy(), np.log1p(values(cells["protein"][600:]))
    dta.tl.map_cells(saved, query)
    assert query.uns["dta_mapping"]["modality"] == mod
    assert right(query).mean() > 0.93
    assert ((query.obs["dta_lineage"] == "first") == (query.obs["cell_type"] == "type_1")).mean() > 0.95
    assert np.median(correlations(query.obsm["dta_imputed"], logs - logs.mean(axis=1, keepdims=True))) > 0.8
    on_map = KNeighborsClassifier().fit(saved[mod].obsm["dta_map"], saved[mod].obs["cell_type"])
    assert on_map.score(query.obsm["dta_map"], query.obs["cell_type"]) > 0.9
    dta.io.write(query, tmp_path / "query.h5ad")


def test_several_label_columns_come_from_the_whole_object_too(study, cells):
    query = dta.tl.map_cells(study, cells["protein"][600:], labels_key=["cell_type", "lineage"], copy=True)
    assert right(query).mean() > 0.93
    assert set(query.obs["dta_lineage"].dropna()) == {"first", "other"}


def test_mapped_cells_are_placed_on_the_users_own_map(atlas, cells):
    atlas = atlas.copy()
    atlas.obsm["X_umap"] = 100.0 * np.c_[atlas.obs["cell_type"].cat.codes, np.ones(atlas.n_obs)]
    query = dta.tl.map_cells(dta.get.reference(atlas, basis="umap"), cells["rna"][600:], copy=True)
    assert (np.abs(query.obsm["dta_map"][:, 0] - 100.0 * query.obs["cell_type"].cat.codes) < 20).mean() > 0.9


@pytest.mark.parametrize("whole", [False, True])
def test_a_batch_is_not_taken_for_the_references_of_the_same_name(atlas, cells, whole):
    reference, query = atlas if whole else dta.get.reference(atlas, "cell_type"), other_run(cells["rna"][600:], 3)
    found = {}
    for name in ("1", "elsewhere"):
        query.obs["batch"] = name
        found[name] = dta.tl.map_cells(reference, query, labels_key="cell_type", copy=True)
    np.testing.assert_allclose(found["1"].obsm["X_dta"], found["elsewhere"].obsm["X_dta"], atol=1e-4)
    assert right(found["1"]).mean() > 0.93


def test_nor_after_an_alignment(cells):
    rna = ad.concat({"1": other_run(cells["rna"][:300], 1), "2": other_run(cells["rna"][300:600], 2)}, label="batch")
    mdata = new_mudata({"rna": rna, "protein": cells["protein"][:600].copy()})
    dta.tl.align(mdata, anchors=rna.obs_names[::5], batch_key={"rna": "batch"})
    query = other_run(cells["rna"][600:], 3)
    query.obs["batch"] = "1"
    dta.tl.map_cells(dta.get.reference(mdata, "cell_type"), query)
    assert right(query).mean() > 0.93
    gap = query.obsm["dta_rep"].mean(axis=0) - rna.obsm["dta_rep"].mean(axis=0)
    assert np.linalg.norm(gap) < 0.25 * np.sqrt(rna.obsm["dta_rep"].var(axis=0).sum())


@pytest.mark.parametrize("mod", ["rna", "protein"])
@pytest.mark.parametrize("value", [1e6, 1e30])
def test_a_cell_with_an_extreme_value_costs_the_others_nothing(saved, cells, mod, value):
    query = cells[mod][600:]
    matrix = values(query)
    matrix[0, 3] = value
    found, expected = (dta.tl.map_cells(saved, own, copy=True) for own in (holding(query, matrix), query))
    assert np.isfinite(found.obsm["X_dta"]).all()
    np.testing.assert_allclose(found.obsm["X_dta"][1:], expected.obsm["X_dta"][1:], atol=1e-3)
    assert found.obs["dta_novelty"].iloc[0] > found.obs["dta_novelty"].quantile(0.9)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_query_with_a_value_that_is_not_finite_is_left_as_it_is(saved, cells, value):
    query = cells["rna"][600:].copy()
    query.X.data[0], before = value, repr(query)
    with pytest.raises(ValueError, match=f"1 cell of the new data \\('{query.obs_names[0]}'\\)"):
        dta.tl.map_cells(saved, query)
    assert repr(query) == before


@pytest.mark.parametrize("n_cells", [1, 5])
@pytest.mark.filterwarnings("ignore:Left uncorrected")
def test_a_query_may_be_tiny(saved, atlas, cells, n_cells):
    for reference in (saved, dta.get.reference(atlas, "cell_type")):
        assert right(dta.tl.map_cells(reference, cells["rna"][600 : 600 + n_cells], copy=True)).mean() >= 0.8


def test_a_rare_type_survives_the_sampling(cells):
    types = cells["rna"].obs["cell_type"]
    adata = cells["protein"][(types != "type_1") | (types == "type_1").cumsum().le(20)].copy()
    adata.obs["batch"] = np.arange(adata.n_obs) % 2
    dta.tl.integrate(adata, "batch")
    (kept,) = dta.get.reference(adata, "cell_type", max_cells=400).mod.values()
    assert (kept.obs["cell_type"] == "type_1").mean() > (adata.obs["cell_type"] == "type_1").mean()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels_key": "celltype"}, KeyError, "no column 'celltype'"),
        ({"features": ["CD99"]}, KeyError, "no feature 'CD99'"),
        ({"features": {"atac": True}}, KeyError, "'atac' is not part"),
        ({"basis": "umap"}, KeyError, "umap"),
        ({"max_cells": 0}, ValueError, "`max_cells`"),
    ],
)
def test_bad_requests_are_named(study, options, error, message):
    with pytest.raises(error, match=message):
        dta.get.reference(study, **options)


def test_labels_stay_with_the_reference_that_gave_them(study, atlas, cells):
    query = dta.tl.map_cells(study, cells["rna"][600:], labels_key="lineage", copy=True)
    dta.tl.map_cells(study, query, labels_key="cell_type")
    assert {"dta_lineage", "dta_cell_type"} <= set(query.obs)
    dta.tl.map_cells(atlas, query, labels_key="cell_type")
    assert not [name for name in (*query.obs, *query.obsm, *query.uns) if "lineage" in name]
    assert right(query).mean() > 0.9


def test_mistakes_with_a_query_get_their_own_remedy(saved, cells):
    query = dta.tl.map_cells(saved, cells["rna"][600:], copy=True)
    with pytest.raises(KeyError, match="were mapped and hold no result"):
        dta.tl.impute(query)
    query.var_names = [query.var_names[1], *query.var_names[1:]]
    with pytest.raises(ValueError, match="make_unique"):
        dta.tl.map_cells(saved, query)
