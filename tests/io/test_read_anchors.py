import gzip
import zipfile

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import dta
from dta._mudata import new_mudata

RNA = ["AAACCCAAGA-1", "AAACGGTTCT-1", "CCCGTTACGA-1", "GGGTACCTAA-1"]
ATAC = ["TTTGACAGCC-1", "TTAGGCATCA-1", "GATTACAGAT-1", "CATCATCATG-1"]
PAIRS = list(zip(RNA[:3], ATAC[1:], strict=True))
NUMBERS = [str(number) for number in range(12)]


def cells(**names):
    return new_mudata(
        {
            mod: ad.AnnData(np.ones((len(own), 1)), pd.DataFrame(index=own), pd.DataFrame(index=[mod]))
            for mod, own in names.items()
        }
    )


@pytest.fixture
def read(tmp_path):
    def read(text, rna=RNA, atac=ATAC, encoding="utf-8", **more):
        (tmp_path / "anchors.csv").write_bytes(text.encode(encoding))
        mods = ("rna", "atac", *more) if more else ()
        frame = dta.io.read_anchors(tmp_path / "anchors.csv", cells(rna=rna, atac=atac, **more), *mods)
        return [tuple(None if pd.isna(name) else name for name in row) for row in frame.to_numpy()]

    return read


def table(header, row):
    return header + "".join(row.format(n=n, r=r, a=a) for n, (r, a) in enumerate(PAIRS, 1))


FORMS = {
    "clean": ("rna,atac\n", "{r},{a}\n"),
    "no header": ("", "{r},{a}\n"),
    "Excel in Europe": ("\ufeffGEX;Peaks\r\n", "{r};{a}\r\n"),
    "Excel without a header": ("\ufeff", "{r},{a}\r\n"),
    "Excel with a title and empty cells": ("sep=;\nBridge, run 2;;;\n;;;\n;first;second;\n", ";{r};{a};\n;;;\n"),
    "old Mac line ends": ("a,b\r", "{r},{a}\r"),
    "write.csv": ('"","a","b"\n', '"{n}","{r}","{a}"\n'),
    "write.csv2 of a subset": ('"";"a";"b"\n', '"{n}7";"{r}";"{a}"\n'),
    "write.csv with cells as row names": ('"","a","b"\n', '"{r}","{r}","{a}"\n'),
    "write.table": ('"V1" "V2"\n', '"{n}" "{r}" "{a}"\n'),
    "row numbers without a header": ("", "{n}\t{r}\t{a}\n"),
    "a pandas Series": (",atac\n", "{r},{a}\n"),
    "pandas without column names": (",0,1\n", "{n},{r},{a}\n"),
    "stray spaces": (" rna , atac \n\n", ' {r}\xa0, "{a}" \n  \n'),
    "swapped": ("x,y\n", "{a},{r}\n"),
    "further columns": ("type,x,score,y\n", '"T, naive",{r},0.5,{a}\n'),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_people_save_them_give_the_clean_result(read, form):
    assert read(table(*FORMS[form])) == PAIRS


@pytest.mark.parametrize(("header", "row"), [("", "{r}\n"), ("My cells\n", "{r}\n"), ('"","x"\n', '"{n}","{r}"\n')])
def test_one_column_names_cells_of_both_sides(read, header, row):
    assert read(table(header, row), atac=RNA) == [(name, name) for name in RNA[:3]]


def test_annotations_beside_one_column_are_ignored_but_misspelt_names_are_not(read):
    assert read(table(",type,anchor,score\n", "{r},T cell,True,0.{n}\n"), atac=RNA) == [(r, r) for r in RNA[:3]]
    with pytest.raises(KeyError, match="cell_1"):
        read(table("a,b\n", "{r},cell_{n}\n"), atac=RNA)


def test_the_header_orders_columns_that_fit_either_way(read):
    assert read(f"ATAC barcode,RNA barcode\n{RNA[0]},{RNA[1]}\n", atac=RNA) == [(RNA[1], RNA[0])]


def test_names_stay_text(read):
    names = ["001", "NA", "1e3", "TRUE", "two words"]
    assert read("NA,001\n001,1e3\nTRUE,two words\n", names, names) == [
        ("NA", "001"),
        ("001", "1e3"),
        ("TRUE", "two words"),
    ]


@pytest.mark.parametrize(
    "text", ["7,3\n5,9\n", "1,7,3\n2,5,9\n", ",0,1\n0,7,3\n1,5,9\n", '"x" "y"\n"4" "7" "3"\n"8" "5" "9"\n']
)
def test_cells_named_by_numbers_are_not_confused_with_row_numbers(read, text):
    assert read(text, NUMBERS, NUMBERS) == [("7", "3"), ("5", "9")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,7\n2,5\n", "row numbers or cell names"),
        (",x\n4,7\n8,5\n", "row numbers or cell names"),
        ("0,1\n7,3\n", "could be a header or an anchor"),
        ("4,7,3\n8,5,9\n", "3 of the 3 columns"),
    ],
)
def test_a_table_with_two_readings_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, NUMBERS, NUMBERS)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("\n\n", ValueError, "is empty"),
        ("rna,atac\n", ValueError, "has no anchors"),
        (f"a,b\n{RNA[0]},{ATAC[0]}\n\n{RNA[1]},\n", ValueError, "Line 4 .* lacks a cell name"),
        (table("a,b\n", "{r},\n"), ValueError, "Line 2 .* lacks a cell name"),
        (table("a,b\n", "{r},{a}\n").replace("-1", ""), KeyError, "3 anchor cells .* only by the suffix '-1'"),
        (table("", "{r},pbmc_{a}\n"), KeyError, "only by the sample prefix 'pbmc_'"),
        (table("ACGTACGTAC-1,ACGTACGTAC-1\n", "{r},{a}\n"), KeyError, "'ACGTACGTAC-1'"),
    ],
)
def test_faults_are_named_and_never_skipped(read, text, error, message):
    with pytest.raises(error, match=message):
        read(text)


def test_lost_leading_zeros_are_explained(read):
    with pytest.raises(KeyError, match=r"Line 2 .* '7', but the cell is named '007'"):
        read("rna,atac\n7,8\n8,7\n", ["007", "008"], ["007", "008"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("sample", ["Zürich", "é", "5µm", "Ærø°", "ß"])
def test_excels_encodings_are_read(read, encoding, sample):
    names = [f"{sample}_{name}" for name in RNA]
    assert read(f"rna\tatac\r\n{names[0]}\t{ATAC[0]}\r\n", names, encoding=encoding) == [(names[0], ATAC[0])]


def test_a_gzipped_table_is_read_and_a_workbook_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(table(*FORMS["clean"]).encode()))
    frame = dta.io.read_anchors(tmp_path / "a.csv.gz", cells(rna=RNA, atac=ATAC))
    assert list(frame.itertuples(index=False)) == PAIRS
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as workbook:
        workbook.writestr("sheet1.xml", table(*FORMS["clean"]))
    with pytest.raises(ValueError, match="CSV UTF-8"):
        dta.io.read_anchors(tmp_path / "a.xlsx", cells(rna=RNA, atac=ATAC))


@pytest.mark.parametrize(
    ("title", "true", "false"),
    [
        ("good", "TRUE", "FALSE"),
        ("good", "True", ""),
        ("good", "yes", "No"),
        ("good", "WAHR", "NA"),
        (None, "TRUE", "FALSE"),
        ("is_anchor", "1", "0"),
        ("Keep", "1.0", ""),
    ],
)
def test_a_true_false_column_keeps_its_true_rows(read, title, true, false):
    rows = f"{RNA[0]},{false}\n{RNA[1]},{true}\n{RNA[2]},{true}\nAAAAAAAAAA-1,{false}\n"
    assert read((f",{title}\n" if title else "") + rows, atac=RNA) == [(name, name) for name in RNA[1:3]]
    rows = f"{RNA[0]},,{false}\n{RNA[1]},{ATAC[0]},{true}\n"
    assert read((f"a,b,{title}\n" if title else "") + rows) == [(RNA[1], ATAC[0])]


def test_the_title_tells_which_column_marks_anchors(read):
    assert read("a,b,doublet,anchor\n0,1,TRUE,0\n1,0,FALSE,1\n", NUMBERS, NUMBERS) == [("1", "0")]
    assert read(table("cell1,cell2,agreement,suspect\n", "{r},{a},0.9,False\n")) == PAIRS


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("batch", ["0", "1", "1"], "unclear whether 'batch'"),
        ("good,doublet", ["yes,no", "no,no", "no,yes"], "unclear whether 'good'.*'doublet'"),
        ("good", ["TRUE", "maybe", "FALSE"], "Line 3 .* 'maybe'"),
        ("is_anchor", ["ja", "nein", "ja"], "Line 2 .* 'ja'"),
        ("good", ["FALSE", "", "FALSE"], "No row .* is true"),
    ],
)
def test_unclear_true_false_columns_are_refused(read, header, values, message):
    rows = "".join(f"{r},{a},{value}\n" for (r, a), value in zip(PAIRS, values, strict=True))
    with pytest.raises(ValueError, match=message):
        read(f"rna,atac,{header}\n{rows}")


@pytest.mark.parametrize("header", ["adt,rna,atac\n", "x,y,z\n", ""])
def test_three_modalities_may_be_paired_in_part(read, header):
    text = f"{header}p1,{RNA[0]},{ATAC[0]}\np2,{RNA[1]},\nNA,{RNA[2]},{ATAC[2]}\n"
    assert read(text, adt=["p1", "p2"]) == [(RNA[0], ATAC[0], "p1"), (RNA[1], None, "p2"), (RNA[2], ATAC[2], None)]
    with pytest.raises(ValueError, match="lacks a cell name"):
        read(f"{text},{RNA[3]},\n", adt=["p1", "p2"])


def test_a_modality_may_lack_a_column_only_under_a_header(read):
    assert read(table(*FORMS["clean"]), adt=["p1"]) == [(*pair, None) for pair in PAIRS]
    with pytest.raises(ValueError, match="head them with the modalities' names"):
        read(table(*FORMS["no header"]), adt=["p1"])


def test_one_column_names_a_cell_in_every_modality_that_has_it(read):
    sides = {"atac": RNA[:2], "adt": RNA[1:3]}
    assert read("\n".join(RNA[:3]), **sides) == [(RNA[0], RNA[0], None), (RNA[1],) * 3, (RNA[2], None, RNA[2])]
    with pytest.raises(KeyError, match=RNA[3]):
        read("\n".join(RNA), **sides)


@pytest.mark.parametrize(
    ("present", "named", "expected"),
    [
        (["adt", "rna"], {}, ["rna", "adt"]),
        (["a", "b"], {"mod1": "b"}, ["b", "a"]),
        (["adt", "atac", "rna"], {}, ["rna", "atac"]),
        (["adt", "atac", "rna"], {"mod2": "adt"}, ["rna", "adt"]),
    ],
)
def test_modalities_that_are_not_named_are_filled_in(tmp_path, present, named, expected):
    (tmp_path / "a.csv").write_text(RNA[0])
    assert list(dta.io.read_anchors(tmp_path / "a.csv", cells(**dict.fromkeys(present, RNA)), **named)) == expected
