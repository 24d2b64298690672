"""RNA counts with batch effects, after the Splat model (Zappia, Phipson and Oshlack, Genome Biology 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.checks import check_count
from dta.datasets._cells import (
    SHARED,
    Seed,
    assemble,
    draw_cells,
    draw_types,
    modality,
    name_types,
    numbered,
    split_sizes,
)
from dta.datasets._counts import draw_counts

_COUNTS_PER_GENE = 3.0
_MARKER_SHARE = 0.1
_COMMON_VARIATION = 0.1
_VARIATION_DEGREES = 60


class _Genes(NamedTuple):
    #: Relative expression, types by genes.
    profiles: np.ndarray
    #: Each gene's factor on the biological coefficient of variation.
    variability: np.ndarray


def splatter(
    n_cells: int | Sequence[int] = 1000,
    *,
    n_genes: int = 500,
    n_types: int = 4,
    batch_effect: float = 0.3,
    private: float | Sequence[float] = 0.0,
    rng: Seed = 0,
) -> MuData:
    """Simulate the same cells in two batches, after Splatter (Zappia et al. 2017).

    Gene means are gamma distributed, a tenth of the genes differ in each type, a batch scales every gene, and counts
    are gamma-Poisson. As in Splatter, cells of one type differ only in depth and noise. So no method can tell them
    apart, and FOSCTTM on normalised counts cannot fall under about `0.5 / n_types`.

    Parameters
    ----------
    n_cells
        Cells in each batch: one number or two. As many as possible are in both.
    n_genes
        Number of genes.
    n_types
        Equally frequent cell types that all batches have.
    batch_effect
        Location and scale of the log-normal factors by which a batch scales each gene up or down; 0 for none.
    private
        Share of each batch's cells, one number or two, that belong to a further type found in that batch alone.
    rng
        Seed or generator.

    Returns
    -------
    Modalities `"rna1"` and `"rna2"` with sparse counts. Rows and `.obs` are as in :func:`multiome`.

    Examples
    --------
    >>> import dta
    >>> dta.datasets.splatter(200, n_genes=100)["rna2"].shape
    (200, 100)
    """
    rng = np.random.default_rng(rng)
    genes = _draw_genes(n_genes, n_types, 2, rng)
    cells = draw_cells(n_cells, private, rng)
    types = draw_types(cells.owner, np.ones(n_types), rng)
    depths = _draw_depths(len(types), n_genes, rng)
    modalities = {
        name: modality(_sequence(genes, types[rows], depths[rows], batch_effect, rng), f"{name}_gene")
        for name, rows in zip(("rna1", "rna2"), cells.rows, strict=True)
    }
    return assemble(cells, modalities, name_types(types, n_types, list(modalities)))


def splatter_batches(
    n_cells: int | Sequence[int] = 500,
    *,
    n_batches: int = 3,
    n_genes: int = 500,
    n_types: int = 4,
    batch_effect: float = 0.3,
    private: float | Sequence[float] = 0.0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate batches of different cells in one object, by the model of :func:`splatter`.

    Parameters
    ----------
    n_cells
        Cells in each batch: one number, or one for each.
    n_batches
        Number of batches.
    n_genes
        Number of genes.
    n_types
        Equally frequent cell types that all batches have.
    batch_effect
        Location and scale of the log-normal factors by which a batch scales each gene up or down; 0 for none.
    private
        Share of each batch's cells that belong to a further type found in that batch alone: one number, or one for
        each.
    rng
        Seed or generator.

    Returns
    -------
    Sparse counts, the batches interleaved at random, with `batch`, `cell_type` and `private` in `.obs`.

    Examples
    --------
    >>> import dta
    >>> adata = dta.datasets.splatter_batches(100, private=(0.2, 0, 0))
    >>> adata.n_obs, int(adata.obs["private"].sum())
    (300, 20)
    """
    check_count("n_batches", n_batches)
    rng = np.random.default_rng(rng)
    genes = _draw_genes(n_genes, n_types, n_batches, rng)
    n_shared, n_private = split_sizes(n_cells, private, n_batches)
    batch = np.repeat(np.arange(n_batches), n_shared + n_private)
    owner = np.concatenate([np.repeat([SHARED, b], [n_shared[b], n_private[b]]) for b in range(n_batches)])
    types, depths = draw_types(owner, np.ones(n_types), rng), _draw_depths(len(owner), n_genes, rng)
    counts = [_sequence(genes, types[batch == b], depths[batch == b], batch_effect, rng) for b in range(n_batches)]
    order, names = rng.permutation(len(batch)), numbered("batch", n_batches)
    adata = modality(sp.vstack(counts, format="csr")[order], "gene")
    adata.obs = pd.DataFrame(
        {
            "batch": pd.Categorical.from_codes(batch[order], names),
            "cell_type": name_types(types[order], n_types, list(names)),
            "private": owner[order] != SHARED,
        },
        index=numbered("cell", len(order)),
    )
    return adata


def _draw_genes(n_genes: int, n_types: int, n_batches: int, rng: np.random.Generator) -> _Genes:
    check_count("n_genes", n_genes)
    check_count("n_types", n_types)
    means = rng.gamma(0.6, 1 / 0.3, n_genes)
    shape = (n_types + n_batches, n_genes)
    changes = np.where(rng.random(shape) < _MARKER_SHARE, _factors(0.7, 0.4, shape, rng), 1)
    return _Genes(means * changes, np.sqrt(_VARIATION_DEGREES / rng.chisquare(_VARIATION_DEGREES, n_genes)))


def _draw_depths(n_cells: int, n_genes: int, rng: np.random.Generator) -> np.ndarray:
    return _COUNTS_PER_GENE * n_genes * rng.lognormal(0, 0.2, n_cells)


def _factors(location: float, scale: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.lognormal(location, scale, shape) ** rng.choice([-1, 1], shape)


def _sequence(
    genes: _Genes, types: np.ndarray, depths: np.ndarray, batch_effect: float, rng: np.random.Generator
) -> sp.csr_matrix:
    """Draw the counts of one batch."""
    if not batch_effect >= 0:
        raise ValueError(f"`batch_effect` must be at least 0, not {batch_effect!r}.")
    profiles = genes.profiles * _factors(batch_effect, batch_effect, genes.variability.shape, rng)
    profiles /= profiles.sum(axis=1, keepdims=True)

    def expected(rows: slice) -> np.ndarray:
        means = profiles[types[rows]] * depths[rows, None]
        dispersion = ((_COMMON_VARIATION + means**-0.5) * genes.variability) ** 2
        return rng.standard_gamma(1 / dispersion) * means * dispersion

    return draw_counts(expected, (len(types), profiles.shape[1]), rng)
