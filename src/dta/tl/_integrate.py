"""Correct the batches of one AnnData."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from dta._core.correct.counterparts import match_within
from dta._core.memory import require_memory
from dta._core.reduce.recipes import RecipeName
from dta._data.batch_design import read_design
from dta._data.cells import cells_of, check_unique
from dta._data.edits import check_writable
from dta._data.joining import in_memory_tables
from dta._data.measurements import named_columns, open_values
from dta._data.views import read_view
from dta._data.write import check_key, stored_params, warn_of_replacing, write_integration


def integrate(
    adata: AnnData,
    batch_key: str | Sequence[str],
    *,
    keep: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    recipe: RecipeName | None = None,
    n_comps: int | None = None,
    reference: str | int | None = None,
    anchors: Any = None,
    labels_key: str | None = None,
    genes: Sequence[str] | None = None,
    key_added: str = "dta",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Remove batch effects, leaving alone the populations that only one batch has.

    Optimal transport finds the cells that batches have in common, and the correction is estimated from those.
    Cells move by a smooth displacement and keep their own variation. The result does not depend on the order of
    the cells or batches. A batch of fewer than 10 cells, or one that shares no population with any other, is named
    in a warning and left as it is.

    Parameters
    ----------
    adata
        Holds all batches, in any order. Its matrix never changes.
    batch_key
        The `.obs` column of batches, or several, such as chemistry and donor. They may be crossed or nested.
    keep
        An `.obs` column of biology, such as a disease, whose differences are preserved as far as replicates show them.
    use_rep
        An `.obsm` key such as `"X_pca"`, or `"X"`, to correct as it stands. Otherwise the matrix is first reduced as
        by :func:`dta.pp.reduce`.
    layer
        The layer to read in place of `.X`.
    recipe, n_comps
        See :func:`dta.pp.reduce`.
    reference
        The batch that stays exactly where it is. Otherwise all move towards their pooled cells.
    anchors
        Pairs of cell names from different batches that are known to be alike, such as replicates or controls:
        tuples, an n x 2 array or a two-column frame. A cell can be in several pairs.
    labels_key
        An `.obs` column of cell types that guides the correction. Any cell may lack one: NaN, an empty string,
        `"unknown"`, `"unassigned"` or `"unlabeled"`.
    genes
        Features whose normalised values are corrected too, for plots. Test for differences on the counts.
    key_added
        Replaces `dta` in the names of the slots.
    rng
        A seed or a generator.
    copy
        Return a copy with the results and leave `adata` as it is.

    Returns
    -------
    The copy if `copy` is set. These slots are written, all or none:

    `adata.obsm["X_dta"]`
        The corrected representation, in the units of the uncorrected one.
    `adata.obs["dta_support"]`
        From 0 to 1, how well other batches cover the cell. Under 0.5 it has no counterpart.
    `adata.obsp["dta_coupling"]`
        Symmetric; 1 between two cells of different batches that were matched.
    `adata.obs["dta_status"]`
        `anchor`, `matched`, `surplus` (its kind exists in other batches, but ran out) or `no_counterpart`.
    `adata.uns["dta"]`
        Parameters, the recipe, the anchors by name with whether each was `inferred`, and a table of `batches`.
    `adata.layers["dta_corrected"]`, `adata.var["dta_corrected"]`
        With `genes`: the normalised matrix in which those are corrected, and a mark on them.

    Examples
    --------
    >>> import dta
    >>> adata = dta.datasets.splatter_batches(200)
    >>> dta.tl.integrate(adata, "batch")
    >>> dta.metrics.batch_mixing(adata, "batch", labels_key="cell_type") > 0.9
    True
    """
    if not isinstance(adata, AnnData):
        raise ValueError(
            f"Expected an AnnData, not {type(adata).__name__}. Pass one modality of a MuData, as in `mdata['rna']`, "
            "or join the batches with `dta.pp.concat`."
        )
    check_writable(adata, copy)
    check_key(adata, key_added)
    check_unique(cells_of(in_memory_tables(adata)))
    design = read_design(adata, batch_key, keep, reference, anchors, labels_key)
    how: dict[str, Any] = {"layer": layer, "recipe": recipe}
    if genes is not None:
        columns = named_columns(adata, cells_of(adata), genes, "genes")
        require_memory(48.0 * adata.n_obs * len(columns), f"Correcting {len(columns):,} genes", "Name fewer `genes`.")
        values = open_values(adata, None, batch=design.batch, **how)
        # Beside a ready representation, the layer and the recipe are there for the genes.
        if use_rep is not None:
            how = {"layer": layer} if use_rep == "X" else {}

    generator = np.random.default_rng(rng)
    prepared = read_view(adata, None, design, generator, use_rep=use_rep, n_comps=n_comps, **how)
    assert prepared.correction is not None  # the design has two or more batches
    matching = match_within(prepared.correction, prepared.found.order, design.covariates, design.pairs, generator)
    corrected = None if genes is None else (prepared.corrected_layer(values, columns, generator), columns)

    params: dict[str, Any] = {"batch_key": batch_key, "keep": keep, "use_rep": use_rep, "layer": layer}
    params |= {"recipe": recipe, "n_comps": n_comps, "labels_key": labels_key}
    params["reference"] = None if reference is None else str(reference)
    record = {"params": stored_params(params, rng), "recipe": prepared.recipe, "batches": prepared.batches}
    warn_of_replacing(adata, key_added)
    target = adata.copy() if copy else adata
    write_integration(target, key_added, prepared.view.points, matching, design.pairs, corrected, record)
    return target if copy else None
