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


@pytest.fixture
def read(tmp_path):
    def read(text, rna=RNA, atac=ATAC, encoding="utf-8"):
        (tmp_path / "anchors.csv").write_bytes(text.encode(encoding))
        mdata = new_mudata(
            {
                mod: ad.AnnData(np.ones((len(names), 1)), pd.DataFrame(index=names), pd.DataFrame(index=[mod]))
                for mod, names in (("rna", rna), ("atac", atac))
            }
        )
        return list(dta.io.read_anchors(tmp_path / "anchors.csv", mdata).itertuples(index=False, name=None))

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


def test_other_encodings_are_refused_with_the_remedy(read):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(table(*FORMS["clean"]), encoding="utf-16")
