"""Protocols and labs capture each feature more or less well, so a batch scales its features as well as shifts them."""

from dataclasses import dataclass, replace

import numpy as np

from dta._core.correct.overlap import Overlap
from dta._core.correct.parameters import Parameters
from dta._core.correct.placement import Placement
from dta._core.reduce.chunks import Chunk, detected, values_of, with_values
from dta._core.reduce.recipes import Recipe
from dta._core.reduce.reduction import BLOCK, Reduction, complete_rows, scaled, unshrink, with_axes
from dta._core.reduce.sets import Source
from dta._core.reduce.survey import Moments
from dta._core.threads import row_blocks


@dataclass(frozen=True)
class Measurements:
    """The features behind a view's components."""

    source: Source
    reduction: Reduction
    recipe: Recipe
    n_comps: int | None

    @property
    def is_reduced(self) -> bool:
        """Whether counts went through an SVD, which a small panel skips."""
        return self.reduction.normalization != "none" and not self.reduction.is_panel

    def sample(self, rows: np.ndarray) -> "Sample":
        """Load some cells' normalised values."""
        codes = self.source.codes[rows]
        return Sample(self, rows, self.reduction.values(self.source, self.source.chunks.take(rows), codes), codes)


@dataclass(frozen=True)
class Sample:
    """Normalised cells, with their rows and their data sets."""

    of: Measurements
    rows: np.ndarray
    values: Chunk
    codes: np.ndarray

    def standardized(self, own: np.ndarray, other: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Give the components of the cells `own` once each feature has the mean and spread of the cells `other`."""
        values, target, reduction = self.values[own], self.values[other], self.of.reduction
        first, second = Moments.of(values), Moments.of(target)
        both = self._measured(own) & self._measured(other)
        detections = len(own) * detected(target, axis=0) / len(other)
        scales = _ratio(second.variance * both, first.variance, detections / parameters.pseudocount)
        points = self._project(reduction, scaled(values, scales[None], np.zeros(len(own), int)), own)
        return points - points.mean(axis=0) + self._project(reduction, target, other).mean(axis=0)

    def rescaled(
        self,
        overlap: Overlap,
        placement: Placement,
        batch: np.ndarray,
        reference: int | None,
        rng: np.random.Generator,
        parameters: Parameters,
    ) -> tuple[Reduction, np.ndarray, np.ndarray]:
        """Rescale the batches that were placed and fit the axes again, now to what varies within batches.

        Returns the reduction, all cells' components, and the shift that each batch still needs.
        """
        source, reduction = self.of.source, self.of.reduction
        joined = placement.family >= 0
        # Where cells are matched poorly, their moments say less than those of the whole batch, if that fitted better.
        whole = placement.standardized * np.interp(placement.agreement, (0.8, 0.95), (1, 0))
        members = [np.flatnonzero(overlap.batch == code) for code in range(len(joined))]
        measured = np.array([self._measured(own) for own in members])
        scales, offsets = _fit_scaling(self.values, overlap, whole, measured, reference, parameters)
        scales[~joined], offsets[~joined] = 1, 0
        values, complete = scaled(self.values, scales, overlap.batch), complete_rows(source, self.rows, reduction.kept)
        blocks = [(code, own[complete[own]]) for code, own in enumerate(members)]
        blocks = [(code, values[own[rows]]) for code, own in blocks for rows in row_blocks(len(own), BLOCK)]
        first, *others = (replace(own := Moments.of(block), mean=own.mean + offsets[code]) for code, block in blocks)
        moments = sum(others, first)
        reduction = with_axes(
            replace(reduction, mean=moments.mean),
            [block for _, block in blocks],
            moments.variance,
            self.of.recipe,
            self.of.n_comps,
            rng,
            [moments.mean - offsets[code] for code, _ in blocks],
        )
        points = reduction.apply(
            source, np.vstack([scales, np.ones_like(scales[:1])]), np.where(batch < 0, len(scales), batch)
        )
        shifts = [
            offset @ reduction.loadings @ (np.eye(points.shape[1]) if own.all() else reduction.completion(own)[0])
            for offset, own in zip(offsets, measured, strict=True)
        ]
        return reduction, unshrink(points, reduction.shrinkage, self.rows[complete]), np.array(shifts)

    def _measured(self, own: np.ndarray) -> np.ndarray:
        return self.of.source.measured[np.unique(self.codes[own])].any(axis=0)[self.of.reduction.kept]

    def _project(self, reduction: Reduction, values: Chunk, own: np.ndarray) -> np.ndarray:
        return reduction.project(values, self.codes[own], self.of.source.measured[:, reduction.kept])


def _fit_scaling(
    values: Chunk,
    overlap: Overlap,
    whole: np.ndarray,
    measured: np.ndarray,
    reference: int | None,
    parameters: Parameters,
) -> tuple[np.ndarray, np.ndarray]:
    """Find scales and offsets, batches by features, that give the cells which batches share the same two moments.

    Each batch as a whole is one more cluster, with the weight `whole`.
    """
    counts, *sums = (
        np.concatenate([own, own.sum(axis=1, keepdims=True)], axis=1)
        for own in (overlap.counts, overlap.sums(values), overlap.sums(with_values(values, values_of(values) ** 2)))
    )
    means, squares = (own / np.maximum(counts, 1)[..., None] for own in sums)
    variances = np.maximum(squares - means**2, 0)
    shared = np.minimum(overlap.counts, overlap.others * counts[:, -1:] / overlap.others.sum(axis=1, keepdims=True))
    weights = np.column_stack([(1 - whole)[:, None] * shared, whole * counts[:, -1]]).astype(np.float32)
    mass = weights.sum(axis=1, keepdims=True) + 1e-6
    weights = (weights / mass)[:, None]
    # Batches have about equal votes, so that a large but shallow one does not set the scale.
    votes = counts / (counts + parameters.pseudocount)
    votes[:, -1] *= whole
    votes = (votes + 1e-9)[..., None] * (measured[:, None] + np.float32(1e-9))
    votes /= votes.sum(axis=0)

    def mixture(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = weights @ means
        return mean[:, 0], (weights @ (variances + (means - mean) ** 2))[:, 0]

    own_mean, own_variance = mixture(means, variances)
    detections = mass * detected(values, axis=0) / values.shape[0]
    scales, offsets = np.ones_like(own_mean), np.zeros_like(own_mean)
    for _ in range(4):
        pooled = votes * (means * scales[:, None] + offsets[:, None]), votes * variances * scales[:, None] ** 2
        mean, variance = mixture(*(own.sum(axis=0) for own in pooled))
        scales = _ratio(variance * measured, own_variance, detections / parameters.pseudocount)
        offsets = (mean - scales * own_mean) * measured * mass / (mass + 0.01)
    if reference is not None:
        scales, offsets = scales / scales[reference], (offsets - offsets[reference]) / scales[reference] * measured
    return scales.astype(np.float32), offsets.astype(np.float32)


def _ratio(target: np.ndarray, own: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Give the ratio of standard deviations, with the variance `own` shrunk towards a `target` of weight one."""
    shrunk = (weight * own + target) / (weight + 1)
    return np.sqrt(np.divide(target, shrunk, out=np.ones_like(shrunk), where=target > 0)).astype(np.float32)
