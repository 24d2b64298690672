"""Predict features that a cell's own data set did not measure."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._data.cells import as_list
from dta._data.imputed import imputed
from dta._data.measurements import named_columns
from dta._data.reference import holder
from dta._data.result import read_result


def impute(
    mdata: MuData | AnnData,
    features: str | Sequence[str] | None = None,
    *,
    source: str | None = None,
    target: str | None = None,
    labels_key: str | None = None,
    layer: str | None = None,
    normalize: bool = True,
    key: str = "dta",
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Predict features of one modality for the cells of the others, and say how well each is predicted.

    A prediction is a weighted mean over the nearest cells of that modality in the joint embedding, and over the
    partners of the nearest anchors. Cells whose data set did not measure a feature take no part in predicting it.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`. It does not change. The
        matrix can be in memory, backed or a Dask array, and is read in chunks.
    features
        Features of `source`, in any usual spelling; all by default. A request too large for memory is refused at once.
    source
        The modality in which the features were measured. By default the one that has them, the last if several do.
    target
        The modality whose cells get predictions; by default all the others. Name `source` itself to fill in the
        features that some of its data sets lack.
    labels_key
        An `.obs` column of cell types, within which each feature is also scored. By default clusters stand in.
    layer
        The layer to read. By default the one that was aligned, or else `.X`.
    normalize
        Normalise raw values by the modality's recipe first, as :func:`dta.pp.reduce` does: log-normalised RNA,
        TF-IDF of ATAC, CLR of protein. Values that are already normalised are left as they are.
    key
        The `key_added` of the result.
    rng
        A seed or a generator, for the scores.

    Returns
    -------
    A new AnnData of the target's cells by the features, with those cells' `.obs` and joint embedding. `.X`
    holds predictions for all of them, anchors included, and NaN for a `no_counterpart` cell. `.var` has each feature's
    `held_out_correlation` with the measurements of hidden anchors, and `held_out_correlation_within_types`. Both are
    NaN if no cell was measured in both modalities.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(300, mod2="protein")
    >>> dta.tl.align(mdata, "rna", "protein", anchors=mdata.obs_names[::5])
    >>> dta.tl.impute(mdata, source="protein").shape
    (300, 30)
    """
    result = read_result(mdata, key)
    names = None if features is None else as_list(features)
    donor = holder(result, names) if source is None else result.side(source)
    targets = [side for side in result.sides if side is not donor] if target is None else [result.side(target)]
    columns = np.arange(donor.adata.n_vars) if names is None else named_columns(donor.adata, donor.cells, names)
    options = {"layer": layer, "normalize": normalize, "labels_key": labels_key, "rng": np.random.default_rng(rng)}
    return imputed(result, donor, targets or [donor], columns, **options)  # type: ignore[arg-type]
