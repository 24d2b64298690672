"""Which simulated cells exist, on which side each is measured, and the MuData that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.checks import check_count
from dta._mudata import new_mudata

Seed = int | np.random.Generator | None
SHARED = -1


@dataclass(frozen=True)
class Cells:
    """The cells of a simulation with two sides."""

    #: For each cell, the side that its population is private to, or `SHARED`.
    owner: np.ndarray
    #: The cells that each side measures, in the order of its rows.
    rows: tuple[np.ndarray, np.ndarray]


def split_sizes(n_cells: int | Sequence[int], private: float | Sequence[float], n_sides: int) -> np.ndarray:
    """Count each side's shared (first row) and private (second row) cells."""
    for name, value in (("n_cells", n_cells), ("private", private)):
        if np.shape(value) not in ((), (n_sides,)):
            raise ValueError(f"`{name}` takes one value or {n_sides}, not {value!r}.")
    sizes, shares = np.broadcast_to(n_cells, n_sides), np.broadcast_to(private, n_sides)
    for size in sizes.tolist():
        check_count("n_cells", size)
    if not ((shares >= 0) & (shares < 1)).all():
        raise ValueError(f"`private` is a share of the cells, at least 0 and under 1, not {private!r}.")
    n_private = np.minimum(np.rint(sizes * shares).astype(int), sizes - 1)
    return np.stack([sizes - n_private, n_private])


def draw_cells(n_cells: int | Sequence[int], private: float | Sequence[float], rng: np.random.Generator) -> Cells:
    """Lay out two sides that measure as many of the same cells as their sizes allow."""
    n_shared, n_private = split_sizes(n_cells, private, 2)
    owner = rng.permutation(np.repeat([SHARED, 0, 1], [n_shared.max(), *n_private]))
    shared = rng.permutation(np.flatnonzero(owner == SHARED))
    first, second = (rng.permutation(np.r_[shared[: n_shared[side]], np.flatnonzero(owner == side)]) for side in (0, 1))
    return Cells(owner, (first, second))


def draw_types(owner: np.ndarray, proportions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each cell's type as a number: the shared types come first, then one private type a side."""
    shared = rng.choice(len(proportions), len(owner), p=proportions / proportions.sum())
    return np.where(owner == SHARED, shared, len(proportions) + owner)


def name_types(types: np.ndarray, n_types: int, sides: Sequence[str]) -> pd.Categorical:
    """Turn the numbers of `draw_types` into labels."""
    names = [*numbered("type", n_types), *(f"{side}_only" for side in sides)]
    return pd.Categorical.from_codes(types, names).remove_unused_categories()


def numbered(prefix: str, count: int) -> pd.Index:
    """Make names that sort in their own order."""
    width = len(str(count))
    return pd.Index([f"{prefix}_{number:0{width}}" for number in range(1, count + 1)])


def assemble(cells: Cells, modalities: Mapping[str, AnnData], labels: pd.Categorical, **truth: np.ndarray) -> MuData:
    """Name and label the rows of both modalities and join them."""
    paired = np.bincount(np.concatenate(cells.rows), minlength=len(cells.owner)) == 2
    obs = pd.DataFrame(
        {"cell_type": labels, "paired": paired, "private": cells.owner != SHARED, **truth},
        index=numbered("cell", len(paired)),
    )
    for adata, rows in zip(modalities.values(), cells.rows, strict=True):
        adata.obs_names = obs.index[rows]
    mdata = new_mudata(modalities)
    for holder in (mdata, *mdata.mod.values()):
        for column in obs:
            holder.obs[column] = obs[column]
    return mdata


def modality(values: object, feature: str) -> AnnData:
    """Wrap a matrix, naming its features."""
    adata = AnnData(values)
    adata.var_names = numbered(feature, adata.n_vars)
    return adata
