import mudata as md
import numpy as np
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


def test_features_are_matched_by_name_and_losses_reported(sets):
    bridge, rna, _ = sets
    with pytest.warns(UserWarning, match="Only 80 features of modality 'rna'") as caught:
        mdata = dta.pp.mosaic(bridge, rna=rna[:, 79::-1])
    assert __file__ in [warning.filename for warning in caught]
    np.testing.assert_array_equal(mdata["rna"].X[60:].toarray(), rna.X[:, :80].toarray())


def test_peaks_match_across_spellings_but_not_across_calls(sets):
    bridge, _, atac = sets
    bridge["atac"].var_names = [f"chr1:{i}000-{i}500" for i in range(1, 301)]
    atac.var_names = [f"chr1_{i}000_{i}500" for i in range(1, 301)]
    assert dta.pp.mosaic(bridge, atac=atac)["atac"].n_vars == 300
    atac.var_names = [f"chr1:{i}010-{i}490" for i in range(1, 301)]
    with pytest.raises(ValueError, match=r"'atac' do not agree.*share only 0.*called separately"):
        dta.pp.mosaic(bridge, atac=atac)


def test_gene_ids_against_symbols_are_named_as_the_cause(sets):
    bridge, rna, _ = sets
    rna.var_names = [f"ENSG{i:011}" for i in range(rna.n_vars)]
    with pytest.raises(ValueError, match="Ensembl"):
        dta.pp.mosaic(bridge, rna=rna)


def test_counts_are_not_mixed_with_normalised_values(sets):
    bridge, rna, _ = sets
    for adata in (bridge["rna"], rna):
        adata.layers["counts"] = adata.X.copy()
    sc.pp.log1p(rna)
    with pytest.raises(ValueError, match="'bridge' holds counts but 'rna_only' holds normalised"):
        dta.pp.mosaic(bridge, rna=rna)
    assert (dta.pp.mosaic(bridge, rna=rna, layer={"rna": "counts"})["rna"].X[60:] != rna.layers["counts"]).nnz == 0


def test_the_bridge_must_pair_the_modality(sets):
    bridge, rna, _ = sets
    with pytest.raises(KeyError, match="no modality 'adt'"):
        dta.pp.mosaic(bridge, adt=rna)
    bridge["atac"].obs_names += "-1"
    with pytest.raises(ValueError, match="no cell is in all"):
        dta.pp.mosaic(bridge, rna=rna)
