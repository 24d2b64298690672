import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import dta


@pytest.fixture
def sets(counts):
    return counts[:60].copy(), counts[60:130]["rna"].copy(), counts[130:]["atac"].copy()


def test_colliding_barcodes_stay_apart_and_only_the_bridge_anchors(sets, tmp_path):
    bridge, rna, atac = sets
    rna.obs_names = atac.obs_names = [*bridge.obs_names, *map(str, range(10))]
    rna.obs["batch"], rna.obs["doublet"] = "donor", False
    mdata = dta.pp.mosaic(bridge, rna=rna, atac=atac)
    assert mdata.n_obs == 200
    assert set(mdata.obs_names[mdata.obs["anchor"]]) == {f"bridge:{name}" for name in bridge.obs_names}
    assert list(mdata["rna"].obs["original_batch"].dropna().unique()) == ["donor"]
    assert (mdata["rna"]["rna_only:3"].X != rna["3"].X).nnz == 0
    dta.tl.align(mdata, anchors="anchor", batch_key="batch")
    mdata.write(tmp_path / "mosaic.h5mu")
    assert len(md.read_h5mu(tmp_path / "mosaic.h5mu").uns["dta"]["anchors"]) == 60


def test_several_samples_get_a_batch_each(sets):
    bridge, rna, atac = sets
    mdata = dta.pp.mosaic(bridge, rna={"a": rna[:30], "b": rna[30:]}, atac=[atac])
    assert mdata.obs["batch"].value_counts().to_dict() == {"atac_1": 70, "bridge": 60, "rna_b": 40, "rna_a": 30}


def test_a_small_panel_costs_the_others_nothing(sets):
    bridge, rna, _ = sets
    joined = dta.pp.mosaic(bridge, rna=rna[:, 8::-1])["rna"]
    assert joined.var_names.equals(bridge["rna"].var_names)
    np.testing.assert_array_equal(joined.X[60:].toarray(), np.pad(rna.X[:, :9].toarray(), [(0, 0), (0, 111)]))
    assert joined.varm["measured"].sum().to_dict() == {"bridge": 120, "rna_only": 9}


def test_peaks_match_across_spellings_and_calls(sets):
    bridge, _, atac = sets
    bridge["atac"].var_names = [f"chr1:{i}000-{i}500" for i in range(1, 301)]
    atac.var_names = [f"1_{i}010_{i}490" for i in range(2, 302)]
    joined = dta.pp.mosaic(bridge, atac=atac)["atac"]
    assert list(joined.var_names) == [*bridge["atac"].var_names, "1_301010_301490"]
    assert (joined.X[60:, 1:] != atac.X).nnz == 0


def test_gene_ids_against_symbols_are_named_as_the_cause(sets):
    bridge, rna, _ = sets
    rna.var_names = [f"ENSG{i:011}" for i in range(rna.n_vars)]
    with pytest.raises(ValueError, match="Ensembl"):
        dta.pp.mosaic(bridge, rna=rna)


def test_a_layer_is_chosen_by_modality(sets):
    bridge, rna, _ = sets
    for adata in (bridge["rna"], rna):
        adata.layers["counts"] = adata.X.copy()
    sc.pp.log1p(rna)
    assert (dta.pp.mosaic(bridge, rna=rna, layer={"rna": "counts"})["rna"].X[60:] != rna.layers["counts"]).nnz == 0


def test_the_bridge_must_pair_the_modality(sets):
    bridge, rna, _ = sets
    with pytest.raises(KeyError, match="no modality 'adt'"):
        dta.pp.mosaic(bridge, adt=rna)
    bridge["atac"].obs_names += "-1"
    with pytest.raises(ValueError, match="no cell of 'bridge' is in two"):
        dta.pp.mosaic(bridge, rna=rna)


def test_named_bridges_meet_through_a_shared_modality(counts):
    rna, atac = counts["rna"], counts["atac"][counts["rna"].obs_names]
    first = md.MuData({"rna": rna[:50].copy(), "atac": atac[10:50].copy()})
    second = md.MuData({"adt": atac[50:80].copy(), "rna": rna[50:80].copy()})
    mdata = dta.pp.mosaic({"multiome": first, "cite": second}, adt=atac[80:])
    assert list(mdata["rna"].obs["dataset"]) == ["multiome"] * 50 + ["cite"] * 30
    assert list(mdata["rna"].obs["anchor"]) == [False] * 10 + [True] * 70
    for adata in mdata.mod.values():
        for column in ("anchor", "batch", "dataset", "cell"):
            assert list(mdata.obs.loc[adata.obs_names, column]) == list(adata.obs[column])
    assert dta.pp.mosaic({"multiome": first, "cite": second}).n_obs == 80
    apart = md.MuData({"adt": atac[50:80].copy(), "gex": rna[50:80].copy()})
    with pytest.raises(ValueError, match="No bridge connects 'adt', 'gex' to 'rna', 'atac'"):
        dta.pp.mosaic({"multiome": first, "cite": apart})
    with pytest.raises(ValueError, match="Two sets would be named 'rna_only'"):
        dta.pp.mosaic({"rna_only": first}, rna=rna)


def test_a_sets_own_samples_stay_batches_in_all_its_modalities(sets):
    bridge, rna, _ = sets
    bridge["atac"].obs["batch"] = ["a"] * 30 + ["b"] * 29 + [None]
    rna.obs["batch"], rna.obs["dataset"] = "one", "mine"
    mdata = dta.pp.mosaic(bridge, rna=rna)
    sizes = {"rna_only": 70, "bridge:a": 30, "bridge:b": 29, "bridge": 1}
    assert mdata["rna"].obs["batch"].value_counts().to_dict() == sizes
    assert list(mdata["rna"].obs["batch"][mdata["atac"].obs_names]) == list(mdata["atac"].obs["batch"])
    assert mdata["rna"].obs["original_dataset"].iloc[-1] == "mine"


@pytest.mark.parametrize("order", [["B", "NK", "T"], ["T", "NK", "B"], ["NK", "T", "B"]])
def test_categories_keep_their_order(sets, order):
    bridge, rna, atac = sets
    for adata, present in ((bridge["rna"], ["T", "B"]), (rna, ["B", "T", "NK"])):
        kinds = pd.Categorical(np.resize(present, adata.n_obs), order)
        adata.obs["kind"] = kinds.remove_unused_categories()
    assert list(dta.pp.mosaic(bridge, rna=rna, atac=atac)["rna"].obs["kind"].cat.categories) == order


def test_a_set_without_a_batch_column_of_the_others_is_one_batch(counts):
    rna = counts["rna"][counts.obs_names[80:]].copy()
    rna.obs["donor"] = np.tile(["d1", "d2"], 60)
    mdata = dta.pp.mosaic(counts[:80], rna=rna)
    dta.tl.align(mdata, anchors="anchor", batch_key={"rna": "donor"})
    assert set(mdata.uns["dta"]["batches"]["rna"].index) == {"(bridge)", "d1", "d2"}
    assert set(dta.get.quality(dta.get.reference(mdata))["datasets"]["batch"]) >= {"(bridge)", "d1", "d2"}
    mdata["rna"].obs.loc[mdata["rna"].obs_names[-1], "donor"] = None
    with pytest.raises(ValueError, match="gives no batch for 81 cells"):
        dta.tl.align(mdata, anchors="anchor", batch_key={"rna": "donor"})
