"""How well batches mix, and how well cell types stay apart."""

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.checks import as_points, check_count, surveyed
from dta._core.graph.neighbors import nearest
from dta._data.cells import annotation, batches, cells_of
from dta._data.known_labels import label_codes
from dta._data.matrices import matrix_of


def batch_mixing(
    adata: AnnData, batch_key: str, *, labels_key: str | None = None, use_rep: str = "X_dta", n_neighbors: int = 30
) -> float:
    """Measure the other batches' share of each cell's neighbours, against the share that perfect mixing would give.

    Parameters
    ----------
    adata
        Holds the batches and any embedding of them.
    batch_key
        The `.obs` column of batches.
    labels_key
        An `.obs` column of cell types. Mixing is then expected within each type only, so that unequal proportions
        and populations of one batch cost nothing. Cells without a label are left out.
    use_rep
        An `.obsm` key, or `"X"`.
    n_neighbors
        The size of a neighbourhood.

    Returns
    -------
    0 if the batches lie apart and about 1 if they are mixed as if at random. Clearly more than 1 means overcorrection.

    Examples
    --------
    >>> import dta
    >>> adata = dta.datasets.splatter_batches(200)
    >>> dta.tl.integrate(adata, "batch")
    >>> dta.metrics.batch_mixing(adata, "batch", labels_key="cell_type") > 0.9
    True
    """
    neighbors, labels, _, rows = _labelled_neighbors(adata, labels_key, use_rep, n_neighbors)
    codes = batches(adata, None, batch_key).codes[rows]
    counts = pd.crosstab(labels, codes).to_numpy()
    sizes = counts.sum(axis=1, keepdims=True)
    expected = np.sum(counts * (sizes - counts) / np.maximum(sizes - 1, 1)) / len(codes)
    if not expected:
        cause = "There is one batch" if labels_key is None else f"No label of {labels_key!r} occurs in two batches"
        raise ValueError(f"{cause} in `.obs[{batch_key!r}]`, so there is no mixing to measure.")
    return float((codes[neighbors] != codes[:, None]).mean() / expected)


def label_conservation(adata: AnnData, labels_key: str, *, use_rep: str = "X_dta", n_neighbors: int = 30) -> pd.Series:
    """Measure, for each cell type, the share of its cells' neighbours that are of that type.

    Compare it before and after a correction: a fall shows which population was merged into others. A type of fewer
    cells than `n_neighbors` is measured on as many neighbours as it could fill.

    Parameters
    ----------
    adata
        Holds the labels and any embedding.
    labels_key
        The `.obs` column of cell types. Cells without a label are left out.
    use_rep
        An `.obsm` key, or `"X"`.
    n_neighbors
        The size of a neighbourhood.

    Returns
    -------
    A share from 0 to 1 for each label, NaN for a label of one cell. Its `.mean()` weighs all types alike.

    Examples
    --------
    >>> import dta
    >>> adata = dta.datasets.splatter_batches(200)
    >>> dta.tl.integrate(adata, "batch")
    >>> bool(dta.metrics.label_conservation(adata, "cell_type").min() > 0.9)
    True
    """
    neighbors, labels, names, _ = _labelled_neighbors(adata, labels_key, use_rep, n_neighbors)
    counted = np.arange(neighbors.shape[1]) < np.bincount(labels)[labels, None] - 1
    alike = (labels[neighbors] == labels[:, None]) & counted
    hits, trials = (pd.Series(np.bincount(labels, mask.sum(axis=1)), names) for mask in (alike, counted))
    return (hits / trials).rename("label_conservation").rename_axis(labels_key)


def _labelled_neighbors(
    adata: AnnData, labels_key: str | None, use_rep: str, n_neighbors: int
) -> tuple[np.ndarray, np.ndarray, pd.Index, np.ndarray]:
    """Give the labelled cells' neighbours among themselves, their label codes, the labels, and their rows."""
    if not isinstance(adata, AnnData):
        raise ValueError(
            f"Expected an AnnData, not {type(adata).__name__}. To score an alignment, pass `dta.get.joint(mdata)`, "
            "whose batches are in the column 'modality'."
        )
    check_count("n_neighbors", n_neighbors)
    cells = cells_of(adata)
    labels, names = label_codes(np.ones(adata.n_obs) if labels_key is None else annotation(adata, None, labels_key))
    rows = np.flatnonzero(labels >= 0)
    if len(rows) < 2:
        raise ValueError(f"Fewer than two cells have a label in `.obs[{labels_key!r}]`. Name another column.")
    matrix, source = matrix_of(adata, cells, use_rep=use_rep)
    points = as_points(surveyed(matrix, cells, source)[0], cells)
    return nearest(points[rows], n_neighbors).indices, labels[rows], names, rows
