"""Save small results in format 1, with what the release that wrote them made of them.

Run it with the code of commit ffc2d0c on the path: `python tests/format_1/make.py`. All cells are simulated.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import dta

FOLDER = Path(__file__).parent


def listed(values):
    """Give an array or a column as JSON can hold it."""
    values = np.asarray(values)
    return (values.astype(float).round(3) if values.dtype.kind == "f" else values.astype(str)).tolist()


def alignment(**options):
    """Align 120 cells a side and map 30 more; give both objects and the release's answers."""
    cells = dta.datasets.multiome(150, mod2="protein", n_genes=160, n_features=12, n_types=3)
    rna, adt = cells.mod
    new = cells[120:][rna].copy()
    mdata = cells[:120].copy()
    for adata in mdata.mod.values():
        adata.obs["batch"] = np.where(adata.obs_names.isin(mdata.obs_names[::2]), "a", "b")
    dta.tl.align(mdata, rna, adt, anchors=mdata.obs_names[::3], n_comps=6, **options)
    labelled, mapped = mdata.copy(), dta.tl.map_cells(mdata, new, rna, labels_key="cell_type", copy=True)
    dta.tl.transfer_labels(labelled, "cell_type", source=rna)
    scores = dta.tl.cross_validate(mdata, "cell_type")
    answers = {
        "foscttm": dta.metrics.foscttm(mdata),
        "partner_rank": dta.metrics.partner_rank(mdata)["mean"],
        "labels": listed(labelled[adt].obs["dta_cell_type"]),
        "cross_validation": listed(scores["foscttm"]),
        "imputed": listed(dta.tl.impute(mdata, mdata[adt].var_names[:2], source=adt).X),
        "mapped_labels": listed(mapped.obs["dta_cell_type"]),
        "mapped_points": listed(mapped.obsm["dta_rep"]),
        "mapped_embedding": listed(mapped.obsm["X_dta"][:, :3]),
    }
    return mdata, new, answers


def main():
    """Write `results.zip`, in which the files' empty space takes no room."""
    with tempfile.TemporaryDirectory() as name:
        folder, answers, results = Path(name), {}, {}
        for case, options in {"plain": {}, "batches": {"batch_key": "batch"}, "published": {"refine": False}}.items():
            results[f"{case}.h5mu"], new, answers[f"{case}.h5mu"] = alignment(**options)
        dta.io.write(new, folder / "new.h5ad")
        cells = dta.datasets.splatter_batches([80, 80, 50], n_genes=250, n_types=3, batch_effect=0.1)
        last = cells.obs["batch"] == "batch_3"
        dta.io.write(cells[last].copy(), folder / "new_batches.h5ad")
        results["integrated.h5ad"] = dta.tl.integrate(cells[~last].copy(), "batch", n_comps=8, copy=True)
        for file, data in results.items():
            assert data.uns["dta"]["format_version"] == 1
            answers.setdefault(file, {})["pairs"] = listed(dta.get.pairs(data).iloc[:, :2])
            dta.io.write(data, folder / file)
        (folder / "answers.json").write_text(json.dumps(answers))
        shutil.make_archive(str(FOLDER / "results"), "zip", folder)


if __name__ == "__main__":
    main()
