"""Predict the other modality's features."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._core.memory import require_memory
from dta._core.model import Status
from dta._core.predict.imputation import Imputer
from dta._core.reduce.chunks import dense
from dta._data.measurements import measurements, named_columns, read_columns
from dta._data.problem import trusted_anchors
from dta._data.result import Result, Side, read_alignment
from dta._progress import track

#: Features are read and predicted in blocks of about this many values.
BLOCK_VALUES = 32_000_000
#: What finding and weighing one cell's neighbours takes.
_NEIGHBOR_BYTES = 3_000


def impute(
    mdata: MuData,
    features: str | Sequence[str] | None = None,
    *,
    source: str | None = None,
    layer: str | None = None,
    normalize: bool = True,
    key: str = "dta",
) -> AnnData:
    """Predict features of one modality for the cells of the other.

    A prediction is a weighted mean over the nearest cells of that modality in the joint embedding, and over the
    partners of the nearest anchors.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`. It does not change. The matrix of `source` can be in memory, backed or a
        Dask array, and is read in chunks.
    features
        Names in `.var_names` of `source`; all by default. A request that cannot fit in memory is refused at once.
    source
        The modality in which the features were measured. By default the one that has them, the second if both do.
    layer
        The layer to read. By default the one that was aligned, or else `.X`.
    normalize
        Normalise raw values by the modality's recipe first, as :func:`dta.pp.reduce` does: log-normalised RNA,
        TF-IDF of ATAC, CLR of protein. Values that are already normalised are left as they are.
    key
        The `key_added` of the alignment.

    Returns
    -------
    A new AnnData of the other modality's cells by the features, with those cells' `.obs` and joint embedding. `.X`
    holds predictions for all of them, anchors included, and NaN for a `no_counterpart` cell.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(300, mod2="protein")
    >>> dta.tl.align(mdata, "rna", "protein", anchors=mdata.obs_names[::5])
    >>> dta.tl.impute(mdata, source="protein").shape
    (300, 30)
    """
    result = read_alignment(mdata, key)
    if features is not None and not isinstance(features, str):
        features = list(features)
    donor = _holder(result, features) if source is None else result.side(source)
    side = result.opposite(donor)
    columns = np.arange(donor.adata.n_vars) if features is None else named_columns(donor, features)
    n_cells, most_cells = side.adata.n_obs, max(side.adata.n_obs, donor.adata.n_obs)
    width = min(max(1, BLOCK_VALUES // most_cells), len(columns))
    require_memory(
        n_cells * (4.0 * len(columns) + _NEIGHBOR_BYTES) + 20.0 * most_cells * width,
        f"Imputing {len(columns):,} features of {donor.cells.owner} for {n_cells:,} cells",
        "Name fewer `features` at a time.",
    )
    chunks = measurements(result, donor, layer, normalize=normalize)
    donors, served = (own.status != Status.NO_COUNTERPART for own in (donor, side))
    if not (donors.any() and served.any()):
        raise ValueError(f"No cell of {side.cells.owner} has a counterpart left in {donor.cells.owner} to impute from.")
    anchors = trusted_anchors(result)[:, [result.index(donor), result.index(side)]]
    imputer = Imputer.between(donor.embedding, donors, side.embedding, served, anchors)
    values = np.empty((n_cells, len(columns)), np.float32)
    for start in track(range(0, len(columns), width), "Imputing"):
        block = slice(start, start + width)
        values[:, block] = imputer(dense(read_columns(chunks, columns[block])))

    imputed = AnnData(values, obs=side.adata.obs.copy(), var=donor.adata.var.iloc[columns].copy())
    imputed.obsm[result.keys.embedding] = side.embedding.copy()
    return imputed


def _holder(result: Result, features: str | Sequence[str] | None) -> Side:
    """Find the modality that has most of the features."""
    if features is None:
        return result.sides[1]
    wanted = [features] if isinstance(features, str) else features
    found = [side.adata.var_names.unique().isin(wanted).sum() for side in result.sides]
    if wanted and not any(found):
        raise KeyError(
            f"There is no feature {listing(wanted)} in modality {result.sides[0].mod!r} or {result.sides[1].mod!r}."
        )
    return result.sides[int(found[1] >= found[0])]
