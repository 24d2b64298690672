import pytest

import dta


def hidden(three, *mods):
    """Some modalities' cells that were no anchors, in one order."""
    names = three["rna"].obs_names.difference(three.uns["dta"]["anchors"]["cell1"])
    return [three[mod][names] for mod in mods]


@pytest.mark.parametrize("mods", [("rna", "atac"), ("adt", "rna"), ("atac", "adt")])
def test_each_pair_scores_as_its_arrays(three, mods):
    first, second = hidden(three, *mods)
    places = first.obsm["X_dta"], second.obsm["X_dta"]
    expected = dta.metrics.foscttm(*places)
    assert 0 < expected < 0.25
    assert dta.metrics.foscttm(three, mods=mods) == pytest.approx(expected)
    error = dta.metrics.feature_mapping_error(first.obsm[f"X_dta_{mods[1]}"], second.obsm["dta_rep"])
    assert dta.metrics.feature_mapping_error(three, mods=mods) == pytest.approx(error)
    matched = first.obs[f"dta_partner_{mods[1]}"].notna().mean()
    assert dta.metrics.partner_rank(three, mods=mods)["matched"] == pytest.approx(matched)
    assert dta.metrics.label_transfer_accuracy(three, "cell_type", mods=mods) > 0.9


def test_the_default_pair(three):
    assert dta.metrics.foscttm(three) == dta.metrics.foscttm(three, mods=["rna", "atac"])
    error = dta.metrics.feature_mapping_error
    assert error(three, target="adt") == error(three, mods=("rna", "adt"))


@pytest.mark.parametrize(
    ("mods", "error", "message"),
    [("rna", ValueError, "two modalities"), (("rna", "rna"), ValueError, "different"), (("rna", "x"), KeyError, "'x'")],
)
def test_bad_pairs_are_refused(three, mods, error, message):
    with pytest.raises(error, match=message):
        dta.metrics.foscttm(three, mods=mods)


def test_a_reference_is_not_scored(three):
    with pytest.raises(ValueError, match="only a sample"):
        dta.metrics.foscttm(dta.get.reference(three))
