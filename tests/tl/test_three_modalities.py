"""A multiome and a CITE-seq bridge, and a set of each modality alone. ATAC and protein meet only through RNA."""

import numpy as np
import pandas as pd
import pytest
from samples import alone, correlations, right, values

import dta
from dta._mudata import new_mudata

MODS = ("rna", "atac", "adt")


@pytest.fixture(scope="module")
def cells():
    """All three modalities of the same cells, in one order."""
    multiome = dta.datasets.multiome(900, n_genes=200, n_features=800, n_types=5)
    adt = dta.datasets.multiome(900, n_genes=200, mod2="protein", n_types=5)["protein"]
    return {mod: adata[multiome.obs_names].copy() for mod, adata in {**multiome.mod, "adt": adt}.items()}


def study(cells):
    bridges = {
        "multiome": new_mudata({mod: cells[mod][:150] for mod in ("rna", "atac")}),
        "cite": new_mudata({mod: cells[mod][150:300] for mod in ("rna", "adt")}),
    }
    mdata = dta.pp.mosaic(bridges, rna=cells["rna"][300:500], atac=cells["atac"][500:700], adt=cells["adt"][700:])
    for adata in mdata.mod.values():
        adata.obs["known"] = adata.obs["cell_type"].where(adata.obs["dataset"] == "adt_only")
    return mdata


@pytest.fixture(scope="module")
def _chain(cells):
    mdata = study(cells)
    dta.tl.align(mdata, *MODS, anchors="anchor", batch_key="batch")
    return mdata


@pytest.fixture
def chain(_chain):
    return _chain.copy()


def test_every_cell_has_a_place_and_a_status_towards_each_other_modality(chain):
    assert np.isfinite(chain.obsm["X_dta"]).all()
    for mod in MODS:
        adata = chain[mod]
        for other in set(MODS) - {mod}:
            assert alone(adata, f"dta_status_{other}").mean() < 0.05
            projected = np.isfinite(adata.obsm[f"X_dta_{other}"])
            assert projected.shape[1] == chain[other].obsm["dta_rep"].shape[1]
            np.testing.assert_array_equal(projected.all(axis=1), ~alone(adata, f"dta_status_{other}"))
    assert "anchor" not in set(chain["atac"].obs["dta_status_adt"])


@pytest.mark.parametrize("mods", [("rna", "atac"), ("adt", "rna"), ("atac", "adt"), ("adt", "atac")])
def test_the_accessors_give_any_pair(chain, mods):
    coupling, pairs = dta.get.coupling(chain, *mods), dta.get.pairs(chain, *mods)
    assert coupling.shape == tuple(chain[mod].n_obs for mod in mods)
    assert coupling.nnz == len(pairs) > 250
    rows, columns = (chain[mod].obs_names.get_indexer(pairs[mod]) for mod in mods)
    np.testing.assert_array_equal(coupling[rows, columns], pairs["mass"])
    assert pairs["anchor"].sum() == pytest.approx(150 * ("rna" in mods), abs=5)
    paired = dta.get.paired(chain, *mods)
    first, second = (paired[mod].obs["cell_type"].astype(str) for mod in mods)
    assert (first == second).mean() > 0.85
    assert dta.get.joint(chain).obs["modality"].value_counts().to_dict() == {mod: chain[mod].n_obs for mod in MODS}


def test_labels_travel_along_the_chain(chain):
    dta.tl.transfer_labels(chain, "known")
    for mod in ("rna", "atac"):
        accuracy = right(chain[mod], "dta_known").mean()
        assert accuracy > 0.9
        assert chain[mod].obs["dta_known_probability"].mean() == pytest.approx(accuracy, abs=0.08)


def test_atac_only_cells_get_proteins(chain, cells):
    imputed = dta.tl.impute(chain, source="adt", target="atac")
    imputed = imputed[imputed.obs["dataset"] == "atac_only"]
    logs = np.log1p(values(cells["adt"][imputed.obs["cell"]]))
    assert np.median(correlations(imputed.X, logs - logs.mean(axis=1, keepdims=True))) > 0.7
    everyone = dta.tl.impute(chain, source="adt")
    assert set(everyone.obs_names) == {*chain["rna"].obs_names, *chain["atac"].obs_names}
    assert everyone.obs_names.is_unique
    assert everyone.var["held_out_correlation"].median() > 0.7


def test_cross_validation_scores_each_bridge_although_neither_has_labels(chain):
    table = dta.tl.cross_validate(chain, "known").query("method == 'dta'").groupby(["mod1", "mod2"]).last()
    assert sorted(table.index) == [("rna", "adt"), ("rna", "atac")]
    assert (table["foscttm"] < 0.12).all()
    assert table.loc[("rna", "adt"), "label_accuracy"] > 0.85


def test_a_saved_chain_answers_as_before(chain, tmp_path):
    dta.io.write(chain, tmp_path / "chain.h5mu")
    saved = dta.io.read(tmp_path / "chain.h5mu")
    pd.testing.assert_frame_equal(*(dta.get.pairs(own, "atac", "adt") for own in (saved, chain)))
    np.testing.assert_array_equal(*(dta.tl.impute(own, source="adt").X for own in (saved, chain)))


def test_a_type_that_the_far_end_lacks_keeps_its_counterparts_at_the_near_end(cells):
    mdata = study(cells)
    mdata.mod["adt"] = mdata["adt"][mdata["adt"].obs["cell_type"] != "type_2"].copy()
    mdata.mod["rna"] = mdata["rna"][mdata["rna"].obs.eval("dataset != 'cite' or cell_type != 'type_2'")].copy()
    mdata = new_mudata(mdata.mod)
    dta.tl.align(mdata, *MODS, anchors="shared")
    lacking = (mdata["atac"].obs["cell_type"] == "type_2").to_numpy()
    assert alone(mdata["atac"], "dta_status_adt")[lacking].mean() > 0.8
    assert alone(mdata["atac"], "dta_status_adt")[~lacking].mean() < 0.05
    assert alone(mdata["atac"])[lacking].mean() < 0.05
    assert np.isnan(dta.tl.impute(mdata, source="adt", target="atac").X[lacking]).mean() > 0.8


def test_the_default_pair_names_the_modality_that_it_leaves_out(cells):
    with pytest.warns(UserWarning, match="cells of 'adt' get NaN"):
        dta.tl.align(study(cells), anchors="anchor")


def test_modalities_that_no_anchors_connect_are_named(cells):
    mdata = study(cells)
    with pytest.raises(ValueError, match="Too few anchors connect modality 'adt'"):
        dta.tl.align(mdata, *MODS, anchors=mdata.obs_names[mdata.obs["dataset"] == "multiome"])
    with pytest.raises(ValueError, match="connect modality 'adt' to modality 'atac'"):
        dta.tl.align(mdata, "atac", "adt", anchors="anchor")
    with pytest.raises(ValueError, match="takes two modalities"):
        dta.tl.align(mdata, *MODS, anchors="anchor", refine=False)
    assert "dta" not in mdata.uns


def test_pairs_join_two_modalities_and_labels_the_third(cells):
    mdata = study(cells)
    pairs = mdata.obs_names[mdata.obs["dataset"] == "multiome"]
    dta.tl.align(mdata, *MODS, anchors=[pairs, "labels"], labels_key={"rna": "cell_type", "adt": "known"})
    table = dta.get.quality(mdata)["anchors"]
    assert table[["modalities", "source"]].to_numpy().tolist() == [
        [["rna", "atac"], "given"],
        [["rna", "adt"], "labels"],
    ]
    dta.tl.transfer_labels(mdata, "known")
    assert right(mdata["atac"], "dta_known").mean() > 0.9


def test_aligning_a_pair_afterwards_warns_and_leaves_nothing_of_the_third(chain):
    with pytest.warns(UserWarning, match="replaces the alignment 'dta' of 'rna', 'atac', 'adt'"):
        dta.tl.align(chain, "rna", "adt", anchors="shared")
    assert not [name for name in (*chain["atac"].obs, *chain["atac"].obsm) if "dta" in name]
    assert not [name for name in (*chain["rna"].obs, *chain["rna"].obsm) if name.endswith("_atac")]
    assert list(chain.obsp) == ["dta_coupling"]
