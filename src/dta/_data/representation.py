"""Find the coordinates by which cells are compared: a given representation, or a reduced matrix."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from anndata.abc import CSCDataset

from dta._core.checks import Cells, as_points, check_choice, check_count, check_measured, listing, surveyed
from dta._core.memory import require_memory
from dta._core.reduce.chunks import Chunk, Chunks, stored_values
from dta._core.reduce.recipes import NORMALIZATIONS, RECIPES
from dta._core.reduce.reduction import Reduction, fit_normalization, fit_reduction
from dta._core.reduce.survey import Moments, Survey, is_empty
from dta._data.cells import cells_of
from dta._data.features import are_peaks, feature_columns, why_features_differ
from dta._progress import logger
from dta._warn import warn

_NAMES = {
    "atac": r"atac|peak|chromatin|accessib",
    "protein": r"adt|prot|antibod|^cite(.?seq)?$",
    "cytometry": r"cytof|cytometry|facs|\bflow",
    "rna": r"rna|gex|expression|transcript|\bgenes?\b",
}
_LARGEST_PANEL = 500
#: Fewer columns than this are often in order of variance by chance.
_FEWEST_COMPONENTS = 6
#: New cells may lack this share of the features that a reduction uses.
_MOST_MISSING = 0.1


@dataclass(frozen=True)
class Representation:
    """Coordinates for the cells of one AnnData."""

    points: np.ndarray
    #: Cells in which nothing was measured.
    empty: np.ndarray
    #: How the coordinates were made, fit for `.uns`.
    record: dict[str, Any]


def represent(
    adata: AnnData,
    mod: str | None = None,
    *,
    use_rep: str | None = None,
    layer: str | None = None,
    recipe: str | None = None,
    n_comps: int | None = None,
    rng: np.random.Generator,
) -> Representation:
    """Take `use_rep` as it stands, or else normalise and reduce `.X` or a layer. Nothing is written."""
    cells = cells_of(adata, mod)
    if recipe is not None:
        check_choice("recipe", recipe, RECIPES)
    if n_comps is not None:
        check_count("n_comps", n_comps)
    if use_rep is not None and (recipe or n_comps or (layer and use_rep != "X")):
        raise ValueError(
            f"`use_rep` takes {use_rep!r} of {cells.owner} as it stands, so `layer`, `recipe` and `n_comps` cannot "
            "apply to it. Drop one, or give it as a mapping that leaves this modality out."
        )
    matrix, source = matrix_of(adata, cells, use_rep=use_rep, layer=layer)
    chunks, survey = surveyed(matrix, cells, source)
    check_measured(survey, cells, source)
    record: dict[str, Any] = {} if layer is None else {"layer": layer}
    if use_rep in (None, "X"):
        record["features"] = adata.var_names.to_numpy(object)
    if use_rep is not None:
        record |= {"recipe": "none", "use_rep": use_rep, "n_comps": matrix.shape[1]}
        made = adata.uns.get(use_rep)
        if isinstance(made, Mapping) and "reduction" in made:  # by `pp.reduce`, so new cells can follow
            return Representation(as_points(chunks, cells), survey.empty, {**made, "use_rep": use_rep})
        return Representation(as_points(chunks, cells), survey.empty, record)

    recipe = recipe or ("components" if _are_components(chunks, survey) else choose_recipe(adata, mod, survey))
    reduction, points = fit_reduction(chunks, survey, recipe, n_comps, rng)
    points[survey.empty] = 0  # so that they are still known as empty when used as a given representation
    logger.info("Reduced %s to %d components by the recipe %r.", cells.owner, points.shape[1], recipe)
    record |= {"recipe": recipe, "n_comps": points.shape[1], "reduction": asdict(reduction)}
    return Representation(points, survey.empty, record)


def represent_like(
    adata: AnnData, record: Mapping[str, Any], mod: str, layer: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give new cells the coordinates that `record` describes; return them with the mask of empty cells."""
    cells = Cells("the new data", adata.obs_names)
    if "features" not in record:
        chunks, survey = _surveyed_entry(adata, cells, use_rep=record["use_rep"])
        if chunks.shape[1] != record["n_comps"]:
            raise ValueError(
                f"`.obsm[{record['use_rep']!r}]` has {chunks.shape[1]} columns in the new data but had "
                f"{record['n_comps']} in modality {mod!r}. Project the new cells into the space that was aligned."
            )
        return as_points(chunks, cells), survey.empty

    reduction = Reduction(**record["reduction"]) if "reduction" in record else None
    columns = _fitted_columns(adata.var_names, pd.Index(record["features"]), reduction, mod)
    if layer is None and record.get("layer", "") in adata.layers:
        layer = record["layer"]
    chunks, survey = _surveyed_entry(adata, cells, layer=layer)
    if reduction is not None and survey.detected.any():
        was_raw = reduction.normalization != "none"
        if RECIPES[record["recipe"]].is_raw(survey) != was_raw:
            kinds = ("raw", "normalised") if was_raw else ("normalised", "raw")
            raise ValueError(
                f"Modality {mod!r} was fitted on {kinds[0]} values, but the new data looks {kinds[1]}. "
                "Prepare both alike, or name the right `layer`."
            )
    if reduction is None:
        return as_points(chunks, cells)[:, columns], survey.empty
    points, empty = zip(*chunks.map(partial(_reduce_columns, columns, reduction), "Reducing"), strict=True)
    return np.concatenate(points), np.concatenate(empty)


def normalized(
    adata: AnnData, mod: str | None = None, *, layer: str | None = None, recipe: str | None = None
) -> Chunks:
    """Give `.X` or a layer with all its features, normalised as it would be for a reduction."""
    chunks, survey = _surveyed_entry(adata, cells_of(adata, mod), layer=layer)
    name, factors = fit_normalization(survey, recipe or choose_recipe(adata, mod, survey))
    return chunks.then(lambda chunk: NORMALIZATIONS[name](chunk, factors))


def matrix_of(adata: AnnData, cells: Cells, *, use_rep: str | None = None, layer: str | None = None) -> tuple[Any, str]:
    """Look up an `.obsm` entry, a layer or `.X`, ready to be read by rows; return it with its name for messages."""
    if use_rep not in (None, "X"):
        matrix, source = _entry(adata, "obsm", use_rep, cells), f"`.obsm[{use_rep!r}]`"
    elif layer is not None:
        matrix, source = _entry(adata, "layers", layer, cells), f"`.layers[{layer!r}]`"
    else:
        matrix, source = adata.X, "`.X`"
    if matrix is None:
        raise ValueError(f"There is no `.X` in {cells.owner}. Name a `layer` or `use_rep`.")
    if isinstance(matrix, CSCDataset):
        require_memory(
            24.0 * stored_values(matrix),
            f"{source} of {cells.owner} is stored by column and cannot be read in chunks of cells. Loading it",
            "Save it as a CSR matrix.",
        )
        matrix = matrix.to_memory()
    return (matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix), source


def graph_of(adata: AnnData, mod: str | None, neighbors_key: str | None) -> Any:
    """Look up a graph by its name in `.obsp`, or by the `.uns` key under which scanpy describes it."""
    if neighbors_key is None:
        return None
    described = adata.uns.get(neighbors_key) if isinstance(neighbors_key, str) else None
    if isinstance(described, Mapping):
        neighbors_key = described.get("connectivities_key", neighbors_key)
    if str(neighbors_key).endswith("distances"):
        raise ValueError(
            f"`neighbors_key` needs affinities, which are high for close cells, but got {neighbors_key!r} for "
            f"{cells_of(adata, mod).owner}. Name the connectivities."
        )
    return _entry(adata, "obsp", neighbors_key, cells_of(adata, mod))


def _surveyed_entry(adata: AnnData, cells: Cells, **where: str | None) -> tuple[Chunks, Survey]:
    matrix, source = matrix_of(adata, cells, **where)
    return surveyed(matrix, cells, source)


def _fitted_columns(names: pd.Index, fitted: pd.Index, reduction: Reduction | None, mod: str) -> np.ndarray:
    """Find the fitted features in new data; -1 for the few that may be missing."""
    columns = feature_columns(names, fitted, "the new data")
    used = np.arange(len(fitted)) if reduction is None else reduction.kept
    missing = fitted[used[columns[used] < 0]]
    lack = f"The new data lacks {len(missing):,} of the {len(used):,} features used in {mod!r}: {listing(missing)}."
    # Only among counts does an absent feature have a natural value.
    counted = reduction is not None and reduction.normalization != "none"
    if len(missing) > counted * _MOST_MISSING * len(used):
        raise ValueError(f"{lack} {why_features_differ(fitted, names)} Or align again on the shared features.")
    if len(missing):
        warn(f"{lack} They count as zero.")
    return columns


def _reduce_columns(columns: np.ndarray, reduction: Reduction, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    if not np.array_equal(columns, np.arange(chunk.shape[1])):
        found = np.flatnonzero(columns >= 0)
        shape = (chunk.shape[1], len(columns))
        chunk = chunk @ sp.csr_array((np.ones(len(found), chunk.dtype), (columns[found], found)), shape=shape)
    empty = is_empty(chunk)
    return np.where(empty[:, None], 0, reduction(chunk)), empty


def _entry(adata: AnnData, slot: str, key: Any, cells: Cells) -> Any:
    names = [name for name in getattr(adata, slot) if name is not None]
    if key not in names:
        raise KeyError(
            f"There is no {key!r} in `.{slot}` of {cells.owner}. It has {listing(names)}. "
            "A mapping by modality gives each its own value."
        )
    return getattr(adata, slot)[key]


def _are_components(chunks: Chunks, survey: Survey) -> bool:
    """Recognise the output of a PCA, which scaling would ruin: a few signed columns in order of falling variance."""
    if survey.lowest >= 0 or not _FEWEST_COMPONENTS <= chunks.shape[1] <= _LARGEST_PANEL:
        return False
    variance = chunks.sum(Moments.of, "Measuring").variance
    falling = np.triu(variance[:, None] > variance).sum() / (len(variance) * (len(variance) - 1) / 2)
    return bool(falling >= 0.9)


def choose_recipe(adata: AnnData, mod: str | None, survey: Survey) -> str:
    """Go by the modality's name, then by the features' declared type and names, then by the values."""
    types = adata.var["feature_types"].unique() if "feature_types" in adata.var else []
    for name in (mod or "", *(types if len(types) == 1 else [])):
        for recipe, pattern in _NAMES.items():
            if re.search(pattern, str(name).lower().replace("_", " ")):
                return recipe
    if are_peaks(adata.var_names):
        return "atac"
    if adata.n_vars <= _LARGEST_PANEL:
        return "protein" if mod is None and survey.counts else "scale"
    # Sequencing counts are mostly zeros and ones, unlike other whole numbers such as pixels.
    sequenced = survey.counts and survey.n_ones >= 0.05 * survey.detected.sum()
    return "rna" if sequenced or "log1p" in adata.uns else "scale"
