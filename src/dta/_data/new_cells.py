"""Give new cells the components of a stored recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from dta._core.checks import Cells, as_points, listing, surveyed
from dta._core.graph.neighbors import nearest
from dta._core.reduce.chunks import Chunk, detected
from dta._core.reduce.recipes import RECIPES
from dta._core.reduce.reduction import Reduction, unshrink
from dta._core.reduce.sets import IMPLAUSIBLE, Source
from dta._core.threads import serial_blas
from dta._data.features import match_features, why_features_differ
from dta._data.matrices import matrix_of
from dta._data.representation import open_source
from dta._data.residuals import batch_offsets, cell_offsets
from dta._warn import warn

#: New cells are refused below this share of the signal, and get a warning below the second.
_LEAST_SIGNAL, _QUIET_SIGNAL = 0.3, 0.9


@dataclass(frozen=True)
class NewCells:
    """Components of cells that were not in the fit."""

    points: np.ndarray
    #: The rows that are not empty, shuffled.
    order: np.ndarray
    #: For each batch, the length of its mean outside the components.
    offsets: np.ndarray
    #: The features that were matched under another name.
    matching: pd.DataFrame | None = None
    #: For each cell, how far it lies from the rest of its batch outside the components.
    strays: np.ndarray | float = 0.0


@serial_blas()
def represent_like(
    adata: AnnData,
    record: Mapping[str, Any],
    fitted_var: pd.DataFrame,
    fitted: np.ndarray,
    owner: str,
    *,
    layer: str | None,
    batch: pd.Categorical,
    feature_map: Mapping[str, str] | None,
    rng: np.random.Generator,
) -> NewCells:
    """Apply the recipe that `record` describes, which gave the cells of `owner` the components `fitted`."""
    cells, no_offsets = Cells("the new data", adata.obs_names), np.zeros(len(batch.categories))
    if layer is None and record.get("layer", "") in adata.layers:
        layer = record["layer"]
    use_rep = None if "features" in record else record["use_rep"]
    if use_rep is not None:
        if use_rep not in adata.obsm:
            raise KeyError(
                f"There is no {use_rep!r} in `.obsm` of the new data, and {owner} was fitted on that entry. Project "
                "the new cells into the same space, or fit without `use_rep` so that counts can be mapped."
            )
        matrix, name = matrix_of(adata, cells, use_rep=use_rep)
        chunks, survey = surveyed(matrix, cells, name)
        if chunks.shape[1] != record["n_comps"]:
            raise ValueError(
                f"{name} has {chunks.shape[1]} columns in the new data but had {record['n_comps']} in {owner}. "
                "Project the new cells into the space that was aligned."
            )
        return NewCells(as_points(chunks, cells), survey.shuffled(rng), no_offsets)

    wanted, match = fitted_var.index, match_features(adata.var, fitted_var, cells.owner, feature_map)
    table = match.table[match.table["original"] != match.table["matched"]]
    source = open_source(adata, cells, layer, batch, rng, most=5_000)
    reduction = Reduction(**record["reduction"]) if "reduction" in record else None
    used = np.arange(len(wanted)) if reduction is None else reduction.kept
    missing = wanted[used[~match.found[used]]]
    lack = f"The new data lacks {len(missing):,} of the {len(used):,} features used in {owner} ({listing(missing)})"
    remedy = why_features_differ(wanted, adata.var_names)
    if len(missing) and (reduction is None or len(missing) == len(used)):
        raise ValueError(f"{lack}. {remedy}")
    if not (match.found.all() and np.array_equal(match.matrix.indices, np.arange(adata.n_vars))):
        source = replace(
            source,
            chunks=source.chunks.then(partial(_rearranged, match.matrix)),
            sample=_rearranged(match.matrix, source.sample),
            measured=source.measured.astype(np.float32) @ match.matrix > 0,
        )
    if reduction is None:
        return NewCells(as_points(source.chunks, cells), source.order, no_offsets, table)

    was_raw = reduction.normalization != "none"
    logs = not was_raw and not any(own.whole for own in source.contents)
    if source.is_raw(RECIPES[record["recipe"]]) != was_raw and not logs:
        kinds = ("raw", "scaled or transformed") if was_raw else ("normalised", "raw")
        raise ValueError(
            f"The cells of {owner} were fitted on {kinds[0]} values, but the new data looks {kinds[1]}. "
            "Prepare both alike, or name the right `layer`."
        )
    source = _without_padding(source, reduction)
    signal = min(
        reduction.completion(own)[1] if not own.all() else 1 for own in source.measured[source.present][:, used]
    )
    lack = lack if len(missing) else "The new data holds only zeros for some features in use"
    if signal < _LEAST_SIGNAL:
        raise ValueError(f"{lack}, which leaves {signal:.0%} of the signal. {remedy}")
    if signal < _QUIET_SIGNAL:
        warn(f"{lack}, which leaves {signal:.0%} of the signal. Similar types may be confused.")
    points = _unshrunk(reduction.apply(source), fitted, reduction.shrinkage)
    strays = cell_offsets(source, reduction, RECIPES[record["recipe"]], batch, rng)
    return NewCells(points, source.order, batch_offsets(source, reduction, batch), table, strays)


def _rearranged(matrix: sp.csr_array, chunk: Chunk) -> Chunk:
    moved = chunk @ matrix
    if sp.issparse(moved):
        moved.sort_indices()
    return moved


def _without_padding(source: Source, reduction: Reduction) -> Source:
    """Take a feature as not measured if it is zero throughout a set, although the fitted cells nearly always had it."""
    if reduction.normalization != "clr":
        return source
    measured = source.measured.copy()
    for code in source.present:
        own = source.sample[source.codes[source.rows] == code]
        measured[code] &= (detected(own, axis=0) > 0) | (own.shape[0] < IMPLAUSIBLE)
    return replace(source, measured=measured)


def _unshrunk(points: np.ndarray, fitted: np.ndarray, shrinkage: np.ndarray) -> np.ndarray:
    """Bring the components of cells that were not in the fit to the scale of those that were."""
    rows = np.arange(len(points))
    # Most queries hold no fitted cell, which a few of them show.
    for asked in (rows[:: len(rows) // 500 + 1], rows):
        rows = asked[nearest(fitted, 1, points[asked]).distances[:, 0] <= 1e-3 * np.linalg.norm(points[asked], axis=1)]
        if not len(rows):
            break
    return unshrink(points, shrinkage, rows)
