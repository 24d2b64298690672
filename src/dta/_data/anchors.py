"""Turn every form of `anchors` into links."""

import re
from collections.abc import Mapping, Sequence, Set
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from dta._core.checks import Cells, check_anchors, listing
from dta._core.model import Link
from dta._data.cells import cells_of, rows_in

_FORMS = "'shared', the name of a boolean `.obs` column, a boolean mask, cell names, or pairs of cell names"
BARCODE = re.compile(r"[ACGT]{8,}")
_SEPARATORS = tuple("-_:#.|/ ")


def given_links(mdata: MuData, mods: Sequence[str], anchors: Any) -> list[Link]:
    """Give the anchors as checked pairs of rows, sorted, for every two modalities that they join."""
    sides = [cells_of(mdata.mod[mod], mod) for mod in mods]
    names = _anchor_names(mdata, mods, sides, anchors)
    fit = [
        all((rows_in(cells.names, wanted.dropna()) >= 0).all() for wanted, cells in zip(names, own, strict=True))
        for own in (sides, sides[::-1])
    ]
    if fit[1] and not fit[0]:
        raise KeyError(f"The anchor pairs give the cell of {mods[-1]!r} before that of {mods[0]!r}. Swap the columns.")
    rows = np.full((len(names[0]), len(mods)), -1)
    for column, cells, wanted in zip(rows.T, sides, names, strict=True):
        column[wanted.notna()] = named_rows(cells, wanted.dropna())
    links = []
    for pair in combinations(range(len(mods)), 2):
        own = rows[:, pair][(rows[:, pair] >= 0).all(axis=1)]
        check_anchors(own, [sides[view] for view in pair])
        links += [Link(pair, own[np.argsort(own[:, 0])])] * bool(len(own))
    return links


def named_rows(cells: Cells, wanted: pd.Index) -> np.ndarray:
    """Find anchor cells by name, and say what is wrong if some are unknown."""
    rows = rows_in(cells.names, wanted)
    unknown = wanted[rows < 0]
    if len(unknown):
        remedy = _near_miss(str(unknown[0]), cells) or "Remove them from `anchors`, or check their spelling."
        raise KeyError(f"{len(unknown):,} anchor cells are not in {cells.owner}: {listing(unknown)}. {remedy}")
    return rows


def name_pairs(pairs: Any) -> tuple[pd.Index, pd.Index]:
    """Read tuples, an n x 2 array, a two-column frame or a mapping as two columns of names."""
    table = _as_array(pairs)
    if table.ndim != 2 or table.shape[1] != 2:
        raise ValueError(f"Pairs in `anchors` must have two names each, but the shape is {table.shape}.")
    return _as_names(table[:, 0]), _as_names(table[:, 1])


def _anchor_names(mdata: MuData, mods: Sequence[str], sides: list[Cells], anchors: Any) -> Sequence[pd.Index]:
    """Give each anchor's name in each modality, or a missing value."""
    if isinstance(anchors, str):
        return _in_each(
            mdata, sides, _shared(sides) if anchors == "shared" else _marked_in_column(mdata, mods, anchors)
        )
    if isinstance(anchors, pd.DataFrame) and anchors.columns.isin(mods).sum() >= 2:
        # Rows that only join modalities which are not being aligned are of no use here.
        paired = anchors[anchors.columns.intersection(list(mdata.mod))].notna().sum(axis=1) >= 2
        anchors = anchors.reindex(columns=list(mods))
        anchors = anchors[~paired | (anchors.notna().sum(axis=1) >= 2)]
    values = _as_array(anchors)
    if values.ndim == 0:
        raise ValueError(f"`anchors` must be {_FORMS}, not {anchors!r}.")
    if values.ndim > 1 and values.shape[1:] != (1,):
        return name_pairs(values) if len(mods) == 2 else _name_tuples(values, mods)
    values = values.ravel()
    if not _is_mask(values):
        names = _as_names(values)
    elif isinstance(anchors, pd.Series) and pd.api.types.infer_dtype(anchors.index) == "string":
        names = _marked(anchors)
    elif len(values) == mdata.n_obs:
        names = _marked(pd.Series(values, mdata.obs_names))
    else:
        raise ValueError(
            f"The mask in `anchors` has {len(values):,} entries, but the MuData has {mdata.n_obs:,} cells. "
            "Give one entry for each of `mdata.obs_names`, or the anchors' names."
        )
    return _in_each(mdata, sides, names)


def _in_each(mdata: MuData, sides: list[Cells], names: pd.Index) -> list[pd.Index]:
    """Look names up in every modality. One that fewer than two of the object's have is kept, to be reported."""
    found = [rows_in(cells.names, names) >= 0 for cells in sides]
    known = np.sum(found, axis=0) >= 2
    if not known.all():
        known = np.sum([names.isin(adata.obs_names) for adata in mdata.mod.values()], axis=0) >= 2
    return [names.where(own | ~known) for own in found]


def _name_tuples(values: np.ndarray, mods: Sequence[str]) -> list[pd.Index]:
    if values.shape[1:] != (len(mods),):
        raise ValueError(
            f"Each anchor needs a name or None for each of {listing(mods)}, but the shape is {values.shape}. "
            "A frame with a column for each of some modalities will also do."
        )
    _as_names(values[~pd.isna(values)])
    return [pd.Index(column, dtype=object) for column in values.T]


def _as_array(anchors: Any) -> np.ndarray:
    if isinstance(anchors, Mapping):
        anchors = list(anchors.items())
    elif isinstance(anchors, Set) or hasattr(anchors, "__next__"):
        anchors = list(anchors)
    values = np.asarray(anchors, dtype=object)
    if values.ndim == 1 and len(values) and isinstance(values[0], tuple):  # a Series of tuples, or a MultiIndex
        return np.asarray(list(values), dtype=object)
    return values


def _as_names(values: np.ndarray) -> pd.Index:
    if pd.api.types.infer_dtype(values, skipna=False) not in ("string", "empty"):
        wrong = next(value for value in values if not isinstance(value, str))
        raise ValueError(
            f"`anchors` holds {wrong!r} in place of a cell name. It must be {_FORMS}. "
            "Turn positions into names with `.obs_names[positions]`, and drop incomplete pairs."
        )
    return pd.Index(values, dtype=object)


def _is_mask(values: Any) -> bool:
    return pd.api.types.infer_dtype(np.asarray(values[~pd.isna(values)], dtype=object)) == "boolean"


def _marked(mask: pd.Series) -> pd.Index:
    return mask.index[mask.astype("boolean").fillna(False).to_numpy(bool)]


def _marked_in_column(mdata: MuData, mods: Sequence[str], column: str) -> pd.Index:
    tables = [data.obs for data in (mdata, *(mdata.mod[mod] for mod in mods)) if column in data.obs]
    if not tables:
        raise KeyError(f"There is no column {column!r} in `.obs` of the MuData or of {listing(mods)}. Give {_FORMS}.")
    if not all(_is_mask(table[column]) for table in tables):
        raise ValueError(
            f"`.obs[{column!r}]` must hold True for anchors and False for other cells. Convert it to bool."
        )
    marked = [_marked(table[column]) for table in tables]
    names = marked[0].append(marked[1:]).unique()
    for table, own in zip(tables, marked, strict=True):
        disputed = names[names.isin(table.index) & ~names.isin(own)]
        if len(disputed):
            raise ValueError(
                f"The `.obs` tables of the MuData and of {listing(mods)} disagree on {column!r} for the cells "
                f"{listing(disputed)}. Make them agree, keep one of the columns, or give pairs of names."
            )
    return names


def _shared(sides: list[Cells]) -> pd.Index:
    first, second = sides[:2]
    names = first.names.append([cells.names for cells in sides[1:]])
    names = names[names.duplicated()].unique()
    if not len(names):
        hints = (_near_miss(str(name), second) for name in first.names[:: max(1, len(first.names) // 5)])
        remedy = next(filter(None, hints), "Give the anchors as pairs of names.")
        raise ValueError(f"No cell name is in both {first.owner} and {second.owner}. {remedy}")
    return names


def _near_miss(name: str, cells: Cells) -> str:
    """Explain how `name` differs from a cell's name if only by a suffix or prefix."""
    barcodes = BARCODE.findall(name)
    for other in cells.names.to_numpy():
        short, long = (name, other) if len(name) < len(other) else (other, name)
        start = long.find(short)
        before, after = long[:start], long[start + len(short) :]
        if start >= 0 and before[-1:] in ("", *_SEPARATORS) and after[:1] in ("", *_SEPARATORS):
            parts = [f"the {kind} {text!r}" for kind, text in (("sample prefix", before), ("suffix", after)) if text]
            difference = " and ".join(parts)
        elif barcodes and barcodes[0] in other and BARCODE.findall(other) == barcodes:
            difference = "a sample prefix or a suffix such as '-1'"
        else:
            continue
        return (
            f"The names {name!r} and {other!r} in {cells.owner} differ only by {difference}. "
            "If they are the same cell, spell the names alike or give pairs of exact names."
        )
    return ""
