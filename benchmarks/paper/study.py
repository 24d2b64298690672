"""Running the experiments, with every finished one kept on disk."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .data import DATA_SETS
from .methods import ALIGNERS, match
from .problem import Matching, Problem
from .scores import score, score_reference

PERCENTS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Study:
    """The inputs, the sizes, and the folder that holds the results."""

    data: Path
    out: Path
    runs: int = 10
    #: Runs of MAGAN, and of every method on the large data sets.
    slow_runs: int = 10
    percents: Sequence[int] = PERCENTS
    n_cells: int | None = None
    magan_steps: int = 200
    umap_epochs: int = 200

    def run(self, names: Sequence[str], methods: Sequence[str]) -> Iterator[str]:
        """Score whatever is missing, run by run so that a stopped study has every row. Yields each step's name."""
        for run, name in product(range(max(self.runs, self.slow_runs)), names):
            data_set, problem = DATA_SETS[name], None
            for percent, method in product(self.percents, methods):
                path = self._path(method, name, percent, run, ".json")
                runs = self.slow_runs if data_set.slow or method == "magan" else self.runs
                if run >= runs or path.exists():
                    continue
                problem = problem or data_set.problem(self.data, run, self.n_cells)
                anchors = problem.anchors(percent)
                if method in ALIGNERS:
                    scores = score(problem, anchors, self.matching(method, name, problem, percent, run), run)
                else:
                    scores = score_reference(method, problem, anchors, run)
                record = {"data": name, "method": method, "percent": percent, "run": run, **scores}
                _write(path, lambda file, record=record: file.write(json.dumps(record).encode()))
                yield f"{name}, {percent}% anchors, run {run + 1}: {method}"

    def matching(self, method: str, name: str, problem: Problem, percent: int, run: int = 0) -> Matching:
        """Align one problem. The first run's answer is kept, for the figures."""
        path = self._path(method, name, percent, run, ".npz")
        if path.exists():
            with np.load(path) as saved:
                fields = dict(saved)
            coupling = sp.csr_array(
                (fields.pop("values"), tuple(fields.pop("entries"))), shape=tuple(map(len, problem.labels))
            )
            return Matching(coupling, mass=float(fields.pop("mass")), **fields)
        options = {"partial": problem.is_partial, "magan_steps": self.magan_steps, "rng": np.random.default_rng(run)}
        found = match(method, problem.domains, problem.anchors(percent), **options)
        if run == 0:
            fields = {field: value for field, value in vars(found).items() if value is not None}
            entries = fields.pop("coupling").tocoo()
            _write(path, lambda file: np.savez(file, values=entries.data, entries=entries.coords, **fields))
        return found

    def forget(self, method: str) -> None:
        """Delete one method's results, so that they are computed again."""
        if (folder := self.out / "runs" / method).exists():
            shutil.rmtree(folder)

    def results(self) -> pd.DataFrame:
        """Read the scores of all finished runs, one row each."""
        return pd.DataFrame(json.loads(path.read_text()) for path in sorted(self.out.glob("runs/*/*.json")))

    def _path(self, method: str, name: str, percent: int, run: int, suffix: str) -> Path:
        return self.out / "runs" / method / f"{name}-{percent}-{run}{suffix}"


def _write(path: Path, write: Callable[[BinaryIO], object]) -> None:
    """Make the file appear whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + ".part")
    with unfinished.open("wb") as file:
        write(file)
    unfinished.replace(path)
