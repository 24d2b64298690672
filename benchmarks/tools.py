"""Measure the calibration of `transfer_labels` and the accuracy of `impute` on fully paired real data.

Every `.h5mu` file of the folder is used: the first modality is RNA, labels are in `obs["cell_type"]`, and a name in
both modalities is truly one cell. Prints Markdown tables.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from mudata import MuData
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from tasks import cut, holds_components

import dta

#: The share of cells that are anchors, and whether the sides hold different cells in different proportions.
LABEL_TASKS = {"1%": (0.01, False), "5%": (0.05, False), "5%, other proportions": (0.05, True), "20%": (0.2, False)}


def aligned_task(paired: MuData, share: float, disjoint: bool, seed: int) -> MuData:
    """Shuffle the cells, reveal some as anchors, and align."""
    task, anchors = cut(paired, share, np.random.default_rng(seed), least_kept=0.25 if disjoint else None)
    use_rep = {mod: "X" for mod, adata in task.mod.items() if holds_components(adata)}
    dta.tl.align(task, *task.mod, anchors=anchors, use_rep=use_rep)
    return task


def calibration_error(probability: np.ndarray, right: np.ndarray) -> float:
    """Average the gap between confidence and accuracy over ten equal bins of confidence, weighted by their cells."""
    bins = np.minimum((probability * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, probability - right)).sum() / len(probability))


def label_scores(task: MuData) -> Iterator[dict[str, float]]:
    """Transfer labels in each direction, and score the cells that are not anchors."""
    for source, target in (list(task.mod), list(task.mod)[::-1]):
        dta.tl.transfer_labels(task, "cell_type", source=source)
        cells = task[target].obs.query("dta_status != 'anchor'")
        labelled = cells.dropna(subset="dta_cell_type")
        right = labelled["dta_cell_type"].to_numpy(str) == labelled["cell_type"].to_numpy(str)
        error = calibration_error(labelled["dta_cell_type_probability"].to_numpy(), right)
        yield {"Accuracy": right.mean(), "Abstained": 1 - len(labelled) / len(cells), "ECE": error}


def imputation_scores(task: MuData) -> dict[str, float]:
    """Correlate predicted with measured CLR protein. The baselines get the same components of RNA."""
    rna, protein = task["rna"], task["adt"][task["rna"].obs_names]
    logs = np.log1p(protein.X.toarray() if sp.issparse(protein.X) else np.asarray(protein.X, float))
    measured, points = logs - logs.mean(axis=1, keepdims=True), rna.obsm["dta_rep"]
    known = rna.obs_names.isin(task.uns["dta"]["anchors"]["cell1"])

    def score(predicted: np.ndarray) -> float:
        # A cell without a prediction is given the anchors' mean, so that abstaining is no advantage.
        predicted = np.where(np.isnan(predicted), measured[known].mean(axis=0), predicted)
        return pd.DataFrame(predicted[~known]).corrwith(pd.DataFrame(measured[~known])).mean()

    def baseline(model: RidgeCV | KNeighborsRegressor) -> float:
        return score(model.fit(points[known], measured[known]).predict(points))

    nearest = product((3, 5, 10, 20), ("uniform", "distance"))
    return {
        "`impute`": score(dta.tl.impute(task, source="adt").X),
        "Ridge": baseline(RidgeCV(np.geomspace(1e-2, 1e5, 22))),
        "Best kNN": max(baseline(KNeighborsRegressor(k, weights=how)) for k, how in nearest if k < known.sum()),
    }


def print_table(table: pd.DataFrame) -> None:
    """Print a frame, with its index, as Markdown."""
    table = table.map("{:.3f}".format).reset_index()
    for row in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print("|", " | ".join(row), "|")
    print(flush=True)


def main(arguments: list[str] | None = None) -> None:
    """Run every task on every file, and print means over the seeds and directions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .h5mu files")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args(arguments)
    labels, proteins = [], []
    for path in sorted(options.data.glob("*.h5mu")):
        paired = mudata.read_h5mu(path)
        if "cell_type" not in paired["rna"].obs:
            continue
        for (name, (share, disjoint)), seed in product(LABEL_TASKS.items(), range(options.seeds)):
            row = {"Data": f"`{path.stem}`", "Anchors": name}
            task = aligned_task(paired, share, disjoint, seed)
            labels += [row | scores for scores in label_scores(task)]
            if "adt" in task.mod and not disjoint:
                proteins.append(row | imputation_scores(task))
    if not labels:
        parser.error(f"{options.data} holds no labelled .h5mu file")
    runs = pd.DataFrame(labels).groupby(["Data", "Anchors"], sort=False)
    print_table(runs.mean().assign(**{"Worst ECE": runs["ECE"].max()}))
    if proteins:
        print_table(pd.DataFrame(proteins).groupby(["Data", "Anchors"], sort=False).mean())


if __name__ == "__main__":
    main()
