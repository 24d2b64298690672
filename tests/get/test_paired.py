import numpy as np
import pytest

import dta


def test_each_row_holds_the_data_of_a_matched_pair(aligned, tmp_path):
    paired, pairs = dta.get.paired(aligned), dta.get.pairs(aligned)
    assert list(paired.obs_names) == list(pairs["rna"])
    assert list(paired.obs["anchor"]) == list(pairs["anchor"])
    for mod in ("rna", "atac"):
        assert (paired[mod].X != aligned[mod][pairs[mod]].X).nnz == 0
    paired.write(tmp_path / "paired.h5mu")


def test_confidence_filters_pairs(aligned):
    confidence = dta.get.paired(aligned).obs["confidence"]
    limit = np.median(confidence)
    assert list(dta.get.paired(aligned, min_confidence=limit).obs_names) == list(confidence.index[confidence >= limit])
    with pytest.raises(ValueError, match="Lower `min_confidence`"):
        dta.get.paired(aligned, min_confidence=2)


def test_a_soft_coupling_uses_no_cell_twice(counts):
    dta.tl.align(counts, anchors=counts.obs_names[::5], epsilon=0.1)
    assert counts["rna"].obs["dta_partner"].dropna().duplicated().any()
    assert dta.get.paired(counts)["atac"].obs["cell"].is_unique


def test_inferred_anchors_are_not_passed_off_as_measured_pairs(counts):
    dta.tl.align(counts, anchors="labels", labels_key="cell_type")
    assert (counts["rna"].obs["dta_status"] == "anchor").any()
    assert not dta.get.paired(counts).obs["anchor"].any()
