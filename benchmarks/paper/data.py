"""The paper's data sets, and smaller real ones of the same kinds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import mudata
import numpy as np
from mudata import MuData

import dta
from dta._data.cells import annotation
from dta._mudata import quietly

from . import stl10
from .problem import Domains, Problem

_NEURIPS = "GSE194122_openproblems_neurips2021_{}_BMMC_processed.h5ad"
_PAPER_COMPONENTS = 1000
_PRIVATE_SHARE = 0.2


@dataclass(frozen=True)
class DataSet:
    """One block of rows in the tables."""

    title: str
    #: Makes a fully paired problem with that many cells a side, from the file and the run's generator.
    draw: Callable[[Path, int, np.random.Generator], Problem]
    n_cells: int
    #: What it needs in the data folder, as a pattern.
    file: str | None = None
    #: Whether some labels are then removed from each side.
    partial: bool = False
    #: Whether it is given the smaller number of runs.
    slow: bool = False

    def find(self, folder: Path) -> Path | None:
        """Locate its input, if the folder has it."""
        return folder if self.file is None else min(folder.glob(self.file), default=None)

    def problem(self, folder: Path, run: int, n_cells: int | None = None) -> Problem:
        """Draw one run's cells, in a random order."""
        rng = np.random.default_rng(run)
        problem = self.draw(self.find(folder), n_cells or self.n_cells, rng)
        return _make_partial(problem, rng) if self.partial else problem


def _swiss_roll(_: Path, n_cells: int, rng: np.random.Generator) -> Problem:
    return Problem.from_mudata(dta.datasets.swiss_roll(n_cells, rng=rng))


def _helices(_: Path, n_cells: int, rng: np.random.Generator) -> Problem:
    return Problem.from_mudata(dta.datasets.helices(n_cells, rng=rng))


def _splatter(_: Path, n_cells: int, rng: np.random.Generator) -> Problem:
    return _sample(*_components(dta.datasets.splatter(n_cells, rng=rng)), n_cells, rng)


def _mnist(path: Path, n_cells: int, rng: np.random.Generator) -> Problem:
    with np.load(path) as digits:
        rows = rng.permutation(len(digits["y"]))[:n_cells]
        return Problem.from_mudata(dta.datasets.mnist_double(digits["X"][rows], digits["y"][rows], rng=rng))


def _from_file(read: Callable[[Path], tuple]) -> Callable[[Path, int, np.random.Generator], Problem]:
    """Read a file once, and sample its cells anew in each run."""
    read = cache(read)
    return lambda path, n_cells, rng: _sample(*read(path), n_cells, rng)


def _neurips(kind: str) -> DataSet:
    def read(path: Path) -> tuple:
        return _components(dta.datasets.neurips2021(kind, batch="s1d1", path=path), _PAPER_COMPONENTS)

    title = {"cite": "RNA-ADT", "multiome": "RNA-ATAC"}[kind]
    return DataSet(f"{title} (NeurIPS s1d1)", _from_file(read), 10_000, _NEURIPS.format(kind) + "*", slow=True)


def _components(mdata: MuData, n_comps: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reduce both modalities as `align` would, to a mean variance of one, in the same order of cells."""
    dta.pp.reduce(mdata, n_comps=n_comps)
    mods = sorted(mdata.mod, key=lambda mod: not mod.startswith("rna"))
    first, second = (mdata.mod[mod] for mod in mods)
    points = first.obsm["X_reduced"], second[first.obs_names].obsm["X_reduced"]
    labels = annotation(mdata, mods[0], "cell_type").to_numpy(str)
    return *(np.asarray(part / np.sqrt(part.var(axis=0).mean())) for part in points), labels


def _sample(
    first: np.ndarray, second: np.ndarray, labels: np.ndarray, n_cells: int, rng: np.random.Generator
) -> Problem:
    rows = rng.permutation(len(labels))[:n_cells]
    order = rng.permutation(len(rows))
    return Problem(Domains(first[rows], second[rows[order]]), (labels[rows], labels[rows[order]]), np.argsort(order))


def _make_partial(problem: Problem, rng: np.random.Generator) -> Problem:
    """Take from each side whole labels, at random, that hold about a fifth of the cells."""
    names, counts = np.unique(problem.labels[0], return_counts=True)
    left, kept = list(rng.permutation(len(names))), []
    for labels in problem.labels:
        removed, wanted = [], _PRIVATE_SHARE * counts.sum()
        for kind in list(left):
            if counts[kind] < 2 * wanted:  # it brings the number removed closer to the aim
                wanted -= counts[kind]
                left.remove(kind)
                removed.append(names[kind])
        kept.append(~np.isin(labels, removed))
    new_row = np.where(kept[1], np.cumsum(kept[1]) - 1, -1)
    return Problem(
        Domains(problem.domains.first[kept[0]], problem.domains.second[kept[1]]),
        (problem.labels[0][kept[0]], problem.labels[1][kept[1]]),
        new_row[problem.partner[kept[0]]],
    )


@_from_file
def _h5mu(path: Path) -> tuple:
    with quietly():
        return _components(mudata.read_h5mu(path))


_stl10 = _from_file(lambda path: stl10.features(path, stl10.resnet18()))

DATA_SETS = {
    "mnist": DataSet("MNIST-Double", _mnist, 5000, "mnist_5k.npz", slow=True),
    "swiss_roll": DataSet("Swiss roll, S-curve", _swiss_roll, 1500),
    "splatter": DataSet("Splatter", _splatter, 1000),
    "rna_adt": DataSet("RNA-ADT (PBMC)", _h5mu, 2000, "pbmc_cite_6k.h5mu"),
    "rna_atac": DataSet("RNA-ATAC (PBMC)", _h5mu, 2000, "pbmc10k_multiome_ae8.h5mu"),
    "cortex": DataSet("RNA-ATAC (cortex)", _h5mu, 2000, "snare_cortex_10k.h5mu", slow=True),
    "neurips_cite": _neurips("cite"),
    "neurips_multiome": _neurips("multiome"),
    "stl10": DataSet("STL10", _stl10, 5000, "stl10_binary", slow=True),
}
DATA_SETS |= {
    f"{name}_partial": replace(DATA_SETS[name], title=f"{DATA_SETS[name].title}, partial", partial=True)
    for name in ("mnist", "rna_adt", "neurips_cite")
}
#: The paper draws these in Figure 1 but gives no scores for them.
HELICES = DataSet("Helices", _helices, 1000)
