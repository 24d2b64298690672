"""Read chosen features of an aligned modality."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.checks import Cells, listing
from dta._core.reduce.chunks import Chunk, Chunks, dense
from dta._core.reduce.recipes import RECIPES
from dta._core.reduce.reduction import fit_normalization
from dta._core.reduce.sets import Normalizer
from dta._data.cells import cells_of
from dta._data.features import find_features
from dta._data.representation import open_source, recipe_for
from dta._data.result import Result, Side


@dataclass(frozen=True)
class Values:
    """A matrix with all its features, and which of them each cell's set measured."""

    chunks: Chunks
    codes: np.ndarray
    measured: np.ndarray


def named_columns(adata: AnnData, cells: Cells, features: str | Sequence[str], option: str = "features") -> np.ndarray:
    """Find features by name, under any of its spellings, each once."""
    names = adata.var_names
    wanted = pd.Index([features] if isinstance(features, str) else list(features), dtype=object).unique()
    if not len(wanted):
        raise ValueError(f"`{option}` is empty. Name some features, or leave it out.")
    repeated = wanted.intersection(names[names.duplicated()])
    if len(repeated):
        raise ValueError(
            f"Several features of {cells.owner} are named {listing(repeated)}. Call `.var_names_make_unique()`."
        )
    columns = find_features(adata.var, wanted.astype(str))
    if (columns < 0).any():
        raise KeyError(f"There is no feature {listing(wanted[columns < 0])} in {cells.owner}. It has {listing(names)}.")
    return pd.unique(columns)


def open_values(
    adata: AnnData,
    mod: str | None,
    *,
    layer: str | None = None,
    recipe: str | None = None,
    batch: pd.Categorical | None = None,
    normalize: bool = True,
) -> Values:
    """Open `.X` or a layer. Raw values are normalised as for a reduction; logs throughout are left as they are."""
    source = open_source(adata, cells_of(adata, mod), layer, batch, np.random.default_rng(0), most=2_000)
    chunks = source.chunks
    logged = all(source.contents[code].log_base and not source.contents[code].whole for code in source.present)
    if normalize and not logged:
        recipe, allowed = recipe_for(adata, mod, source, recipe, layer)
        normalizer = fit_normalization(source, RECIPES[recipe], allowed)
        chunks = chunks.beside(source.codes).then(partial(_normalized, normalizer))
    return Values(chunks, source.codes, source.measured)


def measurements(result: Result, side: Side, layer: str | None = None, *, normalize: bool = True) -> Values:
    """Open `layer`, or else the matrix that was aligned, by the modality's recipe."""
    fitted = result.recipe(side)
    if layer is None and fitted.get("layer", "") in side.adata.layers:
        layer = fitted["layer"]
    if "reference" in result.record:  # which holds normalised values, and NaN for those not measured
        missing = np.isnan(values := np.asarray(side.adata.X))
        patterns, codes = np.unique(missing, axis=0, return_inverse=True)
        return Values(Chunks.of(np.nan_to_num(values)), codes, ~patterns)
    recipe = fitted["recipe"] if fitted["recipe"] in RECIPES else None
    batch = result.batches(side)
    return open_values(side.adata, side.mod, layer=layer, recipe=recipe, batch=batch, normalize=normalize)


def feature_values(result: Result, side: Side, columns: np.ndarray) -> np.ndarray:
    """Read some normalised features of all cells; NaN where they were not measured."""
    values = measurements(result, side)
    measured = values.measured[:, columns][values.codes] & ~side.empty[:, None]
    return np.where(measured, dense(read_columns(values.chunks, columns)), np.nan).astype(np.float32)


def _normalized(normalizer: Normalizer, pair: tuple[Chunk, np.ndarray]) -> Chunk:
    return normalizer(*pair)


def read_columns(chunks: Chunks, columns: np.ndarray) -> Chunk:
    """Load some columns of all rows."""
    return chunks.then(partial(_take, columns)).stacked("Reading")


def _take(columns: np.ndarray, chunk: Chunk) -> Chunk:
    return chunk[:, columns]
