import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from scipy.spatial.distance import cdist

import dta


@pytest.fixture
def numbered():
    """A basis whose first coordinate is the cell's row in `dta.get.joint`."""
    return np.c_[np.arange(600), np.zeros(600)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def by_row(dots, values):
    return pd.Series(list(values), dots.get_offsets()[:, 0].astype(int)).sort_index()


def test_each_cell_has_its_label_s_colour(aligned, numbered):
    types = aligned["rna"].obs["cell_type"].cat.categories
    aligned["rna"].uns["cell_type_colors"] = [to_hex((index / 10, 0, 0)) for index in range(len(types))]
    dots = dta.pl.embedding(aligned, "rna:cell_type", basis=numbered).collections[-1]
    expected = np.array(aligned["rna"].uns["cell_type_colors"])[aligned["rna"].obs["cell_type"].cat.codes]
    assert by_row(dots, map(to_hex, dots.get_facecolors())).tolist() == expected.tolist()


def test_a_gene_is_shown_normalised_and_the_other_modality_grey(aligned, numbered):
    logged = aligned["rna"].copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    grey, dots = dta.pl.embedding(aligned, logged.var_names[3], basis=numbered).collections
    np.testing.assert_allclose(by_row(dots, dots.get_array()), logged.X[:, 3].toarray().ravel(), atol=1e-4)
    assert sorted(grey.get_offsets()[:, 0]) == list(range(300, 600))


def test_lines_join_the_matches(aligned, numbered):
    lines = dta.pl.embedding(aligned, basis=numbered, lines=True).collections[-1]
    rows, columns = dta.get.coupling(aligned).nonzero()
    assert {tuple(line[:, 0]) for line in lines.get_segments()} == set(zip(rows, columns + 300, strict=True))


def test_a_stored_umap_is_read_by_cell_name(aligned):
    aligned.obsm["X_umap"] = np.c_[np.arange(aligned.n_obs), np.ones(aligned.n_obs)]
    dots = dta.pl.embedding(aligned, "atac:dta_confidence", basis="umap").collections[-1]
    names = aligned.obs_names[dots.get_offsets()[:, 0].astype(int)]
    np.testing.assert_array_equal(dots.get_array(), aligned["atac"].obs.loc[names, "dta_confidence"])


def test_panels_and_calls_share_one_map(aligned):
    modality, status = dta.pl.embedding(aligned, ["modality", "status"])
    ax = plt.subplots()[1]
    assert dta.pl.embedding(aligned, "cell_type", ax=ax) is ax
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), status.collections[0].get_offsets())
    assert legend(modality) == ["rna (300)", "atac (300)"]
    assert (
        legend(status)[3] == f"no_counterpart ({(dta.get.joint(aligned).obs['dta_status'] == 'no_counterpart').sum()})"
    )


def test_the_mass_curve_shows_what_was_stored(aligned):
    curve, mark = dta.pl.mass_curve(aligned).lines
    record = aligned.uns["dta"]
    np.testing.assert_array_equal(curve.get_xydata().T, [record["curve"]["masses"], record["curve"]["costs"]])
    assert mark.get_xdata()[0] == record["mass"]


def test_the_coupling_is_a_table_of_partners(aligned):
    ax = dta.pl.coupling(aligned, "cell_type")
    rows, columns = ([tick.get_text() for tick in ticks] for ticks in (ax.get_yticklabels(), ax.get_xticklabels()))
    shown = pd.DataFrame(ax.images[0].get_array().filled(np.nan), rows, columns)
    obs = aligned["rna"].obs.query("dta_status != 'anchor'")
    partner = aligned["atac"].obs["cell_type"].reindex(obs["dta_partner"].astype(object)).to_numpy(object)
    surplus = (obs["dta_status"] == "surplus").to_numpy()
    able = aligned["atac"][aligned["atac"].obs["dta_status"] != "no_counterpart"]
    near = cdist(aligned["rna"][obs.index[surplus]].obsm["X_dta"], able.obsm["X_dta"]).argmin(axis=1)
    partner[surplus] = able.obs["cell_type"].to_numpy(object)[near]
    shares = pd.Series(surplus).groupby(obs["cell_type"].to_numpy(str)).mean()
    np.testing.assert_allclose(shown.loc[shares.index, "(share surplus)"], shares)
    expected = pd.crosstab(
        obs["cell_type"].to_numpy(), np.where(pd.isna(partner), "(no counterpart)", partner), normalize="index"
    )
    np.testing.assert_allclose(shown.loc[expected.index, expected.columns], expected, atol=1e-6)
    assert rows[:4] == columns[:4]


def test_missing_and_suspect_anchors_stand_out(partial, numbered):
    table = partial.uns["dta"]["anchors"]
    table["suspect"] = np.arange(len(table)) < 3
    on_map, by_label = dta.pl.anchors(partial, "cell_type", basis=numbered)
    cells, _, _, crosses = on_map.collections
    joint = dta.get.joint(partial).obs
    assert set(joint["cell"].iloc[crosses.get_offsets()[:, 0].astype(int)]) == set(table["cell1"].iloc[:3])
    private = joint["private"].to_numpy(bool)
    np.testing.assert_array_equal(by_row(cells, cells.get_array()), joint["dta_support"])
    counts = dict(
        zip((tick.get_text() for tick in by_label.get_yticklabels()), by_label.containers[0].datavalues, strict=True)
    )
    assert {label for label, count in counts.items() if not count} == set(joint.loc[private, "cell_type"])
    assert sum(counts.values()) == len(table) - 3


def test_the_summary_fills_in_as_results_arrive(aligned):
    del aligned["atac"].obs["cell_type"], aligned.obs["cell_type"]
    axes = dta.pl.summary(aligned, "cell_type")
    assert "cross_validation" not in axes
    assert "transfer_labels" in axes["coupling"].texts[0].get_text()
    dta.tl.transfer_labels(aligned, "cell_type")
    table = dta.tl.cross_validate(aligned, max_cells=100)
    axes = dta.pl.summary(aligned, "cell_type")
    assert "transferred)" in axes["coupling"].get_xlabel()
    assert axes["cross_validation"].lines[0].get_ydata().tolist() == table.query("method == 'dta'")["foscttm"].tolist()


def test_a_batch_correction_is_plotted_too():
    adata = dta.datasets.splatter_batches(100)
    adata.obs["batch"] = adata.obs["batch"].cat.codes
    dta.tl.integrate(adata, "batch")
    axes = dta.pl.summary(adata, "cell_type")
    assert list(axes) == ["origin", "status", "labels", "datasets", "populations", "coupling"]
    assert legend(axes["origin"]) == legend(dta.pl.embedding(adata, lines=True)) == ["0 (100)", "1 (100)", "2 (100)"]
    np.testing.assert_allclose(axes["coupling"].images[0].get_array()[:, :-1].sum(axis=1), 1)
    bars = dta.pl.anchors(adata, "cell_type")[1].containers[0]
    assert sum(bars.datavalues) == (adata.obs["dta_status"] == "anchor").sum()
    with pytest.raises(ValueError, match="batch correction"):
        dta.pl.mass_curve(adata)


def test_users_text_stays_text(aligned):
    for adata in aligned.mod.values():
        adata.obs[r"$\what$"] = [r"_$\bad{$" + str(index % 12) for index in range(300)]
    assert legend(dta.pl.summary(aligned, r"$\what$")["labels"])[0] == r"1  _\$\bad{\$0"
    dta.pl.anchors(aligned, r"$\what$")


@pytest.mark.parametrize(
    ("plot", "options", "error", "message"),
    [
        ("embedding", {"color": "celltype"}, KeyError, "neither an `.obs` column nor a feature"),
        ("embedding", {"basis": "umap"}, KeyError, "no 'umap'"),
        ("embedding", {"basis": np.zeros((5, 2))}, ValueError, "each of 600 cells"),
        ("coupling", {"labels_key": "barcode"}, ValueError, "at most 150"),
        ("anchors", {"labels_key": "celltype"}, KeyError, "no column"),
        ("summary", {"key": "other"}, KeyError, "no result"),
    ],
)
def test_bad_requests_leave_no_figure(aligned, plot, options, error, message):
    aligned.obs["barcode"] = aligned.obs_names
    with pytest.raises(error, match=message):
        getattr(dta.pl, plot)(aligned, **options)
    assert not plt.get_fignums()


def test_the_summary_has_room_for_many_labels():
    mdata = dta.datasets.multiome(200, n_genes=50, n_features=100)
    dta.tl.align(mdata, anchors=mdata.obs_names[::4])
    mdata.obs["fine"] = [f"CD8+ T CD57+ CD45RA+ {cell % 45}" for cell in range(mdata.n_obs)]
    axes = dta.pl.summary(mdata, "fine")
    axes["labels"].figure.draw_without_rendering()
    upper, lower = (name.get_window_extent() for name in axes["coupling"].get_yticklabels()[:2])
    assert not upper.overlaps(lower)
    assert axes["labels"].get_window_extent().width > 0.7 * axes["origin"].get_window_extent().width


def test_the_axis_of_cross_validation_spans_every_pair(three):
    mdata, names = three.copy(), three.obs_names
    anchors = [(name, name, None) for name in names[::3]] + [(name, None, name) for name in names[1::15]]
    dta.tl.align(mdata, "rna", "atac", "adt", anchors=anchors)
    sizes = dta.tl.cross_validate(mdata)["n_anchors"]
    ax = dta.pl.summary(mdata)["cross_validation"]
    ticks = [int(tick.get_text()) for tick in ax.get_xticklabels()]
    assert min(ticks) < 2 * sizes.min()
    assert max(ticks) > sizes.max() / 2
