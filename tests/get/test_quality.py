from itertools import product

import mudata
import numpy as np
import pandas as pd
import pytest

import dta


@pytest.fixture(scope="module")
def integrated():
    """Three numbered batches, of which the last has a type to itself."""
    adata = dta.datasets.splatter_batches(300)
    adata.obs["batch"] = adata.obs["batch"].cat.codes
    adata.obs["alone"] = adata.obs["cell_type"] == adata.obs["cell_type"].value_counts().index[1]
    adata = adata[~adata.obs["alone"] | (adata.obs["batch"] == 2)].copy()
    dta.tl.integrate(adata, "batch")
    return adata


def test_private_populations_are_listed_with_their_cells(partial):
    table = dta.get.populations(partial, "cell_type")
    assert table["n_cells"].is_monotonic_decreasing
    assert set(table["modality"][:2]) == {"rna", "atac"}
    for row in table[:2].itertuples():
        obs = partial[row.modality].obs
        assert len(obs.index[obs["private"]].symmetric_difference(row.cells)) <= 3
        assert row.verdict == "absent from the others"
        assert row.label == obs.loc[obs["private"], "cell_type"].iloc[0]
        assert row.support == pytest.approx(obs.loc[row.cells, "dta_support"].mean())
    with pytest.raises(KeyError, match="no column 'celltype'"):
        dta.get.populations(partial, "celltype")


def test_a_shared_type_without_anchors_is_listed_on_both_sides():
    mdata = dta.datasets.multiome(600, n_types=5)
    types = mdata["rna"].obs["cell_type"]
    missed = types.value_counts().index[1]
    dta.tl.align(mdata, anchors=types.index[types != missed][::4])
    table = dta.get.populations(mdata, "cell_type")
    assert sorted(table[["modality", "label"]].to_numpy().tolist()) == [["atac", missed], ["rna", missed]]


def test_the_held_out_score_foretells_the_true_one(three):
    table = dta.get.quality(three)["anchors"]
    assert list(table["modalities"]) == [["rna", "atac"], ["rna", "adt"]]
    assert list(table["n_anchors"]) == [60, 60]
    for row in table.itertuples():
        assert row.foscttm == pytest.approx(dta.metrics.foscttm(three, mods=row.modalities), abs=0.05)


def test_what_one_of_three_modalities_lacks(three):
    types = three["adt"].obs["cell_type"]
    lacking = types.value_counts().index[1]
    mods = {mod: adata.copy() for mod, adata in three.mod.items()} | {"adt": three["adt"][types != lacking].copy()}
    mdata = mudata.MuData(mods)
    dta.tl.align(mdata, *mods, anchors="shared")
    assert dta.get.populations(mdata).empty
    table = dta.get.populations(mdata, "cell_type", mods=("rna", "adt"))
    assert table[["modality", "label"]].to_numpy().tolist() == [["rna", lacking]]


def test_anchors_that_cannot_be_scored_do_not_count(counts):
    anchors = counts.obs_names[::4]
    counts["rna"].X = counts["rna"].X.multiply(~counts["rna"].obs_names.isin(anchors[:10])[:, None]).tocsr()
    dta.tl.align(counts, anchors=anchors)
    scored = counts.uns["dta"]["anchors"].set_index("cell1").loc[anchors[10:], "agreement"]
    assert dta.get.quality(counts)["anchors"]["foscttm"][0] == pytest.approx(1 - scored.mean())


def test_the_published_method_has_no_held_out_score(counts):
    dta.tl.align(counts, anchors=counts.obs_names[::4], refine=False)
    assert dta.get.quality(counts)["anchors"][["checked_on", "foscttm"]].isna().all(axis=None)


def test_batches_are_described(integrated):
    tables, obs = dta.get.quality(integrated), integrated.obs
    assert tables["anchors"].empty
    assert "foscttm" in tables["anchors"]
    table = tables["datasets"]
    assert list(table["batch"]) == ["0", "1", "2"]
    np.testing.assert_array_equal(table["matched"], pd.crosstab(obs["batch"], obs["dta_status"])["matched"])
    np.testing.assert_allclose(table["support"], obs.groupby("batch")["dta_support"].mean(), rtol=1e-5)
    assert (table["mixing"] > 0.6).all()
    assert obs.loc[dta.get.populations(integrated)["cells"][0], "alone"].mean() > 0.9


@pytest.mark.parametrize(
    ("name", "form"), [*product(["partial", "three", "integrated"], ["h5", "reference"]), ("integrated", "zarr")]
)
def test_a_saved_result_and_its_reference_give_the_same_tables(request, tmp_path, name, form):
    data = request.getfixturevalue(name)
    saved = dta.get.reference(data, "cell_type") if form == "reference" else data
    path = tmp_path / ("a.zarr" if form == "zarr" else "a.h5mu" if isinstance(saved, mudata.MuData) else "a.h5ad")
    dta.io.write(saved, path)
    before, after = (
        {**dta.get.quality(own), "populations": dta.get.populations(own, "cell_type")}
        for own in (data, dta.io.read(path))
    )
    for table in before:
        pd.testing.assert_frame_equal(after[table], before[table])
