import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.neighbors import kneighbors_graph

import dta
from dta._core.graph.kernel import decay_kernel
from dta._data import edits
from dta._mudata import new_mudata


def align(mdata, *mods, **options):
    return dta.tl.align(mdata, *mods, **{"anchors": sorted(mdata["rna"].obs_names)[::5], **options})


def slots(mdata):
    """Everything that an alignment could touch, in a form that can be compared."""
    return [
        (
            data.obs.to_csv(),
            list(data.uns),
            list(data.obsp),
            {key: np.array(data.obsm[key]).tobytes() for key in data.obsm},
        )
        for data in (mdata, *mdata.mod.values())
    ]


def test_every_slot_is_written(aligned):
    record, rna, atac = aligned.uns["dta"], aligned["rna"], aligned["atac"]
    assert record["format_version"] == 2
    assert record["params"]["mass"] == 0.7
    assert [record["recipes"][mod]["recipe"] for mod in record["modalities"]] == ["rna", "atac"]
    assert list(record["anchors"].columns) == ["cell1", "cell2", "agreement", "suspect"]
    assert 0 <= record["solver"]["gap"] < 0.01
    assert len(record["curve"]["masses"]) == len(record["curve"]["costs"]) > 1
    for own, other, name in ((rna, atac, "atac"), (atac, rna, "rna")):
        assert np.isfinite(own.obsm["X_dta"]).all()
        assert own.obsm[f"X_dta_{name}"].shape[1] == other.obsm["dta_rep"].shape[1]
        alone = own.obs["dta_status"] == "no_counterpart"
        assert list(np.isnan(own.obsm[f"X_dta_{name}"]).all(axis=1)) == list(alone)
        assert own.obs["dta_confidence"].between(0, 1).all()
    both = pd.concat([pd.DataFrame(adata.obsm["X_dta"], adata.obs_names) for adata in (rna, atac)])
    np.testing.assert_allclose(aligned.obsm["X_dta"], both.groupby(level=0).mean().loc[aligned.obs_names], atol=1e-6)


def test_counts_are_aligned_and_left_unchanged():
    counts = dta.datasets.multiome(500)
    before = counts["rna"].X.copy()
    align(counts)
    rna = counts["rna"]
    assert dta.metrics.foscttm(rna.obsm["X_dta"], counts["atac"][rna.obs_names].obsm["X_dta"]) < 0.2
    assert (before != rna.X).nnz == 0


def test_only_the_anchors_reveal_a_pairing(counts):
    names = sorted(counts.obs_names)[::5]
    atac = counts["atac"].copy()
    atac.obs_names = "other_" + atac.obs_names
    renamed = new_mudata({"rna": counts["rna"].copy(), "atac": atac})
    align(renamed, anchors=[(name, f"other_{name}") for name in names])
    align(counts)
    np.testing.assert_array_equal(renamed["atac"].obsm["X_dta"], counts["atac"].obsm["X_dta"])


def test_copy_of_a_view_leaves_the_parent_alone(counts):
    before = slots(counts)
    with pytest.raises(ValueError, match=r"view.*copy=True"):
        align(counts[:150])
    assert dta.get.coupling(align(counts[:150], anchors=counts.obs_names[:75], copy=True)).shape == (150, 150)
    assert slots(counts) == before


def test_modalities_may_be_views_or_filtered_without_an_update(counts):
    kept = counts.obs_names[:150]
    counts.mod["rna"], counts.mod["atac"] = counts["rna"][kept], counts["atac"][kept].copy()
    align(counts, anchors=kept[:75])
    assert np.isfinite(counts.obsm["X_dta"]).all()
    assert dta.get.coupling(counts).shape == (150, 150)


def test_cells_can_be_added_and_aligned_again(aligned):
    extra = aligned["rna"][:3].copy()
    extra.obs_names = ["x", "y", "z"]
    aligned.mod["rna"] = ad.concat([aligned["rna"], extra], merge="same")
    align(aligned, anchors=aligned.uns["dta"]["anchors"]["cell1"])
    assert dta.get.coupling(aligned).shape == (303, 300)


def test_options_by_modality(counts):
    counts["rna"].obsm["mine"] = dta.pp.reduce(counts["rna"], "rna", n_comps=4, copy=True).obsm["X_reduced"]
    counts["atac"].layers["raw"] = counts["atac"].X
    counts["atac"].X = sp.csr_matrix(counts["atac"].shape)
    align(counts, use_rep={"rna": "mine"}, layer={"atac": "raw"}, n_comps={"atac": 6}, recipe={"atac": "rna"})
    np.testing.assert_array_equal(counts["rna"].obsm["dta_rep"], counts["rna"].obsm["mine"])
    assert counts["rna"].obsm["X_dta_atac"].shape == (200, 6)
    assert counts.uns["dta"]["recipes"]["atac"]["recipe"] == "rna"


def test_a_users_graph_replaces_the_kernel(counts):
    dta.pp.reduce(counts)
    rng = np.random.default_rng(0)
    for adata in counts.mod.values():
        adata.obsp["connectivities"] = decay_kernel(adata.obsm["X_reduced"], 10, 10.0)
        adata.uns["neighbors"] = {"connectivities_key": "connectivities"}
        adata.obsm["noise"] = rng.normal(size=(200, 5))
    align(counts, use_rep="noise", neighbors_key="neighbors", refine=False, mass=1.0)
    given = dta.get.coupling(counts)
    align(counts, use_rep="X_reduced", refine=False, mass=1.0)
    assert (dta.get.coupling(counts) != given).nnz == 0


def test_cells_carry_their_masses(counts):
    counts["rna"].obs["size"] = np.tile([0.5, 1.5], 100)
    align(counts, weights_key={"rna": "size"}, mass=0.5, refine=False)
    moved = dta.get.coupling(counts).sum(axis=1)
    free = counts["rna"].obs["dta_status"] != "anchor"
    assert (moved[free] <= counts["rna"].obs["size"][free] + 1e-6).all()
    assert moved.max() == pytest.approx(1.5)


def test_declared_batches_are_corrected_and_a_single_batch_is_left_alone(counts):
    dta.pp.reduce(counts, n_comps=5)
    rna, atac = counts["rna"], counts["atac"]
    rna.obs["run"], atac.obs["run"] = np.tile(["a", "b"], 100), "a"
    rna.obsm["X_reduced"][::2, 4] += 5
    align(counts, use_rep="X_reduced", batch_key="run")
    assert abs(rna.obsm["dta_rep"][::2, 4].mean() - rna.obsm["dta_rep"][1::2, 4].mean()) < 1
    np.testing.assert_array_equal(atac.obsm["dta_rep"], atac.obsm["X_reduced"])


def test_further_runs_and_a_third_modality(counts, tmp_path):
    protein = dta.datasets.multiome(200, mod2="protein", n_genes=120, n_types=4)["protein"]
    mdata = new_mudata({**counts.mod, "prot": protein})
    align(mdata)
    first = dta.get.coupling(mdata)
    align(mdata, "rna", "prot", key_added="cite", refine=False)
    assert (dta.get.coupling(mdata) != first).nnz == 0
    with pytest.warns(UserWarning, match="replaces the alignment 'dta' of 'rna', 'atac'"):
        align(mdata, "rna", "prot", refine=False)
    assert not [name for name in (*mdata["atac"].obs, *mdata["atac"].obsm) if "dta" in name]
    assert "X_dta_atac" not in mdata["rna"].obsm
    mdata.write(tmp_path / "three.h5mu")
    saved = md.read_h5mu(tmp_path / "three.h5mu")
    assert (dta.get.coupling(saved) != dta.get.coupling(saved, key="cite")).nnz == 0


@pytest.mark.parametrize("refine", [False, True])
def test_empty_cells_have_no_counterpart(counts, refine):
    empty = ~counts["atac"].obs_names.isin(sorted(counts.obs_names)[::5]) & (np.arange(200) < 10)
    counts["atac"].X = sp.csr_matrix(counts["atac"].X.toarray() * ~empty[:, None])
    align(counts, refine=refine)
    assert set(counts["atac"].obs["dta_status"][empty]) == {"no_counterpart"}
    assert np.isfinite(counts.obsm["X_dta"]).all()


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.filterwarnings("ignore:The 4 anchors are too few")
@pytest.mark.parametrize(("n_distinct", "n_copies"), [(6, 1), (4, 30), (1, 20)])
def test_few_or_identical_cells(n_distinct, n_copies, refine):
    rng = np.random.default_rng(0)
    sides = {mod: ad.AnnData(np.tile(rng.poisson(3, (n_distinct, 80)), (n_copies, 1))) for mod in ("rna", "atac")}
    sides["atac"].var_names = "peak" + sides["atac"].var_names
    mdata = new_mudata(sides)
    align(mdata, anchors=mdata.obs_names[:4], refine=refine)
    assert np.isfinite(mdata.obsm["X_dta"]).all()


@pytest.mark.parametrize("refine", [False, True])
def test_all_cells_may_be_anchors(counts, refine):
    align(counts, anchors="shared", refine=refine)
    pairs = dta.get.pairs(counts)
    assert (pairs["rna"] == pairs["atac"]).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mod2": "adt"}, KeyError, "no modality 'adt'.*'rna', 'atac'"),
        ({"mod1": "rna", "mod2": "rna"}, ValueError, "'rna' is named twice"),
        ({"layer": "counts"}, KeyError, "no 'counts' in `.layers` of modality 'rna'"),
        ({"use_rep": {"atac": "X_lsi"}}, KeyError, "no 'X_lsi' in `.obsm` of modality 'atac'"),
        ({"use_rep": {"ATAC": "X"}}, KeyError, "unknown modality 'ATAC'"),
        ({"use_rep": "X", "n_comps": 5}, ValueError, "cannot apply"),
        ({"batch_key": "donor"}, KeyError, "no column 'donor'"),
        ({"batch_key": "gaps"}, ValueError, "no batch for 1 cell of modality 'rna'"),
        ({"weights_key": "gaps"}, ValueError, "NaN or infinite for 1 cell of modality 'rna'"),
        ({"neighbors_key": "neighbors"}, KeyError, "no 'neighbors' in `.obsp`"),
        ({"recipe": "lsi"}, ValueError, "`recipe` must be one of"),
        ({"cost": "cross_log"}, ValueError, "refine=False"),
        ({"n_comps": 0}, ValueError, "`n_comps`"),
        ({"anchors": ["nobody", "nothing"]}, KeyError, "not in modality 'rna': 'nobody'"),
        ({"key_added": "a/b"}, ValueError, "without '/'"),
        ({"key_added": "dta_atac"}, ValueError, "overwrite part of the result 'dta'"),
        ({"key_added": "notes"}, ValueError, "something other"),
        *(({"mass": mass}, ValueError, "`mass` must be") for mass in (0, 1.5, -1, np.nan, "all", None, True)),
        *(({name: -1}, ValueError, f"`{name}` must be") for name in ("t", "alpha", "mu", "epsilon", "cost", "solver")),
    ],
)
def test_bad_options_are_named_and_change_nothing(aligned, options, error, message):
    aligned.uns["notes"] = "mine"
    aligned["rna"].obs["gaps"] = [np.nan, *[1.0] * 299]
    before = slots(aligned)
    with pytest.raises(error, match=message):
        align(aligned, **{"anchors": "paired", **options})
    assert slots(aligned) == before


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_traced_to_their_cell(counts, value):
    atac = counts["atac"]
    atac.X.data[atac.X.indptr[7]] = value
    with pytest.raises(ValueError, match=rf"1 cell of modality 'atac' \('{atac.obs_names[7]}'\)"):
        align(counts)


def test_duplicate_names_are_refused(counts):
    names = list(counts["atac"].obs_names)
    counts["atac"].obs_names = [names[1], *names[1:]]
    with pytest.raises(ValueError, match=f"Duplicate cell names.*'atac'.*{names[1]}.*make_unique"):
        align(counts)


@pytest.mark.parametrize("step", [0, 15, 35, 50])
def test_an_interrupt_while_writing_restores_the_earlier_result(aligned, step, monkeypatch):
    aligned["rna"].obs["last"] = 1
    before, make, steps = slots(aligned), edits._make, iter(range(1000))

    def interrupted(edit):
        make(edit)
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(edits, "_make", interrupted)
    with pytest.raises(KeyboardInterrupt):
        align(aligned, anchors="paired", refine=False)
    assert slots(aligned) == before
    dta.get.coupling(aligned)


@pytest.mark.parametrize("refine", [True, False])
def test_a_directed_graph_counts_in_both_directions(refine):
    cells = dta.datasets.multiome(600, n_genes=100, n_features=200)
    dta.pp.reduce(cells)
    graph = kneighbors_graph(cells["rna"].obsm["X_reduced"], 10)
    cells["rna"].obsp.update(directed=graph, mutual=(graph + graph.T) / 2, distances=graph)
    found, expected = (
        dta.get.coupling(align(cells, neighbors_key={"rna": key}, refine=refine, copy=True))
        for key in ("directed", "mutual")
    )
    assert (found != expected).nnz == 0
    with pytest.raises(ValueError, match="needs affinities"):
        align(cells, neighbors_key={"rna": "distances"})


def test_a_declared_batch_that_stays_uncorrected_is_named(counts):
    dta.pp.reduce(counts, n_comps=5)
    rna = counts["rna"]
    rna.obs["run"] = np.where(np.arange(200) < 40, "sorted", "whole")
    rna.obsm["X_reduced"][:40] = 100 + np.random.default_rng(0).normal(size=(40, 5)) * 0.1
    with pytest.warns(UserWarning, match="Left uncorrected: batch 'sorted', 'whole' of modality 'rna'"):
        align(counts, use_rep="X_reduced", batch_key={"rna": "run"}, refine=False, mass=1.0)


def test_anchors_on_an_island_get_a_warning(counts):
    dta.pp.reduce(counts, n_comps=5)
    rna = counts["rna"]
    rna.obsm["X_reduced"][rna.obs_names.isin(sorted(rna.obs_names)[::5])] += 100
    with pytest.warns(UserWarning, match="Only 0% of the smaller side's cells found a partner"):
        align(counts, use_rep="X_reduced", refine=False)


def test_an_alignment_and_a_batch_correction_warn_before_replacing_each_other(counts):
    counts["rna"].obs["run"] = np.tile(["a", "b"], 100)
    dta.tl.integrate(counts["rna"], "run")
    with pytest.warns(UserWarning, match="overwrites the batch correction 'dta' of modality 'rna'"):
        align(counts, use_rep={"rna": "X_dta"})
    align(counts)
    with pytest.warns(UserWarning, match="overwrites the cells' place in the alignment"):
        dta.tl.integrate(counts["rna"], "run")


def test_a_long_seed_can_be_saved(counts, tmp_path):
    align(counts, rng=2**100)
    counts.write(tmp_path / "aligned.h5mu")
    assert int(md.read_h5mu(tmp_path / "aligned.h5mu").uns["dta"]["params"]["rng"]) == 2**100


def test_an_object_of_two_modalities_needs_no_names_and_one_of_three_does(counts):
    mdata = new_mudata({"gex": counts["rna"], "peaks": counts["atac"]})
    dta.tl.align(mdata, anchors=mdata.obs_names[::4])
    assert list(mdata.uns["dta"]["modalities"]) == ["gex", "peaks"]
    with pytest.raises(ValueError, match="Name the modalities to align"):
        dta.tl.align(new_mudata({**mdata.mod, "more": ad.AnnData(np.eye(3))}), anchors="shared")


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("n_components", [2, 10, 40])
def test_the_embedding_has_the_dimensions_asked_for(counts, refine, n_components):
    align(counts, n_components=n_components, refine=refine)
    assert counts.obsm["X_dta"].shape[1] == counts["rna"].obsm["X_dta"].shape[1] == n_components


@pytest.mark.parametrize("step", [1, 5])
def test_the_whole_mass_is_moved_if_asked_for_even_past_private_cells(partial, step):
    align(partial, anchors=partial.obs_names[partial.obs["paired"]][::step], mass=1.0)
    assert dta.get.coupling(partial).sum() == pytest.approx(300)


def test_a_mass_that_cannot_be_reached_is_not_clipped_in_silence(counts):
    dta.pp.reduce(counts, n_comps=5)
    rna = counts["rna"]
    rna.obsm["X_reduced"][~rna.obs_names.isin(sorted(rna.obs_names)[::5]) & (np.arange(200) < 100)] += 100
    with pytest.warns(UserWarning, match=r"`mass=1` cannot be reached.*0\.[45]\d was transported"):
        align(counts, use_rep="X_reduced", refine=False, mass=1.0)


def test_aligning_again_removes_what_was_derived_from_the_earlier_run(counts):
    align(counts)
    dta.tl.transfer_labels(counts, "cell_type", source="rna")
    dta.tl.cross_validate(counts)
    align(counts, rng=1)
    atac = counts["atac"]
    assert not [name for name in (*atac.obs, *atac.obsm, *atac.uns) if "dta_cell_type" in name]
    assert "cross_validation" not in counts.uns["dta"]


def test_a_failure_while_writing_leaves_the_global_cells_out_of_date_as_they_were(aligned, monkeypatch):
    aligned.mod["rna"] = aligned["rna"][aligned["rna"].obs["paired"]].copy()
    before, names = slots(aligned), aligned.obs_names.copy()

    def fail(edits):
        raise MemoryError

    monkeypatch.setattr("dta._data.write.apply", fail)
    with pytest.raises(MemoryError):
        align(aligned, anchors=aligned["rna"].obs_names[::4])
    assert aligned.obs_names.equals(names)
    assert slots(aligned) == before
