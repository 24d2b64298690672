import anndata as ad
import numpy as np
import pandas as pd
import pytest
from samples import holding, other_run, per, right, values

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
        ({"anchors": ["paired", "shared", "features"]}, ValueError, "in one form"),
        ({"anchors": "labels", "labels_key": {"rna": "cell_type", "atac": "paired"}}, ValueError, "Spell the labels"),
        ({"anchors": "features"}, ValueError, "No feature of modality 'rna' is linked"),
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


def test_inferred_anchors_are_checked_on_links_that_did_not_choose_them(mdata):
    dta.tl.align(mdata, anchors="features", features_key={"atac": "scores"})
    (row,) = dta.get.quality(mdata)["anchors"].itertuples()
    assert row.checked_on == "held-out links"
    assert row.foscttm < 0.2
    dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    assert mdata["atac"].obs["dta_cell_type_probability"].mean() == pytest.approx(right(mdata["atac"]).mean(), abs=0.1)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("features", {"features_key": {"atac": "scores"}}),
        pytest.param("labels", {"labels_key": "cell_type"}, marks=pytest.mark.xfail(reason="Labels dilute the pairs.")),
    ],
)
def test_a_few_pairs_with_other_evidence_do_as_well_as_either_alone(mdata, kind, options):
    pairs, scores = mdata.obs_names[:12], {}
    for name, anchors in {"pairs": pairs, "inferred": kind, "both": [pairs, kind]}.items():
        dta.tl.align(mdata, anchors=anchors, **({} if name == "pairs" else options))
        scores[name] = dta.metrics.foscttm(
            mdata["rna"].obsm["X_dta"], mdata["atac"][mdata["rna"].obs_names].obsm["X_dta"]
        )
    assert scores["both"] < min(scores["pairs"], scores["inferred"]) + 0.01
    assert set(dta.get.quality(mdata)["anchors"]["source"]) == {"given", kind}
    assert set(mdata.uns["dta"]["anchors"].query("source == 'given'")["cell1"]) == set(pairs)


@pytest.fixture(scope="module")
def halves():
    """RNA of two sets of cells that have none in common."""
    rna = dta.datasets.multiome(800, n_genes=300, n_features=10, n_types=5)["rna"]
    return rna[:400].copy(), rna[400:].copy()


def labelled_from(first, second, **options):
    mdata = new_mudata({"rna": first.copy(), "other": second})
    dta.tl.align(mdata, anchors="features", **options)
    dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    return right(mdata["other"]).mean()


@pytest.mark.parametrize("form", ["share", "percent", "negated"])
def test_features_that_fall_as_expression_rises_are_matched_that_way(halves, form):
    logs = np.log1p(per(300, values(halves[1])))
    level = np.random.default_rng(0).binomial(50, 1 / (1 + np.exp(logs - logs.mean(axis=0)))) / 50
    methylation = holding(halves[1], {"share": level, "percent": 100 * level, "negated": -logs}[form])
    with pytest.warns(UserWarning, match="vary in opposite directions"):
        assert labelled_from(halves[0], methylation) > 0.85


def test_a_small_panel_of_genes_is_joined_to_a_transcriptome(halves):
    panel = np.argsort(values(halves[1]).mean(axis=0))[-40:]
    assert labelled_from(halves[0], other_run(halves[1][:, panel], 0), recipe="rna") > 0.85


def test_antibodies_are_linked_to_their_genes(halves):
    markers = {"CD3": "CD3E", "CD4": "CD4", "CD8a": "CD8A", "CD14": "CD14", "CD16": "FCGR3A", "CD19": "CD19"}
    markers |= {"CD20": "MS4A1", "CD25": "IL2RA", "CD56": "NCAM1", "CD127": "IL7R", "PD-1": "PDCD1", "CD11c": "ITGAX"}
    markers |= {"CD27": "CD27", "CD28": "CD28", "CD62L": "SELL", "my antibody": "KLRB1"}
    columns = np.argsort(np.log1p(values(halves[0])).var(axis=0))[-len(markers) :]
    rna = halves[0].copy()
    rna.var_names = rna.var_names.to_series().replace(dict(zip(rna.var_names[columns], markers.values(), strict=True)))
    counts = np.random.default_rng(0).poisson(10 * values(halves[1])[:, columns] + 5)
    adt = holding(halves[1], counts, [name if " " in name else f"{name}_TotalSeqB" for name in markers])
    assert labelled_from(rna, adt, feature_map={"my antibody": "KLRB1"}) > 0.8


def test_peaks_are_linked_to_genes_by_an_annotation(halves, tmp_path):
    starts = 100_000 * np.arange(1, 301)
    genes = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 20_000, "name": halves[0].var_names})
    genes.assign(score=0, strand="+").to_csv(tmp_path / "genes.bed.gz", sep="\t", header=False, index=False)
    opened = np.random.default_rng(0).poisson(0.1 * np.repeat(values(halves[1]), 4, axis=1)) > 0
    names = [f"1:{start + 3000 * i}-{start + 3000 * i + 500}" for start in starts for i in range(4)]
    assert labelled_from(halves[0], holding(halves[1], opened, names), gene_annotation=tmp_path / "genes.bed.gz") > 0.8
