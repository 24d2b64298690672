"""Normalise a matrix by a recipe and reduce it to a few components."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dta._core.reduce.chunks import Chunk, Chunks, dense
from dta._core.reduce.recipes import NORMALIZATIONS, RECIPES
from dta._core.reduce.survey import Moments, Survey, is_empty
from dta._core.reduce.svd import principal_axes

DEFAULT_COMPONENTS = 30
#: Panels of up to this many features skip the SVD unless fewer components are asked for.
SMALL_PANEL = 50
_SPARE_FOR_DEPTH = 2
_GENES_PER_BIN = 200


@dataclass(frozen=True)
class Reduction:
    """A fitted map from measurements to components: `(normalised[:, kept] - mean) @ loadings`."""

    normalization: str
    factors: np.ndarray
    kept: np.ndarray
    mean: np.ndarray
    loadings: np.ndarray
    #: For each component, how much smaller it comes out for cells that were not in the fit.
    shrinkage: np.ndarray

    def __call__(self, chunk: Chunk) -> np.ndarray:
        """Reduce some cells."""
        chunk = _select(NORMALIZATIONS[self.normalization](chunk, self.factors), self.kept)
        if isinstance(chunk, np.ndarray) or len(self.kept) <= SMALL_PANEL:
            return ((dense(chunk) - self.mean) @ self.loadings).astype(np.float32)
        return chunk @ self.loadings - (self.mean @ self.loadings).astype(np.float32)


def fit_reduction(
    chunks: Chunks, survey: Survey, recipe_name: str, n_comps: int | None, rng: np.random.Generator
) -> tuple[Reduction, np.ndarray]:
    """Fit a recipe to the cells that are not empty; return it with the components of all cells."""
    recipe = RECIPES[recipe_name]
    normalization, factors = fit_normalization(survey, recipe_name)
    moments = chunks.sum(partial(_moments, normalization, factors), "Normalising")
    kept = _variable_features(moments, recipe.n_variable and max(recipe.n_variable, n_comps or 0))
    mean, variance = moments.mean[kept], moments.variance[kept]
    scale = 1 / recipe.divisor(np.sqrt(np.where(variance > 0, variance, 1)))

    skip_svd = len(kept) <= (n_comps or SMALL_PANEL)
    n_comps = n_comps or DEFAULT_COMPONENTS
    depth_limit = recipe.depth_correlation
    if skip_svd:
        axes = np.eye(len(kept))
    else:
        n_axes = min(n_comps + (_SPARE_FOR_DEPTH if depth_limit else 0), len(kept))
        axes = principal_axes(chunks.then(partial(_prepared, normalization, factors, kept)), mean, scale, n_axes, rng)
    loadings = (axes * scale[:, None]).astype(np.float32)
    reduction = Reduction(normalization, factors, kept, mean, loadings, np.ones(axes.shape[1], np.float32))
    points = np.concatenate(chunks.map(reduction, "Reducing"))
    if skip_svd:
        return reduction, points
    measured = points[~survey.empty]
    useful = np.arange(axes.shape[1])
    if depth_limit is not None:
        correlation = _correlation(measured, np.log1p(survey.detected[~survey.empty]))
        useful = np.flatnonzero(correlation <= max(depth_limit, correlation.min()))[:n_comps]
    shrinkage = _shrinkage(measured, variance * scale**2)
    return replace(reduction, loadings=loadings[:, useful], shrinkage=shrinkage[useful]), points.take(useful, axis=1)


def fit_normalization(survey: Survey, recipe_name: str) -> tuple[str, np.ndarray]:
    """Give the key in `NORMALIZATIONS` that these values need, and its factor for each feature."""
    recipe = RECIPES[recipe_name]
    normalization = recipe.normalization if recipe.is_raw(survey) else "none"
    factors = recipe.factors(survey) if normalization != "none" else 1
    return normalization, np.full(len(survey.frequency), factors, np.float32)


def _prepared(normalization: str, factors: np.ndarray, columns: np.ndarray, chunk: Chunk) -> Chunk:
    empty = is_empty(chunk)
    return _select(NORMALIZATIONS[normalization](chunk[~empty] if empty.any() else chunk, factors), columns)


def _moments(normalization: str, factors: np.ndarray, chunk: Chunk) -> Moments:
    return Moments.of(_prepared(normalization, factors, np.arange(chunk.shape[1]), chunk))


def _select(chunk: Chunk, columns: np.ndarray) -> Chunk:
    return chunk if len(columns) == chunk.shape[1] else chunk[:, columns]


def _variable_features(moments: Moments, n_wanted: int | None) -> np.ndarray:
    """Pick the features whose variance most exceeds that of features with a similar mean. Constant ones go."""
    variance = moments.variance
    varying = np.flatnonzero(variance) if variance.any() else np.arange(1)
    if n_wanted is None or len(varying) <= n_wanted:
        return varying
    by_mean = varying[np.argsort(moments.mean[varying], kind="stable")]
    bins = np.array_split(by_mean, max(1, len(by_mean) // _GENES_PER_BIN))
    typical_mean, typical_variance = ([np.median(values[rows]) for rows in bins] for values in (moments.mean, variance))
    excess = variance[varying] - np.interp(moments.mean[varying], typical_mean, typical_variance)
    return np.sort(varying[np.argsort(-excess, kind="stable")[:n_wanted]])


def _shrinkage(points: np.ndarray, feature_variance: np.ndarray) -> np.ndarray:
    """Predict the spread of new cells along each axis relative to the fitted cells', which the axes overfit.

    In the spiked covariance model, a true signal variance `s` over noise of variance `v` is observed as
    `(s + v) (1 + g / s)`, where `g` is the total noise variance per cell.
    """
    observed = np.einsum("ij,ij->j", points, points, dtype=np.float64) / len(points)
    g = (feature_variance.sum() - observed.sum()) / len(points)
    if g <= 0 or not observed.all():
        return np.ones(len(observed), np.float32)
    v = feature_variance @ feature_variance / feature_variance.sum()
    half = np.maximum((observed - v - g) / 2, np.sqrt(g * v))
    s = half + np.sqrt(np.maximum(half**2 - g * v, 0))
    expected = v + (s**2 - g * v) / (s + g)
    return np.sqrt(np.minimum(expected / observed, 1)).astype(np.float32)


def _correlation(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give the absolute correlation of each centred column with `values`."""
    values = values - values.mean()
    lengths = np.linalg.norm(points, axis=0) * np.linalg.norm(values)
    return np.abs(values @ points) / np.where(lengths > 1e-9, lengths, np.inf)
