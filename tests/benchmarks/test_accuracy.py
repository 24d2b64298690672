from dataclasses import fields

import ablation
import batches
import measures
import numpy as np
import pytest
import rivals
import studies
import tasks

import dta
from dta._core import correct, fit


@pytest.fixture(scope="module")
def paired():
    mdata = dta.datasets.multiome(300)
    return {mod: mdata[mod][mdata.obs_names].copy() for mod in mdata.mod}


def test_label_error_weighs_types_equally_and_skips_those_of_one_group():
    labels = np.repeat(["common", "rare", "common", "rare", "private"], [200, 20, 200, 20, 50])
    groups = np.repeat([0, 1], [220, 270])
    places = np.repeat([0.0, 10.0, 0.0, 10.0, 1.0], [200, 20, 200, 20, 50])[:, None]
    assert measures.label_error(places, labels, groups) == 0
    places[420:440] = -1  # these rare cells and the other group's now lie nearest to other types
    assert measures.label_error(places, labels, groups) == 0.5


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    assert measures.calibration_error(np.full(10, 0.95), np.arange(10) < 6) == pytest.approx(0.35)


def test_dealt_sides_share_only_their_anchors_and_no_order(paired):
    task, anchors = tasks.cut(paired, 30, 100, np.random.default_rng(0), least_kept=0.25)
    first, second = (adata.obs_names for adata in task.mod.values())
    assert set(first) & set(second) == set(anchors)
    assert np.mean(first.get_indexer(anchors) == second.get_indexer(anchors)) < 0.2


def test_methods_get_no_labels_and_solve_an_easy_study(paired):
    pytest.importorskip("scanpy")
    queries = {"rna": paired["rna"][100:200].copy(), "atac": paired["atac"][200:].copy()}
    study = studies.blinded(tasks.Study({"bridge": tasks.take(paired, np.arange(100))}, queries))
    assert all(adata.obs.columns.empty for adata in (*study.queries.values(), *study.bridges["bridge"].values()))
    labels = paired["rna"].obs["cell_type"][100:]
    for points in (studies.ours(study), rivals.bridged(study, corrected=False)):
        assert measures.label_error(np.vstack(points), labels, np.repeat([0, 1], 100)) < 0.2


@pytest.mark.parametrize(("part", "defaults"), [("alignment", fit.DEFAULTS), ("correction", correct.DEFAULTS)])
def test_every_ablation_changes_parameters_that_exist(part, defaults):
    current = {field.name: getattr(defaults, field.name) for field in fields(defaults)}
    for changes in filter(None, ablation.WITHOUT[part].values()):
        assert all(current[name] != value for name, value in changes.items())


def test_the_ablation_of_nothing_is_integrate():
    adata = dta.datasets.splatter_batches(100)
    whole = batches.ours(adata, "batch")
    np.testing.assert_allclose(ablation.corrected(adata, {}), whole, atol=1e-4)
    assert not np.allclose(ablation.corrected(adata, ablation.WITHOUT["correction"]["local mixing"]), whole, atol=1e-4)


def test_correcting_the_bridge_is_what_saves_a_shifted_one(paired):
    task = ablation.Task.of(paired, "Label error, shifted bridge", 100, 0)
    assert task.scores({})["Unmixed"] < task.scores(None)["Unmixed"]
