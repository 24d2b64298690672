import numpy as np
import pytest

import dta
from dta.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; give its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dta.settings, "_n_jobs", None)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def cells(run, counts):
    counts.obs["anchor"] = np.arange(counts.n_obs) % 4 == 0
    dta.io.write(counts, "cells.h5mu")
    return counts
