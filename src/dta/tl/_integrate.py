"""Correct the batches of one AnnData."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from dta._core import integration
from dta._core.checks import check_choice, listing
from dta._core.integration.given import pairs_look_random
from dta._core.integration.matching import match
from dta._core.memory import require_memory
from dta._core.reduce.chunks import Chunks, dense
from dta._core.reduce.recipes import RECIPES, RecipeName
from dta._data.batch_design import read_design
from dta._data.batch_outcome import batch_table, warn_of_uncorrected
from dta._data.cells import cells_of, check_unique
from dta._data.edits import Edit, check_writable
from dta._data.features import feature_columns
from dta._data.keys import Keys
from dta._data.representation import matrix_of, normalized, represent
from dta._data.write import check_key, stored_seed, write_integration
from dta._warn import warn


def integrate(
    adata: AnnData,
    batch_key: str,
    *,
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
    """Remove batch effects by partial transport, leaving alone the populations that only one batch has.

    Cells move by a smooth displacement and keep their own variation. The result does not depend on the order of
    the cells or batches. A batch of fewer than 10 cells, or one that shares no population with any other, is named
    in a warning and left as it is.

    Parameters
    ----------
    adata
        Holds all batches, in any order. Its matrix never changes.
    batch_key
        The `.obs` column of batches.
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
    _check_object(adata, key_added, copy)
    design = read_design(adata, batch_key, reference, anchors, labels_key)
    columns = None if genes is None else _gene_columns(adata, genes, recipe)
    generator = np.random.default_rng(rng)
    # Beside a ready representation, the layer and the recipe are there for the genes.
    how: dict[str, Any] = {"layer": layer, "recipe": recipe} if genes is None or use_rep is None else {}
    if use_rep == "X":
        how["layer"] = layer
    found = represent(adata, use_rep=use_rep, n_comps=n_comps, rng=generator, **how)
    # Components carry rounding errors that depend on the order of the cells; the measurements do not.
    matrix = matrix_of(adata, cells_of(adata), use_rep=use_rep, layer=layer)[0]
    identities = np.concatenate(Chunks.of(matrix).map(integration.fingerprints, "Reading"))
    codes = np.where(found.empty, -1, design.codes)
    if pairs_look_random(found.points, design.codes, design.pairs):
        warn(
            f"The {len(design.pairs):,} pairs in `anchors` are no more alike than random cells of their batches. "
            "Unless those hold a single type, check for a shifted or separately sorted table, or leave `anchors` out."
        )
    correction = integration.integrate(
        found.points, codes, identities, reference=design.reference, tags=design.tags, rng=generator
    )
    matching = match(correction, design.pairs, generator)
    table = batch_table(design.names, codes, correction)

    keys = Keys(key_added)
    values, marks = None, None
    if columns is not None:
        values = _corrected_layer(normalized(adata, layer=layer, recipe=recipe), columns, correction, generator)
        marks = np.isin(np.arange(adata.n_vars), columns)
    pairs = np.concatenate([design.pairs, matching.anchors])
    params = {
        "batch_key": batch_key,
        "use_rep": use_rep,
        "layer": layer,
        "recipe": recipe,
        "n_comps": n_comps,
        "reference": None if reference is None else str(reference),
        "labels_key": labels_key,
        "rng": stored_seed(rng),
    }
    record = {
        "params": {name: value for name, value in params.items() if value is not None},
        "recipe": found.record,
        "batches": table,
        "anchors": pd.DataFrame(
            {
                "cell1": adata.obs_names[pairs[:, 0]],
                "cell2": adata.obs_names[pairs[:, 1]],
                "inferred": np.arange(len(pairs)) >= len(design.pairs),
            },
            index=np.arange(len(pairs)).astype(str),
        ),
    }
    warn_of_uncorrected(table, "pass `labels_key` or `anchors`")
    target = adata.copy() if copy else adata
    write_integration(
        target,
        key_added,
        embedding=correction.points,
        coupling=matching.coupling,
        status=matching.status,
        record=record,
        extra=[Edit(target, "layers", keys.corrected, values), Edit(target, "var", keys.corrected, marks)],
    )
    return target if copy else None


def _check_object(adata: AnnData, key: str, copy: bool) -> None:
    if not isinstance(adata, AnnData):
        raise ValueError(
            f"Expected an AnnData, not {type(adata).__name__}. Pass one modality of a MuData, as in `mdata['rna']`, "
            "or join the batches with `anndata.concat(batches, label='batch', index_unique='-')`."
        )
    check_writable(adata, copy)
    check_key(adata, key)
    check_unique(cells_of(adata))
    if Keys(key).points in adata.obsm:
        warn(f"This overwrites the cells' place in the alignment {key!r}. Another `key_added` keeps both.")


def _gene_columns(adata: AnnData, genes: Sequence[str], recipe: str | None) -> np.ndarray:
    if recipe is not None:
        check_choice("recipe", recipe, RECIPES)
    wanted = pd.Index([genes] if isinstance(genes, str) else list(genes), dtype=object).unique()
    if not len(wanted):
        raise ValueError("`genes` is empty. Name some features, or leave it out.")
    columns = feature_columns(adata.var_names, wanted, "the AnnData")
    if (columns < 0).any():
        raise KeyError(f"`genes` names {listing(wanted[columns < 0])}, which `.var_names` lacks. Check the spelling.")
    require_memory(48.0 * adata.n_obs * len(columns), f"Correcting {len(columns):,} genes", "Name fewer `genes`.")
    return columns


def _corrected_layer(
    chunks: Chunks, columns: np.ndarray, correction: integration.Correction, rng: np.random.Generator
) -> np.ndarray | sp.csr_matrix:
    matrix = chunks.stacked("Normalising")
    values = dense(matrix[:, columns])
    change = correction.carry(values, rng) - values
    placing = sp.eye_array(matrix.shape[1], dtype=matrix.dtype, format="csr")[columns]
    return sp.csr_matrix(matrix + sp.csr_array(change) @ placing) if sp.issparse(matrix) else matrix + change @ placing
