"""The diagnostics in the layouts that studies have, and on results that are bad."""

import warnings

import mudata
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import dta
from dta.pl._style import BLUE, RED


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return " | ".join(text.get_text() for text in ax.figure.findobj(Text))


def table(ax):
    rows, columns = ([tick.get_text() for tick in ticks] for ticks in (ax.get_yticklabels(), ax.get_xticklabels()))
    return pd.DataFrame(ax.images[0].get_array().filled(np.nan), rows, columns)


@pytest.mark.parametrize("mods", [("rna", "adt"), ("adt", "rna")])
def test_a_bridge_without_labels_and_labelled_rna_only_cells(mods):
    cells = dta.datasets.multiome(500, mod2="protein", n_types=4)
    rna, adt = cells.mod.values()
    bridge = {"rna": rna[:150].copy(), "adt": adt[rna.obs_names[:150]].copy()}
    truth = bridge["rna"].obs["cell_type"].value_counts()
    for adata in bridge.values():
        del adata.obs["cell_type"]
    mdata = dta.pp.mosaic(mudata.MuData(bridge), rna=rna[150:].copy())
    dta.tl.align(mdata, *mods, anchors="anchor")
    axes = dta.pl.summary(mdata, "cell_type")
    shown = table(axes["coupling"]).loc[truth.index]
    assert np.diag(shown[truth.index]).mean() > 0.85
    assert shown["(share surplus)"].min() > 0.9
    assert "by neighbours" in axes["coupling"].get_xlabel()
    assert "nan" not in texts(axes["coupling"])
    by_label = dta.pl.anchors(mdata, "cell_type")[1]
    counts = pd.Series(by_label.containers[0].datavalues, [tick.get_text() for tick in by_label.get_yticklabels()])
    assert (counts - truth).abs().max() <= 3
    assert "by neighbours" in by_label.get_xlabel()


def test_a_bad_alignment_looks_bad(partial):
    noisy = partial.copy()
    for seed, adata in enumerate(noisy.mod.values()):
        points = adata.obsm["dta_rep"]
        adata.obsm["noisy"] = points + np.random.default_rng(seed).normal(0, 4 * points.std(), points.shape)
    with warnings.catch_warnings(action="ignore"):
        dta.tl.align(noisy, anchors=noisy.obs_names[noisy.obs["paired"]][::8], use_rep="noisy")
    assert dta.metrics.foscttm(noisy) > 0.35
    for mdata, color, good in ((partial, BLUE, True), (noisy, RED, False)):
        (bar,) = dta.pl.mass_curve(mdata).child_axes[0].patches
        assert to_hex(bar.get_facecolor()) == color
        assert bar.get_width() == pytest.approx(dta.get.quality(mdata)["anchors"]["foscttm"][0])
        ranks = dta.pl.summary(mdata)["held_out"].lines[0].get_xdata()
        assert (np.median(ranks) < 0.2) == good


def test_inferred_anchors_show_their_own_check(counts):
    dta.tl.align(counts, anchors="labels", labels_key="cell_type")
    ax = dta.pl.summary(counts, "cell_type")["held_out"]
    assert legend(ax)[0].startswith("hidden labels")
    assert "cross_validate" not in texts(ax)
    assert "easiest" in ax.get_legend().get_title().get_text()


def test_inferred_anchors_do_not_vouch_for_the_mass_curve(counts):
    dta.tl.align(counts, anchors="labels", labels_key="cell_type")
    ax = dta.pl.mass_curve(counts)
    assert ax.lines
    assert not ax.child_axes


def test_the_summary_names_the_uncovered_populations(partial):
    ax, found = dta.pl.summary(partial, "cell_type")["populations"], dta.get.populations(partial, "cell_type")
    assert list(ax.containers[0].datavalues) == list(found["n_cells"])
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(found["modality"] + ": " + found["label"])


def test_a_label_keeps_its_colour_when_transferred(partial):
    dta.tl.transfer_labels(partial, "cell_type", source="atac")
    own, transferred = (
        dict(zip(legend(ax), (to_hex(dot.get_color()) for dot in ax.get_legend().legend_handles), strict=True))
        for ax in dta.pl.embedding(partial, ["cell_type", "dta_cell_type"])
    )
    del transferred["none"]
    assert 2 < len(transferred) < len(own)
    assert transferred.items() <= own.items()


def test_no_number_stands_on_a_stray_cell(aligned):
    # Twelve labels crowd one spot, and each has a stray cell in the open.
    places = np.random.default_rng(0).normal(0, 0.01, (600, 2))
    places[:12, 0] = np.arange(1, 13)
    aligned["rna"].obs["few"] = [f"label {cell % 12}" if cell < 36 else None for cell in range(300)]
    marks = dta.pl.embedding(aligned, "few", basis=places).texts
    assert len(marks) == 12
    assert max(mark.get_position()[0] for mark in marks) < 0.5


def test_three_modalities_are_all_shown(three):
    axes = dta.pl.summary(three, "cell_type")
    assert [name.split()[0] for name in legend(axes["origin"])] == ["rna", "atac", "adt"]
    assert [name.split(":")[0] for name in legend(axes["held_out"])[:2]] == ["rna, atac", "rna, adt"]
    assert len(legend(axes["mass"])) == 3
    shown = table(axes["coupling_atac_adt"])
    assert np.diag(shown)[:3].min() > 0.8
    pd.testing.assert_frame_equal(table(dta.pl.coupling(three, "cell_type", mods=("atac", "adt"))), shown)
    assert dta.pl.coupling(three, "cell_type", mods=("adt", "rna")).get_ylabel().startswith("adt")
    curve = dta.pl.mass_curve(three, mods=("adt", "rna")).lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), three.uns["dta"]["pairs"]["1_3"]["curve"]["costs"])


def test_anchors_and_matches_of_three_modalities_join_the_right_cells(three):
    joint = dta.get.joint(three).obs
    numbered = np.c_[np.arange(len(joint)), np.zeros(len(joint))]
    on_map, *by_label = dta.pl.anchors(three, "cell_type", basis=numbered)
    assert sorted(on_map.collections[2].get_offsets()[:, 0]) == list(np.flatnonzero(joint["dta_status"] == "anchor"))
    assert [ax.get_xlabel() for ax in by_label] == ["Anchors of rna and atac", "Anchors of rna and adt"]
    lines = dta.pl.embedding(three, basis=numbered, lines=True).collections[-1].get_segments()
    ends = [joint.iloc[line[:, 0].astype(int)] for line in lines]
    assert len({tuple(end["modality"]) for end in ends}) == 3
    assert all(a[f"dta_partner_{b['modality']}"] == b["cell"] for a, b in (end.iloc for end in ends))


def test_several_batch_columns():
    adata = dta.datasets.splatter_batches(100)
    adata.obs["lane"] = np.arange(300) % 2
    dta.tl.integrate(adata, ["batch", "lane"])
    sizes = adata.obs.groupby(["batch", "lane"], observed=True).size()
    expected = [f"{batch}, {lane} ({size})" for (batch, lane), size in sizes.items()]
    assert legend(dta.pl.embedding(adata)) == legend(dta.pl.summary(adata, "cell_type")["origin"]) == expected
    reference = dta.get.reference(adata, "cell_type")
    assert legend(dta.pl.embedding(reference)) == expected
    new = dta.tl.map_cells(reference, adata, copy=True)
    assert len(dta.pl.embedding(reference, "dta_cell_type", query=new).collections[-1].get_offsets()) > 290


def test_a_reference_has_no_coupling_to_draw(partial):
    reference = dta.get.reference(partial, "cell_type")
    assert "reference holds no coupling" in texts(dta.pl.summary(reference, "cell_type")["coupling"])
    assert len(dta.pl.anchors(reference, "cell_type")) == 2
    with pytest.raises(ValueError, match="reference holds no coupling"):
        dta.pl.coupling(reference, "cell_type")
