"""The real data, and tasks with a known answer that are cut from it. Rows are always shuffled."""

from argparse import Namespace
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from mudata import MuData, read_h5mu

from dta._mudata import new_mudata

#: Modalities by name, whose rows are the same cells.
Paired = dict[str, AnnData]

COVID, CORTEX, PBMC_CITE = "cite_covid_3batch.h5mu", "snare_cortex_10k.h5mu", "pbmc_cite_6k.h5mu"
#: Paired experiments: the file, its column of labels, and which of its batches to use.
PAIRED = {
    "PBMC CITE-seq": (PBMC_CITE, "cell_type", None),
    "COVID CITE-seq": (COVID, "cell_type", "B3"),
    "PBMC multiome": ("pbmc10k_multiome_ae8.h5mu", "cell_type_alt", None),
    "Cortex SNARE-seq": (CORTEX, "cell_type_coarse", None),
}
#: Sets of batches: the file, and what it holds. Only the rivals are told that.
BATCHES = {
    "Pancreas, 5 protocols": ("batch_pancreas_panc8.h5ad", "rna"),
    "Pancreas, human and mouse": ("batch_pancreas_species.h5ad", "rna"),
    "PBMC, 5 technologies": ("batch_pbmc_5tech.h5ad", "logs"),
    "Dendritic cells, 2 batches": ("batch_dc_villani.h5ad", "logs"),
    "Cell lines, 3 batches": ("batch_cell_lines.h5ad", "components"),
    "COVID RNA, 3 batches": (COVID, "rna"),
    "COVID proteins, 3 batches": (COVID, "adt"),
    "CITE-seq and ASAP-seq proteins": ("batch_asap_adt_17k.h5ad", "adt"),
    "Proteins, 13 studies": ("batch_adt_13studies.h5ad", "adt"),
    "Bone marrow ATAC, 2 donors": ("batch_atac_bmmc.h5ad", "atac"),
}
_MOST_CELLS = 6_000


@dataclass(frozen=True)
class Study:
    """Two queries of one modality each, with `cell_type` for the scoring alone, and what ties them together."""

    bridges: dict[str, Paired]
    queries: dict[str, AnnData]
    genes: Path | None = None


def kind_of(mod: str) -> str:
    """Say what a modality such as `adt` or `adt_2` holds."""
    return mod.partition("_")[0]


@cache
def _modalities(path: Path) -> Paired:
    return dict(read_h5mu(path).mod)


def read_paired(options: Namespace, file: str, labels_key: str = "cell_type", batch: str | None = None) -> Paired:
    """Read an experiment, with no annotation but `cell_type`."""
    mods = _modalities(options.file(file))
    obs = mods["rna"].obs
    obs = pd.DataFrame({"cell_type": (obs if batch is None else obs[obs["batch"] == batch])[labels_key].astype(str)})
    return {mod: AnnData(own[obs.index].X.copy(), obs=obs.copy(), var=own.var[[]]) for mod, own in mods.items()}


def read_batches(options: Namespace, name: str) -> tuple[AnnData, str]:
    """Draw up to 6,000 cells of a set of batches, and say what it holds."""
    file, kind = BATCHES[name]
    adata = _modalities(options.file(file))[kind] if file.endswith("h5mu") else read_h5ad(options.file(file))
    return adata[np.random.default_rng(0).permutation(adata.n_obs)[: options.size(_MOST_CELLS)]].copy(), kind


def take(paired: Paired, rows: np.ndarray) -> Paired:
    """Copy some cells."""
    return {mod: adata[rows].copy() for mod, adata in paired.items()}


def deal(
    paired: Paired, rows: np.ndarray, n_cells: int, least_kept: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Split shuffled rows into two sides of up to `n_cells`, with no cell in common and in different proportions.

    Each side keeps a random share of every type, from `least_kept` up to all, even on a log scale.
    """
    types = pd.factorize(next(iter(paired.values())).obs["cell_type"])[0]
    shares = least_kept ** rng.random((2, types.max() + 1))
    halves = zip(np.array_split(rows, 2), shares, strict=True)
    return [own[rng.random(len(own)) < share[types[own]]][:n_cells] for own, share in halves]


def cut(
    paired: Paired, n_anchors: int, n_cells: int, rng: np.random.Generator, least_kept: float | None = None
) -> tuple[MuData, np.ndarray]:
    """Give two sides of up to `n_cells` besides their anchors, and the anchors' names.

    The sides hold the same cells, unless `least_kept` is given for `deal`.
    """
    first = next(iter(paired.values()))
    anchors, rest = np.split(rng.permutation(first.n_obs), [n_anchors])
    rows = [rest[:n_cells]] * 2 if least_kept is None else deal(paired, rest, n_cells, least_kept, rng)
    sides = {
        mod: paired[mod][rng.permutation(np.append(anchors, own))].copy() for mod, own in zip(paired, rows, strict=True)
    }
    return new_mudata(sides), first.obs_names[anchors].to_numpy()


def stored_components(task: MuData) -> dict[str, str]:
    """Give the `use_rep` for the modalities that were stored reduced."""
    return {mod: "X" for mod, adata in task.mod.items() if adata.X.min() < 0}
