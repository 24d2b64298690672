"""Normalise a matrix by a recipe and reduce it to a few components."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dta._core.reduce.chunks import Chunk, dense, detected, per_row, read_rows, values_of, with_values
from dta._core.reduce.contents import unlog
from dta._core.reduce.recipes import FROM_COUNTS, Recipe
from dta._core.reduce.sets import COMPLETE, Normalizer, Source
from dta._core.reduce.survey import Moments
from dta._core.reduce.svd import principal_axes, project
from dta._core.threads import parallel_map, row_blocks

DEFAULT_COMPONENTS = 30
#: Panels of up to this many features skip the SVD unless fewer components are asked for.
SMALL_PANEL = 50
_SPARE_FOR_DEPTH = 2
_GENES_PER_BIN = 200
BLOCK = 2000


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
    #: What each kept feature was multiplied by before the SVD, and the covariance of the components.
    weights: np.ndarray
    covariance: np.ndarray

    @property
    def is_panel(self) -> bool:
        """Whether there is a component for each feature, as when a small panel skips the SVD."""
        return self.loadings.shape[0] == self.loadings.shape[1]

    def values(self, source: Source, chunk: Chunk, codes: np.ndarray) -> Chunk:
        """Normalise some of the source's cells, and keep the features in use."""
        return _prepared(source.normalizer(self.normalization, self.factors), self.kept, chunk, codes)

    def project(self, values: Chunk, codes: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Reduce normalised cells. `measured` marks each set's features among the kept; the rest are predicted."""
        if isinstance(values, np.ndarray) or len(self.kept) <= SMALL_PANEL:
            points = ((dense(values) - self.mean) @ self.loadings).astype(np.float32)
        else:
            points = project(values, self.loadings) - (self.mean @ self.loadings).astype(np.float32)
        for code in np.intersect1d(np.flatnonzero(~measured.all(axis=1)), codes):
            expected = self._within(self.mean[:, None], measured[code])[:, 0]
            own = points[codes == code] + (self.mean - expected) @ self.loadings
            points[codes == code] = own @ self.completion(measured[code])[0]
        return points

    def apply(self, source: Source, scales: np.ndarray | None = None, batch: np.ndarray | None = None) -> np.ndarray:
        """Reduce all cells in one pass; an empty one gets zeros. `scales` multiplies each `batch`'s features."""
        normalizer = source.normalizer(self.normalization, self.factors)
        reduce = partial(_reduce, self, normalizer, source.measured[:, self.kept], scales)
        codes = np.column_stack([source.codes, source.codes if batch is None else batch])
        points = np.concatenate(source.chunks.beside(codes).map(reduce, "Reducing"))
        points[source.survey.empty] = 0
        return points

    def completion(self, measured: np.ndarray) -> tuple[np.ndarray, float]:
        """Give the matrix that adds what the missing features would have added, and the share of signal that is left.

        The features are taken as the components plus noise, and the missing ones as their posterior mean.
        """
        axes = self.loadings.astype(np.float64) / self.weights[:, None]
        seen = self._within(axes / self.weights[:, None], measured) * self.weights[:, None]
        gram, identity = seen.T @ seen, np.eye(axes.shape[1])
        variances = np.linalg.eigvalsh(self.covariance)
        noise = max(variances[0] / 2, 1e-4 * variances[-1], 1e-30)
        posterior = np.linalg.solve(self.covariance @ gram + noise * identity, self.covariance)
        left, whole = (np.trace(posterior @ gram @ self.covariance), np.sum(variances**2 / (variances + noise)))
        # Rescaled log ratios no longer sum to zero, and what the set cannot have shown would be blown up.
        shown = gram @ np.linalg.pinv(gram, 1e-6, hermitian=True)
        return shown @ (identity + posterior @ (axes.T @ axes - gram)), float(left / max(whole, 1e-30))

    def _within(self, profiles: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Give columns over the kept features as a set with only the `measured` ones would show them."""
        level = profiles[measured].mean(axis=0) if self.normalization == "clr" and measured.any() else 0
        return (profiles - level) * measured[:, None]


def fit_normalization(source: Source, recipe: Recipe, used: np.ndarray) -> Normalizer:
    """Give the normalisation that these values need, over the `used` features."""
    if not source.is_raw(recipe):
        return source.normalizer("none", used.astype(np.float32))
    rows = source.sample
    if recipe.normalization in FROM_COUNTS:
        bases = np.array([own.log_base for own in source.contents])
        rows = _select(unlog(rows[:BLOCK], bases[source.codes[source.rows[:BLOCK]]]), np.flatnonzero(used))
    return source.normalizer(recipe.normalization, (recipe.factors(rows) * used).astype(np.float32))


def fit_reduction(
    source: Source, recipe: Recipe, n_comps: int | None, allowed: np.ndarray, rng: np.random.Generator
) -> tuple[Reduction, np.ndarray]:
    """Fit a recipe to the `allowed` features of a sample; return it with the components of all cells."""
    used = source.common_features(allowed)
    normalizer, columns = fit_normalization(source, recipe, used), np.flatnonzero(used)
    complete = complete_rows(source, source.rows, columns)
    rows, sample = source.rows[complete], source.sample if complete.all() else source.sample[complete]
    blocks = [(read_rows(sample, block), source.codes[rows[block]]) for block in row_blocks(len(rows), BLOCK)]
    values = parallel_map(lambda block: _prepared(normalizer, columns, *block), blocks)
    first, *others = parallel_map(Moments.of, values)
    moments = sum(others, first)
    kept = _variable_features(moments, recipe.n_variable and max(recipe.n_variable, n_comps or 0))
    for place, block in enumerate(values):  # one at a time, so that the sample is not held twice
        values[place] = _select(block, kept)

    moments = Moments(moments.n_cells, moments.mean[kept], moments.squares[kept])
    empty = np.empty(0)
    start = Reduction(normalizer.name, normalizer.factors, columns[kept], moments.mean, *[empty] * 4)
    reduction = with_axes(start, values, moments.variance, recipe, n_comps, rng)
    del values
    return reduction, unshrink(reduction.apply(source), reduction.shrinkage, rows)


def with_axes(
    reduction: Reduction,
    values: list[Chunk],
    variance: np.ndarray,
    recipe: Recipe,
    n_comps: int | None,
    rng: np.random.Generator,
    centres: list[np.ndarray] | None = None,
) -> Reduction:
    """Fit the axes to blocks of normalised cells, each centred on its own row of `centres` or else on the mean."""
    centres = centres or [reduction.mean] * len(values)
    weights = 1 / recipe.divisor(np.sqrt(np.where(variance > 0, variance, 1)))
    n_features, limit = len(weights), recipe.depth_correlation
    skip_svd, n_comps = n_features <= (n_comps or SMALL_PANEL), n_comps or DEFAULT_COMPONENTS
    n_axes = min(n_comps + (_SPARE_FOR_DEPTH if limit else 0), n_features)
    axes = np.eye(n_features) if skip_svd else principal_axes(values, centres, weights, n_axes, rng)
    loadings = (axes * weights[:, None]).astype(np.float32)
    points = np.concatenate(
        parallel_map(lambda own: project(own[0], loadings) - own[1] @ loadings, zip(values, centres, strict=True))
    )
    useful, shrinkage = np.arange(axes.shape[1]), np.ones(axes.shape[1], np.float32)
    if not skip_svd:
        shrinkage = _shrinkage(points, variance * weights**2)
        if limit is not None:
            correlation = _correlation(points, np.log1p(np.concatenate([detected(own) for own in values])))
            useful = np.flatnonzero(correlation <= max(limit, correlation.min()))[:n_comps]
    covariance = points[:, useful].T @ points[:, useful] / len(points)
    loadings, weights = np.ascontiguousarray(loadings[:, useful]), weights.astype(np.float32)
    return replace(reduction, loadings=loadings, shrinkage=shrinkage[useful], weights=weights, covariance=covariance)


def complete_rows(source: Source, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mark the rows whose sets measured nearly all of the columns."""
    shares = source.measured[:, columns].mean(axis=1)[source.codes[rows]]
    return shares >= min(1 - COMPLETE, shares.max())


def unshrink(points: np.ndarray, shrinkage: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Bring the components of cells that were not in the fit to the scale of the `fitted` rows, in place."""
    kept = points[fitted]
    points /= shrinkage
    points[fitted] = kept
    return points


def scaled(values: Chunk, scales: np.ndarray, batch: np.ndarray) -> Chunk:
    """Multiply each cell's features by its batch's row of `scales`."""
    if isinstance(values, np.ndarray):
        return values * scales[batch]
    rows = per_row(values, batch).astype(np.int32)
    return with_values(values, values_of(values) * scales[rows, values.indices])


def _reduce(
    reduction: Reduction,
    normalizer: Normalizer,
    measured: np.ndarray,
    scales: np.ndarray | None,
    pair: tuple[Chunk, np.ndarray],
) -> np.ndarray:
    chunk, (codes, batch) = pair[0], pair[1].T
    values = _prepared(normalizer, reduction.kept, chunk, codes)
    return reduction.project(values if scales is None else scaled(values, scales, batch), codes, measured)


def _prepared(normalizer: Normalizer, columns: np.ndarray, chunk: Chunk, codes: np.ndarray) -> Chunk:
    return _select(normalizer(chunk, codes), columns)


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
