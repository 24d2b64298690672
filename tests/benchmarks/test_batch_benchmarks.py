import batches
import numpy as np
import pytest


def test_an_ablation_turns_its_step_off_for_that_call_only():
    adata = batches.clusters(600, 2)
    whole = batches.ours(adata)
    assert not np.allclose(batches.ABLATIONS["dta without step 3"](adata), whole)
    np.testing.assert_array_equal(batches.ours(adata), whole)


def test_the_speed_table_has_a_row_for_each_size_and_number_of_batches(capsys):
    pytest.importorskip("harmonypy")
    batches.main(["speed", "--scale", "0.03"])
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert "dta / Harmony" in header
    assert [row.split(" | ")[:2] for row in rows] == [
        ["| 600", "4"],
        ["| 600", "40"],
        ["| 6,000", "4"],
        ["| 6,000", "40"],
    ]
