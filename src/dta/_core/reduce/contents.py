"""Tell from some rows what a matrix holds: which scale its values are on, and how they are distributed."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.reduce.chunks import Chunk, per_row, values_of, with_values

#: Rows that are looked at.
ROWS = 300
#: No value on a log or arcsinh scale is this high.
HIGHEST_LOG = 30
#: The most abundant feature of a cell is not this many times as abundant as a typical one.
_DYNAMIC_RANGE = 5e4


@dataclass(frozen=True)
class Contents:
    """What some cells' values look like."""

    lowest: float
    highest: float
    #: Whether all values are whole numbers.
    whole: bool
    #: The natural log of the base if the rows with fractions are `log1p` of something, and otherwise 0.
    log_base: float
    #: The chance that a feature detected in one cell is detected in another.
    saturation: float
    #: A cell's mean over its median among the values above zero: about 1 for peaks, and more for molecules.
    skew: float
    #: A cell's total in units of its smallest values: for UMIs the number of molecules, however they were scaled.
    depth: float

    @classmethod
    def of(cls, chunk: Chunk, declared_base: float | None = None) -> "Contents":
        """Look at rows that are not empty. A `declared_base` of logs counts unless the values rule it out."""
        values = values_of(chunk)
        lowest, highest = float(values.min(initial=0)), float(values.max(initial=0))
        rows = sp.csr_array(chunk[:ROWS])
        fractional = rows[has_fractions(rows)]
        base = 0.0
        if fractional.shape[0] and lowest >= 0 and fractional.max() <= HIGHEST_LOG:
            base = np.log(declared_base) if declared_base else _log_base(fractional)
        cells = [np.sort(cell) for cell in _split(unlog(rows, np.full(rows.shape[0], base))) if len(cell)]
        shapes = [(cell.mean() / cell[len(cell) // 2], cell.sum() / cell[len(cell) // 20]) for cell in cells]
        frequency = np.bincount(rows.indices, minlength=1) / max(rows.shape[0], 1)
        saturation = frequency @ frequency / max(frequency.sum(), 1e-12)
        skew, depth = np.median(shapes or [(1, 1)], axis=0)
        return cls(lowest, highest, not fractional.shape[0], float(base), saturation, float(skew), float(depth))


def has_fractions(chunk: Chunk) -> np.ndarray:
    """Mark the rows with a value that is no whole number."""
    values = values_of(chunk)
    return with_values(chunk, (values != np.rint(values)).astype(np.float32)).sum(axis=1) > 0


def unlog(chunk: Chunk, log_bases: np.ndarray) -> Chunk:
    """Undo `log1p` in the rows that have a log base other than 0, unless they are whole numbers."""
    if not log_bases.any():
        return chunk
    bases, values = per_row(chunk, log_bases * has_fractions(chunk)), values_of(chunk)
    return with_values(chunk, np.where(bases > 0, np.expm1(np.minimum(values, HIGHEST_LOG) * bases), values))


def _split(rows: sp.csr_array) -> list[np.ndarray]:
    return np.split(rows.data, rows.indptr[1:-1])


def _log_base(rows: sp.csr_array) -> float:
    """Find the scale on which cells have equal totals, or else small multiples of one count, or else a sane range."""
    if np.mean(rows.data == np.rint(rows.data)) > 0.5:
        return 0.0
    scales = {base: unlog(rows, np.full(rows.shape[0], base)) for base in (1.0, np.log(2), 0.0, np.log(10))}
    for base, linear in scales.items():
        totals = linear.sum(axis=1, dtype=np.float64)
        if len(totals) > 5 and np.median(np.abs(totals / np.median(totals) - 1)) < 1e-4:
            return base
    for base, linear in scales.items():
        multiples = np.concatenate([cell / cell.min() for cell in _split(linear)])
        multiples = multiples[(multiples > 1.01) & (multiples < 5.5)]
        if len(multiples) > 20 and np.median(np.abs(multiples - np.rint(multiples))) < 0.01:
            return base
    sane = (base for base, linear in scales.items() if linear.max() < _DYNAMIC_RANGE * np.median(values_of(linear)))
    return next(sane, 0.0)
