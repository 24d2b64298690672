"""Read anchors from a CSV or TSV file."""

import re
from collections.abc import Sequence, Set
from os import PathLike
from pathlib import Path

import pandas as pd
from mudata import MuData

from dta._data.anchors import named_rows
from dta._data.cells import cells_of, check_unique, modality
from dta.io._table import Column, read_columns


def read_anchors(path: str | PathLike[str], mdata: MuData, mod1: str = "rna", mod2: str = "atac") -> pd.DataFrame:
    """Read a table of anchors as Excel, R or pandas saves it.

    Each line holds a cell's name in both modalities, or one name that both use. The delimiter, titles, a header, row
    numbers, blank rows and further columns are told apart by the cell names in `mdata`. Names such as `001` and `NA`
    stay text. A table that can be read in two ways is refused.

    Parameters
    ----------
    path
        A text file in UTF-8.
    mdata
        Holds the cells that the table names.
    mod1, mod2
        The modalities to align.

    Returns
    -------
    Pairs of names in the columns `mod1` and `mod2`, for the `anchors` of :func:`dta.tl.align`.

    Examples
    --------
    >>> import dta, tempfile
    >>> mdata = dta.datasets.multiome(100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mdata.obs_names[:20].to_frame(index=False, name="barcode").to_csv(f"{folder}/anchors.csv", sep=";")
    ...     dta.io.read_anchors(f"{folder}/anchors.csv", mdata).shape
    (20, 2)
    """
    mods = (mod1, mod2)
    sides = [cells_of(modality(mdata, mod), mod) for mod in mods]
    pairs = read_pairs(Path(path).expanduser(), mods, [set(cells.names) for cells in sides])
    for cells, wanted in zip(sides, pairs, strict=True):
        check_unique(cells)
        named_rows(cells, pd.Index(wanted, dtype=object))
    return pd.DataFrame(dict(zip(mods, pairs, strict=True)))


def read_pairs(path: Path, labels: Sequence[str], names: Sequence[Set[str]]) -> tuple[list[str], list[str]]:
    """Give the table's names for each of two sides, which have these `labels` and these cell `names`."""
    every_name = names[0] | names[1]
    lines, columns = read_columns(path, every_name)
    columns = _titled(columns, labels) or _holding_names(path, _without_row_names(path, columns, every_name), names)
    for column in columns:
        _check_values(path, lines, column.values, every_name)
    return columns[0].values, columns[-1].values


def _titled(columns: list[Column], labels: Sequence[str]) -> list[Column]:
    """Find one column for each side by its title, such as `rna` or `RNA barcode`."""
    for pattern in ("^{}$", r"(?<![^\W_]){}(?![^\W_])"):
        found = [
            [column for column in columns if re.search(pattern.format(re.escape(label)), column.title or "", re.I)]
            for label in labels
        ]
        if all(len(own) == 1 for own in found) and found[0][0] is not found[1][0]:
            return [own[0] for own in found]
    return []


def _without_row_names(path: Path, columns: list[Column], names: Set[str]) -> list[Column]:
    """Drop a first column that R or pandas added. Where cells are named by numbers, it may look like names."""
    first, *others = columns
    if not others:
        return columns
    numbers = all(value.isdigit() for value in first.values)
    counting = any(first.values == [str(start + row) for row in range(len(first.values))] for start in (0, 1))
    if len(others) > 1:
        spare = sum(not names.isdisjoint(column.values) for column in others) > 1
        return others if (counting and (spare or not first.title)) or (first.title == "" and spare) else columns
    if (numbers and names.isdisjoint(first.values)) or (counting and first.title == ""):
        return others
    unclear = (counting and first.title is None) or (numbers and first.title == "")
    if unclear and first.values != others[0].values:
        raise ValueError(
            f"The first column of {str(path)!r} could be row numbers or cell names. "
            "Remove it, or give the table a header of the modalities' names."
        )
    return columns


def _holding_names(path: Path, columns: list[Column], names: Sequence[Set[str]]) -> list[Column]:
    """Choose the columns by their content, and put the first side's first."""

    def found(column: Column, side: int) -> int:
        return sum(value in names[side] for value in column.values)

    if len(columns) > 2:
        named = [column for column in columns if found(column, 0) or found(column, 1)]
        if len(named) != 2:
            raise ValueError(
                f"{len(named)} of the {len(columns)} columns of {str(path)!r} hold cell names, as in the row "
                f"{[column.values[0] for column in columns]}. Keep two, or head two with the modalities' names."
            )
        columns = named
    return max(columns, columns[::-1], key=lambda order: found(order[0], 0) + found(order[-1], 1))


def _check_values(path: Path, lines: list[int], values: list[str], names: Set[str]) -> None:
    padded = {name.lstrip("0"): name for name in names if name.isdigit()}
    for line, value in zip(lines, values, strict=True):
        if not value:
            raise ValueError(f"Line {line} of {str(path)!r} lacks a cell name. Complete the pair or delete the line.")
        if value not in names and value in padded:
            raise KeyError(
                f"Line {line} of {str(path)!r} has {value!r}, but the cell is named {padded[value]!r}. "
                "Spreadsheets drop leading zeros unless the column is formatted as text."
            )
