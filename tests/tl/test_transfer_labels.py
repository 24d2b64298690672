import mudata as md
import numpy as np
import pandas as pd
import pytest
from measures import calibration_error

import dta

NAME = "dta_cell_type"


def without_labels(mdata, mod):
    truth = mdata[mod].obs.pop("cell_type").astype(str)
    del mdata.obs["cell_type"]
    return truth


@pytest.mark.parametrize(("source", "target"), [("rna", "atac"), ("atac", "rna")])
def test_labels_go_to_the_side_that_lacks_them(partial, source, target):
    truth = without_labels(partial, target)
    dta.tl.transfer_labels(partial, "cell_type")
    obs, probabilities = partial[target].obs, partial[target].obsm[f"{NAME}_probabilities"]
    alone = (obs["dta_status"] == "no_counterpart").to_numpy()
    assert 30 < alone.sum() < 100
    assert obs[NAME].isna().tolist() == obs[f"{NAME}_probability"].isna().tolist() == alone.tolist()
    assert (obs[NAME].astype(str) == truth)[~obs["private"] & ~alone].mean() > 0.95
    np.testing.assert_allclose(probabilities[~alone].sum(axis=1), 1, atol=1e-5)
    winners = partial[target].uns[NAME]["labels"][probabilities[~alone].argmax(axis=1)]
    assert winners.tolist() == obs[NAME].dropna().tolist()
    assert (obs.loc[obs["dta_status"] == "anchor", f"{NAME}_probability"] == 1).all()
    assert NAME not in partial[source].obs


def test_proportions_may_differ_and_labels_may_be_missing():
    cells = dta.datasets.multiome(500, n_types=4)
    types, anchors = cells.obs["cell_type"], cells.obs_names[::10]
    rare = types == types.value_counts().index[0]
    kept = cells.obs_names[~rare | (np.arange(500) % 5 == 0)]
    mdata = md.MuData({"rna": cells["rna"][kept].copy(), "atac": cells["atac"].copy()})
    mdata["rna"].obs["partly"] = np.where(np.arange(len(kept)) % 3, types[kept].astype(str), "Unknown")
    dta.tl.align(mdata, anchors=anchors)
    dta.tl.transfer_labels(mdata, "partly", key_added="guess")
    guess = mdata["atac"].obs["guess"]
    assert "Unknown" not in guess.cat.categories
    assert (guess[types.index[rare]].astype(str) == types[rare].astype(str)).mean() > 0.8


def test_an_arbitrary_alignment_gets_low_probabilities():
    mdata = dta.datasets.multiome(500, n_genes=120, n_features=300, n_types=10)
    names = mdata.obs_names[:100].to_numpy(object)
    dta.tl.align(mdata, anchors=np.c_[names, np.roll(names, 1)], refine=False, mass=1.0)
    dta.tl.transfer_labels(mdata, "cell_type")
    obs = mdata["atac"].obs.query("dta_status == 'matched'")
    right = obs[NAME].to_numpy(str) == obs["cell_type"].to_numpy(str)
    assert right.mean() < 0.4
    assert obs[f"{NAME}_probability"].mean() == pytest.approx(right.mean(), abs=0.15)


def test_labels_with_slashes_or_numbers_are_saved(aligned, tmp_path):
    rna = aligned["rna"].obs
    rna["layer/type"], rna["number"] = "L2/3 " + rna["cell_type"].astype(str), rna["cell_type"].cat.codes
    labelled = dta.tl.transfer_labels(aligned, "layer/type", copy=True)
    assert "dta_layer_type" not in aligned["atac"].obs
    dta.tl.transfer_labels(labelled, "number")
    del labelled["rna"].obs["layer/type"]
    labelled.write(tmp_path / "labelled.h5mu")
    obs = md.read_h5mu(tmp_path / "labelled.h5mu")["atac"].obs.dropna(subset="dta_number")
    expected = "L2/3 " + rna["cell_type"].cat.categories[obs["dta_number"].to_numpy(int)]
    assert obs["dta_layer_type"].tolist() == expected.tolist()


def test_an_integrated_batch_is_labelled_from_the_others():
    adata = dta.datasets.splatter_batches(150)
    dta.tl.integrate(adata, "batch")
    query = adata.obs["batch"] == adata.obs["batch"].iloc[0]
    adata.obs["known"] = adata.obs["cell_type"].where(~query)
    dta.tl.transfer_labels(adata, "known")
    right = adata.obs["dta_known"].astype(str) == adata.obs["cell_type"].astype(str)
    assert right[~query].all()
    assert right[query].mean() > 0.9
    assert adata.uns["dta_known"]["held_out"]["n_cells"] > 200


def test_inferred_anchors_are_not_taken_as_certain(counts):
    dta.tl.align(counts, anchors="labels", labels_key="cell_type")
    dta.tl.transfer_labels(counts, "cell_type")
    assert counts["atac"].obs[f"{NAME}_probability"].max() < 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels_key": "celltype"}, KeyError, "no column 'celltype'"),
        ({"labels_key": "cell_type", "source": "adt"}, KeyError, "'adt' is not part"),
        ({"labels_key": "nothing"}, ValueError, "holds no label"),
        ({"labels_key": "dta_confidence"}, ValueError, "measurements, not labels"),
        ({"labels_key": "cell_type", "key_added": "cell_type"}, ValueError, "would overwrite"),
        ({"labels_key": "cell_type", "key_added": "dta_status"}, ValueError, "would overwrite"),
    ],
)
def test_bad_requests_change_nothing(aligned, options, error, message):
    aligned["rna"].obs["nothing"] = np.nan
    before = aligned["atac"].obs.copy()
    with pytest.raises(error, match=message):
        dta.tl.transfer_labels(aligned, **options)
    pd.testing.assert_frame_equal(aligned["atac"].obs, before)


@pytest.mark.parametrize(("source", "target"), [("rna", "atac"), ("atac", "rna")])
def test_probabilities_are_calibrated_on_real_data(data_dir, source, target):
    mdata = md.read_h5mu(data_dir / "snare_cortex_10k.h5mu")[::4].copy()
    errors = []
    for seed in range(3):
        dta.tl.align(mdata, anchors=np.random.default_rng(seed).permutation(mdata.obs_names)[::20])
        dta.tl.transfer_labels(mdata, "cell_type", source=source)
        obs = mdata[target].obs.query("dta_status != 'anchor'").dropna(subset=NAME)
        right = obs[NAME].to_numpy(str) == obs["cell_type"].to_numpy(str)
        errors.append(calibration_error(obs[f"{NAME}_probability"].to_numpy(), right))
    assert max(errors) < 0.15
    assert np.mean(errors) < 0.08
