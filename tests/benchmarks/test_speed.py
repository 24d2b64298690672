from concurrent.futures import ThreadPoolExecutor

import pytest
import report
import speed


def test_a_table_has_a_measured_row_for_each_call(monkeypatch, capsys):
    monkeypatch.setattr(speed, "worker", lambda: ThreadPoolExecutor(1))
    report.run(None, speed.PARTS, ["tools", "--scale", "0.1"])
    header, _, *rows = (line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("|"))
    assert [row[:2] for row in rows] == [
        [f"| `{name}`", "400"] for name in ("align", "transfer_labels", "cross_validate")
    ]
    assert all(len(row) == len(header) for row in rows)


def test_the_ratio_is_our_time_over_theirs():
    assert speed.beside({"s": 1.0}, "rival", {"s": 4.0}) == {"s": 1.0, "rival, s": 4.0, "Ratio": 0.25}


def test_a_part_says_which_file_it_lacks(capsys):
    with pytest.raises(SystemExit):
        report.run(None, [lambda options: [options.file("cells.h5mu")]], [])
    assert "cells.h5mu" in capsys.readouterr().err
