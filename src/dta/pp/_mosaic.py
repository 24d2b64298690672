"""Put a paired bridge and unpaired data sets into one MuData."""

from collections.abc import Mapping, Sequence
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.checks import Cells, listing, surveyed
from dta._data.cells import annotations, by_modality, check_unique, modality, stack_tables
from dta._data.features import feature_columns, why_features_differ
from dta._data.representation import matrix_of
from dta._mudata import new_mudata
from dta._warn import warn

_BRIDGE = "bridge"
#: Shares of the smaller set's features below which an overlap with the bridge is refused, and a loss reported.
_LEAST_OVERLAP = 0.5
_QUIET_OVERLAP = 0.9


def mosaic(
    bridge: MuData,
    *,
    layer: str | Mapping[str, str] | None = None,
    **unpaired: AnnData | Sequence[AnnData] | Mapping[str, AnnData],
) -> MuData:
    """Join a paired bridge with data sets of one modality each, ready for :func:`dta.tl.align`.

    Parameters
    ----------
    bridge
        Cells measured in every modality, each under the same name in all.
    layer
        The layer that holds the counts in every set, in place of `.X`. One name, or a mapping by modality.
    **unpaired
        For a modality of `bridge`, such as `rna=`, the cells measured in it alone: one AnnData, a list, or a
        mapping from sample names.

    Returns
    -------
    A new MuData. Each modality holds its bridge cells and then its unpaired cells, on the features that all its
    sets share. Cells are named `<batch>:<original name>`. Annotations are kept; layers and embeddings are not.
    The MuData and each modality get these columns, and one that had such a name becomes `original_<name>`:

    `.obs["anchor"]`
        True for the bridge cells that are in every modality.
    `.obs["batch"]`
        The set that a cell came from: `bridge`, `rna_only`, or `rna_<sample>`.
    `.obs["cell"]`
        The original name.

    Examples
    --------
    >>> import dta
    >>> cells = dta.datasets.multiome(500)
    >>> bridge, rna, atac = cells[:100], cells[100:300]["rna"], cells[300:]["atac"]
    >>> mdata = dta.pp.mosaic(bridge, rna=rna, atac=atac)
    >>> mdata.obs["batch"].value_counts(sort=False).to_dict()
    {'bridge': 100, 'rna_only': 200, 'atac_only': 200}
    >>> dta.tl.align(mdata, anchors="anchor", batch_key="batch")
    """
    if not unpaired:
        raise ValueError("Give the unpaired cells by modality, as in `mosaic(bridge, rna=rna_only, atac=atac_only)`.")
    for mod in unpaired:
        modality(bridge, mod)
    paired = _paired_names(bridge)
    mods = list(bridge.mod)
    joined = {}
    for mod, own_layer in zip(mods, by_modality(layer, mods, "layer", bridge), strict=True):
        joined[mod] = _join(bridge, mod, _named_sets(mod, unpaired.get(mod, [])), paired, own_layer)
    mdata = new_mudata(joined)
    columns = pd.concat([adata.obs[["anchor", "batch", "cell"]] for adata in joined.values()])
    columns = columns[~columns.index.duplicated()].loc[mdata.obs_names]
    mdata.obs = columns.assign(batch=pd.Categorical(columns["batch"], list(dict.fromkeys(columns["batch"]))))
    return mdata


def _paired_names(bridge: MuData) -> pd.Index:
    first, *others = (adata.obs_names for adata in bridge.mod.values())
    for names in others:
        first = first[first.isin(names)]
    if not others or not len(first):
        raise ValueError(
            f"The bridge must pair two or more modalities by name, but no cell is in all of {listing(bridge.mod)}. "
            "Check for a suffix such as '-1' or a sample prefix on one side."
        )
    return first


def _named_sets(mod: str, sets: Any) -> dict[str, AnnData]:
    if isinstance(sets, list | tuple):
        sets = dict(enumerate(sets, 1))
    named = {f"{mod}_{name}": adata for name, adata in (sets if isinstance(sets, Mapping) else {"only": sets}).items()}
    for adata in named.values():
        if not isinstance(adata, AnnData):
            raise ValueError(f"`{mod}=` takes AnnData objects, not {type(adata).__name__}. Pass one modality.")
    return named


def _join(bridge: MuData, mod: str, unpaired: dict[str, AnnData], paired: pd.Index, layer: str | None) -> AnnData:
    sets = {_BRIDGE: modality(bridge, mod), **unpaired}
    matrices = _matrices(mod, sets, layer)
    columns = _common_columns(mod, sets)
    tables = []
    for name, adata in sets.items():
        table: pd.DataFrame = annotations(bridge, mod) if name == _BRIDGE else adata.obs
        ours = {"anchor": table.index.isin(paired) & (name == _BRIDGE), "batch": name, "cell": table.index}
        table = table.rename(columns={column: f"original_{column}" for column in ours}).assign(**ours)
        tables.append(table.set_axis(f"{name}:" + table.index.to_numpy(object)))
    obs = stack_tables(tables)
    check_unique(Cells(f"modality {mod!r}", obs.index))
    parts = [AnnData(matrix[:, own]) for matrix, own in zip(matrices, columns, strict=True)]
    return AnnData(ad.concat(parts, index_unique="-").X, obs=obs, var=sets[_BRIDGE].var.iloc[columns[0]].copy())


def _matrices(mod: str, sets: dict[str, AnnData], layer: str | None) -> list[Any]:
    """Load each set's matrix, and refuse a mix of counts and normalised values."""
    matrices, unlogged = [], {}
    for name, adata in sets.items():
        cells = Cells(f"the {mod!r} set {name!r}", adata.obs_names)
        check_unique(cells)
        matrix, source = matrix_of(adata, cells, layer=layer)
        survey = surveyed(matrix, cells, source)[1]
        unlogged[name] = survey.unlogged
        matrices.append(matrix[:] if adata.isbacked else matrix)
    raw, normalized = ([name for name in sets if unlogged[name] == kind] for kind in (True, False))
    if raw and normalized:
        raise ValueError(
            f"In modality {mod!r}, {listing(raw)} holds counts but {listing(normalized)} holds normalised values. "
            "Give counts for all sets, in `.X` or with `layer`."
        )
    return matrices


def _common_columns(mod: str, sets: dict[str, AnnData]) -> list[np.ndarray]:
    """Give each set's columns for the features that all have, in the bridge's order."""
    wanted = sets[_BRIDGE].var_names
    columns = [feature_columns(adata.var_names, wanted, f"the {mod!r} set {name!r}") for name, adata in sets.items()]
    for (name, adata), own in zip(sets.items(), columns, strict=True):
        n_shared = int((own >= 0).sum())
        if n_shared < _LEAST_OVERLAP * min(len(wanted), adata.n_vars):
            raise ValueError(
                f"The features of modality {mod!r} do not agree: the bridge has {len(wanted):,} and {name!r} has "
                f"{adata.n_vars:,}, but they share only {n_shared:,}. {why_features_differ(wanted, adata.var_names)} "
                "To go on with the shared ones, subset the sets to them first."
            )
    common = np.min(columns, axis=0) >= 0
    sizes = ", ".join(f"{name!r} has {adata.n_vars:,}" for name, adata in sets.items())
    message = f"Only {common.sum():,} features of modality {mod!r} are in every set ({sizes})."
    if not common.any():
        raise ValueError(f"{message} Leave out the set that differs.")
    if common.sum() < _QUIET_OVERLAP * max(adata.n_vars for adata in sets.values()):
        warn(f"{message} The others are dropped.")
    return [own[common] for own in columns]
