"""Simulated RNA counts with ATAC or protein counts from the same cells."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from mudata import MuData

from dta._core.checks import check_choice, check_count
from dta.datasets._cells import Seed, assemble, draw_cells, draw_types, modality, name_types
from dta.datasets._counts import draw_counts

_N_PROGRAMS = 16
_N_GRADIENTS = 3
_N_UNSHARED = 4


class _Assay(NamedTuple):
    feature: str
    n_features: int
    #: Mean count per cell and feature.
    depth: float
    #: Log-normal spread of the cells' depths and of the features' baselines.
    depth_spread: float
    baseline_spread: float
    #: Typical log fold change of a feature between cells.
    effect: float
    #: Share of the counts that is background, the same in every cell.
    ambient: float
    #: Negative binomial dispersion; 0 is Poisson.
    dispersion: float


_ASSAYS = {
    "rna": _Assay("gene", 500, 1.2, 0.35, 1.2, 0.7, 0.03, 0.2),
    "atac": _Assay("peak", 2000, 0.2, 0.5, 0.8, 0.8, 0.1, 0.0),
    "protein": _Assay("protein", 30, 60.0, 0.35, 0.8, 1.1, 0.05, 0.08),
}


def multiome(
    n_cells: int | Sequence[int] = 1000,
    *,
    mod2: Literal["atac", "protein"] = "atac",
    n_genes: int = 500,
    n_features: int | None = None,
    n_types: int = 6,
    private: float | Sequence[float] = 0.0,
    rng: Seed = 0,
) -> MuData:
    """Simulate sparse RNA counts, and ATAC or protein counts, of the same cells.

    A cell's state is the activity of 16 programs: its type's, moved along three gradients of that type. Each modality
    reads the state through its own loadings, and adds variation that the other does not share, uneven depth,
    background and counting noise.

    Parameters
    ----------
    n_cells
        Cells on each side: one number or two. As many as possible are measured on both sides.
    mod2
        The second modality.
    n_genes
        Features of `"rna"`.
    n_features
        Features of the second modality; 2,000 peaks or 30 proteins if not given.
    n_types
        Cell types on both sides. The commonest is three times as frequent as the rarest.
    private
        Share of each side's cells, one number or two, that belong to a further type found on that side alone.
    rng
        Seed or generator.

    Returns
    -------
    Modalities `"rna"` and `mod2`, each with its rows in a random order. A name in both is the same cell. The `.obs` of
    the whole and of each modality has `cell_type`, `paired` (measured on both sides) and `private` (of a population
    that the other side lacks).

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome((300, 200), private=(0.2, 0))
    >>> mdata["rna"].shape, mdata["atac"].shape
    ((300, 500), (200, 2000))
    >>> anchors = mdata.obs_names[mdata.obs["paired"]][::10]
    >>> len(anchors)
    20
    """
    check_choice("mod2", mod2, ("atac", "protein"))
    n_features = _ASSAYS[mod2].n_features if n_features is None else n_features
    check_count("n_genes", n_genes)
    check_count("n_features", n_features)
    check_count("n_types", n_types)
    rng = np.random.default_rng(rng)
    cells = draw_cells(n_cells, private, rng)
    types = draw_types(cells.owner, np.geomspace(3, 1, n_types), rng)
    states = _states(types, rng)
    modalities = {
        name: modality(_measure(states[rows], _ASSAYS[name], size, rng), _ASSAYS[name].feature)
        for name, size, rows in zip(("rna", mod2), (n_genes, n_features), cells.rows, strict=True)
    }
    return assemble(cells, modalities, name_types(types, n_types, list(modalities)))


def _states(types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    states = np.empty((len(types), _N_PROGRAMS), np.float32)
    for kind in np.unique(types):
        members = types == kind
        position = rng.standard_normal((members.sum(), _N_GRADIENTS)) * np.geomspace(0.4, 0.2, _N_GRADIENTS)
        states[members] = 0.8 * rng.standard_normal(_N_PROGRAMS)
        states[members] += position @ rng.standard_normal((_N_GRADIENTS, _N_PROGRAMS))
    return states


def _measure(states: np.ndarray, assay: _Assay, n_features: int, rng: np.random.Generator) -> sp.csr_matrix:
    factors = np.hstack([states, 0.4 * rng.standard_normal((len(states), _N_UNSHARED), dtype=np.float32)])
    loadings = rng.standard_normal((factors.shape[1], n_features), dtype=np.float32) * (assay.effect / _N_PROGRAMS**0.5)
    baseline = rng.lognormal(0, assay.baseline_spread, n_features).astype(np.float32)
    baseline /= baseline.sum()
    depths = assay.depth * n_features * rng.lognormal(0, assay.depth_spread, (len(states), 1)).astype(np.float32)

    def expected(rows: slice) -> np.ndarray:
        rates = np.exp(factors[rows] @ loadings)
        rates *= (1 - assay.ambient) / (rates @ baseline)[:, None]
        if assay.dispersion:
            rates *= assay.dispersion * rng.standard_gamma(1 / assay.dispersion, rates.shape, dtype=np.float32)
        return (rates + assay.ambient) * baseline * depths[rows]

    return draw_counts(expected, (len(states), n_features), rng)
