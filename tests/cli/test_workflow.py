import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pandas as pd
import pytest
from mudata import MuData

import dta

SNAKEFILE = Path(__file__).parents[2] / "docs/workflow/Snakefile"


@pytest.mark.skipif(shutil.which("snakemake") is None, reason="needs the snakemake command")
def test_the_workflow_in_the_manual_goes_from_files_to_answers(tmp_path):
    cells = dta.datasets.multiome(500, mod2="protein", n_genes=200, n_types=4)
    names, truth = cells.obs_names, cells["rna"].obs["cell_type"].astype(str)
    rna, adt = cells["rna"], cells["protein"]
    adt.obs = adt.obs[[]]
    files = {"rna.h5ad": rna[names[100:250]], "adt.h5ad": adt[names[250:400]], "new.h5ad": rna[names[400:]]}
    files["cite.h5mu"] = MuData({"rna": rna[names[:100]].copy(), "adt": adt[names[:100]].copy()})
    (tmp_path / "data").mkdir()
    for name, data in files.items():
        dta.io.write(data, tmp_path / "data" / name)

    def snakemake():
        search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        env = os.environ | {"PATH": search, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        command = [shutil.which("snakemake"), "--snakefile", SNAKEFILE, "--cores", "2"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    done, results = snakemake(), tmp_path / "results"
    assert done.returncode == 0, done.stderr
    labelled = pd.read_csv(results / "cells.csv", index_col="original_name").query("dataset == 'adt_only'")
    mapped = pd.read_csv(results / "new_cells.csv", index_col="cell")
    for table, n_cells in ((labelled, 150), (mapped, 100)):
        assert (table["dta_cell_type"] == truth[table.index]).sum() > 0.85 * n_cells
    assert pd.read_csv(results / "proteins.csv", index_col="cell").shape == (250, 30)
    assert mapped.filter(like="imputed_").shape == (100, 30)

    quality = json.loads((results / "qc.json").read_text())
    quality["anchors"][0]["foscttm"] = 0.5
    (results / "qc.json").write_text(json.dumps(quality))
    (results / "checked.txt").unlink()
    failed = snakemake()
    assert failed.returncode != 0
    assert "Hidden pairs lie far apart" in failed.stderr
