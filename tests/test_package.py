import os
import re
import subprocess
import sys
from pathlib import Path

import dta

ROOT = Path(__file__).parents[1]


def test_the_readme_example_runs(capsys):
    import matplotlib.pyplot as plt

    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    exec(example, {"__name__": __name__})
    plt.close()
    assert float(capsys.readouterr().out.split()[0]) < 0.1


def test_every_public_name_is_in_the_api_reference():
    public = {"DTA", "settings"}
    for module in set(dta.__all__) - public:
        public |= {f"{module}.{name}" for name in getattr(dta, module).__all__}
    listed = re.findall(r"^    ([\w.]+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(listed) == public


def test_importing_leaves_the_slow_libraries_alone():
    code = "import sys, dta.cli; print(*{'scanpy', 'ot', 'sklearn', 'matplotlib', 'pooch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split() == []


#: Scanpy turns to pynndescent only on large data, or when asked. Compiling its search takes minutes, and what broke
#: between versions was the handover of the graph, so an exact search stands in for it.
NEIGHBORS = """
from unittest import mock
import anndata, numpy as np, scanpy as sc
from scipy.spatial import KDTree

def search(points, *, n_neighbors, **_):
    distances, indices = KDTree(points).query(points, n_neighbors)
    return mock.Mock(neighbor_graph=(indices, distances), _raw_data=points)

adata = anndata.AnnData(np.random.default_rng(0).normal(size=(100, 5)).astype(np.float32))
with mock.patch("pynndescent.pynndescent_.NNDescent", search):
    sc.pp.neighbors(adata, transformer="pynndescent", method="gauss")
print((adata.obsp["connectivities"] > 0).sum(axis=1).min())
"""


def test_the_installed_scanpy_and_pynndescent_work_together():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", NEIGHBORS], capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) >= 14
