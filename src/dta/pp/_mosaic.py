"""Put separate data sets into one object."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse.csgraph import connected_components

from dta._core.checks import Cells, listing
from dta._data.cells import annotations, check_unique, modality, stack_tables
from dta._data.joining import batches_within, check_feature_map, join_sets, table_of, with_columns
from dta._mudata import new_mudata


def concat(
    sets: Mapping[str, AnnData], *, layer: str | None = None, feature_map: Mapping[str, str] | None = None
) -> AnnData:
    """Join data sets of one modality whose features may differ, ready for :func:`dta.tl.integrate`.

    Peaks are matched by overlap, antibodies across spellings, and genes by symbol or Ensembl ID: see :doc:`/features`.

    Parameters
    ----------
    sets
        The data sets by name. They may be backed or lazy.
    layer
        The layer that holds the counts in every set, in place of `.X`.
    feature_map
        Names of features that are the same, such as `{"T4": "CD4"}`. It outranks the built-in rules.

    Returns
    -------
    A new AnnData with the features of all sets, and zeros where a set lacks one. Cells are named `<set>:<name>`.
    Annotations are kept; layers and embeddings are not. A column named like one below becomes `original_<name>`.

    `.obs["dataset"]`
        The set that a cell came from.
    `.obs["batch"]`
        The set, or `<set>:<batch>` where it has a `batch` column of its own with several values.
    `.obs["cell"]`
        The original name.
    `.varm["measured"]`
        For each feature and set, whether the set has the feature.
    `.uns["feature_matching"]`
        The features that were matched under another name, and how.

    Examples
    --------
    >>> import dta
    >>> rna = dta.datasets.multiome(200, n_genes=100)["rna"]
    >>> adata = dta.pp.concat({"lab1": rna[:120, :80], "lab2": rna[120:, 30:]})
    >>> adata.varm["measured"].sum().to_dict()
    {'lab1': 80, 'lab2': 70}
    """
    sets = _by_name(sets, AnnData, "sets")
    check_feature_map(feature_map, sets.values())
    obs = {name: _tables(name, {"": table_of(adata, "obs")})[""] for name, adata in sets.items()}
    return join_sets(sets, "the data", layer, feature_map, obs=obs)


def mosaic(
    bridge: MuData | Mapping[str, MuData],
    *,
    layer: str | Mapping[str, str] | None = None,
    feature_map: Mapping[str, str] | None = None,
    **unpaired: AnnData | Sequence[AnnData] | Mapping[str, AnnData],
) -> MuData:
    """Join paired bridges with data sets of one modality each, ready for :func:`dta.tl.align`.

    Parameters
    ----------
    bridge
        Cells measured in two or more modalities, each under the same name in all; or several such sets by name.
    layer
        The layer that holds the counts in every set, in place of `.X`. One name, or a mapping by modality.
    feature_map
        Names of features that are the same, such as `{"T4": "CD4"}`. It outranks the rules in :doc:`/features`.
    **unpaired
        For a modality of a bridge, such as `rna=`, the cells measured in it alone: one AnnData, a list, or a
        mapping from sample names.

    Returns
    -------
    A new MuData. Each modality holds its bridge cells and then its unpaired cells, joined as by
    :func:`dta.pp.concat`. Cells are named `<set>:<original name>`. The MuData and each modality get these columns,
    and one that had such a name becomes `original_<name>`:

    `.obs["anchor"]`
        True for the bridge cells that are in two or more modalities.
    `.obs["dataset"]`
        The set that a cell came from: `bridge` or the bridge's name, `rna_only`, or `rna_<sample>`.
    `.obs["batch"]`
        The set, or `<set>:<batch>` where it has a `batch` column of its own with several values.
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
    if not isinstance(bridge, Mapping) or isinstance(bridge, MuData):
        if not unpaired:
            raise ValueError("Give the unpaired cells by modality, as in `mosaic(bridge, rna=rna, atac=atac)`.")
        bridge = {"bridge": bridge}
    bridges = _by_name(bridge, MuData, "bridge")
    sets: dict[str, dict[str, AnnData]] = {}
    obs: dict[str, dict[str, pd.DataFrame]] = {}
    for name, paired in bridges.items():
        for mod in paired.mod:
            sets.setdefault(mod, {})[name] = modality(paired, mod)
            check_unique(Cells(f"the set {name!r} of modality {mod!r}", paired[mod].obs_names))
        obs[name] = _tables(name, {mod: annotations(paired, mod) for mod in paired.mod})
    layers = layer if isinstance(layer, Mapping) else dict.fromkeys(sets, layer)
    for mod in (*unpaired, *layers):
        if mod not in sets:
            raise KeyError(f"There is no modality {mod!r} in any bridge to connect it. Choose from {listing(sets)}.")
    _check_connected(obs, list(sets))
    for mod, given in unpaired.items():
        for name, adata in _named_sets(mod, given).items():
            if name in obs:
                raise ValueError(f"Two sets would be named {name!r}. Rename the bridge or the sample.")
            sets[mod][name], obs[name] = adata, _tables(name, {mod: table_of(adata, "obs")})
    check_feature_map(feature_map, (adata for own in sets.values() for adata in own.values()))
    joined = {}
    for mod, own in sets.items():
        tables = {name: with_columns(obs[name][mod], anchor=_paired(obs[name], mod)) for name in own}
        joined[mod] = join_sets(own, f"modality {mod!r}", layers.get(mod), feature_map, obs=tables)
    mdata = new_mudata(joined)
    columns = stack_tables([adata.obs[["anchor", "batch", "dataset", "cell"]] for adata in joined.values()])
    mdata.obs = columns[~columns.index.duplicated()].loc[mdata.obs_names]
    return mdata


def _by_name(sets: Any, kind: type, option: str) -> dict[str, Any]:
    if not isinstance(sets, Mapping) or not sets:
        raise ValueError(f"`{option}` must map names to {kind.__name__} objects, as in {{'lab1': a, 'lab2': b}}.")
    for name, data in sets.items():
        if not isinstance(data, kind):
            raise ValueError(f"Expected {name!r} to be {kind.__name__}, not {type(data).__name__}.")
    named = {str(name): data for name, data in sets.items()}
    if len(named) < len(sets) or "" in named:
        raise ValueError(f"Give each set a name of its own, not {listing(sets)}.")
    return named


def _named_sets(mod: str, sets: Any) -> dict[str, AnnData]:
    if isinstance(sets, list | tuple):
        sets = dict(enumerate(sets, 1))
    named = {f"{mod}_{name}": adata for name, adata in (sets if isinstance(sets, Mapping) else {"only": sets}).items()}
    for adata in named.values():
        if not isinstance(adata, AnnData):
            raise ValueError(f"`{mod}=` takes AnnData objects, not {type(adata).__name__}. Pass one modality.")
    return named


def _tables(name: str, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Add the batch and the original name to a set's `.obs` in each of its modalities."""
    batches = batches_within(name, list(tables.values()))
    return {
        mod: with_columns(table, batch=batches.loc[table.index].to_numpy(), cell=table.index)
        for mod, table in tables.items()
    }


def _paired(tables: dict[str, pd.DataFrame], mod: str) -> np.ndarray:
    """Mark a set's cells in `mod` that are also in another of its modalities."""
    return np.sum([tables[mod].index.isin(other.index) for other in tables.values()], axis=0) > 1


def _check_connected(bridges: dict[str, dict[str, pd.DataFrame]], mods: list[str]) -> None:
    """Refuse a bridge that pairs no cell, and modalities that no chain of paired cells leads to."""
    linked = np.zeros((len(mods), len(mods)), bool)
    for name, tables in bridges.items():
        pairs = [(a, b) for a, b in combinations(tables, 2) if tables[a].index.isin(tables[b].index).any()]
        if not pairs:
            raise ValueError(
                f"A bridge must pair two or more modalities by name, but no cell of {name!r} is in two of "
                f"{listing(tables)}. Check for a suffix such as '-1' or a sample prefix on one side."
            )
        for a, b in pairs:
            linked[mods.index(a), mods.index(b)] = True
    groups = connected_components(linked, directed=False)[1]
    if groups.any():
        raise ValueError(
            f"No bridge connects {listing(np.array(mods)[groups > 0])} to {listing(np.array(mods)[groups == 0])}. Add "
            "one that pairs cells across them, and give each modality the same name in all bridges."
        )
