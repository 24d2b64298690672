import anndata as ad
import numpy as np
import pandas as pd
import pytest

from dta._core.links.graph import check_connected
from dta._data.anchors import given_links
from dta._mudata import new_mudata

MODS = ("rna", "atac")


def anchor_rows(mdata, mods, anchors):
    links = given_links(mdata, mods, anchors)
    check_connected(mods, links)
    return links[0].rows


def named(rna, atac):
    return new_mudata(
        {
            mod: ad.AnnData(np.ones((len(names), 1)), pd.DataFrame(index=list(names)), pd.DataFrame(index=[mod]))
            for mod, names in zip(MODS, (rna, atac), strict=True)
        }
    )


@pytest.fixture
def mdata():
    mdata = named("abcd", "edba")
    mdata.obs["global"] = mdata.obs_names.isin(["a", "d"])
    mdata.obs["nullable"] = pd.array([True, None, False, True, None])
    mdata["atac"].obs["own"] = [False, True, False, True]
    return mdata


@pytest.mark.parametrize(
    "anchors",
    [
        "global",
        "nullable",
        "own",
        [True, False, False, True, False],
        np.array([True, False, False, True, False]),
        pd.Series({"d": True, "b": False, "a": True}),
        ["d", "a"],
        {"a", "d"},
        pd.Index(["a", "d"]),
        pd.Series(["a", "d"], dtype="category"),
        pd.DataFrame({"barcode": ["a", "d"]}),
        [("a", "a"), ("d", "d")],
        np.array([["d", "d"], ["a", "a"]]),
        pd.DataFrame({"x": ["a", "d"], "y": ["a", "d"]}),
        {"a": "a", "d": "d"},
    ],
    ids=lambda anchors: type(anchors).__name__,
)
def test_every_form_gives_the_same_rows(mdata, anchors):
    assert anchor_rows(mdata, MODS, anchors).tolist() == [[0, 3], [3, 1]]


def test_shared_names_and_pairs_of_different_names(mdata):
    assert anchor_rows(mdata, MODS, "shared").tolist() == [[0, 3], [1, 2], [3, 1]]
    for pairs in (zip("ca", "eb", strict=True), pd.DataFrame({"atac": ["e", "b"], "rna": ["c", "a"]})):
        assert anchor_rows(mdata, MODS, pairs).tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("anchors", "error", "message"),
    [
        (None, ValueError, "must be 'shared'"),
        ("absent", KeyError, "no column 'absent'"),
        (["a", "c"], KeyError, "not in modality 'atac': 'c'"),
        ([("e", "c"), ("a", "a")], KeyError, "Swap the columns"),
        ([("a", "a"), ("b", "a")], ValueError, r"repeat 1 cell of modality 'atac' \('a'\)"),
        (["a"], ValueError, "Too few anchors"),
        ([], ValueError, "Too few anchors"),
        ([0, 1], ValueError, "positions"),
        ([("a", "a"), ("b", None)], ValueError, "incomplete"),
        ([("a", "a", "a")], ValueError, "two names each"),
        ([True, False], ValueError, "2 entries.*5 cells"),
    ],
)
def test_bad_anchors_are_named(mdata, anchors, error, message):
    with pytest.raises(error, match=message):
        anchor_rows(mdata, MODS, anchors)


def test_columns_must_be_boolean_and_agree(mdata):
    mdata.obs["text"] = "False"
    with pytest.raises(ValueError, match="Convert it to bool"):
        anchor_rows(mdata, MODS, "text")
    mdata["rna"].obs["own"] = [True, True, False, True]
    with pytest.raises(ValueError, match="disagree on 'own' for the cells 'b'"):
        anchor_rows(mdata, MODS, "own")


@pytest.mark.parametrize(
    ("rna", "atac", "message"),
    [
        ("{}", "{}-1", "only by the suffix '-1'"),
        ("{}-1", "{}", "only by the suffix '-1'"),
        ("{}", "day1_{}", "only by the sample prefix 'day1_'"),
        ("a#{}-1", "b#{}-2", "only by a sample prefix or a suffix"),
    ],
)
def test_a_suffix_or_prefix_is_pointed_out(rna, atac, message):
    barcodes = ["AAACCTGAGCAT", "TTTGTCATCTGC"]
    mdata = named(*([form.format(barcode) for barcode in barcodes] for form in (rna, atac)))
    with pytest.raises(KeyError, match=message):
        anchor_rows(mdata, MODS, mdata["rna"].obs_names)
    with pytest.raises(ValueError, match=message):
        anchor_rows(mdata, MODS, "shared")
