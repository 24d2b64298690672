import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import dta


@pytest.fixture(scope="module")
def _batches():
    adata = dta.datasets.splatter_batches(300, private=[0.2, 0, 0])
    dta.pp.reduce(adata, key_added="X_pca")
    return adata


@pytest.fixture
def adata(_batches):
    return _batches.copy()


@pytest.fixture
def mirrored():
    """Two types whose batch effect lays one exactly on the other, so that only prior knowledge can undo it."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"batch": np.repeat(["a", "b"], 200), "cell_type": np.repeat(["x", "y", "y", "z"], 100)})
    points = rng.normal(size=(400, 10))
    points[:, 0] += np.repeat([0, 20, 0, 20], 100)
    return ad.AnnData(obs=obs.rename(index="cell{}".format), obsm={"X_pca": points})


def mixing(adata):
    return dta.metrics.batch_mixing(adata, "batch", labels_key="cell_type")


@pytest.mark.parametrize("use_rep", [None, "X_pca"])
def test_batches_mix_and_the_private_population_stays_apart(adata, use_rep):
    counts = adata.X.copy()
    dta.tl.integrate(adata, "batch", use_rep=use_rep)
    private, flagged = adata.obs["private"], adata.obs["dta_status"] == "no_counterpart"
    assert dta.metrics.batch_mixing(adata, "batch", use_rep="X_pca") < 0.1
    assert mixing(adata) == pytest.approx(1, abs=0.08)
    clean = dta.datasets.splatter_batches(300, private=[0.2, 0, 0], batch_effect=0)
    dta.pp.reduce(clean, key_added="X_dta")
    ideal, reached = (dta.metrics.label_conservation(data, "cell_type") for data in (clean, adata))
    assert (reached > ideal - 0.05).all()
    assert flagged[private].mean() > 0.8
    assert flagged[~private].mean() < 0.02
    assert (counts != adata.X).nnz == 0


def test_the_coupling_joins_like_cells_of_different_batches(adata):
    dta.tl.integrate(adata, "batch", use_rep="X_pca")
    coupling, obs = dta.get.coupling(adata), adata.obs
    rows, columns = coupling.nonzero()
    assert (coupling != coupling.T).nnz == 0
    assert (obs["batch"].to_numpy()[rows] != obs["batch"].to_numpy()[columns]).all()
    assert (obs["cell_type"].to_numpy()[rows] == obs["cell_type"].to_numpy()[columns]).mean() > 0.97
    np.testing.assert_array_equal(np.ravel(coupling.sum(axis=1)), obs["dta_status"].isin(["anchor", "matched"]))
    anchors = adata.uns["dta"]["anchors"]
    assert len(anchors) > 20
    assert anchors["inferred"].all()
    assert {*anchors["cell1"], *anchors["cell2"]} == set(obs.index[obs["dta_status"] == "anchor"])


@pytest.mark.parametrize(("use_rep", "tolerance"), [("X_pca", 0), (None, 0.02)])
def test_the_order_and_names_of_cells_and_batches_decide_nothing(adata, use_rep, tolerance):
    order = np.random.default_rng(1).permutation(adata.n_obs)
    other = adata[order].copy()
    other.obs_names = np.arange(other.n_obs).astype(str)
    other.obs["batch"] = other.obs["batch"].cat.rename_categories(["z", "a", "m"]).astype(str)
    for data in (adata, other):
        dta.tl.integrate(data, "batch", use_rep=use_rep)
    np.testing.assert_allclose(other.obsm["X_dta"], adata.obsm["X_dta"][order], rtol=0, atol=tolerance)
    assert (other.obs["dta_status"].to_numpy() != adata.obs["dta_status"].to_numpy()[order]).mean() <= tolerance


@pytest.mark.parametrize("reference", ["batch_1", "batch_3"])
def test_the_reference_stays_exactly_in_place(adata, reference):
    dta.tl.integrate(adata, "batch", use_rep="X_pca", reference=reference)
    own = (adata.obs["batch"] == reference).to_numpy()
    np.testing.assert_array_equal(adata.obsm["X_dta"][own], adata.obsm["X_pca"][own])
    assert mixing(adata) > 0.92


@pytest.mark.parametrize("blank", [None, "Unknown"])
def test_a_few_labels_settle_what_geometry_cannot(mirrored, blank):
    dta.tl.integrate(mirrored, "batch", use_rep="X_pca")
    assert dta.metrics.label_conservation(mirrored, "cell_type").max() < 0.6
    mirrored.obs["known"] = mirrored.obs["cell_type"].where(np.arange(400) % 10 == 0, blank)
    dta.tl.integrate(mirrored, "batch", use_rep="X_pca", labels_key="known")
    assert mixing(mirrored) == pytest.approx(1, abs=0.1)
    assert dta.metrics.label_conservation(mirrored, "cell_type").min() > 0.99


def test_given_pairs_do_too_and_are_recorded(mirrored):
    pairs = [(f"cell{100 + row}", f"cell{200 + row}") for row in range(8)] + [("cell100", "cell250")]
    dta.tl.integrate(mirrored, "batch", use_rep="X_pca", anchors=[*pairs, pairs[0][::-1]])
    assert mixing(mirrored) == pytest.approx(1, abs=0.1)
    given = mirrored.uns["dta"]["anchors"].query("not inferred")
    assert list(zip(given["cell1"], given["cell2"], strict=True)) == pairs
    assert dta.get.coupling(mirrored)[100].nnz == 2


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csr_matrix.toarray])
def test_chosen_genes_are_corrected_and_the_others_only_normalised(adata, layout):
    adata.X = layout(sp.csr_matrix(adata.X))
    counts = sp.csr_array(adata.X).toarray()
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    shared = ~adata.obs["private"].to_numpy()

    def batch_effect(values):
        means = (
            pd.DataFrame(values[shared])
            .groupby([adata.obs[key].to_numpy()[shared] for key in ("cell_type", "batch")])
            .mean()
        )
        return means.groupby(level=0).std().mean().to_numpy()

    chosen = np.argsort(batch_effect(logs))[-5:]
    dta.tl.integrate(adata, "batch", use_rep="X_pca", recipe="rna", genes=adata.var_names[chosen])
    layer = sp.csr_array(adata.layers["dta_corrected"]).toarray()
    assert set(np.flatnonzero(adata.var["dta_corrected"])) == set(chosen)
    assert (batch_effect(layer)[chosen] < 0.25 * batch_effect(logs)[chosen]).all()
    np.testing.assert_allclose(np.delete(layer, chosen, axis=1), np.delete(logs, chosen, axis=1), atol=1e-5)
    dta.tl.integrate(adata, "batch", use_rep="X_pca")
    assert "dta_corrected" not in adata.layers
    assert "dta_corrected" not in adata.var


@pytest.mark.parametrize(("n_cells", "outcome"), [(2, "too_small"), (100, "no_counterpart")])
def test_a_batch_that_cannot_be_corrected_is_named_and_left(adata, n_cells, outcome):
    points = np.random.default_rng(0).normal(20, 1, (n_cells, 30)).astype(np.float32)
    obs = pd.DataFrame({"batch": "odd", "cell_type": "odd"}, index=[f"odd{row}" for row in range(n_cells)])
    adata = ad.concat([ad.AnnData(obs=adata.obs, obsm=adata.obsm), ad.AnnData(obs=obs, obsm={"X_pca": points})])
    with pytest.warns(UserWarning, match="Left uncorrected: batch 'odd'"):
        dta.tl.integrate(adata, "batch", use_rep="X_pca")
    np.testing.assert_array_equal(adata.obsm["X_dta"][-n_cells:], points)
    assert adata.uns["dta"]["batches"].loc["odd", "outcome"] == outcome
    assert (adata.obs["dta_status"][-n_cells:] == "no_counterpart").all()
    assert mixing(adata) > 0.92


def test_empty_cells_have_no_counterpart(adata):
    adata.X = sp.csr_matrix(sp.diags_array((np.arange(adata.n_obs) >= 3) * 1.0) @ adata.X)
    dta.tl.integrate(adata, "batch")
    assert (adata.obs["dta_status"][:3] == "no_counterpart").all()
    assert np.isfinite(adata.obsm["X_dta"]).all()


def test_a_copy_of_a_view_can_be_saved_and_read(adata, tmp_path):
    adata.obs["run"] = adata.obs["batch"].cat.codes
    view = adata[adata.obs["batch"] != "batch_1"]
    result = dta.tl.integrate(view, "run", reference=2, genes=adata.var_names[:2], key_added="fixed", copy=True)
    result.write_h5ad(tmp_path / "result.h5ad")
    loaded = ad.read_h5ad(tmp_path / "result.h5ad")
    assert "X_fixed" not in adata.obsm
    assert loaded.uns["fixed"]["params"]["reference"] == "2"
    assert dta.get.coupling(loaded, key="fixed").nnz == result.obsp["fixed_coupling"].nnz > 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_key": "sample"}, KeyError, "no column 'sample'"),
        ({"batch_key": "holes"}, ValueError, "gives no batch for 1 cell"),
        ({"batch_key": "one"}, ValueError, "single batch"),
        ({"batch_key": "number"}, ValueError, "None of the 900 batches"),
        ({"reference": "batch_9"}, KeyError, "no batch 'batch_9'"),
        ({"batch_key": "lone", "reference": True}, ValueError, "larger batch"),
        ({"use_rep": "X_umap"}, KeyError, "no 'X_umap'"),
        ({"use_rep": "X_nan"}, ValueError, "NaN"),
        ({"labels_key": "batch"}, ValueError, "occurs in two batches"),
        ({"anchors": "shared"}, ValueError, "pairs of cell names"),
        ({"anchors": [("c0", "nobody")]}, KeyError, "'nobody'"),
        ({"anchors": [("c0", "c0")]}, ValueError, "same batch"),
        ({"genes": ["nothing"]}, KeyError, "'nothing'"),
        ({"genes": []}, ValueError, "empty"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(adata, options, error, message):
    number = np.arange(adata.n_obs)
    adata.obs_names = [f"c{row}" for row in number]
    adata.obs = adata.obs.assign(holes=adata.obs["batch"].where(number > 0), one="a", number=number, lone=number < 2)
    adata.obsm["X_nan"] = np.where(number[:, None] == 5, np.nan, adata.obsm["X_pca"])
    before = repr(adata)
    with pytest.raises(error, match=message):
        dta.tl.integrate(adata, **{"batch_key": "batch"} | options)
    assert repr(adata) == before


def test_real_cell_lines_mix_and_a_line_of_one_batch_is_left(data_dir):
    adata = ad.read_h5ad(data_dir / "batch_cell_lines.h5ad")
    dta.tl.integrate(adata, "batch", use_rep="X")
    assert mixing(adata) > 0.93
    assert dta.metrics.label_conservation(adata, "cell_type").min() > 0.99
    adata = adata[(adata.obs["cell_type"] != "t293") | (adata.obs["batch"] == "t293")].copy()
    with pytest.warns(UserWarning, match="batch 't293', sharing no population"):
        dta.tl.integrate(adata, "batch", use_rep="X")


@pytest.mark.parametrize("blank", ["", " ", "nan"])
def test_a_blank_batch_is_missing(blank):
    adata = dta.datasets.splatter_batches(50)
    adata.obs["batch"] = [blank, *adata.obs["batch"].iloc[1:]]
    with pytest.raises(ValueError, match="gives no batch for 1 cell"):
        dta.tl.integrate(adata, "batch")


def test_a_shifted_table_of_pairs_gets_a_warning():
    rng = np.random.default_rng(0)
    first = 4 * rng.normal(size=(5, 8))[rng.integers(5, size=200)] + rng.normal(size=(200, 8))
    adata = ad.AnnData(np.concatenate([first, first + 2 + rng.normal(size=first.shape)]))
    adata.obs["batch"] = np.repeat(["a", "b"], 200)
    names = adata.obs_names
    dta.tl.integrate(adata, "batch", use_rep="X", anchors=np.column_stack([names[:50], names[200:250]]))
    with pytest.warns(UserWarning, match="50 pairs in `anchors` are no more alike than random"):
        dta.tl.integrate(adata, "batch", use_rep="X", anchors=np.column_stack([names[:50], names[201:251]]))
