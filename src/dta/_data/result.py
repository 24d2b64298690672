"""The one reader of stored results, which checks them against the cells' names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.checks import Cells, listing
from dta._core.model import STATUS_NAMES, Status
from dta._data.cells import adata_of, cells_of, check_unique, rows_in
from dta._data.keys import FORMAT_VERSION, Keys
from dta._data.write import checksums, is_record


@dataclass(frozen=True)
class Side:
    """The stored result for the cells of one modality, or of an integrated AnnData, in their current order."""

    adata: AnnData
    #: The names of this modality and the other; None for an integrated AnnData.
    mod: str | None
    other: str | None
    keys: Keys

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
        return self._array(self.keys.points)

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
    def empty(self) -> np.ndarray:
        """The cells in which nothing was measured."""
        return (self.status == Status.NO_COUNTERPART) & ~self.uncorrected.any(axis=1)

    def column(self, name: str) -> pd.Series:
        """Read one of the result's `.obs` columns: status, partner, cost or confidence."""
        return self._entry("obs", self.keys.column(name))

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(self._entry("obsm", name))

    def _entry(self, slot: str, name: str) -> Any:
        if name not in getattr(self.adata, slot):
            raise _spoiled(self.keys, f"`.{slot}[{name!r}]` is missing from {self.cells.owner}")
        return getattr(self.adata, slot)[name]


@dataclass(frozen=True)
class Result:
    """A stored result: two sides from `align`, or one from `integrate`."""

    data: AnnData | MuData
    keys: Keys
    #: The entry of `.uns`.
    record: Mapping[str, Any]
    sides: tuple[Side, ...]

    def side(self, mod: str) -> Side:
        """Look up one of the aligned modalities."""
        for side in self.sides:
            if side.mod == mod:
                return side
        aligned = listing([side.mod for side in self.sides])
        raise KeyError(f"Modality {mod!r} is not part of the result {self.keys.key!r}. Choose from {aligned}.")

    def opposite(self, side: Side) -> Side:
        """Give the side that `side` is coupled to."""
        return self.sides[-1] if side is self.sides[0] else self.sides[0]

    def index(self, side: Side) -> int:
        """Give 0 for the first side and 1 for the second."""
        return int(side is not self.sides[0])

    def partners(self, side: Side) -> np.ndarray:
        """Give the row of each cell's main partner on the other side; -1 if it has none or that cell is gone."""
        partners = side.column("partner").astype("category").cat
        return np.append(rows_in(self.opposite(side).cells.names, partners.categories), -1)[partners.codes]

    @cached_property
    def anchors(self) -> pd.DataFrame:
        """The stored anchor table, with `row1` and `row2`, for the pairs whose cells are both still present."""
        table = pd.DataFrame(self.record["anchors"])
        table = table.assign(
            row1=rows_in(self.sides[0].cells.names, table["cell1"].to_numpy(object)),
            row2=rows_in(self.sides[-1].cells.names, table["cell2"].to_numpy(object)),
        )
        return table[(table["row1"] >= 0) & (table["row2"] >= 0)]

    @cached_property
    def coupling(self) -> sp.csr_array:
        """The coupling from the first side's cells to the last side's."""
        name = self.keys.coupling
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
        sides = tuple(Side(adata_of(data, mod), mod, other, keys) for mod, other in (mods, mods[::-1]))
    for side in sides:
        check_unique(side.cells)
        foreign = (side._array(keys.checksum) != checksums(side.cells.names, int(record["run"]))).ravel()
        if foreign.any():
            raise _spoiled(keys, f"{side.cells.describe(foreign)} were added, renamed or aligned in another run")
    return Result(data, keys, record, sides)


def read_alignment(mdata: MuData, key: str = "dta") -> Result:
    """Open a result that has two modalities."""
    result = read_result(mdata, key)
    if len(result.sides) != 2:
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
