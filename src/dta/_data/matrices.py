"""Look up the matrices and graphs of an AnnData."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset

from dta._core.checks import Cells, listing
from dta._core.memory import require_memory
from dta._core.reduce.chunks import stored_values
from dta._data.cells import cells_of


def matrix_of(adata: AnnData, cells: Cells, *, use_rep: str | None = None, layer: str | None = None) -> tuple[Any, str]:
    """Look up an `.obsm` entry, a layer or `.X`, ready to be read by rows; return it with its name for messages."""
    if use_rep not in (None, "X"):
        matrix, source = _entry(adata, "obsm", use_rep, cells), f"`.obsm[{use_rep!r}]`"
    elif layer is not None:
        matrix, source = _entry(adata, "layers", layer, cells), f"`.layers[{layer!r}]`"
    else:
        matrix, source = adata.X, "`.X`"
    if matrix is None:
        raise ValueError(f"There is no `.X` in {cells.owner}. Name a `layer` or `use_rep`.")
    if isinstance(matrix, CSCDataset):
        require_memory(
            24.0 * stored_values(matrix),
            f"{source} of {cells.owner} is stored by column and cannot be read in chunks of cells. Loading it",
            "Save it as a CSR matrix.",
        )
        matrix = matrix.to_memory()
    return (matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix), source


def graph_of(adata: AnnData, mod: str | None, neighbors_key: str | None) -> Any:
    """Look up a graph by its name in `.obsp`, or by the `.uns` key under which scanpy describes it."""
    if neighbors_key is None:
        return None
    described = adata.uns.get(neighbors_key) if isinstance(neighbors_key, str) else None
    if isinstance(described, Mapping):
        neighbors_key = described.get("connectivities_key", neighbors_key)
    if str(neighbors_key).endswith("distances"):
        raise ValueError(
            f"`neighbors_key` needs affinities, which are high for close cells, but got {neighbors_key!r} for "
            f"{cells_of(adata, mod).owner}. Name the connectivities."
        )
    return _entry(adata, "obsp", neighbors_key, cells_of(adata, mod))


def _entry(adata: AnnData, slot: str, key: Any, cells: Cells) -> Any:
    names = [name for name in getattr(adata, slot) if name is not None]
    if key not in names:
        raise KeyError(
            f"There is no {key!r} in `.{slot}` of {cells.owner}. It has {listing(names)}. "
            "A mapping by modality gives each its own value."
        )
    return getattr(adata, slot)[key]
