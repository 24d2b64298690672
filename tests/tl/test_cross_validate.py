import mudata as md
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import kneighbors_graph

import dta


def best(table, method="dta"):
    return table[table["method"] == method].iloc[-1]


@pytest.fixture(scope="module")
def scored():
    mdata = dta.datasets.multiome(400, n_genes=120, n_features=300, n_types=8)
    dta.tl.align(mdata, anchors=mdata.obs_names[::4])
    return mdata, dta.tl.cross_validate(mdata, "cell_type")


def test_hidden_anchors_foretell_the_foscttm_of_the_other_cells():
    gaps = []
    for seed in range(5):
        mdata = dta.datasets.multiome(400, n_genes=120, n_features=300, n_types=8, rng=seed)
        dta.tl.align(mdata, anchors=mdata.obs_names[::4])
        gaps.append(best(dta.tl.cross_validate(mdata))["foscttm"] - dta.metrics.foscttm(mdata))
    assert abs(np.mean(gaps)) < 0.02
    assert np.abs(gaps).max() < 0.06


def test_hidden_anchors_foretell_their_labels(scored):
    mdata, table = scored
    assert best(table)["label_accuracy"] == pytest.approx(
        dta.metrics.label_transfer_accuracy(mdata, "cell_type"), abs=0.1
    )
    assert best(table)["n_scored"] == len(mdata.uns["dta"]["anchors"].query("~suspect"))


def test_scores_improve_with_anchors_for_both_methods(scored):
    for _, scores in scored[1].groupby("method"):
        assert len(scores) == 4
        assert scores["foscttm"].iloc[-1] < scores["foscttm"].iloc[0] < 0.4


def test_the_table_is_saved(scored, tmp_path):
    scored[0].write(tmp_path / "scored.h5mu")
    saved = md.read_h5mu(tmp_path / "scored.h5mu").uns["dta"]["cross_validation"]
    pd.testing.assert_frame_equal(saved.reset_index(drop=True), scored[1], check_dtype=False, check_column_type=False)


@pytest.mark.parametrize("refine", [False, True])
def test_false_anchors_score_as_chance_without_a_refusal(counts, refine):
    names = counts.obs_names[:100].to_numpy(object)
    dta.tl.align(counts, anchors=np.c_[names, np.roll(names, 1)], refine=False, mass=1.0)
    counts.uns["dta"]["params"]["refine"] = refine
    table = dta.tl.cross_validate(counts, max_cells=120)
    assert table["foscttm"].between(0.38, 0.62).all()
    assert table["n_anchors"].max() == 64
    assert "label_accuracy" not in table


def test_what_cannot_be_scored_is_refused(counts):
    dta.tl.align(counts, anchors=counts.obs_names[:4], refine=False)
    with pytest.raises(ValueError, match="at least 5 trusted"):
        dta.tl.cross_validate(counts)
    with pytest.raises(ValueError, match="`max_cells` must be at least"):
        dta.tl.cross_validate(counts, max_cells=3)
    with pytest.raises(ValueError, match="view"):
        dta.tl.cross_validate(counts[:100])
    dta.tl.align(counts, anchors="labels", labels_key="cell_type")
    with pytest.raises(ValueError, match="inferred"):
        dta.tl.cross_validate(counts)
    assert "cross_validation" not in counts.uns["dta"]


def test_a_sample_keeps_the_users_graph():
    mdata = dta.datasets.multiome(400, n_genes=120, n_features=300)
    dta.pp.reduce(mdata, n_comps=6)
    for adata in mdata.mod.values():
        adata.obsp["mine"] = kneighbors_graph(adata.obsm["X_reduced"], 10)
        adata.obsm["noise"] = np.random.default_rng(0).normal(size=(400, 5))
    dta.tl.align(mdata, anchors=mdata.obs_names[::4], use_rep="noise", neighbors_key="mine", refine=False, mass=1.0)
    table = dta.tl.cross_validate(mdata, max_cells=200)
    assert best(table)["foscttm"] < 0.33 < 0.42 < best(table, "ridge")["foscttm"]
