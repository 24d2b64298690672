"""Modalities, their cells' names and their annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from mudata import MuData

from dta._core.checks import Cells, listing
from dta._core.linalg import crossed
from dta._warn import warn


def cells_of(adata: AnnData, mod: str | None = None) -> Cells:
    """Name a modality, or a plain AnnData, for messages."""
    return Cells("the AnnData" if mod is None else f"modality {mod!r}", adata.obs_names)


def modality(mdata: MuData, mod: str) -> AnnData:
    """Look up one modality."""
    if not isinstance(mdata, MuData):
        raise ValueError(
            f"Expected a MuData, not {type(mdata).__name__}. Build one with `MuData({{'rna': rna, 'atac': atac}})`."
        )
    if mod not in mdata.mod:
        raise KeyError(f"There is no modality {mod!r}. Choose from {listing(mdata.mod)}.")
    if not isinstance(mdata.mod[mod], AnnData):
        raise ValueError(f"Modality {mod!r} is itself a MuData. Put one of its AnnData objects in its place.")
    return mdata.mod[mod]


def adata_of(data: AnnData | MuData, mod: str | None) -> AnnData:
    """Give a MuData's modality, or a plain AnnData itself."""
    return data if isinstance(data, AnnData) else modality(data, str(mod))


def check_unique(cells: Cells) -> None:
    """Refuse duplicate cell names, since results refer to cells by name."""
    if not cells.names.is_unique:
        raise ValueError(
            f"Duplicate cell names: {cells.describe(cells.names.duplicated())} repeat an earlier name. "
            "Add the sample to each name, or call `.obs_names_make_unique()`."
        )


def rows_in(names: pd.Index, wanted: Any) -> np.ndarray:
    """Find each wanted name among unique `names`; -1 where it is absent."""
    wanted = pd.Index(wanted)
    return np.arange(len(names)) if names.equals(wanted) else names.get_indexer(wanted)


def by_modality(value: Any, mods: Sequence[str], option: str, mdata: MuData) -> list[Any]:
    """Give an option's value for each of `mods`, from one value or from a mapping that may leave some out."""
    if not isinstance(value, Mapping):
        return [value] * len(mods)
    unknown = [mod for mod in value if mod not in mdata.mod]
    if unknown:
        raise KeyError(f"`{option}` names the unknown modality {listing(unknown)}. Choose from {listing(mdata.mod)}.")
    return [value.get(mod) for mod in mods]


def annotation(data: AnnData | MuData, mod: str | None, column: str) -> pd.Series:
    """Read an `.obs` column for the cells of a modality, from its own table or else the global one."""
    adata = adata_of(data, mod)
    if isinstance(column, str) and column in adata.obs:
        return adata.obs[column]
    if isinstance(column, str) and column in data.obs:
        return data.obs[column].reindex(adata.obs_names)
    raise KeyError(
        f"There is no column {column!r} in `.obs` of {cells_of(adata, mod).owner}. It has {listing(adata.obs.columns)}."
    )


def as_list(names: Any) -> list[str]:
    """Read one name, several, or none."""
    if names is None:
        return []
    return [names] if isinstance(names, str) or not np.iterable(names) else list(names)


def choose_modalities(mdata: MuData, mod1: str | None, mod2: str | None, *more: str) -> list[str]:
    """Complete the named modalities: by `rna` and `atac`, or in an object that has just two by those."""
    mods, usual = [mod1, mod2], ["rna", "atac"]
    present = list(getattr(mdata, "mod", ()))
    if (
        len(present) == 2
        and not {mod1, mod2} - {None, *present}
        and (mod1 != mod2 or mod1 is None)
        and {mod or default for mod, default in zip(mods, usual, strict=True)} != set(present)
    ):
        others = [mod for mod in present if mod not in mods]
        usual = [mod or others.pop(0) for mod in mods]
    elif mod1 is None and mod2 is None and present and not set(usual) <= set(present):
        raise ValueError(f"Name the modalities to align, two or more of {listing(present)}.")
    chosen = [*(mod or default for mod, default in zip(mods, usual, strict=True)), *more]
    for place, mod in enumerate(chosen):
        if mod in chosen[:place]:
            raise ValueError(f"Modality {mod!r} is named twice. Name different ones, from {listing(present)}.")
        for other in chosen[:place]:
            if modality(mdata, other) is modality(mdata, mod):
                raise ValueError(f"{other!r} and {mod!r} are the same object. Name two different modalities.")
    return chosen


def warn_of_left_out(mdata: MuData, mods: Sequence[str]) -> None:
    """Name the other modalities that have cells of their own, which get no place."""
    others = {mod: adata.obs_names for mod, adata in mdata.mod.items() if mod not in mods}
    for mod in mods:
        others = {other: names.difference(mdata.mod[mod].obs_names, sort=False) for other, names in others.items()}
    if left := [mod for mod, names in others.items() if len(names)]:
        warn(
            f"Only {listing(mods)} are aligned, so cells of {listing(left)} get NaN. Name all the modalities to align."
        )


def batches(data: AnnData | MuData, mod: str | None, column: str, what: str = "batch") -> pd.Categorical:
    """Read each cell's batch or condition. No cell may lack one, but a joined data set without any is one batch."""
    values = pd.Categorical(annotation(data, mod, column)).remove_unused_categories()
    # A spreadsheet leaves a missing value blank, and `astype(str)` spells it out.
    blank = [str(name).strip() in ("", "nan", "<NA>") for name in values.categories]
    missing = np.append(blank, True).astype(bool)[values.codes]
    if not missing.any():
        return values
    adata = adata_of(data, mod)
    if what == "batch" and "measured" in adata.varm and "dataset" in adata.obs and not missing.all():
        sets = adata.obs["dataset"].astype(str)
        if not sets[~missing].isin(sets[missing].unique()).any():
            return pd.Categorical(np.where(missing, "(" + sets + ")", values.astype(str)))
    raise ValueError(
        f"`.obs[{column!r}]` gives no {what} for {cells_of(adata, mod).describe(missing)}. "
        "Assign them one or remove them."
    )


def combined(columns: Sequence[pd.Categorical]) -> pd.Categorical:
    """Name each cell by its values in all of the columns."""
    if len(columns) == 1:
        return columns[0].rename_categories(columns[0].categories.map(str))
    codes = crossed(*(column.codes for column in columns))
    first = np.unique(codes, return_index=True)[1]
    names = [", ".join(map(str, values)) for values in zip(*(column[first] for column in columns), strict=True)]
    return pd.Categorical.from_codes(codes, make_index_unique(pd.Index(names)))


def batches_of(data: AnnData | MuData, mod: str | None, columns: Sequence[str]) -> pd.Categorical | None:
    """Read and combine some columns of batches; None if none is named."""
    return combined([batches(data, mod, column) for column in columns]) if columns else None


def annotations(mdata: MuData, mod: str) -> pd.DataFrame:
    """Give a modality's `.obs` with the global columns that it lacks, other than mirrors of modalities' columns."""
    own = modality(mdata, mod).obs
    mirrors = tuple(f"{name}:" for name in mdata.mod)
    extra = [column for column in mdata.obs if column not in own and not str(column).startswith(mirrors)]
    return pd.concat([own, mdata.obs[extra].reindex(own.index)], axis=1) if extra else own


def stack_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put annotation tables on top of each other, keeping every column in a type that can be saved."""
    stacked = pd.concat(tables)
    for column in stacked.columns[[pd.api.types.is_string_dtype(dtype) for dtype in stacked.dtypes]]:
        values = stacked[column]
        if pd.api.types.infer_dtype(values) == "boolean":
            stacked[column] = values.astype("boolean")
        else:
            codes, names = pd.factorize(values.astype(str).where(values.notna()))
            found = pd.Categorical.from_codes(codes, names)
            stacked[column] = found.reorder_categories(_in_declared_order(names, tables, column))
    return stacked


def _in_declared_order(names: pd.Index, tables: Sequence[pd.DataFrame], column: str) -> pd.Index:
    """Order names as the tables' categories do, the longest list first, so that legends keep their order."""
    lists = [table[column].cat.categories.astype(str) for table in tables if hasattr(table.get(column), "cat")]
    if lists and all(own.is_monotonic_increasing for own in lists):
        return names.sort_values()
    order = pd.Index([], object).append([*sorted(lists, key=len, reverse=True), names]).unique()
    return order[order.isin(names)]


def has_annotation(data: AnnData | MuData, mod: str | None, column: str) -> bool:
    """Tell whether `annotation` finds the column."""
    return isinstance(column, str) and (column in adata_of(data, mod).obs or column in data.obs)
