import anndata as ad
import mudata as md
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
from samples import correlations, values
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor

import dta
from dta._core.reduce import chunks


def assert_beats_regression(mdata, mod, step):
    """Ridge and nearest neighbours get the same anchors and components. A cell without a prediction gets the mean."""
    anchors = np.random.default_rng(0).permutation(mdata.obs_names)[::step]
    dta.tl.align(mdata, "rna", mod, anchors=anchors)
    logs, points = np.log1p(values(mdata[mod][mdata["rna"].obs_names])), mdata["rna"].obsm["dta_rep"]
    truth, known = logs - logs.mean(axis=1, keepdims=True), mdata["rna"].obs_names.isin(anchors)
    imputed = dta.tl.impute(mdata, source=mod).X
    score = correlations(np.where(np.isnan(imputed), truth[known].mean(axis=0), imputed)[~known], truth[~known]).mean()
    for model in (RidgeCV(np.geomspace(1e-2, 1e5, 22)), *(KNeighborsRegressor(k, weights="distance") for k in (3, 10))):
        assert (
            score > correlations(model.fit(points[known], truth[known]).predict(points[~known]), truth[~known]).mean()
        )


def test_proteins_beat_regression_on_the_anchors():
    assert_beats_regression(dta.datasets.multiome(500, mod2="protein", n_genes=200), "protein", 20)


@pytest.mark.parametrize(("name", "step"), [("neurips_cite_600", 20), ("pbmc_cite_6k", 100)])
def test_real_proteins_beat_regression_on_the_anchors(data_dir, name, step):
    assert_beats_regression(md.read_h5mu(data_dir / f"{name}.h5mu"), "adt", step)


def test_counts_are_normalised_as_scanpy_does_and_only_once(aligned):
    logged = aligned["rna"].copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    aligned["rna"].layers["logged"] = logged.X
    expected = dta.tl.impute(aligned, source="rna", layer="logged", normalize=False).X
    np.testing.assert_allclose(dta.tl.impute(aligned, source="rna").X, expected, atol=1e-4)
    np.testing.assert_allclose(dta.tl.impute(aligned, source="rna", layer="logged").X, expected, atol=1e-6)


def test_predictions_are_means_of_cells_that_have_a_counterpart(partial):
    rna, atac = partial["rna"], partial["atac"]
    rna.layers["mark"] = np.where(
        (rna.obs["dta_status"] == "no_counterpart").to_numpy()[:, None], 1e6, np.full(rna.shape, 7)
    )
    imputed = dta.tl.impute(partial, rna.var_names[0], layer="mark", normalize=False)
    alone = (atac.obs["dta_status"] == "no_counterpart").to_numpy()
    assert imputed.obs_names.equals(atac.obs_names)
    assert alone.any()
    np.testing.assert_allclose(imputed.X[:, 0], np.where(alone, np.nan, 7), rtol=1e-5)


def test_features_come_in_the_order_asked_and_any_name_saves(aligned, tmp_path):
    aligned["rna"].var_names = ["F4/80", *aligned["rna"].var_names[1:]]
    names = [aligned["rna"].var_names[5], "F4/80"]
    dta.tl.impute(aligned, iter(names)).write(tmp_path / "imputed.h5ad")
    saved = ad.read_h5ad(tmp_path / "imputed.h5ad")
    assert saved.var_names.tolist() == names
    np.testing.assert_allclose(saved.X, dta.tl.impute(aligned, source="rna").X[:, [5, 0]], rtol=1e-5)


def test_blocks_files_and_workers_give_the_in_memory_result(aligned, tmp_path, monkeypatch):
    distributed, array = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    expected = dta.tl.impute(aligned, source="rna").X
    aligned.write(tmp_path / "aligned.h5mu")
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 3_000)
    monkeypatch.setattr("dta._data.imputed.BLOCK_VALUES", 15_000)
    backed = md.read_h5mu(tmp_path / "aligned.h5mu", backed="r")
    np.testing.assert_allclose(dta.tl.impute(backed, source="rna").X, expected, atol=1e-5)

    aligned["rna"].X = array.from_array(sp.csr_matrix(aligned["rna"].X), chunks=(70, -1), asarray=False)
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        np.testing.assert_allclose(dta.tl.impute(aligned, source="rna").X, expected, atol=1e-5)
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_a_request_beyond_memory_is_refused_before_reading(aligned, monkeypatch):
    memory = pytest.importorskip("psutil").virtual_memory()._replace(available=1_500_000)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    assert dta.tl.impute(aligned, aligned["atac"].var_names[:3]).shape == (300, 3)
    aligned["atac"].X = None
    with pytest.raises(ValueError, match=r"Imputing 300 features .* about 3 MB, .* fewer `features`"):
        dta.tl.impute(aligned)


def test_bad_features_are_named(aligned):
    first, second = aligned["rna"].var_names[:2]
    with pytest.raises(KeyError, match="no feature 'CD99' in modality 'rna' or modality 'atac'"):
        dta.tl.impute(aligned, "CD99")
    with pytest.raises(KeyError, match="no feature 'CD99' in modality 'rna'"):
        dta.tl.impute(aligned, [first, "CD99"])
    with pytest.raises(ValueError, match="empty"):
        dta.tl.impute(aligned, [])
    aligned["rna"].var_names = aligned["rna"].var_names.where(aligned["rna"].var_names != second, first)
    with pytest.raises(ValueError, match="Several features"):
        dta.tl.impute(aligned, first)


def test_held_out_correlations_tell_which_features_to_trust():
    mdata = dta.datasets.multiome(600, mod2="protein", n_genes=200, n_types=4)
    adt, rng = mdata["protein"], np.random.default_rng(0)
    layer = np.log1p(values(adt))
    layer[:, 0] = rng.normal(size=600)
    layer[:, 1] = 5 * adt.obs["cell_type"].cat.codes + rng.normal(size=600)
    adt.layers["probe"], anchors = layer, mdata.obs_names[::3]
    dta.tl.align(mdata, anchors=anchors)
    imputed = dta.tl.impute(mdata, source="protein", layer="probe", normalize=False, labels_key="cell_type")
    overall, within = (imputed.var[f"held_out_correlation{name}"].to_numpy() for name in ("", "_within_types"))
    assert abs(overall[0]) < 0.3
    assert overall[1] > 0.85
    assert abs(within[1]) < 0.3 < np.median(within[2:])
    others = mdata.obs_names.difference(anchors)
    true = correlations(imputed[others].X, adt[others].layers["probe"])
    np.testing.assert_allclose(overall[1:], true[1:], atol=0.15)
