import numpy as np
import pandas as pd
import pytest

import dta


@pytest.mark.parametrize("name", ["cells.csv", "cells.tsv", "cells.csv.gz", "cells.tsv.gz"])
def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path, name):
    frame = pd.DataFrame(
        {
            "=label": pd.Categorical(["+ctrl", "CD4-CD8-, γδ", None]),
            "note": pd.array(["@home", " -a", "a;=1+1\r=2"], "string"),
            "mixed": [-1, "-b", None],
            "score": np.array([-0.1, np.nan, 2], np.float32),
        },
        index=["=1+1", "001", "AAA-1"],
    )
    before = frame.copy()
    dta.io.write_table(frame, tmp_path / name)
    saved = pd.read_csv(tmp_path / name, sep="," if "csv" in name else "\t", header=None, dtype=str, na_filter=False)
    assert saved.to_numpy().tolist() == [
        ["", "'=label", "note", "mixed", "score"],
        ["'=1+1", "'+ctrl", "'@home", "-1", "-0.1"],
        ["001", "CD4-CD8-, γδ", "' -a", "'-b", ""],
        ["AAA-1", "", "a;'=1+1\n'=2", "", "2.0"],
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_row_numbers_are_left_out_and_nothing_is_replaced_unasked(tmp_path):
    dta.io.write_table(pd.DataFrame({"n": [1]}), tmp_path / "a.csv")
    with pytest.raises(FileExistsError):
        dta.io.write_table(pd.DataFrame({"n": [2]}), tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"End the name in \.csv"):
        dta.io.write_table(pd.DataFrame({"n": [2]}), tmp_path / "a.xlsx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"n\n1\n"]
    dta.io.write_table(pd.DataFrame({"n": [2]}).rename_axis("-id"), tmp_path / "a.csv", overwrite=True)
    assert (tmp_path / "a.csv").read_bytes() == b"'-id,n\n0,2\n"
