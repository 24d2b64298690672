"""Find the rows of cell names in a table as a spreadsheet, R or pandas saves it."""

import csv
import gzip
import re
import zlib
from collections.abc import Set
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from dta._data.anchors import BARCODE

_DELIMITERS = ("\t", ",", ";", "|", " ")
#: The headers that pandas and our own results give a table of pairs. Cells can have these names too.
_STOCK_HEADERS = (["0"], ["0", "1"], ["cell1", "cell2"])
#: How spreadsheets, R and pandas write a missing value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "None")

_Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Column:
    """One column of a table."""

    #: None in a table without a header.
    title: str | None
    values: list[str]


def read_columns(path: Path, names: Set[str]) -> tuple[list[int], list[Column]]:
    """Give the line numbers of the data, and the columns that have a title or a value.

    The cell `names` decide what a guess otherwise would: the delimiter, and where titles and the header end.
    """
    text = read_text(path)
    rows = max((split_rows(text, delimiter) for delimiter in _DELIMITERS), key=lambda rows: _fit(rows, names))
    if not rows:
        raise ValueError(f"{str(path)!r} is empty. List one anchor on each line.")
    start = _first_data_line(path, rows, names)
    data = {line: row for line, row in rows.items() if line >= start}
    width = max(map(len, data.values()))
    header = next((row for line, row in reversed(rows.items()) if line < start), [])
    if len(header) == width - 1 > 0 and "" not in header:  # R's `write.table` leaves the row names without a field
        header = ["", *header]
    titles = header if len(header) >= width else [None] * width
    columns = [
        Column(title, [row[place] if place < len(row) else "" for row in data.values()])
        for place, title in enumerate(titles)
    ]
    return list(data), [column for column in columns if column.title or any(column.values)]


def read_text(path: Path) -> str:
    """Decode a table, which may be gzipped."""
    from charset_normalizer import from_bytes

    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{str(path)!r} is cut off or damaged ({error}).") from error
    # Barcodes are no prose, so no decoding is refused for looking like noise.
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"))
    # Valid UTF-8 is no accident, although its Latin-1 reading may look more like a language.
    text = min(found, key=lambda own: "utf_8" not in own.could_be_from_charset, default=None)
    if text is None or "\0" in str(text):
        raise ValueError(
            f"{str(path)!r} is not UTF-8 text, nor UTF-16 or Latin-1; it may be a workbook. Save it as 'CSV UTF-8'."
        )
    return str(text)


def split_rows(text: str, delimiter: str) -> _Rows:
    """Give the rows that are not blank by their line number, without stray spaces or trailing empty fields."""
    rows = {}
    # Line by line, so that a stray quote cannot swallow the lines below it.
    for number, line in enumerate(StringIO(text, newline=None), 1):
        row = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        while row and not row[-1]:
            row.pop()
        if row:
            rows[number] = row
    return rows


def _fit(rows: _Rows, names: Set[str]) -> tuple[int, int]:
    """Rank a delimiter by the names that it uncovers or, failing that, by whether it splits the last row."""
    return sum(field in names for row in rows.values() for field in row), len(next(reversed(rows.values()), [])) > 1


def _first_data_line(path: Path, rows: _Rows, names: Set[str]) -> int:
    """Skip titles and the header, but never a row that merely has misspelt names."""
    known = [field for row in rows.values() for field in row if field in names]
    shapes = set(map(_shape, known or [row[-1] for row in rows.values()][1:][-1:]))
    for line, row in rows.items():
        fields = list(filter(None, row))
        if fields not in _STOCK_HEADERS:
            if any(BARCODE.search(field) or _shape(field) in shapes for field in fields):
                return line
        elif row[0] and names >= set(fields):
            raise ValueError(
                f"Line {line} of {str(path)!r}, {' '.join(fields)!r}, could be a header or an anchor. "
                "Start the table with a header of the modalities' names."
            )
    raise ValueError(f"{str(path)!r} has no anchors: it names no cell of the data. List one on each line.")


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)
