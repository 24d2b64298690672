"""Read anchors from a CSV or TSV file."""

import re
from collections.abc import Sequence, Set
from itertools import permutations
from os import PathLike
from pathlib import Path

import pandas as pd
from mudata import MuData

from dta._data.anchors import named_rows
from dta._data.cells import cells_of, check_unique, choose_modalities, modality
from dta.io._flags import true_rows
from dta.io._table import MISSING, Column, read_columns


def read_anchors(
    path: str | PathLike[str], mdata: MuData, mod1: str | None = None, mod2: str | None = None, *mods: str
) -> pd.DataFrame:
    """Read a table of anchors as Excel, R or pandas saves it.

    Each line holds a cell's name in two or more modalities, or one name that they share. The delimiter, titles, a
    header, row numbers, blank rows and further columns are told apart by the cell names in `mdata`. A true/false column
    keeps only its true rows. Names such as `001` and `NA` stay text. A table that can be read in two ways is refused.

    Parameters
    ----------
    path
        A text file in UTF-8, UTF-16 or Latin-1, gzipped if its name ends in `.gz`.
    mdata
        Holds the cells that the table names.
    mod1, mod2, *mods
        The modalities to align. The default is `"rna"` and `"atac"`, or else the only two that `mdata` has.

    Returns
    -------
    A column of names for each modality, for the `anchors` of :func:`dta.tl.align`. With more than two, a name is
    missing where the cell was not measured in that modality.

    Examples
    --------
    >>> import dta, tempfile
    >>> mdata = dta.datasets.multiome(100)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mdata.obs_names[:20].to_frame(index=False, name="barcode").to_csv(f"{folder}/anchors.csv", sep=";")
    ...     dta.io.read_anchors(f"{folder}/anchors.csv", mdata).shape
    (20, 2)
    """
    if mod1 is None and mod2 is None and "rna" in getattr(mdata, "mod", ()):
        mod1 = "rna"  # first, wherever the object has it
    mods = tuple(choose_modalities(mdata, mod1, mod2, *mods))
    sides = [cells_of(modality(mdata, mod), mod) for mod in mods]
    columns = read_pairs(Path(path).expanduser(), mods, [set(cells.names) for cells in sides])
    for cells, wanted in zip(sides, columns, strict=True):
        check_unique(cells)
        named_rows(cells, pd.Index(wanted, dtype=object).dropna())
    return pd.DataFrame(dict(zip(mods, columns, strict=True)))


def read_pairs(path: Path, labels: Sequence[str], names: Sequence[Set[str]]) -> list[list[str | None]]:
    """Give the table's names for each side. The sides have these `labels` and these cell `names`."""
    every_name: set[str] = set().union(*names)
    lines, columns = true_rows(path, *read_columns(path, every_name), every_name)
    chosen = _titled(columns, labels, every_name)
    chosen = chosen or _holding_names(path, _without_row_names(path, columns, every_name), names)
    sides: list[list[str | None]] = [
        [None if value in MISSING and value not in own else value for value in column.values]
        for column, own in zip(chosen * len(names) if len(chosen) == 1 else chosen, names, strict=True)
    ]
    _check_rows(path, lines, sides, every_name)
    if len(chosen) == 1 and len(names) > 2:
        for row, name in enumerate(chosen[0].values):
            # A name that too few sides have stays, to be reported as unknown.
            if sum(name in own for own in names) > 1:
                for side, own in zip(sides, names, strict=True):
                    side[row] = name if name in own else None
    return sides


def _titled(columns: list[Column], labels: Sequence[str], names: Set[str]) -> list[Column]:
    """Find one column for each side by its title, such as `rna` or `RNA barcode`. A side without any gets blanks."""
    for pattern in ("^{}$", r"(?<![^\W_]){}(?![^\W_])"):
        found = [
            [column for column in columns if re.search(pattern.format(re.escape(label)), column.title or "", re.I)]
            for label in labels
        ]
        used = [column for own in found for column in own]
        complete = all(found) or all(names.isdisjoint(column.values) for column in columns if column not in used)
        if complete and 1 < len(used) == len(set(map(id, used))) == sum(map(bool, found)):
            return [own[0] if own else Column(None, [""] * len(used[0].values)) for own in found]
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
    """Choose the columns by their content, and put them in the sides' order. One column may serve for all."""
    if len(columns) == 1:
        return columns
    found = [[sum(value in own for value in column.values) for own in names] for column in columns]
    places = [place for place, counts in enumerate(found) if any(counts)]
    others = [column for place, column in enumerate(columns) if place not in places]
    # A table of cells, such as `.obs`, as opposed to pairs whose second names are all misspelt.
    if len(places) == 1 and all(found[places[0]]) and all(map(_is_annotation, others)):
        return [columns[places[0]]]
    if len(columns) == len(names) == 2:
        places = [0, 1]
    if len(places) != len(names):
        raise ValueError(
            f"{len(places)} of the {len(columns)} columns of {str(path)!r} hold cell names, as in the row "
            f"{[column.values[0] for column in columns]}. Keep {len(names)}, or head them with the modalities' names."
        )
    best = max(permutations(places), key=lambda order: sum(found[place][side] for side, place in enumerate(order)))
    return [columns[place] for place in best]


def _is_annotation(column: Column) -> bool:
    """Anchors' names never repeat, and are no decimal numbers."""
    values = list(filter(None, column.values))
    return len(set(values)) < len(values) or any(re.fullmatch(r"-?\d+[.,]\d+", value) for value in values)


def _check_rows(path: Path, lines: list[int], sides: list[list[str | None]], names: Set[str]) -> None:
    padded = {name.lstrip("0"): name for name in names if name.isdigit()}
    for line, *row in zip(lines, *sides, strict=True):
        if len(row) - row.count(None) < 2:
            raise ValueError(f"Line {line} of {str(path)!r} lacks a cell name. Complete the pair or delete the line.")
        for value in row:
            if value not in names and value in padded:
                raise KeyError(
                    f"Line {line} of {str(path)!r} has {value!r}, but the cell is named {padded[value]!r}. "
                    "Spreadsheets drop leading zeros unless the column is formatted as text."
                )
