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
    assert loaded.obs.astype(str).to_dict() == expected.obs.astype(str).to_dict()
    assert list(loaded.obs_names) == list(expected.obs_names)


def test_the_cortex_has_the_published_counts_and_labels(data_dir):
    mdata, expected = dta.datasets.snare_cortex(), dta.io.read(data_dir / "snare_cortex_10k.h5mu")
    for mod in ("rna", "atac"):
        assert_same(mdata[mod], expected[mod])
        assert mdata.obs.equals(mdata[mod].obs)


def test_the_blood_proteins_have_the_published_counts_and_labels(data_dir):
    assert_same(dta.datasets.asap_pbmc(), dta.io.read(data_dir / "batch_asap_adt_17k.h5ad"))
