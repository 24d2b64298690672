import numpy as np
import pandas as pd
import pytest

import dta
from dta._data.features import find_features, match_features
from dta._data.features.antibodies import antibody_keys, is_panel

PANEL = ["CD56", "CD11b", "CD127"]


def var(names, **columns):
    return pd.DataFrame(columns, index=list(names))


def matched(own, wanted, feature_map=None):
    own, wanted = (side if isinstance(side, pd.DataFrame) else var(side) for side in (own, wanted))
    table = match_features(own, wanted, "the query", feature_map).table
    return dict(zip(table["original"], table["matched"], strict=True))


def peaks(starts, width=500, form="chr1:{}-{}"):
    return var(form.format(start, start + width) for start in starts)


@pytest.mark.parametrize(
    ("marker", "spellings"),
    [
        ("CD4", "CD4_TotalSeqB;CD4.1;CD4-1;anti-CD4;anti-human CD4;adt_CD4;CD4_PROT;cd4;CD4_A0072;Hu.CD4_RPA.T4"),
        ("CD4", "CD4-GAGGTTAGTGATGGA;CD4:SK3|CD4|AHS0032|pAbO;145Nd_CD4;TotalSeq-C0072 anti-human CD4;CD4.1_TotalSeqC"),
        ("HLA-DR", "HLA.DR;HLA_DR_TotalSeqC;HLADR;HLA-DR-1"),
        ("CD279", "PD-1;PD1_TotalSeqB;CD279 (PD-1);PD.1.1;CD279_PD1"),
        ("CD8", "CD8a;CD8A_ADT;CD8 alpha"),
        ("CD197", "CCR7;CD197(CCR7)"),
        ("CD138", "CD138-1(Syndecan-1)"),
        ("CD117", "CD117(c-kit)"),
        ("TCRgd", "TCR γ/δ;TCR_gamma_delta"),  # noqa: RUF001
        ("IgG1Kiso", "IgG1_control_TotalSeqB;Mouse IgG1, kappa isotype Ctrl"),
    ],
)
def test_an_antibody_is_found_under_its_spellings(marker, spellings):
    for name in spellings.split(";"):
        assert matched([name, *PANEL], [*PANEL, marker]).get(name) == marker, name
        assert find_features(var([name, *PANEL]), [marker, "CD999"]).tolist() == [0, -1], name


@pytest.mark.parametrize(
    "names",
    [
        "CD3;CD33;CD31;CD32;CD3z",
        "CD3-1;CD31;CD1c;CD1d;CD1a;CD11a;CD11a/CD18;CD18;CD16;CD16/32;CD8;CD8b",
        "CD45;CD45RA;CD45RO;CD45R;CD45.1;CD45.2;CD90;CD90.1;CD90.2;CD44;CD44v6",
        "TCR;TCRab;TCR Va7.2;TCR Va7;TCR Va24;TCR Vb8.1;TCR Vb8.2;TCRVd1;TCRVd2",
        "IgG;IgG1;IgG1Kiso;IgG2aKiso;IgG2bKiso;ratIgG2bKiso;Rat IgG1 lambda isotype;Rat IgG1 kappa isotype",
        "PD-1;PD-L1;PD-L2;TIM-1;TIM-3;Siglec-1;Siglec-8;HLA-DR;HLA-DR-DP-DQ;HLA-A2;HLA-ABC;CD247;CD247 pY142",
    ],
)
def test_different_markers_are_never_merged(names):
    markers = [antibody_keys(f"{name}_TotalSeqB").marker for name in names.split(";")]
    assert len(set(markers)) == len(markers)


def test_exact_names_win_and_features_of_one_set_stay_apart():
    assert matched(["CD8a", "CD8"], ["CD8"]) == {"CD8": "CD8"}
    assert matched(["CD8", "CD8a"], ["anti-human CD8a"]) == {"CD8a": "anti-human CD8a"}
    assert matched(["CD3-2", "CD3-1"], ["CD3"]) == {"CD3-1": "CD3"}
    with pytest.raises(ValueError, match="'CD3' could be any of 'CD3-2', 'CD3-1'"):
        find_features(var(["CD3-2", "CD3-1"]), ["CD3"])


def test_genes_do_not_follow_the_rules_of_antibodies():
    assert matched(["NKX2-1", "MT-CO1", "H2-K1", "CD4-1", "CCR7"], ["NKX2", "MT-CO2", "H2-K", "CD8A", "CD3E"]) == {}
    assert matched(["Cd4", "Cd8a", "Ccr7"], ["CD4", "CD8A", "CCR7"]) == {}
    assert matched(var(["CD3E", "CCR7"], feature_types="Gene Expression"), ["CD3", "CD197"]) == {}


def test_symbols_and_ids_are_matched_where_a_table_has_both():
    ids = ["ENSG00000000001", "ENSG00000000002"]
    both = var(["A", "B"], gene_ids=ids)
    assert matched([f"{ids[1]}.12"], both) == {f"{ids[1]}.12": "B"}
    assert matched(var(ids, feature_name=["A", "B"]), ["B"]) == {ids[1]: "B"}
    assert matched(var(["B", "old"], ensembl=ids), both) == {"B": "A", "old": "B"}
    assert find_features(both, [ids[1], "A", "a", "A"]).tolist() == [1, 0, -1, 0]


def test_a_users_map_outranks_names_in_either_direction():
    assert matched(["a", "b"], ["a", "b"], {"a": "b", "b": "a"}) == {"a": "b", "b": "a"}
    assert matched(["x", "b"], ["b"], {"x": "b"}) == {"x": "b"}
    assert matched(["b"], ["x"], {"x": "b"}) == {"b": "x"}
    assert matched(["T4", *PANEL], ["CD4_TotalSeqB"], {"T4": "CD4"}) == {"T4": "CD4_TotalSeqB"}
    assert matched(["CD8a", "CD56"], ["CD8", "CD56"], {"CD8a": "other"}) == {"CD56": "CD56"}


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="'a' occur more than once"):
        matched(["a", "a", "b"], ["b", "a"])


def test_each_count_goes_whole_to_the_peak_it_overlaps_most():
    own = var(["1_1000_2300", "1_5000_5100", "1_5200_5300", "1_9000_9500", "2_1000_1500"])
    wanted = peaks([1000, 2000, 5000])
    match = match_features(own, wanted, "the query")
    assert (np.array([1, 2, 4, 8, 16]) @ match.matrix).tolist() == [1, 0, 6]
    assert match.found.tolist() == [True, False, True]
    assert find_features(wanted, ["1-2000-2500", "chr1:5100-5200", "chr9:100-200"]).tolist() == [1, 2, -1]
    with pytest.raises(ValueError, match="could be any of"):
        find_features(wanted, ["chr1:1000-2300"])


def test_another_genome_build_is_refused_but_other_calls_and_bins_are_not():
    rng = np.random.default_rng(0)
    starts = np.unique(rng.integers(1000, 30_000_000, 3000))
    with pytest.raises(ValueError, match="the query seem to be on another genome build"):
        match_features(peaks(starts + 40_000), peaks(starts), "the query")
    partly = np.unique(np.r_[starts[::4] + 100, rng.integers(1000, 30_000_000, 2000)])
    assert match_features(peaks(partly), peaks(starts), "the query").found[::4].mean() > 0.9
    bins = peaks(range(0, 30_005_000, 5000), 5000)
    assert len(match_features(peaks(starts), bins, "the query").table) == len(starts)
    assert match_features(bins, peaks(starts), "the query").found.mean() > 0.7


def test_real_panels_are_told_from_genes_and_matched(data_dir):
    covid, tenx = (dta.io.read(data_dir / name) for name in ("cite_covid_3batch.h5mu", "pbmc_cite_6k.h5mu"))
    assert is_panel(covid["adt"].var)
    assert not is_panel(covid["rna"].var)
    found = matched(tenx["adt"].var, covid["adt"].var)
    expected = {name: name.split("_")[0] for name in tenx["adt"].var_names}
    assert found == expected | {"CD8a_TotalSeqB": "CD8", "PD-1_TotalSeqB": "CD279"}
