"""How each kind of measurement is normalised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dta._core.reduce.chunks import Chunk, dense, per_column, per_row, values_of, with_values
from dta._core.reduce.survey import HIGHEST_LOG, Survey

RecipeName = Literal["rna", "atac", "protein", "cytometry", "components", "scale"]


@dataclass(frozen=True)
class Recipe:
    """The steps before and after the SVD."""

    #: The key in `NORMALIZATIONS` for raw values.
    normalization: str
    #: Whether the values are still raw.
    is_raw: Callable[[Survey], bool]
    #: The normalisation's factor for each feature, or one for all.
    factors: Callable[[Survey], np.ndarray | float] = lambda survey: 1.0
    #: How many of the most variable features are kept; all if absent.
    n_variable: int | None = None
    #: What each feature is divided by, given its standard deviation.
    divisor: Callable[[np.ndarray], np.ndarray] = np.ones_like
    #: Components that correlate with depth more strongly than this are dropped.
    depth_correlation: float | None = None


def _log_depth(chunk: Chunk, factors: np.ndarray) -> Chunk:
    depth = chunk.sum(axis=1)
    shares = values_of(chunk) / per_row(chunk, np.where(depth > 0, depth, 1))
    return with_values(chunk, np.log1p(shares * per_column(chunk, factors)))


def _tfidf(chunk: Chunk, factors: np.ndarray) -> Chunk:
    """Weigh open peaks by their rarity and give each cell unit length. Logged TF-IDF does worse on shallow cells."""
    weights = (values_of(chunk) > 0) * per_column(chunk, factors)
    lengths = np.sqrt(with_values(chunk, weights**2).sum(axis=1))
    return with_values(chunk, weights / per_row(chunk, np.where(lengths > 0, lengths, 1)))


def _clr(chunk: Chunk, factors: np.ndarray) -> Chunk:
    logs = np.log1p(dense(chunk) * factors)
    return logs - logs.mean(axis=1, keepdims=True)


def _arcsinh(chunk: Chunk, factors: np.ndarray) -> Chunk:
    return with_values(chunk, np.arcsinh(values_of(chunk) * per_column(chunk, factors)))


#: Saved results name these, so a released entry must keep its meaning.
NORMALIZATIONS: dict[str, Callable[[Chunk, np.ndarray], Chunk]] = {
    "none": lambda chunk, factors: chunk,
    "log_depth": _log_depth,
    "tfidf": _tfidf,
    "clr": _clr,
    "arcsinh": _arcsinh,
}


def _median_depth(survey: Survey) -> float:
    return float(np.median(survey.depth[survey.depth > 0]))


def _inverse_frequency(survey: Survey) -> np.ndarray:
    return np.log1p(np.count_nonzero(survey.detected) / np.maximum(survey.frequency, 1))


def _inverse_cofactor(survey: Survey) -> float:
    """Use the customary cofactors: 150 for fluorescence, with its wide range and negative values, and 5 for mass."""
    return 1 / 150 if survey.lowest < -10 or survey.highest > 1e5 else 1 / 5


def _half_scale(deviation: np.ndarray) -> np.ndarray:
    """Go half-way to unit variance, so that neither the abundant genes nor the noise of the rare ones dominates."""
    return np.sqrt(deviation + 0.01)


RECIPES: dict[str, Recipe] = {
    "rna": Recipe("log_depth", lambda survey: survey.unlogged, _median_depth, n_variable=2000, divisor=_half_scale),
    "atac": Recipe("tfidf", lambda survey: survey.counts, _inverse_frequency, depth_correlation=0.75),
    "protein": Recipe("clr", lambda survey: survey.unlogged),
    "cytometry": Recipe("arcsinh", lambda survey: survey.counts or survey.highest > HIGHEST_LOG, _inverse_cofactor),
    "components": Recipe("none", lambda survey: False),
    "scale": Recipe("none", lambda survey: False, divisor=lambda deviation: deviation),
}
