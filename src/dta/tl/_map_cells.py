"""Place new cells into a saved alignment."""

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._core.graph.neighbors import nearest
from dta._core.integration import FEWEST_CELLS
from dta._core.model import Placement, Status
from dta._core.predict.mapping import (
    Fitted,
    Mapped,
    corrected_against,
    displaced,
    map_points,
    may_be_new_type,
    unshrunk,
)
from dta._data.cells import batches
from dta._data.edits import Edit, apply, check_writable
from dta._data.labels import Labeller, has_labels, learn_labels, transferred_name
from dta._data.representation import represent_like
from dta._data.result import Result, Side, read_alignment
from dta._data.write import placement_edits
from dta._warn import warn


def map_cells(
    mdata: MuData,
    adata: AnnData,
    mod: str,
    *,
    labels_key: str | None = None,
    layer: str | None = None,
    batch_key: str | None = None,
    key: str = "dta",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells of either modality into an alignment, without fitting it again.

    The cells are normalised and reduced as the fitted ones were, and take their results from the nearest of them.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`, perhaps read from a file. It does not change.
    adata
        The new cells: in memory, backed or a Dask array. Features are matched by name. If the alignment used an
        `.obsm` entry that :func:`dta.pp.reduce` did not make, `adata` needs that entry, in the same space.
    mod
        The modality that `adata` measures.
    labels_key
        A column of the fitted cells' labels to carry over: from `mod` if it has any, or else from the other modality.
    layer
        The layer to read. By default the layer of the fit if `adata` has it, or else `.X`.
    batch_key
        The column of batches in `adata.obs`; by default the one that the alignment used. A batch that was fitted
        gets the same correction again, and any other is corrected against the fitted cells. If the alignment had
        batches and `adata` lacks their column, its cells form one new batch.
    key
        The `key_added` of the alignment, which also names the new slots.
    rng
        A seed or a generator, for correcting a new batch and calibrating labels.
    copy
        Return a copy of `adata` with the results.

    Returns
    -------
    The copy if `copy` is set. These slots of `adata` are written:

    `.obsm["X_dta"]`, `.obsm["dta_rep"]`, `.obsm["X_dta_<other modality>"]`
        The joint embedding, the representation and the projection, as for fitted cells.
    `.obs["dta_status"]`
        `no_counterpart` if the cell is empty, is unlike any fitted cell, or lies among cells without a counterpart.
        Otherwise `matched`: new cells use up no mass, so none is `surplus`.
    `.obs["dta_partner"]`, `.obs["dta_confidence"]`
        The nearest fitted cell of the other modality, and the neighbours' confidence.
    `.obs["dta_novelty"]`
        The distance to the nearest fitted cells relative to theirs among each other; about 1 for a typical cell.
    `.obs["dta_<labels_key>"]`, `.obs["dta_<labels_key>_probability"]`
        The labels, with the further slots of :func:`dta.tl.transfer_labels`. A cell unlike any fitted one gets none.

    Examples
    --------
    >>> import dta
    >>> cells = dta.datasets.multiome(300)
    >>> mdata, new = cells[:250].copy(), cells[250:]["rna"].copy()
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.tl.map_cells(mdata, new, "rna", labels_key="cell_type")
    >>> len(new.obs["dta_cell_type"])
    50
    """
    result = read_alignment(mdata, key)
    side = result.side(mod)
    other = result.opposite(side)
    _check_new_cells(result, adata, copy)
    generator = np.random.default_rng(rng)
    labeller = None if labels_key is None else _labeller(result, side, labels_key, generator)
    points, empty = _coordinates(result, side, adata, layer, batch_key, generator)
    mapped = map_points(_fitted(side), points, empty)
    partner = _nearest_partners(mapped, other)

    target = adata.copy() if copy else adata
    keys = result.keys
    placement = Placement(mapped.embedding, mapped.projection, mapped.status, partner, np.empty(0), mapped.confidence)
    edits = [
        edit._replace(value=None) if edit.name == keys.column("cost") else edit
        for edit in placement_edits(target, keys, placement, str(other.mod), other.cells.names)
    ]
    edits += [
        Edit(target, "obsm", keys.points, points),
        Edit(target, "obsm", keys.uncorrected),
        Edit(target, "obsm", keys.checksum),
        Edit(target, "obs", keys.column("novelty"), mapped.novelty),
    ]
    if labeller is not None:
        # Cells of its own modality can label a cell that has no counterpart, as long as it resembles them.
        own = labeller.params["source"] == mod
        status = np.where(mapped.familiar, Status.MATCHED, Status.NO_COUNTERPART) if own else mapped.status
        edits += labeller.edits(target, transferred_name(result, str(labels_key)), mapped.embedding, status)
    apply(edits)
    return target if copy else None


def _check_new_cells(result: Result, adata: AnnData, copy: bool) -> None:
    if not isinstance(adata, AnnData):
        raise ValueError(f"The new cells must be an AnnData, not {type(adata).__name__}. Map one modality at a time.")
    check_writable(adata, copy)
    if not copy and any(adata is side.adata for side in result.sides):
        raise ValueError("These are the fitted cells, whose results would be overwritten. Pass `copy=True`.")


def _measured(side: Side) -> np.ndarray:
    """Mark the fitted cells that were not empty."""
    measured = ~side.empty
    if measured.sum() < 2:
        raise ValueError(f"Too few fitted cells are left in {side.cells.owner}. Use the whole alignment.")
    return measured


def _fitted(side: Side) -> Fitted:
    measured = _measured(side)
    columns = (side.points, side.embedding, side.projection, side.status, side.column("confidence").to_numpy())
    return Fitted(*(values[measured] for values in columns))


def _labeller(result: Result, side: Side, labels_key: str, rng: np.random.Generator) -> Labeller:
    same_side = has_labels(result, side, labels_key)
    return learn_labels(result, side if same_side else result.opposite(side), labels_key, rng, same_side=same_side)


def _coordinates(
    result: Result, side: Side, adata: AnnData, layer: str | None, batch_key: str | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Bring new cells into the representation that was aligned; return them with the mask of empty cells."""
    fitted_key = result.record["params"].get("batch_key", {}).get(side.mod)
    batch_key = batch_key or (fitted_key if fitted_key in adata.obs else None)
    batch = np.full(adata.n_obs, "") if batch_key is None else np.asarray(batches(adata, None, batch_key), dtype=str)
    recipe = result.record["recipes"][side.mod]
    points, empty = represent_like(adata, recipe, str(side.mod), layer)
    measured = _measured(side)
    before, after = side.uncorrected[measured], side.points[measured]
    if "reduction" in recipe:
        points = unshrunk(points, before, recipe["reduction"]["shrinkage"])
    if batch_key is None and fitted_key is None:
        return points, empty

    fitted_batch = np.asarray(batches(result.data, side.mod, fitted_key)[measured] if fitted_key else [], dtype=str)
    for name in np.unique(batch[~empty]):
        rows, same = (batch == name) & ~empty, fitted_batch == name
        if same.any():
            points[rows] = displaced(points[rows], before[same], after[same])
        else:
            points[rows] = _without_batch_effect(points[rows], _fitted(side), str(name), rng)
    return points, empty


def _without_batch_effect(points: np.ndarray, fitted: Fitted, name: str, rng: np.random.Generator) -> np.ndarray:
    corrected = corrected_against(points, fitted.points, rng)
    if len(points) < FEWEST_CELLS:
        reason = f"with fewer than {FEWEST_CELLS} cells"
    elif corrected is None or may_be_new_type(fitted, points, corrected):
        reason = "which may share no population with the fitted cells; map sorted cells with others of their run"
    else:
        return corrected
    warn(f"Left uncorrected: {f'batch {name!r}' if name else 'the new batch'}, {reason}.")
    return points


def _nearest_partners(mapped: Mapped, other: Side) -> np.ndarray:
    candidates = np.flatnonzero(other.status != Status.NO_COUNTERPART)
    matched = mapped.status == Status.MATCHED
    partner = np.full(len(matched), -1)
    if len(candidates):
        partner[matched] = candidates[nearest(other.embedding[candidates], 1, mapped.embedding[matched]).indices[:, 0]]
    return partner
