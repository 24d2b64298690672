"""What the metrics score: plain arrays, or the cells of a stored result that were not anchors."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from mudata import MuData
from numpy.typing import ArrayLike

from dta._core.checks import check_choice
from dta._core.linalg import sample_rows
from dta._data.cells import rows_in
from dta._data.result import Result, Side, read_alignment
from dta._data.scores import chosen_pair

Space = Literal["embedding", "projection"]


def as_matrix(values: ArrayLike | None, name: str) -> np.ndarray:
    """Read a finite matrix with one row per cell; a vector is one coordinate."""
    if values is None or hasattr(values, "obs") or hasattr(values, "tocsr"):
        raise ValueError(
            f"`{name}` must be a dense array, not {type(values).__name__}. Or pass a MuData after `dta.tl.align`."
        )
    points = np.asarray(values, dtype=np.float64)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or not points.size:
        raise ValueError(f"`{name}` must be a matrix with one row per cell, not shape {points.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        raise ValueError(f"`{name}` has NaN or infinite values in {len(bad)} rows, first row {bad[0]}. Leave them out.")
    return points


def matched_arrays(data: ArrayLike, other: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Read two views of the same cells in one space."""
    first, second = as_matrix(data, "data"), as_matrix(other, "other")
    if first.shape != second.shape or len(first) < 2:
        raise ValueError(f"Give the same two or more cells in one space, not shapes {first.shape} and {second.shape}.")
    return first, second


def read_pair(
    mdata: MuData, key: str, mods: Sequence[str] | None, named: str | None = None, **for_arrays: object
) -> tuple[Result, Side]:
    """Open two modalities of an alignment, and give the first. By default the pair includes the one `named`.

    `for_arrays` are the caller's arguments that a stored result would leave unused, and are refused.
    """
    for name, value in for_arrays.items():
        if value is not None:
            raise ValueError(f"`{name}` goes with an array. A {type(mdata).__name__} holds both sides; leave it out.")
    result = read_alignment(mdata, key)
    if "reference" in result.record:
        raise ValueError("A reference holds only a sample of the cells. Score the object that it was made from.")
    return chosen_pair(result.pair(named) if mods is None else result, mods)


def free_rows(result: Result, side: Side) -> np.ndarray:
    """Find the cells that were not anchors towards any modality, whether or not those were trusted.

    Pairs inferred from features gave away neither a pairing nor a label, so their cells count as free.
    """
    record = result.data.uns[result.keys.key]
    table = pd.DataFrame(record["anchors"])
    table = table[np.broadcast_to(table.get("source", record.get("anchor_source")) != "features", len(table))]
    given = [
        table[f"cell{end}"].to_numpy(object)[np.broadcast_to(table.get(f"mod{end}", own.mod) == side.mod, len(table))]
        for end, own in enumerate(result.sides, 1)
    ]
    return np.flatnonzero(~side.cells.names.isin(np.concatenate(given)))


def hidden_pairs(result: Result, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows, on `side` and opposite, of the cells that both modalities name and that were not anchors."""
    opposite = result.opposite(side)
    rows = free_rows(result, side)
    partners = rows_in(opposite.cells.names, side.cells.names[rows])
    known = np.isin(partners, free_rows(result, opposite))
    if known.sum() < 2:
        raise ValueError(
            f"Fewer than two cells other than the anchors are named in both {side.mod!r} and {opposite.mod!r}, so no "
            "true pairing is left to score. `dta.tl.cross_validate` scores hidden anchors instead."
        )
    # In order of name, so that a sample of them does not depend on the order of the rows.
    order = side.cells.names[rows[known]].argsort()
    return rows[known][order], partners[known][order]


def coordinates(result: Result, side: Side, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Give the cells of `side` and of the opposite side in one space; the first are NaN where not projected."""
    check_choice("space", space, ("embedding", "projection"))
    opposite = result.opposite(side)
    return (side.embedding, opposite.embedding) if space == "embedding" else (side.projection, opposite.points)


def placed(points: np.ndarray) -> np.ndarray:
    """Mark the cells that have coordinates."""
    return np.isfinite(points).all(axis=1)


def rows_to_score(n_rows: int, max_cells: int, rng: int | np.random.Generator | None) -> np.ndarray:
    """Take all rows, or a random `max_cells` of them."""
    if max_cells < 2:
        raise ValueError(f"`max_cells` must be at least 2, not {max_cells}.")
    return np.arange(n_rows) if n_rows <= max_cells else sample_rows(n_rows, max_cells, np.random.default_rng(rng))
