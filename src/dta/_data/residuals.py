"""Measure what new cells show outside the fitted components, where a type that the fit never saw differs most."""

import numpy as np
import pandas as pd

from dta._core.reduce.chunks import Chunk, detected
from dta._core.reduce.recipes import Recipe
from dta._core.reduce.reduction import Reduction
from dta._core.reduce.sets import Source
from dta._core.reduce.survey import Moments
from dta._core.reduce.svd import leading_axes, principal_axes, project

_FEWEST_CELLS, _MOST_CELLS, _AXES = 50, 3_000, 10
#: An axis counts from this many times the ordinary variance, and a cell from this many standard deviations along it.
_BEYOND = 3


def batch_offsets(source: Source, reduction: Reduction, batch: pd.Categorical) -> np.ndarray:
    """Measure how far each batch's mean lies from the span of the axes, less what its sampling explains."""
    offsets, codes = np.zeros(len(batch.categories)), batch.codes[source.rows]
    if reduction.is_panel:
        return offsets
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)[:1000]
        sets = source.codes[source.rows[rows]]
        moments = Moments.of(reduction.values(source, source.sample[rows], sets))
        seen = source.measured[sets[0], reduction.kept]
        step = ((moments.mean - reduction.mean) * reduction.weights)[seen]
        axes = (reduction.loadings / reduction.weights[:, None])[seen]
        residual = step - axes @ np.linalg.lstsq(axes, step)[0]
        noise = (moments.variance * reduction.weights**2)[seen].sum() / max(len(rows) - 1, 1)
        offsets[code] = np.sqrt(max(residual @ residual - noise, 0)) * (len(rows) > 1)
    return offsets


def cell_offsets(
    source: Source, reduction: Reduction, recipe: Recipe, batch: pd.Categorical, rng: np.random.Generator
) -> np.ndarray:
    """Measure how far each cell lies from the rest of its batch, on axes along which the fitted cells did not vary."""
    loadings, ordinary = _new_axes(source, reduction, recipe, batch.codes, rng)
    if not loadings.size:
        return np.zeros(len(batch))

    def score(pair: tuple[Chunk, np.ndarray]) -> np.ndarray:
        return project(reduction.values(source, *pair), loadings)

    scores = pd.DataFrame(np.concatenate(source.chunks.beside(source.codes).map(score, "Looking for unknown cells")))
    scores[source.survey.empty] = np.nan
    squares = (scores - scores.groupby(batch.codes).transform("median")) ** 2
    return np.sqrt((squares - _BEYOND**2 * ordinary).clip(lower=0).sum(axis=1).to_numpy())


def _new_axes(
    source: Source, reduction: Reduction, recipe: Recipe, batch: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Find the loadings of the residual axes that stand out, and the variance that an ordinary one has."""
    seen, n_comps = source.measured[source.present].all(axis=0)[reduction.kept], reduction.loadings.shape[1]
    rows = source.rows[:_MOST_CELLS]
    if len(rows) < _FEWEST_CELLS or seen.sum() < n_comps + _AXES:
        return np.empty(0), 0
    values, weights = reduction.values(source, source.sample[: len(rows)], source.codes[rows]), reduction.weights * seen
    blocks = [values[np.flatnonzero(batch[rows] == code)] for code in np.unique(batch[rows])]
    centres = [Moments.of(block).mean for block in blocks]
    own = principal_axes(blocks, centres, weights, n_comps + _AXES, rng)
    fitted = reduction.loadings / reduction.weights[:, None] * seen[:, None]
    loadings = (np.linalg.qr(np.hstack([fitted, own]))[0][:, n_comps:] * weights[:, None]).astype(np.float32)
    scores = np.concatenate(
        [project(block, loadings) - centre @ loadings for block, centre in zip(blocks, centres, strict=True)]
    )
    rotation = leading_axes(scores, _AXES)
    scores = scores @ rotation
    # No further axis of the fitted cells varied more than their last component. Another protocol adds to all of them.
    variances = scores.var(axis=0)
    ordinary = max(np.linalg.eigvalsh(reduction.covariance)[0], np.median(variances))
    new = variances > _BEYOND * ordinary
    if recipe.depth_correlation is not None:  # the fit saw such an axis, and dropped it
        depth = np.log1p(np.concatenate([detected(block) for block in blocks]))
        depth -= depth.mean()
        limit = recipe.depth_correlation * np.linalg.norm(depth) * np.linalg.norm(scores, axis=0)
        new &= np.abs(depth @ scores) <= limit
    return loadings @ rotation[:, new], float(ordinary)
