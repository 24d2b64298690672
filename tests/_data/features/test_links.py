from importlib.resources import files

import pandas as pd
import pytest

from dta._data.features import link_features
from dta._data.features.antibodies import antibody_keys

GENES = pd.DataFrame({"chrom": "1", "start": [5000, 20000], "end": [9000, 30000], "name": ["CD4", "NCAM1"]})
PEAKS = ["chr1:6000-6500", "chr1:7000-7500", "chr1:21000-21500", "chr2:100-600"]


def links(first, second, **options):
    """List each link's features on both sides, which must not depend on the order of the sides."""
    sides = [side if isinstance(side, pd.DataFrame) else pd.DataFrame(index=side) for side in (first, second)]
    found = []
    for order in (1, -1):
        names, *weights = link_features(*sides[::order], owners=("one", "the other"), **options)
        members = [
            [" ".join(var.index[column > 0]) for column in own.toarray().T]
            for var, own in zip(sides, weights[::order], strict=True)
        ]
        found.append(dict(zip(*members, strict=True)))
        assert len(names) == len(found[-1])
    assert found[0] == found[1]
    return found[0]


def test_antibodies_are_linked_to_their_genes_but_isoforms_and_controls_are_not():
    panel = ["CD3_TotalSeqB", "PD-1", "CD45RA", "IgG1_control", "CD45", "anti-SOX2", "CD19"]
    genes = ["CD3D", "CD3E", "PDCD1", "PTPRC", "IGHG1", "SOX2", "ACTB"]
    assert links(panel, genes) == {"CD3_TotalSeqB": "CD3D CD3E", "PD-1": "PDCD1", "CD45": "PTPRC", "anti-SOX2": "SOX2"}


def test_mouse_genes_and_ensembl_ids():
    panel = ["CD8b", "Ly-6G", "I-A/I-E", "CD4"]
    assert links(panel, ["Cd8b1", "Ly6g", "H2-Aa", "Cd4"]) == dict(
        zip(panel, ["Cd8b1", "Ly6g", "H2-Aa", "Cd4"], strict=True)
    )
    assert links(["CD56"], pd.DataFrame({"gene_name": ["NCAM1"]}, ["ENSG00000149294"])) == {"CD56": "ENSG00000149294"}


def test_a_users_map_extends_and_overrides_the_table():
    own = {"CD3": "CD3E", "mine": ["ACTB", "CD3D"], "CD56": []}
    found = links(["CD3_ADT", "CD56", "mine"], ["CD3D", "CD3E", "NCAM1", "ACTB"], feature_map=own)
    assert found == {"CD3_ADT": "CD3E", "mine": "CD3D ACTB"}
    assert links(["a", "b"], ["X", "Y"], feature_map={"a": ["X", "Y"]}) == {"a": "X Y"}
    assert links(["a", "b"], ["X", "Y"], feature_map={"a": "Y"}) == {"a": "Y"}


def test_the_same_features_are_linked():
    assert links(["CD3E", "SOX2"], ["CD3D", "SOX2", "CD3E", "ACTB"]) == {"CD3E": "CD3E", "SOX2": "SOX2"}
    assert links(["145Nd_CD4", "PD-1"], ["CD279", "CD4", "CD3"]) == {"145Nd_CD4": "CD4", "PD-1": "CD279"}
    with pytest.raises(ValueError, match=r"No feature of one is linked.*mouse and human"):
        links(["Sox2"], ["SOX2"])


def test_peaks_are_linked_through_an_annotation():
    assert links(["ACTB", "CD4"], PEAKS, gene_annotation=GENES) == {"CD4": " ".join(PEAKS[:2])}
    assert links(["CD56", "CD3"], PEAKS, gene_annotation=GENES) == {"CD56": PEAKS[2]}
    with pytest.raises(ValueError, match="peaks of the other to one, give `gene_annotation`"):
        links(["CD4"], PEAKS)


def test_each_name_in_the_table_belongs_to_its_own_row():
    lines = files("dta._data.features").joinpath("antibodies.txt").read_text().splitlines()
    rows = [line.split("|")[0].split() for line in lines if line and not line.startswith("#")]
    found = [{antibody_keys(name).marker for name in names} for names in rows]
    assert [row for row in found if len(row) > 1] == []
    assert len(set.union(*found)) == len(rows)
