import interfaces
import matplotlib.pyplot as plt
import pytest

from dta.cli import main


@pytest.mark.filterwarnings("ignore")
def test_every_statement_and_command_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join([interfaces.IMPORTS, interfaces.PREPARE.format(n_cells=200)]), {})
    for case in interfaces.CASES:
        if case.setup is None and "--help" not in case.call:
            assert main(case.call.split()[1:]) == 0, case.call
        elif case.setup is not None and not case.cold:
            exec("\n".join([interfaces.IMPORTS, case.setup, case.call]), {})
    plt.close("all")
    assert {"plot.png", "saved.h5mu", "saved.zarr", "saved.json"} <= {path.name for path in tmp_path.iterdir()}


def test_a_process_reports_its_peak_memory_or_its_failure(tmp_path):
    printed, peak = interfaces.run(["-c", "print(len(b'x' * 300_000_000))"], tmp_path)
    assert printed == "300000000\n"
    assert peak > 3e8
    with pytest.raises(RuntimeError, match="Failed"):
        interfaces.run(["-c", "raise SystemExit(1)"], tmp_path)
