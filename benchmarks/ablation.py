"""Measure what each part of the default method is worth, by leaving it out. Prints a Markdown table.

Every `.h5mu` file of the folder is used: a name in both modalities is truly one cell, and labels, where there are
any, are in `obs["cell_type"]`.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from dta._core.refinement import correlation, geometry
from mudata import MuData, read_h5mu
from speed import markdown
from tasks import cut, holds_components

import dta
from dta._core import refinement
from dta._core.graph.neighbors import nearest
from dta._core.links import screening
from dta._core.model import Domain, Settings
from dta._core.space.coverage import Coverage

MOST_CELLS = 2_000
#: The share of anchors, whether the sides hold different cells, and what is wrong with the anchors.
SCENARIOS = {
    "1% anchors": (0.01, False, None),
    "5% anchors": (0.05, False, None),
    "5%, a fifth false": (0.05, False, "false"),
    "Other proportions": (0.02, True, None),
    "Shifted bridge": (0.02, True, "shifted"),
}
WITHOUT = {
    "nothing": [],
    "the soft coupling": [(correlation, "_ROUNDS", 0)],
    "diffusion coordinates": [(geometry, "_diffusion_coordinates", lambda walk, points, rng: points[:, :0])],
    "the noise floor": [(geometry, "_NOISE_SHARE", 0)],
    "evening out components and cells": [
        (geometry, "_DIMENSIONS", (1e6, 1e7)),
        (geometry, "_SHEET_COMPONENT_WEIGHT", 1),
    ],
    "weights from the anchors' density": [(Coverage, "weights", lambda self: np.ones_like(self._density))],
    "relaxed marginals": [(correlation, "_MARGINAL_STRENGTH", 1)],
    "undoing the anchors' shift": [(geometry, "undo_shift", lambda points, anchors, rng: points)],
    "local mixing": [(refinement, "converge", lambda sides, reference, rng: sides)],
    "screening the anchors": [(screening, "_FEWEST_TO_SCREEN", np.inf)],
}


@dataclass(frozen=True)
class Task:
    """Both sides' components and anchors, and the hidden truth about the other cells."""

    scenario: str
    points: list[np.ndarray]
    anchors: np.ndarray
    others: list[np.ndarray]
    labels: list[np.ndarray] | None

    def scores(self) -> dict[str, float]:
        """Align; give the label error where the sides hold different cells, and FOSCTTM otherwise."""
        domains, rng = [Domain(own) for own in self.points], np.random.default_rng(0)
        embedding = refinement.compare(domains, self.anchors, Settings(), rng, refuse_chance=False).embed(None)
        first, second = (own[rows] for own, rows in zip(embedding, self.others, strict=True))
        if self.labels is None:
            unmixed = {"Unmixed": _unmixed(first, second)} if self.scenario == "5% anchors" else {}
            return {self.scenario: dta.metrics.foscttm(first, second), **unmixed}
        accuracy = dta.metrics.label_transfer_accuracy(first, self.labels[0], second, self.labels[1])
        return {self.scenario: 1 - accuracy}


def _unmixed(first: np.ndarray, second: np.ndarray) -> float:
    """Give 0 where half of the cells' neighbours are of the other side, and 1 where none is."""
    sides = np.repeat([0, 1], [len(first), len(second)])
    return 1 - 2 * np.mean(sides[nearest(np.vstack([first, second]), 30).indices] != sides[:, None])


def tasks(paired: MuData, seed: int) -> Iterator[Task]:
    """Cut every scenario that the data allows."""
    labelled = "cell_type" in next(iter(paired.mod.values())).obs
    for scenario, (share, disjoint, fault) in SCENARIOS.items():
        if disjoint and not labelled:
            continue
        rng = np.random.default_rng(seed)
        task, names = cut(
            paired, share, rng, least_kept=0.03 if disjoint else None, most_cells=MOST_CELLS * (1 + 2 * disjoint)
        )
        sides = list(task.mod.values())
        points = [own.X if holds_components(own) else _reduce(task, mod) for mod, own in task.mod.items()]
        anchors = np.column_stack([own.obs_names.get_indexer(names) for own in sides])
        others = [own.obs_names.get_indexer(own.obs_names.difference(names)) for own in sides]
        if fault == "false":
            anchors[: len(anchors) // 5, 1] = np.roll(anchors[: len(anchors) // 5, 1], 1)
        if fault == "shifted":
            for own, rows in zip(points, anchors.T, strict=True):
                own[rows] += rng.normal(0, own.std(axis=0))
        labels = (
            [own.obs["cell_type"].to_numpy()[rows] for own, rows in zip(sides, others, strict=True)]
            if disjoint
            else None
        )
        yield Task(scenario, points, anchors, others, labels)


def _reduce(task: MuData, mod: str) -> np.ndarray:
    dta.pp.reduce(task, mod)
    return task[mod].obsm["X_reduced"]


def main(arguments: list[str] | None = None) -> None:
    """Run every variant on every task."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of paired .h5mu files")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    sets = [read_h5mu(path) for path in sorted(options.data.glob("*.h5mu"))]
    every = [task for paired in sets for seed in range(options.seeds) for task in tasks(paired, seed)]
    rows = []
    for part, changes in WITHOUT.items():
        with ExitStack() as stack:
            for change in changes:
                stack.enter_context(patch.object(*change))
            errors = pd.DataFrame([task.scores() for task in every])
        rows.append({"Without": part, **errors.mean().map("{:.3f}".format)})
    print(markdown(rows))


if __name__ == "__main__":
    main()
