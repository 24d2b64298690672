"""Results survive harmless edits, and the reader refuses the others."""

import anndata as ad
import mudata as md
import numpy as np
import pytest
import scipy.sparse as sp

import dta
from dta._data.result import read_result


def matches(mdata):
    return set(dta.get.pairs(mdata).itertuples(index=False, name=None))


@pytest.mark.parametrize(("write", "read"), [(md.write_h5mu, md.read_h5mu), (md.write_zarr, md.read_zarr)])
def test_saving_keeps_everything(aligned, write, read, tmp_path):
    write(tmp_path / "result", aligned)
    before, after = read_result(aligned), read_result(read(tmp_path / "result"))
    assert matches(after.data) == matches(aligned)
    assert after.record["params"] == before.record["params"]
    assert after.anchors.to_numpy().tolist() == before.anchors.to_numpy().tolist()
    for old, new in zip(before.sides, after.sides, strict=True):
        for name in ("embedding", "projection", "points", "status"):
            np.testing.assert_array_equal(getattr(old, name), getattr(new, name))


@pytest.mark.parametrize("seed", range(3))
def test_subsets_in_any_order_keep_their_matches(aligned, seed):
    subset = aligned[np.random.default_rng(seed).permutation(aligned.n_obs)[:250]]
    expected = {pair for pair in matches(aligned) if set(pair[:2]) <= set(subset.obs_names)}
    assert matches(subset) == matches(subset.copy()) == expected


@pytest.mark.parametrize("update", [False, True])
def test_one_modality_can_be_filtered_and_reordered(aligned, update):
    before = matches(aligned)
    aligned.mod["atac"] = aligned["atac"][::-2].copy()
    if update:
        aligned.update()
    assert matches(aligned) == {pair for pair in before if pair[1] in aligned["atac"].obs_names}


def test_statuses_survive_the_loss_of_a_category(aligned):
    subset = aligned[aligned["rna"].obs_names[aligned["rna"].obs["dta_status"] == "matched"]].copy()
    assert set(read_result(subset).side("rna").status) == {1}


def add_cells(mdata):
    extra = mdata["rna"][:3].copy()
    extra.obs_names = ["x", "y", "z"]
    mdata.mod["rna"] = ad.concat([mdata["rna"], extra], merge="same")
    mdata.update()


def rename_cells(mdata):
    mdata["rna"].obs_names = "sample_" + mdata["rna"].obs_names


def swap_names(mdata):
    mdata["rna"].obs_names = mdata["rna"].obs_names[::-1]


def scramble_coupling(mdata):
    mdata.obsp["dta_coupling"] = mdata.obsp["dta_coupling"][::-1]


def fill_coupling(mdata):
    mdata.obsp["dta_coupling"] = sp.csr_matrix(np.full((mdata.n_obs, mdata.n_obs), np.nan))


def align_the_same_modalities_elsewhere(mdata):
    dta.tl.align(md.MuData(dict(mdata.mod)), anchors=mdata.obs_names[mdata.obs["paired"]][1::5])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (add_cells, "3 cells of modality 'rna'.*added"),
        (rename_cells, "renamed"),
        (swap_names, "renamed"),
        (scramble_coupling, "does not join"),
        (fill_coupling, "NaN"),
        (align_the_same_modalities_elsewhere, "another run"),
        (lambda mdata: mdata.obsp.pop("dta_coupling"), "missing"),
        (lambda mdata: mdata.mod.pop("atac"), "'atac' was removed"),
        (lambda mdata: mdata.uns["dta"].update(format_version=99), "Upgrade"),
    ],
)
def test_a_spoiled_result_is_refused(aligned, edit, cause):
    edit(aligned)
    with pytest.raises(ValueError, match=cause):
        dta.get.coupling(aligned)


def test_a_missing_result_says_where_to_look(aligned):
    with pytest.raises(KeyError, match="Choose `key` from 'dta'"):
        dta.get.coupling(aligned, key="other")
    with pytest.raises(KeyError, match="rebuilt from its modalities"):
        dta.get.coupling(md.MuData(dict(aligned.mod)))
