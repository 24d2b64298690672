"""What the user tells `integrate` about the batches: the reference, known pairs and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from scipy.sparse.csgraph import connected_components

from dta._core.checks import listing
from dta._core.integration import FEWEST_CELLS
from dta._data.anchors import name_pairs, named_rows
from dta._data.cells import annotation, batches, cells_of
from dta._data.known_labels import label_codes


@dataclass(frozen=True)
class BatchDesign:
    """The batches of one AnnData, checked."""

    #: Batch names by code.
    names: pd.Index
    codes: np.ndarray
    reference: int | None
    #: Given pairs of rows.
    pairs: np.ndarray
    #: Equal for cells that share a label or a pair; -1 for the rest.
    tags: np.ndarray


def read_design(adata: AnnData, batch_key: str, reference: Any, anchors: Any, labels_key: str | None) -> BatchDesign:
    """Read and check everything but the measurements."""
    batch = batches(adata, None, batch_key)
    names, codes = batch.categories.astype(str), batch.codes.astype(np.int64)
    sizes = np.bincount(codes)
    if len(names) < 2:
        raise ValueError(
            f"`.obs[{batch_key!r}]` holds a single batch, {listing(names)}, so there is nothing to correct. "
            "Name the column that tells the batches apart."
        )
    if sizes.max() < FEWEST_CELLS:
        raise ValueError(
            f"None of the {len(names):,} batches in `.obs[{batch_key!r}]` has the {FEWEST_CELLS} cells that a "
            "correction needs. Name a column with one value for each sample or run."
        )
    if reference is not None and str(reference) not in names:
        raise KeyError(f"There is no batch {reference!r} in `.obs[{batch_key!r}]`. Choose from {listing(names)}.")
    fixed = None if reference is None else names.tolist().index(str(reference))
    if fixed is not None and sizes[fixed] < FEWEST_CELLS:
        raise ValueError(f"The reference {reference!r} has fewer than {FEWEST_CELLS} cells. Choose a larger batch.")
    pairs = np.empty((0, 2), np.int64) if anchors is None else _pairs(adata, anchors, codes)
    tags = np.full(adata.n_obs, -1) if labels_key is None else _labels(adata, labels_key, codes)
    if len(pairs):
        links = sp.csr_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), shape=(adata.n_obs, adata.n_obs))
        tags[pairs] = tags.max() + 1 + np.unique(connected_components(links)[1][pairs], return_inverse=True)[1]
    return BatchDesign(names, codes, fixed, pairs, tags)


def _pairs(adata: AnnData, anchors: Any, codes: np.ndarray) -> np.ndarray:
    if isinstance(anchors, str):
        raise ValueError(
            f"`anchors` must be pairs of cell names from different batches, not {anchors!r}. "
            "Leave it out to have them inferred, or pass a column of labels as `labels_key`."
        )
    cells = cells_of(adata)
    pairs = np.column_stack([named_rows(cells, names) for names in name_pairs(anchors)])
    within = codes[pairs[:, 0]] == codes[pairs[:, 1]]
    if within.any():
        raise ValueError(
            f"The anchors pair {cells.describe(pairs[within, 0])} with a cell of the same batch. Drop those pairs."
        )
    return pairs[np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])]


def _labels(adata: AnnData, labels_key: str, codes: np.ndarray) -> np.ndarray:
    labels, names = label_codes(annotation(adata, None, labels_key))
    known = labels >= 0
    if not (pd.Series(codes[known]).groupby(labels[known]).nunique() > 1).any():
        raise ValueError(
            f"No label of `.obs[{labels_key!r}]` ({listing(names)}) occurs in two batches. "
            "Spell the labels alike in all batches, or leave `labels_key` out."
        )
    return labels
