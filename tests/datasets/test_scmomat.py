import pytest

import dta


@pytest.fixture(autouse=True)
def originals(data_dir, monkeypatch):
    """The published files as the cache, and no way to download them."""
    monkeypatch.setenv("DTA_DATA_DIR", str(data_dir / "originals"))
    monkeypatch.delattr("pooch.HTTPDownloader")


def assert_same(loaded, expected):
    assert list(loaded.var_names) == list(expected.var_names)
    assert (loaded.X != expected.X).sum() == 0
    assert loaded.obs[expected.obs.columns].astype(str).to_dict() == expected.obs.astype(str).to_dict()
    assert list(loaded.obs_names) == list(expected.obs_names)


def test_the_cortex_has_the_published_counts_and_labels(data_dir):
    mdata, expected = dta.datasets.snare_cortex(), dta.io.read(data_dir / "snare_cortex_10k.h5mu")
    for mod in ("rna", "atac"):
        assert_same(mdata[mod], expected[mod])
        assert mdata.obs.equals(mdata[mod].obs)


def test_the_blood_proteins_have_the_published_counts_and_labels(data_dir):
    assert_same(dta.datasets.asap_pbmc(), dta.io.read(data_dir / "batch_asap_adt_17k.h5ad"))


def test_every_typed_cortex_cell_has_a_class_that_its_marker_bears_out():
    rna = dta.datasets.snare_cortex()["rna"]
    assert rna.obs["cell_class"].isna().equals(rna.obs["cell_type"] == "Mis")
    markers = {"Cux2": "L2/3 neuron", "Foxp2": "L6 neuron", "Gad1": "Interneuron", "Plp1": "Oligo/OPC"}
    means = rna[:, list(markers)].to_df().groupby(rna.obs["cell_class"], observed=True).mean()
    assert means.idxmax().to_dict() == markers


def test_the_stimulated_blood_cells_show_activation_in_both_assays():
    adata = dta.datasets.asap_pbmc()
    shares = adata.to_df().div(adata.to_df().sum(axis=1), axis=0)[["CD69", "CD25"]]
    means = shares.groupby([adata.obs["condition"], adata.obs["assay"]], observed=True).median()
    assert (means.loc["stimulated"] > 3 * means.loc["control"]).all(axis=None)
