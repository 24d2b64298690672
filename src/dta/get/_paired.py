"""Matched cells as if they had been measured together."""

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._core.memory import require_memory
from dta._core.reduce.chunks import stored_values
from dta._data.problem import known_pairs
from dta._data.result import Side, read_alignment
from dta._mudata import new_mudata


def paired(
    mdata: MuData, mod1: str | None = None, mod2: str | None = None, *, min_confidence: float = 0.0, key: str = "dta"
) -> MuData:
    """Build a pseudo-paired MuData for tools that need both modalities in each cell, such as peak-to-gene linking.

    Partners are similar cells, not the same cell: links found across them reflect differences between cell states.
    No cell is used twice, so that tests on the pairs do not count it twice. Where a soft coupling gives several
    cells the same main partner, the heaviest pair stays.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`.
    mod1, mod2
        Two of the aligned modalities; the first two by default.
    min_confidence
        Keep only pairs in which both cells have at least this confidence.
    key
        The `key_added` of that run.

    Returns
    -------
    A new MuData with one row for each pair, in both modalities under the name of its `mod1` cell.
    Each modality's `.obs["cell"]` has the original names. The global `.obs` has `anchor`, True for pairs that were
    given and not inferred, and `confidence`, the lower of the two cells'. `.obsm["X_dta"]` is their mean position.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> pairs = dta.get.paired(mdata)
    >>> pairs["rna"].obs_names.equals(pairs["atac"].obs_names)
    True
    """
    result = read_alignment(mdata, key).pair(mod1, mod2)
    first, second = result.sides
    partners = result.partners(first)
    rows = np.flatnonzero(partners >= 0)
    partners = partners[rows]
    confidence = np.minimum(
        first.column("confidence").to_numpy()[rows], second.column("confidence").to_numpy()[partners]
    )
    kept = np.flatnonzero(confidence >= min_confidence)
    if not len(kept):
        raise ValueError(f"No pair of cells has a confidence of {min_confidence} or more. Lower `min_confidence`.")
    by_mass = kept[np.argsort(-result.coupling[rows[kept], partners[kept]], kind="stable")]
    kept = np.sort(by_mass[np.unique(partners[by_mass], return_index=True)[1]])
    rows, partners = rows[kept], partners[kept]

    parts = {str(first.mod): _take(first, rows), str(second.mod): _take(second, partners)}
    for adata in parts.values():
        adata.obs["cell"] = adata.obs_names
        adata.obs_names = first.cells.names[rows]
    pairs = new_mudata(parts)
    pairs.obs["anchor"] = np.isin(rows, known_pairs(result, first, second)[:, 0])
    pairs.obs["confidence"] = confidence[kept]
    pairs.obsm[result.keys.embedding] = (first.embedding[rows] + second.embedding[partners]) / 2
    return pairs


def _take(side: Side, rows: np.ndarray) -> AnnData:
    adata = side.adata
    if not adata.isbacked:
        return adata[rows].copy()
    require_memory(
        8.0 * stored_values(adata.X) * len(rows) / adata.n_obs,
        f"Loading {len(rows):,} cells of {side.cells.owner}",
        "Raise `min_confidence`, or take the names from `dta.get.pairs`.",
    )
    return adata[rows].to_memory()
