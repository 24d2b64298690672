"""How each kind of measurement is normalised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dta._core.reduce.chunks import Chunk, dense, detected, per_column, per_row, values_of, with_values
from dta._core.reduce.contents import HIGHEST_LOG, Contents, has_fractions

RecipeName = Literal["rna", "atac", "protein", "cytometry", "components", "scale"]


@dataclass(frozen=True)
class Recipe:
    """The steps before and after the SVD."""

    #: The key in `NORMALIZATIONS` for raw values.
    normalization: str
    #: Whether the values are raw, or can be made so by undoing a logarithm.
    is_raw: Callable[[Contents], bool] = lambda contents: contents.lowest >= 0
    #: The normalisation's factor for each feature, or one for all, given some raw rows.
    factors: Callable[[Chunk], np.ndarray | float] = lambda rows: 1.0
    #: How many of the most variable features are kept; all if absent.
    n_variable: int | None = None
    #: What each feature is divided by, given its standard deviation.
    divisor: Callable[[np.ndarray], np.ndarray] = np.ones_like
    #: Components that correlate with depth more strongly than this are dropped.
    depth_correlation: float | None = None
    #: Whether a batch's spread of each feature can be measured, and so matched to the others'.
    scalable: bool = True


def _log_depth(chunk: Chunk, factors: np.ndarray, measured: np.ndarray | None) -> Chunk:
    depth = chunk @ (factors > 0).astype(chunk.dtype)
    shares = values_of(chunk) / per_row(chunk, np.where(depth > 0, depth, 1))
    shares *= per_column(chunk, factors)
    return with_values(chunk, np.log1p(shares, out=shares))


def _tfidf(chunk: Chunk, factors: np.ndarray, measured: np.ndarray | None) -> Chunk:
    """Weigh open peaks by their rarity and give each cell unit length. Logged TF-IDF does worse on shallow cells."""
    weights = (values_of(chunk) > 0) * per_column(chunk, factors)
    lengths = np.sqrt(with_values(chunk, weights) @ factors)
    weights /= per_row(chunk, np.where(lengths > 0, lengths, 1))
    return with_values(chunk, weights)


def _clr(chunk: Chunk, factors: np.ndarray, measured: np.ndarray | None) -> Chunk:
    logs, used = np.log1p(dense(chunk) * factors), (factors > 0) & (True if measured is None else measured)
    return (logs - logs.sum(axis=1, keepdims=True) / used.sum(axis=-1, keepdims=True, dtype=logs.dtype)) * used


def _arcsinh(chunk: Chunk, factors: np.ndarray, measured: np.ndarray | None) -> Chunk:
    return with_values(chunk, np.arcsinh(values_of(chunk) * per_column(chunk, factors)))


#: Each takes cells, a factor per feature that is 0 for one left out, and for a dense panel what each cell measured.
#: Saved results name these, so a released entry must keep its meaning.
NORMALIZATIONS: dict[str, Callable[[Chunk, np.ndarray, np.ndarray | None], Chunk]] = {
    "none": lambda chunk, factors, measured: chunk,
    "log_depth": _log_depth,
    "tfidf": _tfidf,
    "clr": _clr,
    "arcsinh": _arcsinh,
}
#: The normalisations that start from counts, so that logs are undone first.
FROM_COUNTS = ("log_depth", "clr")


def _median_depth(rows: Chunk) -> float:
    return Contents.of(rows).depth if has_fractions(rows).any() else float(np.median(rows.sum(axis=1)))


def _inverse_frequency(rows: Chunk) -> np.ndarray:
    return np.log1p(rows.shape[0] / np.maximum(detected(rows, axis=0), 1))


def _inverse_cofactor(rows: Chunk) -> float:
    """Use the customary cofactors: 150 for fluorescence, with its wide range and negative values, and 5 for mass."""
    return 1 / 150 if rows.min() < -10 or rows.max() > 1e5 else 1 / 5


def _half_scale(deviation: np.ndarray) -> np.ndarray:
    """Go half-way to unit variance, so that neither the abundant genes nor the noise of the rare ones dominates."""
    return np.sqrt(deviation + 0.01)


RECIPES: dict[str, Recipe] = {
    "rna": Recipe("log_depth", factors=_median_depth, n_variable=2000, divisor=_half_scale),
    "atac": Recipe("tfidf", factors=_inverse_frequency, depth_correlation=0.75, scalable=False),
    "protein": Recipe("clr"),
    "cytometry": Recipe(
        "arcsinh", lambda own: (own.whole and own.lowest >= 0) or own.highest > HIGHEST_LOG, _inverse_cofactor
    ),
    "components": Recipe("none", lambda contents: False, scalable=False),
    "scale": Recipe("none", lambda contents: False, divisor=lambda deviation: deviation),
}
