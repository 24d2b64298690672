import speed


def test_a_table_has_a_measured_row_for_each_run(monkeypatch, capsys):
    monkeypatch.setattr(speed, "fresh", lambda job, *arguments: job(*arguments))
    speed.main(["small", "--scale", "0.05"])
    header, _, *rows = (line.strip("|").split("|") for line in capsys.readouterr().out.splitlines())
    table = [{name.strip(): cell.strip() for name, cell in zip(header, row, strict=True)} for row in rows]
    assert [row["cells"] for row in table] == ["1,000", "500", "500", "500"]
    assert float(table[0]["FOSCTTM"]) < 0.1
    assert float(table[-1]["align / this"]) > 0
