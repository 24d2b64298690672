import anndata as ad
import numpy as np
import pandas as pd
import pytest

import dta
from dta._mudata import new_mudata


@pytest.fixture
def mdata():
    """Counts with a third modality of gene activities: a shallow copy of the RNA, for the ATAC cells."""
    mdata = dta.datasets.multiome(500, n_genes=200, n_features=600)
    rna, atac = mdata["rna"], mdata["atac"]
    activity = np.random.default_rng(0).poisson(0.2 * rna[atac.obs_names].X.toarray())
    atac.obsm["scores"] = pd.DataFrame(activity, atac.obs_names, rna.var_names).iloc[:, ::-1]
    table = ad.AnnData(activity, obs=atac.obs[[]], var=rna.var[[]])[::-1].copy()
    return new_mudata({"rna": rna, "atac": atac, "activity": table})


def agreement(mdata, other="atac"):
    anchors = mdata.uns["dta"]["anchors"]
    first, second = mdata["rna"].obs["cell_type"][anchors["cell1"]], mdata[other].obs["cell_type"][anchors["cell2"]]
    return (first.to_numpy(str) == second.to_numpy(str)).mean()


def test_labels_with_gaps_give_anchors(mdata):
    for mod in ("rna", "atac"):
        obs = mdata[mod].obs
        obs["known"] = obs["cell_type"].where(np.arange(len(obs)) % 4 == 0)
    dta.tl.align(mdata, anchors="labels", labels_key="known")
    assert mdata.uns["dta"]["anchor_source"] == "labels"
    assert mdata["rna"].obs["known"][mdata.uns["dta"]["anchors"]["cell1"]].notna().all()
    assert agreement(mdata) == 1
    assert dta.metrics.label_transfer_accuracy(mdata, "cell_type") > 0.9


@pytest.mark.parametrize("key", ["scores", "activity"])
def test_gene_activities_give_anchors(mdata, key):
    dta.tl.align(mdata, anchors="features", features_key={"atac": key})
    assert mdata.uns["dta"]["anchor_source"] == "features"
    assert agreement(mdata) > 0.8
    assert dta.metrics.foscttm(mdata) < 0.1


def test_features_of_the_same_name_need_no_key(mdata):
    mdata["activity"].obs["cell_type"] = mdata["atac"].obs["cell_type"]
    dta.tl.align(mdata, "rna", "activity", anchors="features", recipe="rna")
    assert agreement(mdata, "activity") > 0.8


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"anchors": "labels"}, ValueError, "go together"),
        ({"anchors": "shared", "labels_key": "cell_type"}, ValueError, "go together"),
        ({"anchors": "shared", "features_key": "scores"}, ValueError, "needs `anchors='features'`"),
        ({"anchors": "labels", "labels_key": {"rna": "cell_type", "atac": "paired"}}, ValueError, "Spell the labels"),
        ({"anchors": "features"}, ValueError, "0 features of the same name"),
        ({"anchors": "features", "features_key": "scores"}, KeyError, "gives 'scores' for 'rna'"),
        ({"anchors": "features", "features_key": {"atac": "misnamed"}}, ValueError, "than unrelated ones"),
    ],
)
def test_bad_input_is_refused(mdata, options, error, message):
    scores = mdata["atac"].obsm["scores"]
    mdata["atac"].obsm["misnamed"] = scores.set_axis(np.random.default_rng(0).permutation(scores.columns), axis=1)
    with pytest.raises(error, match=message):
        dta.tl.align(mdata, **options)
    assert "dta" not in mdata.uns
