import mudata as md
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from samples import right

import dta

MODS = ("rna", "atac")


def split(cells, n_fitted, mods=MODS, cells_per_anchor=10, **options):
    names = np.random.default_rng(0).permutation(cells.obs_names)
    fitted = cells[names[:n_fitted]].copy()
    dta.tl.align(fitted, *mods, anchors=names[: n_fitted // cells_per_anchor], **options)
    return fitted, {mod: cells[mod][names[n_fitted:]].copy() for mod in mods}


def score(first, second):
    return dta.metrics.foscttm(np.array(first.obsm["X_dta"]), np.array(second[first.obs_names].obsm["X_dta"]))


def gap_to_fitted(fitted, new):
    for mod, adata in new.items():
        dta.tl.map_cells(fitted, adata, mod)
    first, second = (fitted[mod] for mod in new)
    return score(*new.values()) - score(first[first.obs["dta_status"] != "anchor"], second)


@pytest.fixture(scope="module")
def _parts():
    return split(dta.datasets.multiome(1200, n_genes=200, n_features=400), 700)


@pytest.fixture
def fitted(_parts):
    return _parts[0]


@pytest.fixture
def rna(_parts):
    return _parts[1]["rna"].copy()


def test_new_cells_score_like_fitted_ones_from_a_saved_file(_parts, tmp_path):
    _parts[0].write(tmp_path / "fitted.h5mu")
    new = {mod: adata.copy() for mod, adata in _parts[1].items()}
    assert gap_to_fitted(md.read_h5mu(tmp_path / "fitted.h5mu", backed="r"), new) < 0.02
    obs = new["rna"].obs[new["rna"].obs["dta_status"] == "matched"]
    assert len(obs) > 470
    assert (_parts[0].obs["cell_type"][obs["dta_partner"]].to_numpy() == obs["cell_type"].to_numpy()).mean() > 0.85
    new["rna"].write(tmp_path / "new.h5ad")


def test_real_cells_score_like_fitted_ones(data_dir):
    assert gap_to_fitted(*split(md.read_h5mu(data_dir / "pbmc_cite_6k.h5mu"), 2500, ("rna", "adt"))) < 0.01


@pytest.mark.parametrize("mod", MODS)
def test_fitted_cells_map_to_themselves(fitted, mod):
    with pytest.raises(ValueError, match="fitted cells"):
        dta.tl.map_cells(fitted, fitted[mod], mod)
    mapped, embedding = dta.tl.map_cells(fitted, fitted[mod], mod, copy=True), fitted[mod].obsm["X_dta"]
    np.testing.assert_allclose(mapped.obsm["X_dta"], embedding, atol=0.02 * embedding.std())


@pytest.mark.parametrize("source", MODS)
def test_labels_come_from_whichever_side_has_them(fitted, rna, source):
    fitted = fitted.copy()
    fitted[source].obs["kind"] = fitted[source].obs["cell_type"]
    rna.X = sp.csr_matrix(rna.X.toarray() * (np.arange(rna.n_obs) > 0)[:, None])
    dta.tl.map_cells(fitted, rna, "rna", labels_key="kind")
    accuracy = right(rna, "dta_kind").mean()
    assert accuracy > 0.85
    assert rna.obs["dta_kind_probability"].mean() == pytest.approx(accuracy, abs=0.1)
    assert rna.obs["dta_kind"].isna().iloc[0]
    with pytest.raises(KeyError, match="no column 'absent'"):
        dta.tl.map_cells(fitted, rna, "rna", labels_key="absent")


def test_a_position_depends_on_neither_other_cells_nor_the_order_of_features(fitted, rna):
    expected = dta.tl.map_cells(fitted, rna, "rna", copy=True).obsm["X_dta"][:1]
    found = dta.tl.map_cells(fitted, rna[:1, ::-1], "rna", copy=True).obsm["X_dta"]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_components_from_reduce_are_applied_to_new_cells(counts):
    dta.pp.reduce(counts, n_comps=5)
    dta.tl.align(counts, anchors=counts.obs_names[::5], use_rep="X_reduced")
    new = counts["atac"].copy()
    new.obsm.clear()
    dta.tl.map_cells(counts, new, "atac")
    np.testing.assert_allclose(new.obsm["dta_rep"], counts["atac"].obsm["X_reduced"], atol=1e-4)


def test_new_cells_get_components_of_the_fitted_cells_size():
    fitted, new = split(dta.datasets.multiome(600, n_genes=100, n_features=3000), 300, refine=False)
    dta.tl.map_cells(fitted, new["atac"], "atac")
    ratio = new["atac"].obsm["dta_rep"].std(axis=0) / fitted["atac"].obsm["dta_rep"].std(axis=0)
    assert fitted.uns["dta"]["recipes"]["atac"]["reduction"]["shrinkage"].min() < 0.5
    np.testing.assert_allclose(ratio, 1, atol=0.4)


def test_empty_cells_have_no_counterpart(fitted, rna):
    rna.X = sp.csr_matrix(rna.X.toarray() * (np.arange(rna.n_obs) > 0)[:, None])
    dta.tl.map_cells(fitted, rna, "rna")
    assert rna.obs["dta_status"].iloc[0] == "no_counterpart"
    assert np.isnan(rna.obsm["X_dta_atac"][0]).all()
    assert np.isfinite(rna.obsm["X_dta"]).all()


def test_cells_unlike_any_fitted_one_have_no_counterpart():
    fitted, new = split(dta.datasets.swiss_roll(600), 500, ("swiss_roll", "s_curve"), use_rep="X")
    new = new["s_curve"]
    new.X[:10] += 5
    dta.tl.map_cells(fitted, new, "s_curve")
    alone = (new.obs["dta_status"] == "no_counterpart").to_numpy()
    assert alone[:10].all()
    assert alone[10:].mean() < 0.1


def test_a_real_cell_type_that_was_never_fitted_has_no_counterpart(data_dir):
    cells = md.read_h5mu(data_dir / "pbmc_cite_6k.h5mu")
    is_new = (cells["rna"].obs["cell_type"] == "B cells").to_numpy()
    fitted, new = split(cells[~is_new], 1500, ("rna", "adt"))
    for adata, lowest, highest in ((new["adt"][:1500], 0, 0.05), (cells["adt"][is_new], 0.8, 1)):
        status = dta.tl.map_cells(fitted, adata, "adt", copy=True).obs["dta_status"]
        assert lowest <= (status == "no_counterpart").mean() <= highest


@pytest.mark.parametrize("batch", ["b", "unseen", None])
def test_new_cells_lose_their_batch_effect(batch):
    cells = dta.datasets.multiome(700, n_genes=200, n_features=400, n_types=4)
    for mod, adata in cells.mod.items():
        adata.obsm["mine"] = dta.pp.reduce(adata, mod, n_comps=6, copy=True).obsm["X_reduced"]
    cells["rna"].obs["run"] = np.tile(["a", "b"], 350)
    cells["rna"].obsm["mine"][1::2, 5] += 5
    fitted, new = split(cells, 450, cells_per_anchor=4, use_rep="mine", batch_key={"rna": "run"})
    rna = new["rna"][new["rna"].obs["run"] == "b"].copy()
    rna.obsm["mine"][:, 4] += 5 * (batch != "b")
    rna.obs = rna.obs[[]] if batch is None else rna.obs.assign(run=batch)
    dta.tl.map_cells(fitted, rna, "rna")
    np.testing.assert_allclose(rna.obsm["dta_rep"][:, 4:].mean(0), fitted["rna"].obsm["dta_rep"][:, 4:].mean(0), atol=1)
    assert (rna.obs["dta_status"] == "matched").mean() > 0.9


def test_missing_features_count_by_the_signal_that_is_left(fitted, rna):
    options = {"mod": "rna", "labels_key": "cell_type", "copy": True}
    assert right(dta.tl.map_cells(fitted, rna[:, 5:], **options)).mean() > 0.9
    with pytest.warns(UserWarning, match="lacks 100 of the 200 features.*% of the signal"):
        assert right(dta.tl.map_cells(fitted, rna[:, 100:], **options)).mean() > 0.75
    with pytest.raises(ValueError, match=r"lacks 197 of the 200 features.*% of the signal"):
        dta.tl.map_cells(fitted, rna[:, :3], **options)
    with pytest.raises(ValueError, match="lacks 400 of the 400 features used in modality 'atac'") as refusal:
        dta.tl.map_cells(fitted, rna, "atac")
    assert str(refusal.value).count("feature_map") == 1
    assert "X_dta" not in rna.obsm


def test_logs_land_where_their_counts_do_and_scaled_values_are_refused(fitted, rna):
    expected = dta.tl.map_cells(fitted, rna, "rna", copy=True).obsm["dta_rep"]
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    np.testing.assert_allclose(dta.tl.map_cells(fitted, rna, "rna", copy=True).obsm["dta_rep"], expected, atol=1e-3)
    rna.X = sc.pp.scale(rna.X.toarray())
    with pytest.raises(ValueError, match="fitted on raw values, but the new data looks scaled"):
        dta.tl.map_cells(fitted, rna, "rna")


def test_a_sorted_sample_of_a_new_type_is_not_corrected_onto_a_fitted_one(data_dir):
    cells = md.read_h5mu(data_dir / "pbmc_cite_6k.h5mu")
    cells.obs["run"] = np.arange(cells.n_obs) % 2
    is_new = (cells["rna"].obs["cell_type"] == "B cells").to_numpy()
    fitted, _ = split(cells[~is_new], 1200, ("rna", "adt"), batch_key="run")
    with pytest.warns(UserWarning, match="Left uncorrected: the new batch"):
        mapped = dta.tl.map_cells(fitted, cells["rna"][is_new][:200], "rna", copy=True)
    assert (mapped.obs["dta_status"] == "no_counterpart").mean() > 0.8
