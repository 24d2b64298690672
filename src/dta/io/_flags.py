"""Apply a true/false column of an anchor table."""

import re
from collections.abc import Set
from itertools import compress
from pathlib import Path

from dta._core.checks import listing
from dta.io._table import MISSING, Column

#: Excel saves truth values in its user's language.
_WORDS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True)
_WORDS |= dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), False)
#: These could also be batches, clusters or sexes, so they count only under a `_TITLE`.
_SIGNS = dict.fromkeys(("1", "1.0", "t", "y", "x"), True) | dict.fromkeys(("0", "0.0", "f", "n"), False)
_TRUTH = _WORDS | _SIGNS
_TITLE = re.compile(r"(?<![a-z])(is)?(anchor|pair|bridge|keep|use|select|include)(s|d|ed)?(?![a-z])", re.I)


def true_rows(path: Path, lines: list[int], columns: list[Column], names: Set[str]) -> tuple[list[int], list[Column]]:
    """Drop the true/false columns, and the rows that the one which marks anchors leaves false or blank."""
    flags = [column for column in columns if _is_flag(column, names)]
    others = [column for column in columns if column not in flags]
    # Our own tables of anchors mark the doubtful ones, which is no choice of rows.
    flags = [column for column in flags if column.title != "suspect"]
    titled = [column for column in flags if _TITLE.search(column.title or "")]
    flags = titled or [column for column in flags if not all(_TRUTH.get(value.lower()) for value in column.values)]
    if not flags or not others:
        return lines, others or columns
    flag, *more = flags
    if more or not (titled or _WORDS.keys() & map(str.lower, flag.values)):
        raise ValueError(
            f"It is unclear whether {listing([column.title or columns.index(column) + 1 for column in flags])} among "
            f"the columns of {str(path)!r} marks the anchors. Head the one that does 'anchor', or delete them."
        )
    for line, value in zip(lines, flag.values, strict=True):
        if value.lower() not in _TRUTH and value not in MISSING:
            raise ValueError(f"Line {line} of {str(path)!r} has {value!r} in a true/false column. Write TRUE or FALSE.")
    keep = [_TRUTH.get(value.lower(), False) for value in flag.values]
    if not any(keep):
        raise ValueError(f"No row of {str(path)!r} is true. Mark the anchors, or delete the true/false column.")
    return list(compress(lines, keep)), [Column(column.title, list(compress(column.values, keep))) for column in others]


def _is_flag(column: Column, names: Set[str]) -> bool:
    """Tell truth values, perhaps with a slip among them, from cell names, row numbers and other annotations."""
    given = [value for value in column.values if value not in MISSING]
    truths = [value.lower() for value in given if value.lower() in _TRUTH]
    if _TITLE.search(column.title or ""):
        repeats = len(set(given)) < len(given)
        # Under a bare title such as `keep`, values that we do not know are refused, not ignored.
        bare = _TITLE.fullmatch(re.sub(r"[\W_]", "", column.title or "")) and repeats and names.isdisjoint(given)
        return bool(bare) or (2 * len(truths) > len(given) and (repeats or names.isdisjoint(given)))
    if not names.isdisjoint(given) or (not column.title and given == ["0", "1"]):
        return False
    words = sum(value in _WORDS for value in truths)
    return 2 * words > len(given) or (len(truths) == len(given) and any(map(_TRUTH.get, truths)))
