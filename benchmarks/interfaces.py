"""Time everything that users call, each call in a new process, and print a Markdown table.

Times include the call's lazy imports and the loading of compiled code. Memory is the peak of the whole process,
so compare it with that of the first row that reads the same file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

# Every twentieth cell is an anchor. All results are computed before any call is timed.
PREPARE = """
cells = dta.datasets.multiome({n_cells}, n_types=12)
cells.obs["anchor"] = np.arange(cells.n_obs) % 20 == 0
starts = np.arange(cells["atac"].n_vars) * 10_000
cells["atac"].var_names = [f"chr1:{{start}}-{{start + 500}}" for start in starts]
genes = [f"chr1\\t{{at}}\\t{{at + 900}}\\t{{name}}\\t0\\t+\\n" for at, name in zip(starts, cells["rna"].var_names)]
pathlib.Path("genes.bed").write_text("".join(genes))
cells.update()
cells.write("counts.h5mu")
cells[cells.obs["anchor"]].copy().write("bridge.h5mu")
for mod in cells.mod:
    cells[mod].write(f"{{mod}}.h5ad")
dta.tl.align(cells, anchors="anchor")
cells.write("aligned.h5mu")
dta.io.write(dta.get.reference(cells, "cell_type", features=cells["rna"].var_names[:100]), "reference.h5mu")
del cells
batches = dta.datasets.splatter_batches({n_cells} // 4, n_batches=4)
batches.obs["donor"] = batches.obs["batch"].astype(str) + np.where(np.arange(batches.n_obs) % 2, "a", "b")
batches.obs["condition"] = batches.obs["donor"].str[-1]
batches.write("batches.h5ad")
dta.tl.integrate(batches, "batch")
batches.write("integrated.h5ad")
"""
IMPORTS = "import pathlib, time, anndata, mudata, numpy as np, dta"
COUNTS = "mdata = mudata.read_h5mu('counts.h5mu')"
ALIGNED = "mdata = mudata.read_h5mu('aligned.h5mu')"
BATCHES = "adata = anndata.read_h5ad('batches.h5ad')"
INTEGRATED = "adata = anndata.read_h5ad('integrated.h5ad')"
PARTS = f"{COUNTS}; bridge = mdata[mdata.obs['anchor']].copy(); rna, atac = mdata['rna'], mdata['atac']"
NEW = "reference, new = dta.io.read('reference.h5mu'), anndata.read_h5ad('atac.h5ad')"
# Two halves of the cells that measure the same genes, since the simulated peaks say nothing of the genes beside them.
UNPAIRED = (
    "rna = anndata.read_h5ad('rna.h5ad'); mdata = mudata.MuData({'a': rna[::2].copy(), 'b': rna[1::2].copy()}); del rna"
)
ARRAYS = (
    f"{ALIGNED}; rna, atac = (mdata[mod][mdata.obs_names].obsm['dta_rep'].copy() for mod in mdata.mod); "
    "pairs = np.flatnonzero(mdata.obs['anchor']).repeat(2).reshape(-1, 2); del mdata"
)


class Case(NamedTuple):
    """A statement to time, after an untimed `setup`; or, without one, a command line."""

    call: str
    setup: str | None = None
    #: Start with an empty compiler cache.
    cold: bool = False


def plot(call: str, setup: str = ALIGNED) -> Case:
    """Time a plot with its rendering, which Matplotlib puts off until it is saved."""
    return Case(f"dta.pl.{call}.figure.savefig('plot.png')", setup)


CASES = [
    Case("import dta", ""),
    Case(COUNTS, ""),
    Case("dta.pp.reduce(mdata)", COUNTS),
    Case("dta.pp.mosaic(bridge, rna=rna, atac=atac)", PARTS),
    Case("dta.pp.concat({'a': rna[::2], 'b': rna[1::2, 50:]})", PARTS),
    Case("dta.pp.gene_activity(atac, 'genes.bed')", PARTS),
    Case("dta.tl.align(mdata, anchors='anchor')", COUNTS),
    Case("dta.tl.align(mdata, anchors='labels', labels_key='cell_type')", COUNTS),
    Case("dta.tl.align(mdata, anchors='features')", UNPAIRED),
    Case("dta.tl.align(mdata, anchors='anchor')", COUNTS, cold=True),
    Case("dta.DTA().fit(rna, atac, pairs)", ARRAYS),
    Case(ALIGNED, ""),
    Case("dta.tl.transfer_labels(mdata, 'cell_type')", ALIGNED),
    Case("dta.tl.impute(mdata, mdata['rna'].var_names[:100])", ALIGNED),
    Case("dta.tl.cross_validate(mdata, 'cell_type')", ALIGNED),
    Case("dta.tl.map_cells(mdata, new, 'atac')", f"{ALIGNED}; new = mdata['atac'].copy()"),
    Case("dta.get.reference(mdata, 'cell_type')", ALIGNED),
    Case("dta.tl.map_cells(reference, new)", NEW),
    plot("embedding(reference, 'cell_type', query=new)", f"{NEW}; dta.tl.map_cells(reference, new)"),
    *(Case(f"dta.get.{name}(mdata)", ALIGNED) for name in ("pairs", "joint", "paired", "populations", "quality")),
    *(Case(f"dta.metrics.{name}(mdata)", ALIGNED) for name in ("foscttm", "partner_rank", "feature_mapping_error")),
    Case("dta.metrics.label_transfer_accuracy(mdata, 'cell_type')", ALIGNED),
    plot("mass_curve(mdata)"),
    plot("embedding(mdata, 'cell_type', lines=True)"),
    plot("embedding(mdata, mdata['rna'].var_names[0])"),
    plot("coupling(mdata, 'cell_type')"),
    plot("anchors(mdata)"),
    plot("summary(mdata, 'cell_type')['status']"),
    Case("dta.io.write(mdata, 'saved.h5mu', overwrite=True)", ALIGNED),
    Case("dta.io.write(mdata, 'saved.zarr', overwrite=True)", ALIGNED),
    Case("dta.io.write_table(mdata['rna'].obs, 'saved.csv', overwrite=True)", ALIGNED),
    Case(BATCHES, ""),
    Case("dta.tl.integrate(adata, 'batch')", BATCHES),
    Case("dta.tl.integrate(adata, ['batch', 'donor'], keep='condition')", BATCHES),
    Case("dta.tl.integrate(adata, 'batch', genes=adata.var_names[:100])", BATCHES),
    Case("dta.metrics.batch_mixing(adata, 'batch')", INTEGRATED),
    Case("dta.metrics.label_conservation(adata, 'cell_type')", INTEGRATED),
    plot("summary(adata, 'cell_type')['status']", INTEGRATED),
    Case("dta --help"),
    Case("dta mosaic --bridge bridge.h5mu --unpaired rna rna.h5ad --unpaired atac atac.h5ad -o saved.h5mu --overwrite"),
    Case("dta align counts.h5mu --anchors anchor -o saved.h5mu --quality saved.json --overwrite"),
    Case("dta transfer aligned.h5mu --labels-key cell_type --source rna --table saved.csv --overwrite"),
    Case("dta impute aligned.h5mu --source rna -o saved.h5ad --overwrite"),
    Case("dta reference aligned.h5mu --labels-key cell_type -o saved.h5mu --overwrite"),
    Case("dta map reference.h5mu atac.h5ad -o saved.h5ad --table saved.csv --overwrite"),
    Case("dta integrate batches.h5ad --batch-key batch -o saved.h5ad --overwrite"),
]


def run(arguments: list[str], folder: Path, **environment: str) -> tuple[str, float]:
    """Run Python in `folder`; give what it printed and its peak memory in bytes."""
    environment = os.environ | {"MPLBACKEND": "Agg", "TQDM_DISABLE": "1", "PYTHONWARNINGS": "ignore"} | environment
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Failed: {' '.join(arguments)}")
    return printed, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(case: Case, folder: Path) -> tuple[float, float]:
    """Give the seconds that a case takes and its peak memory."""
    if case.setup is None:
        start = time.perf_counter()
        _, peak = run(["-m", *case.call.split()], folder)
        return time.perf_counter() - start, peak
    imports = "import time" if case.call.startswith("import") else IMPORTS
    lines = [imports, case.setup, "start = time.perf_counter()", case.call, "print(time.perf_counter() - start)"]
    cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if case.cold else {}
    printed, peak = run(["-c", "\n".join(lines)], folder, **cache)
    return float(printed.split()[-1]), peak


def main(arguments: list[str] | None = None) -> None:
    """Print a row as soon as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[2_000, 50_000], help="cells in each modality")
    parser.add_argument("--only", nargs="+", default=[""], help="keep the calls that contain one of these texts")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(tempfile.mkdtemp(dir=root)) for _ in options.cells]
        for n_cells, folder in zip(options.cells, folders, strict=True):
            warm_up = "dta.pl.embedding(batches)"
            run(["-c", "\n".join([IMPORTS, PREPARE.format(n_cells=n_cells), warm_up])], folder)
        print("| Call |", *(f"{n_cells:,} cells: s | GB |" for n_cells in options.cells))
        print("|---|" + "--:|--:|" * len(options.cells))
        for case in CASES:
            if any(text in case.call for text in options.only):
                figures = [measure(case, folder) for folder in folders]
                name = f"`{case.call}`" + ", cold compiler cache" * case.cold
                print(f"| {name} |", *(f"{seconds:.2f} | {peak / 1e9:.2f} |" for seconds, peak in figures), flush=True)


if __name__ == "__main__":
    main()
