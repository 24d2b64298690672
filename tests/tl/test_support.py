"""Cells that the evidence does not cover are reported, whatever the seed, and the others are not."""

import anndata as ad
import mudata as md
import numpy as np
import pytest
from samples import alone, holding, other_run, right, values

import dta
from dta._mudata import new_mudata

DILUTED = pytest.mark.xfail(reason="Components of noise dilute the novelty.")


@pytest.fixture(scope="module")
def cite():
    mdata = dta.datasets.multiome(900, mod2="protein", n_genes=300)
    return {mod: adata[mdata.obs_names].copy() for mod, adata in mdata.mod.items()}


def without(adata, kind):
    return adata[adata.obs["cell_type"] != kind].copy()


@pytest.mark.parametrize("kind", ["type_1", "type_3", "type_6"])
@pytest.mark.parametrize(("source", "target"), [("rna", "protein"), ("protein", "rna")])
def test_a_type_left_out_of_the_other_side_gets_no_label(cite, source, target, kind):
    mdata = new_mudata({source: without(cite[source], kind), target: cite[target].copy()})
    dta.tl.align(mdata, anchors=mdata[source].obs_names[::6])
    dta.tl.transfer_labels(mdata, "cell_type", source=source)
    obs = mdata[target].obs
    absent = obs["cell_type"] == kind
    assert alone(mdata[target])[absent].mean() > 0.7
    assert alone(mdata[target])[~absent].mean() < 0.015
    assert (obs["dta_cell_type_probability"][absent] > 0.8).mean() < 0.1
    assert dta.get.populations(mdata, "cell_type")[["modality", "label"]].to_numpy().tolist() == [[target, kind]]


@pytest.mark.parametrize("kind", ["type_1", "type_4"])
def test_so_does_one_that_makes_up_all_the_unpaired_cells(cite, kind):
    mdata = new_mudata({"rna": cite["rna"][:400].copy(), "protein": without(cite["protein"][:400], kind)})
    dta.tl.align(mdata, anchors="shared")
    assert alone(mdata["rna"])[mdata["rna"].obs["cell_type"] == kind].mean() > 0.7


@pytest.mark.parametrize("batch_key", [None, "batch"])
@pytest.mark.parametrize("kind", ["type_2", "type_5"])
def test_a_type_missing_from_the_bridge_gets_no_proteins(cite, kind, batch_key):
    bridge = new_mudata({mod: without(adata[:350], kind) for mod, adata in cite.items()})
    mdata = dta.pp.mosaic(bridge, rna=other_run(cite["rna"][350:], 0, 0.4))
    dta.tl.align(mdata, anchors="anchor", batch_key=batch_key)
    imputed = dta.tl.impute(mdata, source="protein")
    missing, absent = np.isnan(imputed.X).all(axis=1), imputed.obs["cell_type"] == kind
    assert missing[absent].mean() > 0.8
    assert missing[~absent].mean() < 0.03


@pytest.mark.parametrize("n_anchors", [20, 300])
def test_the_seed_does_not_decide_the_status(cite, n_anchors):
    mdata = new_mudata({"rna": cite["rna"].copy(), "protein": without(cite["protein"], "type_4")})
    runs = [
        dta.tl.align(mdata, anchors=mdata["protein"].obs_names[:n_anchors], rng=seed, copy=True) for seed in range(3)
    ]
    for mod in mdata.mod:
        flags = np.array([alone(run[mod]) for run in runs])
        assert (flags.any(axis=0) != flags.all(axis=0)).mean() < 0.02


def test_a_type_that_is_rare_among_the_labelled_cells_is_still_called(cite):
    types = cite["rna"].obs["cell_type"][:450]
    rare = types.index[types == "type_1"][:15]
    reference = types.index[types != "type_1"].append(rare)
    anchors = reference[:-15:8].append(rare[:4])
    query = anchors.append(cite["protein"].obs_names[450:])
    mdata = new_mudata({"rna": cite["rna"][reference].copy(), "protein": cite["protein"][query].copy()})
    dta.tl.align(mdata, anchors=anchors)
    dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    assert right(mdata["protein"])[mdata["protein"].obs["cell_type"] == "type_1"].mean() > 0.7


def test_a_label_that_only_one_side_uses_is_no_proof_of_absence(cite):
    mdata = new_mudata({mod: adata[:500].copy() for mod, adata in cite.items()})
    for adata in mdata.mod.values():
        adata.obs["own"] = adata.obs["cell_type"].astype(str)
    # The protein side splits a type that the RNA side does not.
    obs = mdata["protein"].obs
    split = (obs["own"] == "type_1") & (np.arange(500) % 2 == 0)
    obs.loc[split, "own"] = "type_1b"
    dta.tl.align(mdata, anchors="labels", labels_key="own")
    assert alone(mdata["protein"])[split].mean() < 0.1


@pytest.mark.filterwarnings("ignore:Left uncorrected")
@pytest.mark.parametrize(
    ("mod", "kind", "batch_key"),
    [
        *(("protein", kind, None) for kind in ("type_1", "type_4")),
        *((mod, "type_1", "run") for mod in ("rna", "protein")),
        *(
            pytest.param("rna", *case, marks=DILUTED)
            for case in (("type_1", None), ("type_4", None), ("type_4", "run"))
        ),
        pytest.param("protein", "type_4", "run", marks=pytest.mark.xfail(reason="It is moved onto the nearest type.")),
    ],
)
def test_a_query_of_an_unknown_type_gets_no_label(cite, mod, kind, batch_key):
    mdata = new_mudata({name: without(adata[:500], kind) for name, adata in cite.items()})
    dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    query = cite[mod][cite[mod].obs["cell_type"] == kind].copy()
    query.obs["run"] = "new"
    dta.tl.map_cells(mdata, query, labels_key="cell_type", batch_key=batch_key)
    assert query.obs["dta_cell_type"].notna().mean() < 0.1


@pytest.mark.parametrize("lab_effect", [0, 0.4])
def test_a_type_whose_markers_the_reference_never_saw_vary_gets_no_label(cite, lab_effect):
    atlas, matrix = cite["rna"][:500].copy(), values(cite["rna"][500:])
    atlas.obs["batch"] = np.arange(500) % 2
    dta.tl.integrate(atlas, "batch")
    unknown, silent = (cite["rna"].obs["cell_type"][500:] == "type_3").to_numpy(), np.argsort(matrix.mean(axis=0))[:15]
    matrix[np.ix_(unknown, silent)] += np.random.default_rng(0).poisson(3, (unknown.sum(), 15))
    query = other_run(holding(cite["rna"][500:], matrix), 0, lab_effect)
    dta.tl.map_cells(dta.get.reference(atlas, "cell_type"), query)
    assert query.obs["dta_cell_type"][unknown].isna().mean() > 0.9
    assert right(query)[~unknown].mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_few_anchors_that_keep_together_vouch_for_a_type_that_is_common_in_the_query(seed):
    rng = np.random.default_rng(seed)
    kinds = np.r_[rng.integers(1, 5, 1200), np.zeros(30, int), rng.choice(5, 1200, p=[0.3, *[0.175] * 4])]
    latent = 3 * rng.normal(size=(5, 8))[kinds] + rng.normal(size=(len(kinds), 8))
    first, second = (latent @ rng.normal(size=(8, 12)) + rng.normal(size=(len(kinds), 12)) for _ in range(2))
    anchors = np.r_[0:1200:15, 1200:1205]
    query = np.r_[anchors, 1230 : len(kinds)]
    fitted = dta.DTA().fit(first[:1230], second[query], np.column_stack([anchors, np.arange(len(anchors))]))
    assert (fitted.statuses_[1] == "no_counterpart")[kinds[query] == 0].mean() < 0.1


def test_a_cell_with_extreme_components_is_refused_by_name(cite):
    mdata = new_mudata({mod: adata[:200].copy() for mod, adata in cite.items()})
    dta.pp.reduce(mdata)
    mdata["rna"].obsm["X_reduced"][7] *= 1e8
    with pytest.raises(ValueError, match=f"{mdata['rna'].obs_names[7]}.*far out"):
        dta.tl.align(mdata, anchors=mdata.obs_names[::4], use_rep="X_reduced")
    assert "dta" not in mdata.uns


@pytest.mark.parametrize("seed", range(2))
def test_shared_types_keep_their_counterpart_beside_a_large_bridge_from_another_lab(data_dir, seed):
    rng = np.random.default_rng(seed)
    covid, sorted_cells = (
        md.read_h5mu(data_dir / "cite_covid_3batch.h5mu"),
        ad.read_h5ad(data_dir / "pbmc_sorted_rna.h5ad"),
    )
    paired = rng.permutation(covid["rna"].obs.query("batch == 'B2'").index)[:1000]
    bridge = new_mudata({mod: adata[paired].copy() for mod, adata in covid.mod.items()})
    mdata = dta.pp.mosaic(bridge, rna=sorted_cells[rng.permutation(sorted_cells.n_obs)[:2000]])
    dta.tl.align(mdata, anchors="anchor", batch_key="batch")
    assert alone(mdata["rna"])[~mdata["rna"].obs["anchor"]].mean() < 0.05
