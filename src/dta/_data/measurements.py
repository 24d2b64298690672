"""Read chosen features of an aligned modality."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from dta._core.checks import listing, surveyed
from dta._core.reduce.chunks import Chunk, Chunks
from dta._core.reduce.recipes import RECIPES
from dta._data.representation import matrix_of, normalized
from dta._data.result import Result, Side


def named_columns(side: Side, features: str | Sequence[str]) -> np.ndarray:
    """Find features by name, each once."""
    names = side.adata.var_names
    wanted = pd.Index([features] if isinstance(features, str) else list(features), dtype=object).unique()
    if not len(wanted):
        raise ValueError("`features` is empty. Name some features, or leave it out for all.")
    if len(missing := wanted[~wanted.isin(names)]):
        raise KeyError(f"There is no feature {listing(missing)} in {side.cells.owner}. It has {listing(names)}.")
    columns = names.get_indexer_for(wanted)
    if len(columns) > len(wanted):
        repeated = names[columns][names[columns].duplicated()].unique()
        raise ValueError(
            f"Several features of {side.cells.owner} are named {listing(repeated)}. Call `.var_names_make_unique()`."
        )
    return columns


def measurements(result: Result, side: Side, layer: str | None = None, *, normalize: bool = True) -> Chunks:
    """Open `layer`, or else the matrix that was aligned. Raw values are normalised by the modality's recipe."""
    fitted = result.record["recipe"] if side.mod is None else result.record["recipes"][side.mod]
    if layer is None and fitted.get("layer", "") in side.adata.layers:
        layer = fitted["layer"]
    if normalize:
        return normalized(
            side.adata, side.mod, layer=layer, recipe=fitted["recipe"] if fitted["recipe"] in RECIPES else None
        )
    matrix, name = matrix_of(side.adata, side.cells, layer=layer)
    return surveyed(matrix, side.cells, name)[0]


def read_columns(chunks: Chunks, columns: np.ndarray) -> Chunk:
    """Load some columns of all rows."""
    return chunks.then(partial(_take, columns)).stacked("Reading")


def _take(columns: np.ndarray, chunk: Chunk) -> Chunk:
    return chunk[:, columns]
