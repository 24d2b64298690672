"""Stack data sets whose features differ, and record what each of them measured."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy.sparse.csgraph import connected_components

from dta._core.checks import Cells, listing, surveyed
from dta._data.cells import check_unique, stack_tables
from dta._data.features import match_features, why_features_differ
from dta._data.features.matching import indicator
from dta._data.matrices import matrix_of
from dta._warn import warn

#: Two sets have next to nothing in common below this share of the smaller one's features.
_LEAST_SHARED = 0.05


def in_memory_tables(adata: AnnData) -> AnnData:
    """Give an object from `read_lazy` pandas tables as `.obs` and `.var`, in place. Matrices stay on disk."""
    for axis in ("obs", "var"):
        if not isinstance(table := getattr(adata, axis), pd.DataFrame):
            setattr(adata, axis, table.to_memory())
    return adata


def table_of(adata: AnnData, axis: str) -> pd.DataFrame:
    """Read `.obs` or `.var`, also of an object from `read_lazy`."""
    table = getattr(adata, axis)
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def join_sets(
    sets: Mapping[str, AnnData],
    owner: str,
    layer: str | None = None,
    feature_map: Mapping[str, str] | None = None,
    *,
    obs: Mapping[str, pd.DataFrame] | None = None,
    keep_layers: bool = False,
) -> AnnData:
    """Stack the sets of `owner` on the union of their features, with zeros for what a set lacks.

    Cells are named `<set>:<name>`. `obs` replaces the sets' tables; `keep_layers` also joins the layers that all have.
    """
    cells = {name: Cells(f"the set {name!r} of {owner}", adata.obs_names) for name, adata in sets.items()}
    tables = []
    for name, adata in sets.items():
        check_unique(cells[name])
        table = with_columns(obs[name] if obs else table_of(adata, "obs"), dataset=name)
        tables.append(table.set_axis(f"{name}:" + table.index.to_numpy(object)))
    stacked = stack_tables(tables)
    check_unique(Cells(owner, stacked.index))
    var, columns, matching = _all_features(sets, cells, feature_map)
    measured = np.array([np.bincount(own, minlength=len(var)) > 0 for own in columns])
    _check_shared(sets, measured, owner)
    moves = [indicator(np.arange(len(own)), own, (len(own), len(var))) for own in columns]

    def joined(key: str | None) -> Any:
        parts = []
        for (name, adata), move in zip(sets.items(), moves, strict=True):
            matrix, source = matrix_of(adata, cells[name], layer=key)
            parts += surveyed(matrix, cells[name], source)[0].map(lambda chunk, move=move: chunk @ move, "Joining")  # type: ignore[misc]
        if not any(map(sp.issparse, parts)):
            return np.concatenate(parts)
        matrix = sp.vstack([sp.csr_matrix(part) for part in parts], format="csr")
        matrix.sort_indices()
        return matrix

    without_x = keep_layers and all(adata.X is None for adata in sets.values())
    result = AnnData(None if without_x else joined(layer), obs=stacked, var=var, uns={"feature_matching": matching})
    result.varm["measured"] = pd.DataFrame(measured.T, var.index, [_stored_name(name) for name in sets])
    for key in list(next(iter(sets.values())).layers.keys()) if keep_layers else ():
        if key is not None and all(key in adata.layers for adata in sets.values()):
            result.layers[key] = joined(key)
    logs = [adata.uns["log1p"] for adata in sets.values() if isinstance(adata.uns.get("log1p"), Mapping)]
    # scanpy's record describes `.X`, and loses a base of None on disk.
    if layer is None and len(logs) == len(sets) and len({own.get("base") for own in logs}) == 1:
        result.uns["log1p"] = dict(logs[0])
    return result


def _all_features(
    sets: Mapping[str, AnnData], cells: Mapping[str, Cells], feature_map: Mapping[str, str] | None
) -> tuple[pd.DataFrame, list[np.ndarray], pd.DataFrame]:
    """Give the joint `.var`, each set's columns in it, and the matches between unequal names."""
    var, renamed = pd.DataFrame(), []
    columns: list[np.ndarray] = []
    tables = [table_of(adata, "var") for adata in sets.values()]
    for name, own in zip(sets, tables, strict=True):
        # Repeated names are numbered only at the end, so that sets with one list of features still match.
        match = match_features(own, var if columns else own, cells[name].owner, feature_map if columns else None)
        places = np.full(len(own), -1)
        places[match.table.index] = match.matrix.indices if columns else -1
        new = places < 0
        places[new] = len(var) + np.arange(new.sum())
        names = var.index.append(own.index[new]) if columns else own.index
        described = own.set_axis(places)[~pd.Index(places).duplicated()].astype(object)
        var = _filled(var.reset_index(drop=True), described, len(names)).set_axis(names)
        columns.append(places)
        renamed.append(match.table[match.table["original"] != match.table["matched"]].assign(dataset=name))
    matching = pd.concat(renamed, ignore_index=True)[["dataset", "original", "matched", "how"]]
    return _true_columns(var, tables, columns), columns, stack_tables([matching.rename(index=str)])


def _filled(var: pd.DataFrame, more: pd.DataFrame, n_features: int) -> pd.DataFrame:
    """Add a set's annotations where there are none so far. Both tables are indexed by joint column."""
    layout = {"index": range(n_features), "columns": var.columns.union(more.columns, sort=False)}
    var, more = (table.reindex(**layout).to_numpy(object) for table in (var, more))
    return pd.DataFrame(np.where(pd.isna(var), more, var), dtype=object, **layout)


def _true_columns(var: pd.DataFrame, tables: Sequence[pd.DataFrame], columns: Sequence[np.ndarray]) -> pd.DataFrame:
    """Keep text, and flags or numbers that cover every feature. Keep `feature_types` if no set contradicts it."""
    if "feature_types" in var:
        types = var["feature_types"]
        declared = [
            pd.Series(table["feature_types"].to_numpy(object), own).dropna()
            for table, own in zip(tables, columns, strict=True)
            if "feature_types" in table
        ]
        if types.nunique() == 1:
            var["feature_types"] = types = pd.Series(types.dropna().iloc[0], var.index)
        if types.isna().any() or any((types.to_numpy()[own.index] != own).any() for own in declared):
            del var["feature_types"]
    kept = [key for key in var if var[key].notna().all() or pd.api.types.infer_dtype(var[key]) == "string"]
    return stack_tables([var[kept].infer_objects()]).set_axis(make_index_unique(var.index))


def _check_shared(sets: Mapping[str, AnnData], measured: np.ndarray, owner: str) -> None:
    """Refuse sets that no chain of shared features ties to the largest group of sets."""
    shared = measured.astype(np.float32) @ measured.T.astype(np.float32)
    sizes = shared.diagonal()
    groups = connected_components(shared >= _LEAST_SHARED * np.minimum.outer(sizes, sizes))[1]
    main = groups == np.bincount(groups).argmax()
    if not main.all():
        names, kept, odd = np.array(list(sets)), main.argmax(), main.argmin()
        raise ValueError(
            f"The features of {owner} do not agree: {listing(names[[odd]])} has {sizes[odd]:,.0f}, but shares only "
            f"{(measured[odd] & measured[main].any(0)).sum():,} with {listing(names[main])}. "
            + why_features_differ(sets[names[odd]].var_names, sets[names[kept]].var_names)
        )


def _stored_name(name: str) -> str:
    """Escape what HDF5 and zarr would take for a path or a reserved name."""
    return re.sub(r"[%/\\]|^[._]", lambda character: f"%{ord(character[0]):02X}", name)


def measured_features(adata: AnnData) -> tuple[np.ndarray, np.ndarray] | None:
    """Give each cell's data set as a code, and sets by features what they measured; None if nothing is missing."""
    record: Any = adata.varm.get("measured")
    if not hasattr(record, "columns") or "dataset" not in adata.obs:
        return None
    codes, names = pd.factorize(table_of(adata, "obs")["dataset"], use_na_sentinel=False)
    keys = [_stored_name(str(name)) for name in names]
    measured = np.array([np.asarray(record[key]) if key in record else np.ones(adata.n_vars) for key in keys], bool)
    return None if measured.all() else (codes, measured)


def with_columns(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Add columns to a copy of a table. One that it has already becomes `original_<name>`."""
    for name in columns:
        if name in table:
            table = with_columns(table, **{f"original_{name}": table[name]})
    return table.assign(**columns)


def batches_within(name: str, tables: Sequence[pd.DataFrame]) -> pd.Series:
    """Give the batch of each cell in a set's tables: the set, or `<set>:<batch>` if it has several of its own."""
    own = pd.concat([table.reindex(columns=["batch"])["batch"].astype(object) for table in tables])
    text = own.astype(str)
    text = text.mask(own.isna() | text.str.strip().isin(["", "nan", "<NA>"]))
    text = text.iloc[np.argsort(text.isna().to_numpy(), kind="stable")]
    text = text[~text.index.duplicated()]
    return (f"{name}:" + text).fillna(name) if text.nunique() > 1 else pd.Series(name, text.index)


def check_feature_map(feature_map: Any, sets: Iterable[AnnData]) -> None:
    """Refuse a map of anything but names, and report names that no set has."""
    if feature_map is None:
        return
    if not isinstance(feature_map, Mapping) or not all(isinstance(new, str) for new in feature_map.values()):
        raise ValueError("`feature_map` must map names to names, as in {'T4': 'CD4'}.")
    unknown = set(feature_map).difference(*(adata.var_names for adata in sets))
    if feature_map and len(unknown) == len(feature_map):
        warn(f"`feature_map` has no effect: no data set has a feature named {listing(feature_map)}.")
