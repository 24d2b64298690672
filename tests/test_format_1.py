"""Results that the first release saved, held against what it made of them. `format_1/make.py` wrote both."""

import io
import json
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import dta

ALIGNMENTS = ["plain.h5mu", "batches.h5mu", "published.h5mu"]
alignments = pytest.mark.parametrize("name", ALIGNMENTS)
results = pytest.mark.parametrize("name", [*ALIGNMENTS, "integrated.h5ad"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    shutil.unpack_archive(Path(__file__).parent / "format_1" / "results.zip", folder)
    return folder


@pytest.fixture
def old(folder, name):
    data = dta.io.read(folder / name)
    assert data.uns["dta"]["format_version"] == 1
    return data


@pytest.fixture
def answers(folder, name):
    return json.loads((folder / "answers.json").read_text())[name]


@pytest.fixture
def new(folder, name):
    return dta.io.read(folder / ("new.h5ad" if name in ALIGNMENTS else "new_batches.h5ad"))


def agreement(first, second):
    return np.mean(np.asarray(first, str) == np.asarray(second, str))


def correlation(first, second):
    """The lowest over the columns."""
    return min(np.corrcoef(*columns)[0, 1] for columns in zip(np.transpose(first), np.transpose(second), strict=True))


@results
def test_accessors(old, answers):
    assert dta.get.pairs(old).iloc[:, :2].to_numpy().tolist() == answers["pairs"]
    assert dta.get.coupling(old).nnz == len(answers["pairs"])
    statuses = np.concatenate([adata.obs["dta_status"] for adata in getattr(old, "mod", {"": old}).values()])
    table = dta.get.quality(old)["datasets"]
    assert table["matched"].sum() == (statuses == "matched").sum()
    assert table["support"] @ table["n_cells"] == pytest.approx((statuses != "no_counterpart").sum())
    assert dta.get.populations(old)["n_cells"].sum() <= (statuses == "no_counterpart").sum()


@alignments
def test_metrics(old, answers):
    assert dta.metrics.foscttm(old) == pytest.approx(answers["foscttm"])
    assert dta.metrics.partner_rank(old)["mean"] == pytest.approx(answers["partner_rank"])
    assert dta.get.paired(old).n_obs == len(answers["pairs"])
    np.testing.assert_array_equal(dta.get.joint(old).X[:120], old["rna"].obsm["X_dta"])


@results
def test_plots(old):
    axes = dta.pl.summary(old, "cell_type")
    assert np.diag(axes["coupling"].images[0].get_array())[:3].mean() > 0.6
    support, _ = dta.pl.embedding(old, ["support", old.var_names[0]], lines=True)
    shaded = dta.pl.anchors(old, "cell_type")[0]
    np.testing.assert_array_equal(support.collections[0].get_array(), shaded.collections[0].get_array())
    for number in plt.get_fignums():
        plt.figure(number).savefig(io.BytesIO(), dpi=20)
    plt.close("all")


@alignments
def test_labels_and_imputation(old, answers):
    dta.tl.transfer_labels(old, "cell_type", source="rna")
    assert agreement(old["protein"].obs["dta_cell_type"], answers["labels"]) > 0.9
    imputed = dta.tl.impute(old, old["protein"].var_names[:2], source="protein").X
    np.testing.assert_allclose(imputed, answers["imputed"], atol=2e-3)


@alignments
def test_cross_validation(old, answers):
    np.testing.assert_allclose(old.uns["dta"]["cross_validation"]["foscttm"], answers["cross_validation"], atol=1e-3)
    # The cells are aligned anew, so the scores are today's method's. They should be no worse.
    table = dta.tl.cross_validate(old, "cell_type")
    assert table["foscttm"].mean() < np.mean(answers["cross_validation"]) + 0.05
    assert table["label_accuracy"].notna().all()


@alignments
def test_new_cells_land_where_they_did(old, new, answers, name):
    dta.tl.map_cells(old, new, "rna", labels_key="cell_type")
    assert agreement(new.obs["dta_cell_type"], answers["mapped_labels"]) > 0.8
    assert correlation(new.obsm["dta_rep"], answers["mapped_points"]) > 0.85
    assert correlation(new.obsm["X_dta"][:, :2], np.array(answers["mapped_embedding"])[:, :2]) > 0.85
    if name != "batches.h5mu":  # where the new cells are a batch, which today's method corrects
        np.testing.assert_allclose(new.obsm["dta_rep"], answers["mapped_points"], atol=2e-3)


@results
def test_a_saved_reference_maps_new_cells(old, new, tmp_path):
    feature = old.var_names[-1]
    dta.io.write(dta.get.reference(old, "cell_type", features=[feature]), tmp_path / "reference.h5mu")
    whole = dta.tl.map_cells(old, new, labels_key="cell_type", copy=True)
    dta.tl.map_cells(dta.io.read(tmp_path / "reference.h5mu"), new)
    assert agreement(new.obs["dta_cell_type"], whole.obs["dta_cell_type"]) > 0.9
    assert new.obsm["dta_imputed"][feature].notna().mean() > 0.8


@pytest.mark.parametrize("name", ["integrated.h5ad"])
def test_an_integration_gains_labels_imputation_and_mapping(old, new):
    dta.tl.map_cells(old, new, labels_key="cell_type")
    assert agreement(new.obs["dta_cell_type"], new.obs["cell_type"]) > 0.8
    old.obs["some"] = old.obs["cell_type"].where(old.obs["batch"] != "batch_1")
    dta.tl.transfer_labels(old, "some")
    hidden = old.obs[old.obs["some"].isna()]
    assert agreement(hidden["dta_some"], hidden["cell_type"]) > 0.8
    assert np.isfinite(dta.tl.impute(old, old.var_names[:2]).X).mean() > 0.8


@pytest.mark.parametrize("name", ["plain.h5mu"])
def test_anchors_from_features_were_not_scored_on_held_out_links(old):
    assert dta.get.quality(old)["anchors"]["foscttm"].notna().all()
    old.uns["dta"]["anchor_source"] = "features"
    assert dta.get.quality(old)["anchors"]["foscttm"].isna().all()
