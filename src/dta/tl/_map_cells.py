"""Place new cells on a reference."""

from collections.abc import Mapping, Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._data.edits import apply, check_writable
from dta._data.joining import in_memory_tables
from dta._data.mapped import mapping_edits, side_for
from dta._data.result import read_result


def map_cells(
    mdata: MuData | AnnData,
    adata: AnnData,
    mod: str | None = None,
    *,
    labels_key: str | Sequence[str] | None = None,
    layer: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    feature_map: Mapping[str, str] | None = None,
    key: str = "dta",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells on a reference, an alignment or an integration, without fitting it again.

    The cells are normalised and reduced as the fitted ones were, and take their results from the nearest of them.

    Parameters
    ----------
    mdata
        A reference from :func:`dta.get.reference`, or an object after :func:`dta.tl.align` or
        :func:`dta.tl.integrate`. It does not change.
    adata
        The new cells: in memory, backed or a Dask array. Features are matched as in :func:`dta.pp.mosaic`, and some
        may be missing. If the fit used an `.obsm` entry that :func:`dta.pp.reduce` did not make, `adata` needs that
        entry, in the same space.
    mod
        The modality that `adata` measures. Needed only if its features do not tell.
    labels_key
        One or more columns of the fitted cells' labels to carry over: from `mod` if it has any, or else from another
        modality. By default all the labels that a reference holds.
    layer
        The layer to read. By default the layer of the fit if `adata` has it, or else `.X`.
    batch_key
        The columns of batches in `adata.obs`; by default those that the fit used. Each batch is corrected against the
        fitted cells, which stay in place. If the fit had batches and `adata` lacks their column, its cells form one.
    feature_map
        Your own matching, from names in `adata` to the fitted ones.
    key
        The `key_added` of the fit, which also names the new slots.
    rng
        A seed or a generator, for correcting a new batch and calibrating labels.
    copy
        Return a copy of `adata` with the results.

    Returns
    -------
    The copy if `copy` is set. These slots of `adata` are written:

    `.obsm["X_dta"]`, `.obsm["dta_rep"]`, `.obsm["X_dta_<other modality>"]`
        The joint embedding, the representation and the projection, as for fitted cells.
    `.obs["dta_support"]`
        From 0 to 1: whether the fitted cells around it are of its kind, times their own support.
    `.obs["dta_status"]`
        `no_counterpart` if the cell is empty, is unlike any fitted cell, or lies among cells without a counterpart.
        Otherwise `matched`: new cells use up no mass, so none is `surplus`.
    `.obs["dta_partner"]`, `.obs["dta_confidence"]`
        The nearest fitted cell of the other modality, and the neighbours' confidence.
    `.obs["dta_novelty"]`
        The distance to the nearest fitted cells relative to theirs among each other; about 1 for a typical cell.
        It includes what sets a population of the new cells apart outside the fitted components.
    `.obs["dta_<labels_key>"]`, `.obs["dta_<labels_key>_probability"]`
        The labels, with the further slots of :func:`dta.tl.transfer_labels`. A cell unlike any fitted one gets none.
    `.obsm["dta_map"]`, `.obsm["dta_imputed"]`
        From a reference: the place on its map, and a frame of the features that it holds.
    `.uns["dta_mapping"]`
        Which `batches` were corrected, and the features that were matched under another name.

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
    result = read_result(mdata, key)
    if not isinstance(adata, AnnData):
        raise ValueError(f"The new cells must be an AnnData, not {type(adata).__name__}. Map one modality at a time.")
    check_writable(adata, copy)
    if not copy and any(adata is side.adata for side in result.sides):
        raise ValueError("These are the fitted cells, whose results would be overwritten. Pass `copy=True`.")
    side, target = side_for(result, in_memory_tables(adata), mod), adata.copy() if copy else adata
    options = {"labels_key": labels_key, "layer": layer, "batch_key": batch_key, "feature_map": feature_map}
    apply(mapping_edits(result, side, target, rng=np.random.default_rng(rng), **options))  # type: ignore[arg-type]
    return target if copy else None
