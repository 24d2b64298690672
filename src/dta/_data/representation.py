"""Find the coordinates by which cells are compared: a given representation, or a reduced matrix."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset

from dta._core.checks import Cells, as_points, check_choice, check_count, check_measured, listing, surveyed
from dta._core.chunks import stored_values
from dta._core.memory import require_memory
from dta._core.recipes import RECIPES
from dta._core.reduction import fit_reduction
from dta._core.survey import Survey
from dta._data.cells import cells_of
from dta._progress import logger

_NAMES = {
    "atac": r"atac|peak|chromatin|accessib",
    "protein": r"adt|prot|antibod|^cite(.?seq)?$",
    "cytometry": r"cytof|cytometry|facs|\bflow",
    "rna": r"rna|gex|expression|transcript|\bgenes?\b",
}
_PEAK = re.compile(r"[\w.]+[:_-]\d{3,}[_-]\d{3,}")
_LARGEST_PANEL = 500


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

    recipe = recipe or _choose_recipe(adata, mod, survey)
    reduction, points = fit_reduction(chunks, survey, recipe, n_comps, rng)
    points[survey.empty] = 0  # so that they are still known as empty when used as a given representation
    logger.info("Reduced %s to %d components by the recipe %r.", cells.owner, points.shape[1], recipe)
    record |= {"recipe": recipe, "n_comps": points.shape[1], "reduction": asdict(reduction)}
    return Representation(points, survey.empty, record)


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
    return _entry(adata, "obsp", neighbors_key, cells_of(adata, mod))


def _entry(adata: AnnData, slot: str, key: Any, cells: Cells) -> Any:
    names = [name for name in getattr(adata, slot) if name is not None]
    if key not in names:
        raise KeyError(
            f"There is no {key!r} in `.{slot}` of {cells.owner}. It has {listing(names)}. "
            "A mapping by modality gives each its own value."
        )
    return getattr(adata, slot)[key]


def _choose_recipe(adata: AnnData, mod: str | None, survey: Survey) -> str:
    """Go by the modality's name, then by the features' declared type and names, then by the values."""
    types = adata.var["feature_types"].unique() if "feature_types" in adata.var else []
    for name in (mod or "", *(types if len(types) == 1 else [])):
        for recipe, pattern in _NAMES.items():
            if re.search(pattern, str(name).lower().replace("_", " ")):
                return recipe
    if all(_PEAK.fullmatch(str(name)) for name in adata.var_names[:100]):
        return "atac"
    if adata.n_vars <= _LARGEST_PANEL:
        return "protein" if mod is None and survey.counts else "scale"
    # Sequencing counts are mostly zeros and ones, unlike other whole numbers such as pixels.
    sequenced = survey.counts and survey.n_ones >= 0.05 * survey.detected.sum()
    return "rna" if sequenced or "log1p" in adata.uns else "scale"
