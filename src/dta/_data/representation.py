"""Find the coordinates by which cells are compared: a given representation, or a reduced matrix."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.checks import Cells, as_points, check_choice, check_count, check_measured, surveyed
from dta._core.correct import Correction
from dta._core.correct.scaling import Measurements
from dta._core.linalg import crossed
from dta._core.reduce.recipes import RECIPES
from dta._core.reduce.reduction import fit_reduction
from dta._core.reduce.sets import Source
from dta._core.threads import serial_blas
from dta._data.cells import cells_of, rows_in
from dta._data.joining import measured_features
from dta._data.matrices import matrix_of
from dta._data.recipe_choice import biological_features, choose_recipe
from dta._progress import logger

_PROBES = 200


@dataclass(frozen=True)
class Representation:
    """Coordinates for the cells of one AnnData."""

    points: np.ndarray
    #: Cells in which nothing was measured, and the rows of the others, shuffled.
    empty: np.ndarray
    order: np.ndarray
    #: How the coordinates were made, fit for `.uns`.
    record: dict[str, Any]
    measurements: Measurements | None = None

    def record_after(self, correction: Correction | None) -> dict[str, Any]:
        """Describe the coordinates once a correction may have fitted their axes again."""
        if correction is None:
            return self.record
        refitted = {} if correction.reduction is None else {"reduction": asdict(correction.reduction)}
        return self.record | refitted | {"n_comps": correction.points.shape[1], "radius": correction.radius}

    def uncorrected(self, correction: Correction) -> np.ndarray:
        """Give the cells on the axes of the correction, without it."""
        if correction.reduction is None or self.measurements is None:
            return self.points
        return correction.reduction.apply(self.measurements.source)


@serial_blas()
def represent(
    adata: AnnData,
    mod: str | None = None,
    *,
    use_rep: str | None = None,
    layer: str | None = None,
    recipe: str | None = None,
    n_comps: int | None = None,
    batch: pd.Categorical | None = None,
    paired: np.ndarray | None = None,
    rng: np.random.Generator,
) -> Representation:
    """Take `use_rep` as it stands, or else normalise and reduce `.X` or a layer. Nothing is written."""
    cells = cells_of(adata, mod)
    if n_comps is not None:
        check_count("n_comps", n_comps)
    if use_rep is not None and (recipe or n_comps or (layer and use_rep != "X")):
        raise ValueError(
            f"`use_rep` takes {use_rep!r} of {cells.owner} as it stands, so `layer`, `recipe` and `n_comps` cannot "
            "apply to it. Drop one, or give it as a mapping that leaves this modality out."
        )
    record: dict[str, Any] = {} if layer is None else {"layer": layer}
    if use_rep in (None, "X"):
        record["features"] = adata.var_names.to_numpy(object)
    if use_rep is not None:
        matrix, name = matrix_of(adata, cells, use_rep=use_rep, layer=layer)
        chunks, survey = surveyed(matrix, cells, name)
        check_measured(survey, cells, name)
        points, made = as_points(chunks, cells), adata.uns.get(use_rep)
        record |= {"recipe": "none", "n_comps": points.shape[1]}
        if _describes(made, adata.obs_names, points):  # by `pp.reduce`, so new cells can follow
            record = {key: value for key, value in adata.uns[use_rep].items() if key != "probes"}
        return Representation(points, survey.empty, survey.shuffled(rng), record | {"use_rep": use_rep})

    source = open_source(adata, cells, layer, batch, rng)
    recipe, allowed = recipe_for(adata, mod, source, recipe, layer)
    if paired is not None and (wanted := allowed & source.unpaired_features(paired)).any():
        allowed = wanted
    reduction, points = fit_reduction(source, RECIPES[recipe], n_comps, allowed, rng)
    logger.info("Reduced %s to %d components by the recipe %r.", cells.owner, points.shape[1], recipe)
    record |= {"recipe": recipe, "n_comps": points.shape[1], "reduction": asdict(reduction)}
    measurements = Measurements(source, reduction, RECIPES[recipe], n_comps)
    return Representation(points, source.survey.empty, source.order, record, measurements)


def open_source(
    adata: AnnData,
    cells: Cells,
    layer: str | None,
    batch: pd.Categorical | None,
    rng: np.random.Generator,
    *,
    most: int | None = None,
) -> Source:
    """Read through `.X` or a layer, whose sets are the batches within the data sets that were joined."""
    matrix, name = matrix_of(adata, cells, layer=layer)
    chunks, survey = surveyed(matrix, cells, name)
    check_measured(survey, cells, name)
    joined = pd.Categorical(adata.obs["dataset"]) if "measured" in adata.varm and "dataset" in adata.obs else None
    columns = [own for own in (batch, joined) if own is not None]
    sets, measured = None, measured_features(adata)
    if columns:
        codes = crossed(*(own.codes.astype(np.intp) + 1 for own in columns))
        first = np.unique(codes, return_index=True)[1]
        sets = codes, np.asarray(columns[0][first], str)
    declared = None if measured is None else measured[1][measured[0][first]]
    return Source.of(
        chunks, survey, cells, rng, sets=sets, measured=declared, log_base=_declared_base(adata, layer), most=most
    )


def recipe_for(
    adata: AnnData, mod: str | None, source: Source, recipe: str | None, layer: str | None
) -> tuple[str, np.ndarray]:
    """Check the `recipe` or choose one, and mark the features that it is for."""
    if recipe is not None:
        check_choice("recipe", recipe, RECIPES)
    allowed = biological_features(adata.var, recipe, source.cells.owner)
    if recipe is None:
        looked_at = source if allowed.all() else replace(source, sample=source.sample[:, allowed])
        logged = "log1p" in adata.uns and layer is None and not all(own.whole for own in source.contents)
        recipe = choose_recipe(adata.var[allowed], mod, looked_at, logged)
    return recipe, allowed


def probes(names: pd.Index, points: np.ndarray) -> dict[str, np.ndarray]:
    """Note some cells' components, by which a later call can tell that they were changed."""
    rows = slice(None, None, len(names) // _PROBES + 1)
    return {"cells": names[rows].to_numpy(object), "points": points[rows].copy()}


def _describes(record: Any, names: pd.Index, points: np.ndarray) -> bool:
    """Tell whether `record` is that of `pp.reduce`, and the points are still those that it made."""
    if not (isinstance(record, Mapping) and "reduction" in record and record["n_comps"] == points.shape[1]):
        return False
    if "probes" not in record or not names.is_unique:
        return True
    noted = record["probes"]["points"]
    rows = rows_in(names, record["probes"]["cells"])
    if (rows < 0).all():  # renamed, so look for the rows themselves
        return bool(np.isin(noted[:, 0], points[:, 0]).any())
    return np.allclose(points[rows[rows >= 0]], noted[rows >= 0], rtol=1e-3, atol=1e-4 * np.abs(noted).max())


def _declared_base(adata: AnnData, layer: str | None) -> float | None:
    """Give the base that scanpy recorded. It does not say for which matrix, so only a base other than e counts."""
    record = adata.uns.get("log1p")
    return record.get("base") if layer is None and isinstance(record, Mapping) else None
