"""A result cut down to what mapping new cells needs."""

from collections.abc import Mapping, Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._core.checks import check_count
from dta._core.sizes import LANDMARKS
from dta._data.cells import as_list
from dta._data.reference import build_reference
from dta._data.result import read_result


def reference(
    data: MuData | AnnData,
    labels_key: str | Sequence[str] | None = None,
    *,
    features: Sequence[str] | Mapping[str, Sequence[str] | bool] | None = None,
    basis: str | np.ndarray | None = None,
    max_cells: int = LANDMARKS,
    key: str = "dta",
) -> MuData:
    """Make a small reference to hand on, for :func:`dta.tl.map_cells`.

    It holds the fitted recipes and a sample of the cells in which rare populations are kept, and no raw matrix.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        One or more `.obs` columns of labels, which mapped cells will get.
    features
        Features whose normalised values are kept, to be imputed for mapped cells: names, or a mapping from modalities
        to names or to `True` for all.
    basis
        Your own map, as in :func:`dta.pl.embedding`, such as `"umap"`. Otherwise one is laid out.
    max_cells
        About how many cells of each modality to keep.
    key
        The `key_added` of that run.

    Returns
    -------
    A MuData that :func:`dta.io.write` saves, and that :func:`dta.pl.embedding` draws.

    Examples
    --------
    >>> import dta
    >>> cells = dta.datasets.splatter_batches(200)
    >>> atlas, new = cells[cells.obs["batch"] != "batch_3"].copy(), cells[cells.obs["batch"] == "batch_3"].copy()
    >>> dta.tl.integrate(atlas, "batch")
    >>> dta.tl.map_cells(dta.get.reference(atlas, "cell_type"), new)
    >>> bool((new.obs["dta_cell_type"].astype(str) == new.obs["cell_type"].astype(str)).mean() > 0.9)
    True
    """
    check_count("max_cells", max_cells)
    return build_reference(read_result(data, key), as_list(labels_key), features, basis, max(max_cells, 100))
