"""Save a table that is safe to open in a spreadsheet."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dta.io._atomic import staged

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
#: Where a formula would start: in a field, or in the part of one that a spreadsheet set to another delimiter cuts off.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@])""")


def write_table(frame: pd.DataFrame, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Save a table, whole or not at all, in which a spreadsheet takes no text for a formula.

    Text that starts with `=`, `+`, `-` or `@` gets an apostrophe before it. Numbers are left as they are.

    Parameters
    ----------
    frame
        What to save. Its index is the first column, unless it only counts the rows.
    path
        Ends in `.csv` or `.tsv`, with or without `.gz`.
    overwrite
        Replace an existing file.

    Examples
    --------
    >>> import dta, os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dta.io.write_table(dta.datasets.multiome(100).obs, f"{folder}/cells.csv")
    ...     os.listdir(folder)
    ['cells.csv']
    """
    path = Path(path).expanduser()
    delimiter = table_delimiter(path)
    if frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True, names=[name or "" for name in frame.index.names])
    table = frame.rename(columns=_as_text)
    for place, (_, values) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(values):
            table.isetitem(place, values.astype(object).map(_as_text))
    compression = {"method": "gzip", "mtime": 0} if path.suffix == ".gz" else None
    with staged(path, overwrite) as draft:
        table.to_csv(draft, sep=delimiter, index=False, lineterminator="\n", compression=compression)


def table_delimiter(path: Path) -> str:
    """Give the delimiter that a table's name calls for, or refuse the name."""
    suffix = Path(path.name.removesuffix(".gz")).suffix.lower()
    if suffix not in _DELIMITERS:
        raise ValueError(f"Cannot save a table as {str(path)!r}. End the name in .csv, .tsv, .csv.gz or .tsv.gz.")
    return _DELIMITERS[suffix]


def _as_text(value: Any) -> Any:
    # Older Pythons do not quote a lone carriage return, which would start a row.
    return _FORMULA.sub(r"\1'", value.replace("\r", "\n")) if isinstance(value, str) else value
