"""Batches in several columns, conditions to keep, sorted samples, and bridges from another run."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from samples import alone, holding, other_run, right, values

import dta
from dta._mudata import new_mudata


def cohort(response, seed=0, crossed=False):
    """Eight donors on two chemistries. In the treated, the first of four types moves along the last axis."""
    rng = np.random.default_rng(seed)
    donor, kind = rng.integers(8, size=1200), rng.integers(4, size=1200)
    chemistry = rng.integers(2, size=1200) if crossed else donor // 4
    treated = donor % 2 == 1
    points = 4 * rng.normal(size=(4, 10))[kind] + rng.normal(size=(1200, 10))
    points += 2 * rng.normal(size=(2, 10))[chemistry] + 0.7 * rng.normal(size=(8, 10))[donor]
    points[:, -1] += response * (treated & (kind == 0))
    obs = pd.DataFrame({"donor": donor, "chemistry": chemistry, "treated": treated, "cell_type": kind})
    return ad.AnnData(obs=obs.rename(index=str), obsm={"X_pca": points})


def effects(adata):
    """Types by axes: the mean of the treated less that of the others."""
    means = pd.DataFrame(adata.obsm["X_dta"], adata.obs_names).groupby([adata.obs["treated"], adata.obs["cell_type"]])
    return (means.mean().loc[True] - means.mean().loc[False]).to_numpy()


def mixing(adata, column):
    return dta.metrics.batch_mixing(adata, column, labels_key="cell_type")


@pytest.mark.parametrize("crossed", [False, True])
def test_crossed_or_nested_columns_are_all_removed(crossed):
    adata = cohort(0, crossed=crossed)
    assert dta.metrics.batch_mixing(adata, "chemistry", use_rep="X_pca") < 0.1
    swapped = dta.tl.integrate(adata, ("donor", "chemistry"), use_rep="X_pca", copy=True)
    dta.tl.integrate(adata, ["chemistry", "donor"], use_rep="X_pca")
    assert min(mixing(adata, "chemistry"), mixing(adata, "donor")) > 0.93
    assert dta.metrics.label_conservation(adata, "cell_type").min() > 0.99
    np.testing.assert_array_equal(adata.obsm["X_dta"], swapped.obsm["X_dta"])
    table = dta.get.quality(adata)["datasets"]
    assert len(table) == 8 * (1 + crossed)
    assert table["mixing"].min() > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_a_condition_is_kept_where_it_acts(seed):
    adata = cohort(5, seed)
    dta.tl.integrate(adata, ["chemistry", "donor"], keep="treated", use_rep="X_pca")
    found = effects(adata)
    assert found[0, -1] == pytest.approx(5, abs=1.2)
    assert np.linalg.norm(found[1:], axis=1).max() < 1.5
    assert mixing(adata, "chemistry") > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_sham_condition_gets_no_difference(seed):
    adata = cohort(0, seed)
    dta.tl.integrate(adata, ["chemistry", "donor"], keep="treated", use_rep="X_pca")
    assert mixing(adata, "treated") > 0.9


@pytest.mark.parametrize(
    ("batch_key", "keep", "error", "message"),
    [
        ("chemistry", "site", ValueError, "cannot be told apart"),
        (["donor", "treated"], "treated", ValueError, "both removed as a batch and kept"),
        ("donor", "disease", KeyError, "no column 'disease'"),
        ("donor", "score", ValueError, "bin a measurement first"),
        ([], None, ValueError, "`batch_key` is empty"),
    ],
)
def test_a_design_that_cannot_work_is_refused(batch_key, keep, error, message):
    adata = cohort(0)
    adata.obs["site"] = np.where(adata.obs["chemistry"], "north", "south")
    adata.obs["score"] = np.linspace(0, 1, adata.n_obs)
    with pytest.raises(error, match=message):
        dta.tl.integrate(adata, batch_key, keep=keep, use_rep="X_pca")


def test_align_takes_the_same_design():
    first, second = cohort(5), cohort(5)
    second.obsm["X_pca"] = second.obsm["X_pca"] @ np.random.default_rng(0).normal(size=(10, 10))
    mdata = new_mudata({"first": first, "second": second})
    dta.tl.align(
        mdata, anchors=first.obs_names[::10], use_rep="X_pca", batch_key=["chemistry", "donor"], keep="treated"
    )
    assert min(mixing(first, "chemistry"), mixing(second, "chemistry")) > 0.9
    responding = first[first.obs["cell_type"] == 0].copy()
    assert dta.metrics.label_conservation(responding, "treated").min() > 0.85


@pytest.fixture(scope="module")
def cite():
    return dta.datasets.multiome(900, mod2="protein", n_genes=300, n_types=5)


@pytest.mark.parametrize(
    ("mod", "seed"),
    [
        pytest.param("rna", 0, marks=pytest.mark.xfail(reason="This type lies within a batch effect of another.")),
        *(("rna", seed) for seed in (1, 2)),
        *(("protein", seed) for seed in range(3)),
    ],
)
def test_a_sorted_type_is_not_pulled_onto_the_rest(cite, mod, seed):
    adata = cite[mod][:500].copy()
    adata.obs["batch"] = np.where(adata.obs["cell_type"] == f"type_{seed + 1}", "sorted", "rest")
    with pytest.warns(UserWarning, match="Left uncorrected"):
        dta.tl.integrate(adata, "batch", recipe=mod, rng=seed)
    assert alone(adata).all()
    assert (dta.get.quality(adata)["datasets"]["mixing"] < 0.2).all()


@pytest.mark.parametrize("kind", ["type_1", "type_4"])
def test_a_sorted_sample_joins_its_own_type(cite, kind):
    rna = cite["rna"]
    own = other_run(rna[450:][rna.obs["cell_type"][450:] == kind], 0, 0.3)
    adata = dta.pp.concat({"whole": rna[:450], "sorted": own})
    dta.tl.integrate(adata, "batch")
    adata.obs["known"] = adata.obs["cell_type"].where(adata.obs["batch"] == "whole")
    dta.tl.transfer_labels(adata, "known")
    assert right(adata, "dta_known")[adata.obs["batch"] == "sorted"].mean() > 0.9


def three_runs(cite):
    names = cite.obs_names
    bridge = new_mudata({mod: other_run(cite[mod][names[:200]], 1, 1.2) for mod in cite.mod})
    return dta.pp.mosaic(bridge, rna=cite["rna"][names[200:550]], protein=cite["protein"][names[550:]])


def bridge_offset(points, adata):
    """How far the bridge lies from the other cells of its type, in units of a type's spread."""
    table = pd.DataFrame(points, adata.obs_names).dropna()
    groups = table.groupby([adata.obs["anchor"], adata.obs["cell_type"]], observed=True)
    gaps = groups.mean().loc[True] - groups.mean().loc[False]
    return np.sqrt((gaps**2).sum(axis=1).mean() / groups.var().sum(axis=1).mean())


@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_the_shift_of_a_bridge_is_gone_from_every_slot_whether_or_not_it_is_declared(cite, batch_key):
    mdata = three_runs(cite)
    dta.tl.align(mdata, anchors="anchor", batch_key=batch_key)
    for mod, other in (("rna", "protein"), ("protein", "rna")):
        adata = mdata[mod]
        assert bridge_offset(adata.obsm["dta_rep_uncorrected"], adata) > 0.6
        for slot in ("dta_rep", "X_dta", f"X_dta_{other}"):
            assert bridge_offset(adata.obsm[slot], adata) < 0.4
    assert dta.get.quality(mdata)["datasets"]["mixing"].min() > 0.8
    dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    assert right(mdata["protein"]).mean() > 0.93


@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_a_bridge_from_another_tissue_is_an_error(cite, batch_key):
    tissue = dta.datasets.multiome(300, mod2="protein", n_genes=300, n_types=5, rng=1)
    mdata = dta.pp.mosaic(cite[:200], rna=tissue["rna"], protein=cite[200:500]["protein"])
    with pytest.raises(ValueError, match="anchors of modality 'rna' cannot be joined"):
        dta.tl.align(mdata, anchors="anchor", batch_key=batch_key)
    assert "dta" not in mdata.uns


def test_mixing_tells_which_batch_was_not_joined(cite):
    rna = cite["rna"]
    odd = holding(rna[600:], np.random.default_rng(0).permutation(values(rna[600:]), axis=1))
    adata = dta.pp.concat({"a": rna[:300], "b": other_run(rna[300:600], 0), "odd": odd[:60]})
    with pytest.warns(UserWarning, match="Left uncorrected: batch 'odd'"):
        dta.tl.integrate(adata, "batch")
    found = dta.get.quality(adata)["datasets"].set_index("batch")["mixing"]
    assert found["odd"] < 0.2
    assert found[["a", "b"]].min() > 0.8
