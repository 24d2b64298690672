"""The one reader of stored results, which checks them against the cells' names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.checks import Cells, listing
from dta._core.model import STATUS_NAMES, Status
from dta._data.cells import adata_of, as_list, batches_of, cells_of, check_unique, has_annotation, rows_in
from dta._data.keys import FORMAT_VERSION, Keys, pair_name
from dta._data.migration import current_recipe, support_of_format_1
from dta._data.write import checksums, is_record


@dataclass(frozen=True)
class Side:
    """The stored result for the cells of one modality, or of an integrated AnnData, in their current order."""

    adata: AnnData
    #: The name of this modality; None for an integrated AnnData.
    mod: str | None
    #: The modality that partners and projections refer to; None if there is not just one.
    other: str | None
    keys: Keys
    #: Whether the columns are those towards `other` among three or more modalities.
    pairwise: bool = False

    @property
    def cells(self) -> Cells:
        """The cells' names, and how messages refer to them."""
        return cells_of(self.adata, self.mod)

    @property
    def embedding(self) -> np.ndarray:
        """The joint embedding."""
        return self._array(self.keys.embedding)

    @property
    def points(self) -> np.ndarray:
        """The representation that was aligned."""
        return self.embedding if self.mod is None else self._array(self.keys.points)

    @property
    def uncorrected(self) -> np.ndarray:
        """The representation before any batch correction."""
        return self._array(self.keys.uncorrected) if self.keys.uncorrected in self.adata.obsm else self.points

    @property
    def projection(self) -> np.ndarray:
        """Coordinates among the other side's `points`; NaN without a counterpart."""
        return self._array(self.keys.projection(str(self.other)))

    @property
    def status(self) -> np.ndarray:
        """Each cell's `Status`, as a number."""
        # Subsetting drops unused categories, so the stored codes cannot be trusted.
        column = self.column("status").astype("category").cat
        codes = np.append(pd.Index(STATUS_NAMES).get_indexer(column.categories), -1)[column.codes].astype(np.int8)
        if (codes < 0).any():
            raise _spoiled(self.keys, f"{self.cells.describe(codes < 0)} have no valid status")
        return codes

    @property
    def support(self) -> np.ndarray:
        """From 0 to 1, how well the evidence covers each cell."""
        if self.keys.column("support") not in self.adata.obs:
            return support_of_format_1(self.status)
        return self.column("support").to_numpy(np.float32)

    @property
    def empty(self) -> np.ndarray:
        """The cells in which nothing was measured."""
        return (self.status == Status.NO_COUNTERPART) & ~self.uncorrected.any(axis=1)

    def column(self, name: str) -> pd.Series:
        """Read one of the result's `.obs` columns, one of `COLUMNS`."""
        return self._entry("obs", self.keys.column(name, self.other if self.pairwise else None))

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(self._entry("obsm", name))

    def _entry(self, slot: str, name: str) -> Any:
        if name not in getattr(self.adata, slot):
            raise _spoiled(self.keys, f"`.{slot}[{name!r}]` is missing from {self.cells.owner}")
        return getattr(self.adata, slot)[name]


@dataclass(frozen=True)
class Result:
    """A stored result: a side for each modality of `align`, or one from `integrate`."""

    data: AnnData | MuData
    keys: Keys
    #: The entry of `.uns`.
    record: Mapping[str, Any]
    sides: tuple[Side, ...]
    #: The positions of the sides among all that were aligned, if they are two.
    positions: tuple[int, int] = (0, 1)

    def side(self, mod: str) -> Side:
        """Look up one of the aligned modalities."""
        for side in self.sides:
            if side.mod == mod:
                return side
        aligned = listing([side.mod for side in self.sides])
        raise KeyError(f"Modality {mod!r} is not part of the result {self.keys.key!r}. Choose from {aligned}.")

    def opposite(self, side: Side) -> Side:
        """Give the side that `side` is coupled to, in a result of one or two."""
        return self.sides[-1] if side is self.sides[0] else self.sides[0]

    def index(self, side: Side) -> int:
        """Give a side's position."""
        return [own.mod for own in self.sides].index(side.mod)

    def pair(self, *mods: str | None) -> "Result":
        """Narrow the result to two modalities, in the order of the alignment; the first two by default."""
        named = sorted({self.index(self.side(mod)) for mod in mods if mod is not None})
        if len(mods) > 2 or len(named) < sum(mod is not None for mod in mods):
            raise ValueError(f"Name two different modalities of the result, not {listing(mods)}.")
        if len(self.sides) <= 2:
            return self
        first, second = sorted([*named, *(place for place in range(3) if place not in named)][:2])
        own = self.sides[first], self.sides[second]
        table = pd.DataFrame(self.record["anchors"])
        table = table[(table["mod1"] == own[0].mod) & (table["mod2"] == own[1].mod)]
        record = {**self.record, **self.record["pairs"][pair_name((first, second))], "anchors": table}
        sides = tuple(replace(side, other=other.mod, pairwise=True) for side, other in (own, own[::-1]))
        return Result(self.data, self.keys, record, sides, (first, second))

    def recipe(self, side: Side) -> Mapping[str, Any]:
        """Give how a side's representation was made."""
        stored = self.record["recipe"] if side.mod is None else self.record["recipes"][side.mod]
        return current_recipe(stored, side.uncorrected)

    def batch_keys(self, side: Side) -> list[str]:
        """Give the columns of batches that were corrected in a side."""
        stored = self.record["params"].get("batch_key", {})
        return as_list(stored.get(side.mod) if isinstance(stored, Mapping) else stored)

    def batch_columns(self, side: Side) -> list[str]:
        """Give those of the `batch_keys` that the object still has."""
        return [name for name in self.batch_keys(side) if has_annotation(self.data, side.mod, name)]

    def batches(self, side: Side) -> pd.Categorical | None:
        """Give each cell's combination of the `batch_columns`, if there are any."""
        return batches_of(self.data, side.mod, self.batch_columns(side))

    def partners(self, side: Side) -> np.ndarray:
        """Give the row of each cell's main partner on the other side; -1 if it has none or that cell is gone."""
        partners = side.column("partner").astype("category").cat
        return np.append(rows_in(self.opposite(side).cells.names, partners.categories), -1)[partners.codes]

    @cached_property
    def anchors(self) -> pd.DataFrame:
        """The stored anchor table, for the pairs whose cells are both still present.

        `side1` and `side2` are the positions of the two cells' sides, and `row1` and `row2` their rows there.
        """
        table, mods = pd.DataFrame(self.record["anchors"]).copy(), pd.Index([side.mod for side in self.sides])
        for end, last in (("1", 0), ("2", len(mods) - 1)):
            places = np.full(len(table), last)
            if "mod1" in table:
                places = mods.get_indexer(table[f"mod{end}"].to_numpy(object))
            rows = np.full(len(table), -1)
            for place, side in enumerate(self.sides):
                rows[places == place] = rows_in(side.cells.names, table[f"cell{end}"].to_numpy(object)[places == place])
            table[f"side{end}"], table[f"row{end}"] = places, rows
        if "source" not in table:
            table["source"] = self.record.get("anchor_source", "given")
        return table[(table["row1"] >= 0) & (table["row2"] >= 0)]

    @cached_property
    def coupling(self) -> sp.csr_array:
        """The coupling from the first side's cells to the last side's, in a result of one or two."""
        name = self.keys.coupling(self.positions)
        if "reference" in self.record:
            raise ValueError("A reference holds no coupling. Use the object that it was made from.")
        if name not in self.data.obsp:
            raise _spoiled(self.keys, f"`.obsp[{name!r}]` is missing, as after concatenation")
        coupling = sp.csr_array(self.data.obsp[name], copy=True)
        if isinstance(self.data, MuData):
            first, second = (self._global_rows(side) for side in self.sides)
            coupling = coupling[first][:, second]
        coupling.eliminate_zeros()
        coupling.sort_indices()
        if not (np.isfinite(coupling.data) & (coupling.data > 0)).all():
            raise _spoiled(self.keys, f"`.obsp[{name!r}]` holds NaN or negative values, as after adding cells")
        if isinstance(self.data, MuData):
            self._check_partners(coupling)
        return coupling

    def _global_rows(self, side: Side) -> np.ndarray:
        names = self.data.obs_names
        rows = rows_in(names, side.cells.names) if names.is_unique else np.full(side.adata.n_obs, -1)
        if (rows < 0).any():
            raise _spoiled(self.keys, f"`mdata.obs_names` does not identify {side.cells.describe(rows < 0)}")
        return rows

    def _check_partners(self, coupling: sp.csr_array) -> None:
        """Hold the global matrix, which MuData can scramble, against the modalities' own columns, which it cannot."""
        for side in self.sides:
            partners = self.partners(side)
            rows = np.flatnonzero(partners >= 0)
            pairs = (rows, partners[rows]) if side is self.sides[0] else (partners[rows], rows)
            lost = rows[coupling[pairs] == 0] if len(rows) else rows
            if len(lost):
                raise _spoiled(self.keys, f"the coupling does not join {side.cells.describe(lost)} to their partners")


def read_result(data: AnnData | MuData, key: str = "dta") -> Result:
    """Open the result of `align` or `integrate`, unless cells were added or renamed since."""
    record: Any = data.uns.get(key)
    if record is None and isinstance(data, MuData) and len(data.mod) == 1:  # a reference of integrated cells
        (adata,) = data.mod.values()
        if "reference" in adata.uns.get(key, {}):
            return read_result(adata, key)
    if record is None and Keys(key).column("mapping") in data.uns:
        raise KeyError(
            "These cells were mapped and hold no result of their own. Pass the reference or the fitted object. "
            "Mapped cells get their labels and imputed features from `dta.tl.map_cells` itself."
        )
    if not is_record(record):
        others = [name for name, value in data.uns.items() if is_record(value)]
        raise KeyError(
            f"There is no result in `.uns[{key!r}]`. "
            + (f"Choose `key` from {listing(others)}." if others else _HOW_TO_GET_ONE)
        )
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"The result {key!r} has format {record['format_version']}, from dta {record['dta_version']}, "
            f"and this version reads up to format {FORMAT_VERSION}. Upgrade dta."
        )
    keys = Keys(key)
    sides: tuple[Side, ...] = (Side(data, None, None, keys),)
    if record["tool"] == "align":
        mods = [str(mod) for mod in record["modalities"]]
        missing = [mod for mod in mods if mod not in getattr(data, "mod", ())]
        if missing:
            raise _spoiled(keys, f"modality {listing(missing)} was removed or renamed")
        sides = tuple(
            Side(adata_of(data, mod), mod, mods[1 - place] if len(mods) == 2 else None, keys)
            for place, mod in enumerate(mods)
        )
    for side in sides:
        check_unique(side.cells)
        foreign = (side._array(keys.checksum) != checksums(side.cells.names, int(record["run"]))).ravel()
        if foreign.any():
            raise _spoiled(keys, f"{side.cells.describe(foreign)} were added, renamed or aligned in another run")
    return Result(data, keys, record, sides)


def read_alignment(mdata: MuData, key: str = "dta") -> Result:
    """Open a result that has two or more modalities."""
    result = read_result(mdata, key)
    if len(result.sides) < 2:
        raise ValueError(f"The result {key!r} is a batch correction. This needs a MuData after `dta.tl.align`.")
    return result


_HOW_TO_GET_ONE = (
    "Run `dta.tl.align` on a MuData or `dta.tl.integrate` on an AnnData, and pass that same object: "
    "one that is rebuilt from its modalities or concatenated loses the result."
)


def _spoiled(keys: Keys, cause: str) -> ValueError:
    return ValueError(
        f"The result {keys.key!r} no longer fits this object: {cause}. Undo that edit, or compute the result again."
    )
