import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import dta


@pytest.fixture(scope="module")
def study():
    """Fitted cells, their reference, and other cells mapped onto that."""
    cells = dta.datasets.multiome(400, n_types=4)
    fitted, new = cells[:300].copy(), cells[300:]["rna"].copy()
    dta.tl.align(fitted, anchors=fitted.obs_names[::5])
    reference = dta.get.reference(fitted, "cell_type", features={"atac": fitted["atac"].var_names[:2]})
    dta.tl.map_cells(reference, new)
    return fitted, reference, new


def colours(ax):
    legend = ax.get_legend()
    return {
        text.get_text(): to_hex(handle.get_color())
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


def rows(places):
    return sorted(map(tuple, np.asarray(places, float)))


def test_mapped_cells_lie_on_the_reference_s_own_map(study):
    _, reference, new = study
    stored = np.concatenate([adata.obsm["dta_map"] for adata in reference.mod.values()])
    grey, dots = dta.pl.embedding(reference, query=new).collections
    assert rows(grey.get_offsets()) == rows(dta.pl.embedding(reference).collections[0].get_offsets()) == rows(stored)
    assert rows(dots.get_offsets()) == rows(new.obsm["dta_map"])


def test_a_query_shows_what_it_was_given(study):
    _, reference, new = study
    new, peak = new.copy(), reference["atac"].var_names[0]
    del new.obs["cell_type"]
    axes = dta.pl.embedding(reference, ["cell_type", "support", peak, new.var_names[0]], query=new)
    assert [ax.get_title("left") for ax in axes[:3]] == ["dta_cell_type", "support", f"{peak} (imputed)"]
    for ax, values in ((axes[1], new.obs["dta_support"]), (axes[2], new.obsm["dta_imputed"][peak].dropna())):
        np.testing.assert_allclose(np.sort(ax.collections[-1].get_array()), np.sort(values))
    assert np.count_nonzero(axes[3].collections[-1].get_array()) == new.X[:, 0].count_nonzero()


def test_a_label_keeps_its_colour_in_a_query_that_lacks_others(study):
    _, reference, new = study
    last = new[new.obs["dta_cell_type"] == new.obs["dta_cell_type"].cat.categories[-1]].copy()
    (label,), expected = set(last.obs["dta_cell_type"]), colours(dta.pl.embedding(reference, "cell_type"))
    for ax in dta.pl.embedding(reference, ["cell_type", "dta_cell_type"], query=last):
        assert colours(ax)[label] == expected[label]


def test_on_the_whole_object_mapped_cells_land_on_their_type(study):
    fitted, _, new = study
    types = np.concatenate([adata.obs["cell_type"].cat.codes for adata in fitted.mod.values()])
    new = new.copy()
    new.obs["code"] = new.obs["cell_type"].cat.codes
    dots = dta.pl.embedding(fitted, "code", query=new, basis=np.c_[types, types]).collections[-1]
    assert np.mean(dots.get_offsets()[:, 0] == dots.get_array()) > 0.95


def test_places_on_another_reference_s_map_are_not_used(study):
    fitted, _, new = study
    other = dta.get.reference(fitted, basis=1000 + dta.get.joint(fitted).obsm["X_dta"])
    assert dta.pl.embedding(other, query=new).collections[-1].get_offsets().min() > 900


def test_a_query_of_another_result_is_refused(study, aligned):
    with pytest.raises(ValueError, match="mapped onto another result"):
        dta.pl.embedding(aligned, query=study[2])
    with pytest.raises(ValueError, match="map_cells"):
        dta.pl.embedding(aligned, query=aligned["rna"])
    with pytest.raises(ValueError, match="reference holds no coupling"):
        dta.pl.embedding(study[1], lines=True)
    assert not plt.get_fignums()
