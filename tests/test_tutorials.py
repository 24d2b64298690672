"""The documentation's build runs the tutorials that need no download; this covers the rest."""

import json
from pathlib import Path

import pytest
from neurips_files import simulated, write_old_h5ad

import dta

TUTORIALS = Path(__file__).parents[1] / "tutorials"


def test_notebooks_are_stored_without_outputs():
    notebooks = [json.loads(path.read_text(encoding="utf-8")) for path in TUTORIALS.glob("*.ipynb")]
    assert notebooks
    assert not any(cell.get("outputs") for notebook in notebooks for cell in notebook["cells"])


def test_the_neurips_tutorial_runs_on_a_stand_in(tmp_path, monkeypatch):
    nbclient = pytest.importorskip("nbclient", reason="needs the extra `doc`")
    import nbformat

    # With the unpacked file in the cache, nothing is downloaded.
    name = dta.datasets._neurips.FULL["multiome"][0].url.rsplit("/", 1)[1].removesuffix(".gz")
    write_old_h5ad(tmp_path / name, *simulated("multiome", 3000))
    monkeypatch.setenv("DTA_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(TUTORIALS / "1_neurips_multiome.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
    assert dta.metrics.foscttm(dta.io.read(tmp_path / "s1d1_aligned.h5mu")) < 0.1
