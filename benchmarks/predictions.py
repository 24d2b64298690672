"""Check what `dta` says of single cells, on paired real data whose pairing is hidden. Prints Markdown tables."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import report
import rivals
from measures import calibration_error
from mudata import MuData
from report import Row
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from tasks import PAIRED, Paired, cut, read_paired, stored_components

import dta
from dta._mudata import new_mudata

_CELLS, _ANCHORS = 1_500, (20, 100, 500)
#: A type is left out if it holds at least this share of the cells.
_LEAST_SHARE = 0.03
_SURE = 0.8


def _align(task: MuData, anchors: np.ndarray) -> MuData:
    dta.tl.align(task, *task.mod, anchors=anchors, use_rep=stored_components(task))
    return task


def _labelled(task: MuData, source: str, target: str) -> pd.DataFrame:
    """Transfer labels while the target's own are hidden, and give its cells that are not anchors."""
    truth = task[target].obs.pop("cell_type")
    dta.tl.transfer_labels(task, "cell_type", source=source)
    task[target].obs["cell_type"] = truth
    return task[target].obs.query("dta_status != 'anchor'")


def _without(paired: Paired, kind: str | None, n_cells: int, seed: int) -> Row:
    task, names = cut(paired, _ANCHORS[-1], n_cells, np.random.default_rng(seed), least_kept=1)
    (first, rna), (second, other) = task.mod.items()
    other = other[other.obs["cell_type"] != kind].copy()
    kept = np.isin(names, other.obs_names)
    task = _align(new_mudata({first: rna[~rna.obs_names.isin(names[~kept])].copy(), second: other}), names[kept])
    cells = _labelled(task, second, first)
    absent, marked = cells["cell_type"] == kind, cells["dta_status"] == "no_counterpart"
    return {
        "Found": marked[absent].mean(),
        "Sure of a wrong label": (cells["dta_cell_type_probability"][absent] > _SURE).mean(),
        "False alarms": marked[~absent].mean(),
    }


def absent(options: Namespace) -> Iterator[Row]:
    """One type at a time is left in RNA alone: the shares marked `no_counterpart`, and labelled at over 0.8."""
    for name, source in options.chosen(PAIRED).items():
        paired, n_cells = read_paired(options, *source), options.size(_CELLS)
        shares = paired["rna"].obs["cell_type"].value_counts(normalize=True)
        rows = [_without(paired, kind, n_cells, seed) for seed, kind in enumerate(shares.index[shares >= _LEAST_SHARE])]
        yield {"Data": name, "Types": len(rows), "Types mostly found": sum(int(row["Found"] > 0.5) for row in rows)} | (
            report.mean(rows) | {"False alarms, none left out": _without(paired, None, n_cells, 0)["False alarms"]}
        )


def _tasks(options: Namespace, paired: Paired, n_anchors: int) -> Iterator[tuple[MuData, np.ndarray]]:
    for seed in range(options.seeds):
        task, names = cut(paired, n_anchors, options.size(_CELLS), np.random.default_rng(seed), least_kept=0.25)
        yield _align(task, names), names


def _label_scores(cells: pd.DataFrame) -> Row:
    labelled = cells.dropna(subset="dta_cell_type")
    right = labelled["dta_cell_type"].to_numpy(str) == labelled["cell_type"].to_numpy(str)
    error = calibration_error(labelled["dta_cell_type_probability"].to_numpy(), right)
    return {"Accuracy": right.mean(), "Unlabelled": 1 - len(labelled) / len(cells), "Calibration error": error}


def labels(options: Namespace) -> Iterator[Row]:
    """`transfer_labels` in both directions, between different cells in different proportions."""
    for (name, source), n_anchors in product(options.chosen(PAIRED).items(), _ANCHORS):
        paired = read_paired(options, *source)
        rows = [
            _label_scores(_labelled(task, *mods))
            for task, _ in _tasks(options, paired, n_anchors)
            for mods in (list(paired), list(paired)[::-1])
        ]
        worst = max(row["Calibration error"] for row in rows)
        yield {"Data": name, "Anchors": n_anchors} | report.mean(rows) | {"Worst calibration error": worst}


def _imputation_scores(paired: Paired, task: MuData, anchors: np.ndarray) -> Row:
    rna = task["rna"]
    measured, points = rivals.normalized(paired["adt"][rna.obs_names], "adt").X, rna.obsm["dta_rep"]
    known = rna.obs_names.isin(anchors)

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


def imputation(options: Namespace) -> Iterator[Row]:
    """Mean correlation of imputed with measured proteins. The baselines learn from the anchors' RNA components."""
    cite = {name: source for name, source in PAIRED.items() if "CITE" in name}
    for (name, source), n_anchors in product(options.chosen(cite).items(), _ANCHORS):
        paired = read_paired(options, *source)
        rows = (_imputation_scores(paired, *task) for task in _tasks(options, paired, n_anchors))
        yield {"Data": name, "Anchors": n_anchors} | report.mean(rows)


PARTS = [absent, labels, imputation]

if __name__ == "__main__":
    report.run(__doc__, PARTS)
