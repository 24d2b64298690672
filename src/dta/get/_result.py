"""The coupling and the embedding in forms that are easy to use."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.model import STATUS_NAMES, Status
from dta._data.cells import annotations, stack_tables
from dta._data.result import read_alignment, read_result


def coupling(
    data: MuData | AnnData, mod1: str | None = None, mod2: str | None = None, *, key: str = "dta"
) -> sp.csr_array:
    """Give the coupling between the cells of two modalities, each in its current order.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    mod1, mod2
        Two of the aligned modalities; the first two by default.
    key
        The `key_added` of that run.

    Returns
    -------
    The mass moved from each cell of `mod1` (rows) to each cell of `mod2` (columns); a hard match is 1.
    For an AnnData, cells by cells.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.get.coupling(mdata).shape
    (200, 200)
    """
    result = read_result(data, key).pair(mod1, mod2)
    swapped = result.sides[0].mod != result.sides[-1].mod and (
        mod1 == result.sides[-1].mod or mod2 == result.sides[0].mod
    )
    return result.coupling.T.tocsr() if swapped else result.coupling


def pairs(
    data: MuData | AnnData, mod1: str | None = None, mod2: str | None = None, *, key: str = "dta"
) -> pd.DataFrame:
    """List the pairs of cells that the coupling joins.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    mod1, mod2
        Two of the aligned modalities; the first two by default.
    key
        The `key_added` of that run.

    Returns
    -------
    One row for each entry of the coupling. The first two columns, named after the modalities (`cell1` and `cell2`
    for an AnnData), hold the cells' names. `mass` is 1 for a hard match, and `anchor` marks the anchor pairs.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> list(dta.get.pairs(mdata).columns)
    ['rna', 'atac', 'mass', 'anchor']
    """
    result = read_result(data, key).pair(mod1, mod2)
    first, second = result.sides[0], result.sides[-1]
    entries = result.coupling.tocoo()
    columns = {
        first.mod or "cell1": first.cells.names[entries.row],
        second.mod or "cell2": second.cells.names[entries.col],
        "mass": entries.data,
        "anchor": (first.status[entries.row] == Status.ANCHOR) & (second.status[entries.col] == Status.ANCHOR),
    }
    return pd.DataFrame(columns)


def joint(mdata: MuData, *, key: str = "dta") -> AnnData:
    """Stack the cells of all aligned modalities in one AnnData, for scanpy's neighbours, UMAP and clustering.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`.
    key
        The `key_added` of that run.

    Returns
    -------
    A row for each cell of `mod1`, then of `mod2` and so on, named `<modality>:<cell>`. The joint embedding is both
    `.X` and `.obsm["X_dta"]`. `.obs` has `modality`, `cell` (the original name) and the annotations of the
    modalities and of the MuData, missing where a modality lacks one.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.get.joint(mdata).obs["modality"].value_counts().to_dict()
    {'rna': 200, 'atac': 200}
    """
    result = read_alignment(mdata, key)
    tables = [annotations(mdata, str(side.mod)) for side in result.sides]
    obs = stack_tables(tables)
    sizes = [len(table) for table in tables]
    status = np.concatenate([side.status for side in result.sides])
    obs[result.keys.column("status")] = pd.Categorical.from_codes(status, STATUS_NAMES)
    obs["modality"] = pd.Categorical.from_codes(
        np.repeat(np.arange(len(sizes)), sizes), [side.mod for side in result.sides]
    )
    obs["cell"] = obs.index
    obs.index = np.concatenate([f"{side.mod}:" + side.cells.names.to_numpy(object) for side in result.sides])
    embedding = np.concatenate([side.embedding for side in result.sides])
    stacked = AnnData(embedding, obs=obs)
    stacked.obsm[result.keys.embedding] = embedding.copy()
    return stacked
