import numpy as np
import pytest
from sklearn.base import clone

import dta


@pytest.fixture
def arrays(counts):
    dta.pp.reduce(counts, n_comps=5)
    rna, atac = counts["rna"], counts["atac"]
    anchors = np.c_[np.arange(0, 200, 5), atac.obs_names.get_indexer(rna.obs_names[::5])]
    return rna.obsm["X_reduced"], atac.obsm["X_reduced"], anchors


def test_arrays_give_the_result_of_align(counts, arrays):
    dta.tl.align(counts, anchors=counts["rna"].obs_names[::5], use_rep="X_reduced", mass=0.8)
    model = dta.DTA(mass=0.8)
    embeddings = model.fit_transform(*arrays)
    assert (model.coupling_ != dta.get.coupling(counts)).nnz == 0
    assert list(model.statuses_[1]) == list(counts["atac"].obs["dta_status"])
    np.testing.assert_array_equal(embeddings[0], counts["rna"].obsm["X_dta"])


def test_parameters_follow_scikit_learns_protocol():
    assert clone(dta.DTA(t=3).set_params(mu=0.2)).get_params() == dta.DTA(t=3, mu=0.2).get_params()
    with pytest.raises(ValueError, match="no parameter 'k'"):
        dta.DTA().set_params(k=3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"anchors": [(0, 0), (1, 200)]}, "'200' are not among the 200 of `X2`"),
        ({"anchors": [(0, 0), (-1, 1)]}, "'-1' are not among"),
        ({"anchors": [(0, 0), (0, 1)]}, "repeat 1 cell of `X1`"),
        ({"anchors": [0, 1]}, "pairs of row numbers"),
        ({"anchors": []}, "Too few"),
        ({"X1": np.ones(200)}, "cells by features"),
        ({"X2": np.full((200, 2), np.nan)}, "NaN or infinite values in 200 cells of `X2`"),
        ({"graphs": (np.eye(3), None)}, "200 by 200"),
        ({"graphs": (-np.eye(200), None)}, "negative"),
        ({"weights": (None, np.ones(3))}, "one number for each"),
    ],
)
def test_bad_arrays_are_refused(arrays, changes, message):
    with pytest.raises(ValueError, match=message):
        dta.DTA().fit(**dict(zip(("X1", "X2", "anchors"), arrays, strict=True)) | changes)
