"""Measure what each step of the method is worth, by leaving it out. Prints Markdown tables; lower is better."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import report
from anndata import AnnData
from batches import PRIVATE, with_private_type
from measures import intrusion, label_error, unmixed
from report import Row
from tasks import BATCHES, PAIRED, Paired, cut, read_batches, read_paired, stored_components

import dta
from dta._core import correct, fit
from dta._core.model import Covariates, Link, Settings, View
from dta._core.threads import serial_blas
from dta._data.batch_design import read_design
from dta._data.representation import represent

#: For each part, the steps and the parameters that turn them off. `None` skips `fit.prepare`.
WITHOUT: dict[str, dict[str, dict | None]] = {
    "alignment": {
        "nothing": {},
        "the soft coupling": {"transport_rounds": 0},
        "diffusion coordinates": {"n_modes": 0},
        "the noise floor": {"noise_share": 0},
        "evening out components and cells": {"scale_power": 1, "length_power": 0},
        "relaxed marginals": {"balance": 1},
        "local mixing": {"mix": False},
        "screening the anchors": {"screen": False},
        "correcting the bridge": None,
    },
    "correction": {
        "nothing": {},
        "rescaling the features": {"rescale": False},
        "relaxed proportions": {"balance": 1},
        "transport between regions": {"transport_rounds": 0},
        "matching covariances": {"first_stretch": 1_000},
        "local mixing": {"mixing_rounds": 0},
    },
}
#: The number of anchors, the least share that a side keeps of a type if the sides differ, and the anchors' fault.
SCENARIOS = {
    "FOSCTTM, 25 anchors": (25, None, None),
    "FOSCTTM, 100 anchors": (100, None, None),
    "FOSCTTM, a fifth false": (100, None, "false"),
    "Label error, other proportions": (100, 0.1, None),
    "Label error, shifted bridge": (100, 0.1, "shifted"),
}
_CELLS = 1_500


@dataclass(frozen=True)
class Task:
    """Both sides before and after `fit.prepare`, their anchors, and the hidden truth about the other cells."""

    scenario: str
    views: list[View]
    prepared: list[View]
    anchors: np.ndarray
    others: list[np.ndarray]
    labels: np.ndarray

    @classmethod
    def of(cls, paired: Paired, scenario: str, n_cells: int, seed: int) -> "Task":
        """Cut one scenario from paired cells."""
        (n_anchors, least_kept, fault), rng = SCENARIOS[scenario], np.random.default_rng(seed)
        task, names = cut(paired, n_anchors, n_cells, rng, least_kept)
        anchors = np.column_stack([own.obs_names.get_indexer(names) for own in task.mod.values()])
        if fault == "false":
            anchors[: n_anchors // 5, 1] = np.roll(anchors[: n_anchors // 5, 1], 1)
        views, prepared, others, labels = [], [], [], []
        for (mod, adata), rows in zip(task.mod.items(), anchors.T, strict=True):
            found = represent(adata, mod, use_rep=stored_components(task).get(mod), rng=rng)
            view, bridges = View(found.points.copy()), adata.obs_names.isin(names).astype(int)
            if fault == "shifted":
                view.points[rows] += rng.normal(0, view.points.std(axis=0))
            correction = fit.prepare(view, found.order, Covariates([]), rng, bridges=bridges)
            views.append(view)
            prepared.append(view if correction is None else View(correction.points))
            others.append(adata.obs_names.get_indexer(adata.obs_names.difference(names)))
            labels.append(adata.obs["cell_type"].to_numpy(str)[others[-1]])
        return cls(scenario, views, prepared, anchors, others, np.concatenate(labels))

    def scores(self, changes: dict | None) -> Row:
        """Align with some parameters changed."""
        views, parameters = self.views if changes is None else self.prepared, replace(fit.DEFAULTS, **changes or {})
        aligned = fit.align(views, [Link((0, 1), self.anchors)], Settings(), np.random.default_rng(0), parameters)
        points = [own[rows] for own, rows in zip(aligned.embeddings, self.others, strict=True)]
        if self.scenario.startswith("FOSCTTM"):
            return {self.scenario: dta.metrics.foscttm(*points)}
        cells = np.vstack(points), self.labels, np.repeat([0, 1], list(map(len, points)))
        return {self.scenario: label_error(*cells), "Unmixed": unmixed(*cells)}


def alignment(options: Namespace) -> Iterator[Row]:
    """Mean scores of `align` over the paired data sets."""
    sets = [read_paired(options, *source) for source in options.chosen(PAIRED).values()]
    draws = product(SCENARIOS, sets, range(options.seeds))
    tasks = [Task.of(paired, scenario, options.size(_CELLS), seed) for scenario, paired, seed in draws]
    for step, changes in WITHOUT["alignment"].items():
        row = report.mean(task.scores(changes) for task in tasks)
        yield {"Without": step} | {column: row[column] for column in (*SCENARIOS, "Unmixed")}


@serial_blas()
def corrected(adata: AnnData, changes: dict | None) -> np.ndarray:
    """Take the steps of `integrate` that move the cells, with some parameters changed."""
    design, rng = read_design(adata, "batch", None, None, None, None), np.random.default_rng(0)
    found, parameters = represent(adata, batch=design.batch, rng=rng), replace(correct.DEFAULTS, **changes or {})
    return correct.correct(
        found.points, found.order, design.covariates, rng, measurements=found.measurements, parameters=parameters
    ).points


def correction(options: Namespace) -> Iterator[Row]:
    """Mean scores of `integrate` over the sets of batches, and over the types left in one batch only."""
    sets = [read_batches(options, name)[0] for name in options.chosen(BATCHES)]
    private = [(with_private_type(options, *own)[0], own[1]) for own in options.chosen(PRIVATE).values()]
    for step, changes in WITHOUT["correction"].items():
        rows: list[Row] = []
        for adata in sets:
            cells = corrected(adata, changes), adata.obs["cell_type"], adata.obs["batch"]
            rows.append({"Label error": label_error(*cells), "Unmixed": unmixed(*cells)})
        for adata, kind in private:
            rows.append({"Intrusion": intrusion(corrected(adata, changes), adata.obs["cell_type"], kind)})
        yield {"Without": step} | report.mean(rows)


PARTS = [alignment, correction]

if __name__ == "__main__":
    report.run(__doc__, PARTS)
