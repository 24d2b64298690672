"""What the user says about the batches: their columns, a condition to keep, the reference, known pairs and labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData
from scipy.sparse.csgraph import connected_components

from dta._core.checks import listing
from dta._core.correct.condition import is_nested
from dta._core.linalg import crossed
from dta._core.model import Covariates
from dta._core.sizes import FEWEST_CELLS
from dta._data.anchors import name_pairs, named_rows
from dta._data.cells import adata_of, annotation, as_list, batches, cells_of, combined
from dta._data.known_labels import label_codes


@dataclass(frozen=True)
class BatchDesign:
    """The batches of one AnnData, checked."""

    #: Each cell's combination of all columns; absent if there is none.
    batch: pd.Categorical | None
    covariates: Covariates
    #: Given pairs of rows.
    pairs: np.ndarray


def read_batches(data: AnnData | MuData, mod: str | None, batch_key: Any, keep: str | None) -> BatchDesign:
    """Read the columns of batches and of the condition. A column with a single value has nothing to correct."""
    names = list(dict.fromkeys(as_list(batch_key)))
    columns = [batches(data, mod, name) for name in names]
    varying = [column.codes.astype(np.intp) for column in columns if len(column.categories) > 1]
    condition = None if keep is None or not names else batches(data, mod, keep, "condition").codes.astype(np.intp)
    owner = cells_of(adata_of(data, mod), mod).owner
    if keep in names:
        raise ValueError(f"{keep!r} cannot be both removed as a batch and kept. Take it out of `batch_key`.")
    if condition is not None and varying and condition.any():
        if np.bincount(condition).max() < FEWEST_CELLS:
            raise ValueError(
                f"In {owner}, no value of {keep!r} has {FEWEST_CELLS} cells. `keep` takes groups such as a disease: "
                "bin a measurement first, for instance with `pandas.cut`."
            )
        samples = crossed(*varying)
        if is_nested(samples, condition) and samples.max() == condition.max():
            raise ValueError(
                f"In {owner}, each condition of {keep!r} is one batch of {listing(names)}, so the two cannot be told "
                "apart. Add a column of donors or replicates to `batch_key`, or leave `keep` out."
            )
    covariates = Covariates(varying, condition if varying and np.any(condition) else None)
    return BatchDesign(combined(columns) if columns else None, covariates, np.empty((0, 2), np.int64))


def read_design(
    adata: AnnData, batch_key: Any, keep: str | None, reference: Any, anchors: Any, labels_key: str | None
) -> BatchDesign:
    """Read and check everything that `integrate` is told but the measurements."""
    design, columns = read_batches(adata, None, batch_key, keep), f"`.obs[{batch_key!r}]`"
    if design.batch is None:
        raise ValueError("`batch_key` is empty. Name the column that tells the batches apart.")
    names, codes = design.batch.categories, design.batch.codes.astype(np.int64)
    if len(names) < 2:
        raise ValueError(
            f"{columns} holds a single batch, {listing(names)}, so there is nothing to correct. "
            "Name the column that tells the batches apart."
        )
    if max(np.bincount(own).max() for own in design.covariates.batches) < FEWEST_CELLS:
        raise ValueError(
            f"None of the {len(names):,} batches in {columns} has the {FEWEST_CELLS} cells that a "
            "correction needs. Name a column with one value for each sample or run."
        )
    fixed = None if reference is None else _reference(adata, as_list(batch_key), reference)
    pairs = design.pairs if anchors is None else _pairs(adata, anchors, codes)
    tags = np.full(adata.n_obs, -1) if labels_key is None else _labels(adata, labels_key, codes)
    if len(pairs):
        links = sp.csr_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), shape=(adata.n_obs, adata.n_obs))
        tags[pairs] = tags.max() + 1 + np.unique(connected_components(links)[1][pairs], return_inverse=True)[1]
    return BatchDesign(design.batch, replace(design.covariates, tags=tags, fixed=fixed), pairs)


def _reference(adata: AnnData, columns: list[str], reference: Any) -> np.ndarray:
    """Mark the cells of the batch with that name, in the first column that has it."""
    values = [combined([batches(adata, None, column)]) for column in columns]
    marks = next((np.asarray(own == str(reference)) for own in values if str(reference) in own.categories), None)
    if marks is None:
        raise KeyError(
            f"There is no batch {reference!r} in {listing(columns)}. Choose from {listing(values[0].categories)}."
        )
    if marks.sum() < FEWEST_CELLS:
        raise ValueError(f"The reference {reference!r} has fewer than {FEWEST_CELLS} cells. Choose a larger batch.")
    return marks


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
