"""Values for the cells of all sides of a result, one side after the other."""

from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.checks import listing
from dta._core.model import STATUS_NAMES
from dta._core.reduce.chunks import dense
from dta._data.cells import annotation, batches, combined, has_annotation, rows_in
from dta._data.features import find_features
from dta._data.measurements import feature_values, named_columns, open_values, read_columns
from dta._data.result import Result, Side


def origin(result: Result) -> str:
    """Name what tells the aligned groups of cells apart."""
    return "modality" if len(result.sides) > 1 else ", ".join(result.batch_keys(result.sides[0]))


def read_query(result: Result, query: AnnData) -> Result:
    """Open cells that were mapped onto `result`, as a result of one side whose record is that of the mapping."""
    record = query.uns.get(result.keys.column("mapping")) if isinstance(query, AnnData) else None
    if record is None or record.get("run") != result.record["run"]:
        cause = "is not an AnnData with a record of its mapping" if record is None else "was mapped onto another result"
        raise ValueError(f"`query` {cause}. Run `dta.tl.map_cells` with this object first.")
    return Result(
        query, result.keys, {**record, "params": {}}, (Side(query, record.get("modality"), None, result.keys),)
    )


def stacked_values(result: Result, name: str) -> pd.Categorical | np.ndarray:
    """Read "modality", "status", "support", an `.obs` column or a feature; missing where a side lacks it."""
    sides = result.sides
    if name == "modality" and len(sides) > 1:
        codes = np.repeat(np.arange(len(sides)), [side.adata.n_obs for side in sides])
        return pd.Categorical.from_codes(codes, [side.mod for side in sides])
    if name == origin(result) and len(keys := result.batch_keys(sides[0])) > 1:
        return combined([batches(result.data, None, column) for column in keys])
    short = name.removeprefix(result.keys.column(""))
    is_users_column = short == name and any(has_annotation(result.data, side.mod, name) for side in sides)
    if short in ("status", "support") and not is_users_column:
        values = np.concatenate([getattr(side, short) for side in sides])
        return pd.Categorical.from_codes(values, STATUS_NAMES) if short == "status" else values
    for read in (_column, _feature):
        found = [read(result, side, own) if (own := _own_name(result, side, name)) else None for side in sides]
        if any(values is not None for values in found):
            return _joined(found, sides)
    columns = dict.fromkeys(column for side in sides for column in side.adata.obs)
    raise KeyError(f"{name!r} is neither an `.obs` column nor a feature. The columns are {listing(columns)}.")


def anchor_ends(anchors: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Give the sides and the rows of the anchors' cells, each as pairs by their two ends."""
    return anchors[["side1", "side2"]].to_numpy(), anchors[["row1", "row2"]].to_numpy()


def stacked_rows(result: Result, side: int | np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Turn rows of the sides at some positions into stacked rows."""
    return np.cumsum([0, *(own.adata.n_obs for own in result.sides)])[side] + rows


def stacked_matches(result: Result) -> np.ndarray:
    """Give the pairs of stacked rows that any of the couplings joins."""
    found = []
    for places in list(combinations(range(len(result.sides)), 2)) or [(0, 0)]:
        pair = result.pair(*(result.sides[place].mod for place in places))
        found.append(stacked_rows(result, np.array(places), np.column_stack(pair.coupling.nonzero())))
    return np.concatenate(found)


def stacked_basis(result: Result, basis: str | np.ndarray) -> np.ndarray:
    """Read two coordinates from the object's own `.obsm`, or check an array of them."""
    if isinstance(basis, str):
        obsm = result.data.obsm
        entries = [name for name in obsm if name not in getattr(result.data, "mod", ())]
        name = f"X_{basis}" if f"X_{basis}" in entries else basis
        if name not in entries:
            raise KeyError(
                f"There is no {basis!r} in `.obsm`, which has {listing(entries)}. "
                "A modality's own UMAP does not count: all cells must be in one map."
            )
        rows = np.concatenate([rows_in(result.data.obs_names, side.cells.names) for side in result.sides])
        basis = np.concatenate([np.asarray(obsm[name]), np.full((1, obsm[name].shape[1]), np.nan)])[rows]
    places, n_cells = np.asarray(basis, np.float64), sum(side.adata.n_obs for side in result.sides)
    if places.ndim != 2 or len(places) != n_cells or places.shape[1] < 2:
        raise ValueError(f"`basis` needs two coordinates for each of {n_cells:,} cells, not shape {places.shape}.")
    return places[:, :2]


def _own_name(result: Result, side: Side, name: str) -> str | None:
    """Resolve `<modality>:<name>`, which means nothing to the other modalities."""
    others = tuple(f"{other.mod}:" for other in result.sides if other is not side)
    return None if name.startswith(others) else name.removeprefix(f"{side.mod}:")


def _column(result: Result, side: Side, name: str) -> pd.Series | None:
    return annotation(result.data, side.mod, name) if has_annotation(result.data, side.mod, name) else None


def _feature(result: Result, side: Side, name: str) -> pd.Series | None:
    columns = find_features(side.adata.var, [name]) if side.adata.n_vars else [-1]
    if columns[0] < 0:
        return None
    columns = named_columns(side.adata, side.cells, name)
    if "tool" not in result.record:  # mapped cells, which have no recipe of their own
        return pd.Series(dense(read_columns(open_values(side.adata, side.mod).chunks, columns)).ravel())
    return pd.Series(feature_values(result, side, columns).ravel())


def _joined(found: list[pd.Series | None], sides: tuple[Side, ...]) -> pd.Categorical | np.ndarray:
    columns = [
        pd.Series(np.nan, side.cells.names) if values is None else values
        for values, side in zip(found, sides, strict=True)
    ]
    if all(column.dtype.kind in "iuf" for column in columns):
        return np.concatenate([column.to_numpy(np.float64, na_value=np.nan) for column in columns])
    parts = [pd.Categorical(column).remove_unused_categories() for column in columns]
    names = pd.Index(list(dict.fromkeys(str(name) for part in parts for name in part.categories)))
    codes = [np.append(names.get_indexer(part.categories.map(str)), -1)[part.codes] for part in parts]
    return pd.Categorical.from_codes(np.concatenate(codes), names)
