"""Batch correction. One model: a batch scales and shifts each feature, and adds a smooth field over the populations.

Transport says which cells batches have in common, and every part is estimated from those alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from dta._core.correct.condition import is_nested, restore_condition
from dta._core.correct.field import displace
from dta._core.correct.frame import Frame
from dta._core.correct.local import fit_layers
from dta._core.correct.overlap import Overlap
from dta._core.correct.parameters import DEFAULTS, Parameters
from dta._core.correct.placement import place
from dta._core.correct.scaling import Measurements
from dta._core.linalg import crossed, even_sample, squared_distances, squared_lengths, unit_rows
from dta._core.model import Covariates
from dta._core.reduce.reduction import Reduction
from dta._core.sizes import FEWEST_CELLS, LANDMARKS


@dataclass(frozen=True)
class Correction:
    """Corrected cells."""

    points: np.ndarray
    #: For each cell, a number that the batches which were corrected together share; -1 if it was left as it is.
    family: np.ndarray
    #: The reduction, if rescaling the features changed it.
    reduction: Reduction | None = None
    #: The length that all cells were given, or 0 if they keep their own.
    radius: float = 0.0
    #: The cells before a kept condition was put back, which is where they find their counterparts.
    mixed: np.ndarray | None = None


def correct(
    points: np.ndarray,
    order: np.ndarray,
    covariates: Covariates,
    rng: np.random.Generator,
    *,
    measurements: Measurements | None = None,
    radius: float = 0.0,
    parameters: Parameters = DEFAULTS,
) -> Correction:
    """Remove each column of batches in turn, the coarsest first. `order` holds the rows to use, shuffled.

    With the `measurements` behind the points, the first column also rescales features. Otherwise units are kept.
    A `radius` is the length that the fixed cells have, which the others are given too.
    """
    result = Correction(points, np.full(len(points), -1))
    before, seen = points, np.zeros(len(points), np.intp)
    columns = covariates.batches
    if len(columns) > 1:  # breaking a tie takes a pass over all cells
        columns = sorted(columns, key=lambda codes: (codes.max(), renumbered(codes, order)[order].tobytes()))
    for column in columns:
        joint = crossed(seen, column)
        # Columns interact, which can be measured wherever their combinations are large.
        codes = joint if np.mean(np.bincount(joint)[joint] >= parameters.cells_per_batch // 2) > 0.9 else column
        # Rescaling batches that each hold one condition would erase it from the axes.
        features = None if seen.any() or is_nested(codes, covariates.keep) else measurements
        step = _correct_column(result.points, order, codes, covariates, features, radius, rng, parameters)
        # The condition is measured in the last space whose units were changed.
        before, seen = step.points if step.reduction or step.radius else before, joint
        if (result.family >= 0).any():
            step = replace(result, points=step.points, family=np.where(result.family < 0, step.family, result.family))
        result = step
    if covariates.keep is not None:
        restored = restore_condition(before, result.points, result.points, order, covariates, rng, parameters)
        result = replace(result, points=restored, mixed=result.points)
    if covariates.fixed is not None and result.reduction is None:
        return replace(result, points=np.where(covariates.fixed[:, None], points, result.points))
    return result


def _correct_column(
    points: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    covariates: Covariates,
    measurements: Measurements | None,
    radius: float,
    rng: np.random.Generator,
    parameters: Parameters,
) -> Correction:
    batch = renumbered(codes if covariates.fixed is None else np.where(covariates.fixed, 0, codes + 1), order)
    family = np.full(len(points), -1)
    if batch.max() < 1:
        return Correction(points, family)
    tags = np.full(len(points), -1) if covariates.tags is None else covariates.tags
    order = order[batch[order] >= 0]
    # Tagged cells are evidence, so a sample of them comes on top of the others'.
    rows = even_sample(order, 2 * batch + (tags >= 0), LANDMARKS, parameters.cells_per_batch)
    reference = None if covariates.fixed is None else int(batch[covariates.fixed].max())
    rescale = measurements is not None and measurements.recipe.scalable and parameters.rescale
    sample = measurements.sample(rows) if measurements is not None and rescale else None

    frame = Frame.of(points[rows])

    def standardized(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        assert sample is not None
        return frame.enter(sample.standardized(own, other, parameters))

    placement = place(
        frame.enter(points[rows]),
        batch[rows],
        tags[rows],
        rng,
        parameters,
        standardized=None if sample is None else standardized,
        first=reference,
        bridges=None if covariates.anchors is None else np.bincount(batch[order], covariates.anchors[order]) > 0,
    )
    family = np.append(placement.family, -1)[batch]
    if family.max() < 0:
        return Correction(points, family)
    sizes = np.bincount(batch[rows]) * (placement.family >= 0)
    related = (placement.family[:, None] == placement.family) * sizes
    effects = (squared_distances(placement.shifts, placement.shifts) * related).sum(axis=1)
    effects /= np.maximum(related.sum(axis=1) - sizes, 1) * placement.points.var(axis=0).sum() + 1e-30

    reduction, shifts = None, frame.lift(placement.shifts)
    if sample is not None:
        overlap = Overlap(placement.points, batch[rows], parameters.batch_clusters, rng, parameters)
        reduction, points, shifts = sample.rescaled(overlap, placement, batch, reference, rng, parameters)
    placed = points.astype(np.result_type(points, np.float32))
    for number in range(family.max() + 1):
        members = placement.family == number
        stays = reference is not None and members[reference]
        shifts[members] -= shifts[reference] if stays else sizes * members @ shifts / (sizes @ members)
    placed += np.vstack([shifts, 0 * shifts[:1]]).astype(placed.dtype)[batch]
    if measurements is not None and measurements.is_reduced and reference is None:
        # After an SVD a cell's length mostly tells how much signal it has, and that differs between protocols.
        radius = float(np.sqrt(squared_lengths(placed[rows]).mean()))
    if radius:
        placed = radius * unit_rows(placed)

    for number in range(family.max() + 1):
        members, own = np.flatnonzero(placement.family == number), rows[family[rows] == number]
        frame, codes = Frame.of(placed[own]), np.searchsorted(members, batch)
        start = frame.enter(placed[own])
        layers, moved = fit_layers(
            start,
            codes[own],
            rng,
            parameters,
            # A bridge needs no local join that is in doubt: the shared space spans it, and a wrong one is fatal.
            effects=effects[members] * start.var(axis=0).sum() * (covariates.anchors is None),
            tags=tags[own],
            reference=int(np.argmax(members == reference)) if reference in members else None,
        )
        cells = own if len(own) == np.count_nonzero(family == number) else np.flatnonzero(family == number)
        if cells is not own:
            start = frame.enter(placed[cells])
            moved = displace(layers, start, codes[cells])
        if frame.axes is None:
            placed[cells] += (moved - start) * np.float32(frame.unit)
        else:
            corrected = placed[cells] + frame.lift(moved - start)
            placed[cells] = carry(corrected, moved, codes[cells], members == reference, rng, parameters)
    return Correction(placed, family, reduction, radius)


def carry(
    values: np.ndarray,
    points: np.ndarray,
    batch: np.ndarray,
    fixed: np.ndarray,
    rng: np.random.Generator,
    parameters: Parameters = DEFAULTS,
) -> np.ndarray:
    """Give further `values` the same local mean in all batches, whose corrected `points` say what is local.

    `fixed` marks the batch, if any, that stays.
    """
    for _ in range(3):
        overlap = Overlap(points, batch, parameters.fine_clusters, rng, parameters)
        offsets = overlap.smooth(overlap.differences(values), overlap.shared)
        values = values + (offsets - offsets[fixed].sum(axis=0))[batch, overlap.clusters.labels].astype(values.dtype)
    return values


def correct_values(
    values: np.ndarray, correction: Correction, order: np.ndarray, covariates: Covariates, rng: np.random.Generator
) -> np.ndarray:
    """Remove the batch effect from further measurements of the cells that were corrected."""
    rows, corrected = order[correction.family[order] >= 0], values.copy()
    if len(rows):
        fixed = np.zeros(len(values), bool) if covariates.fixed is None else covariates.fixed
        batch = crossed(np.where(fixed, 0, crossed(*covariates.batches) + 1)[rows])
        points = Frame.of(correction.points[rows]).enter(correction.points[rows])
        corrected[rows] = carry(values[rows], points, batch, np.bincount(batch, fixed[rows]) > 0, rng)
    if covariates.keep is None:
        return corrected
    return restore_condition(values, corrected, correction.points, order, covariates, rng, DEFAULTS)


def renumbered(codes: np.ndarray, order: np.ndarray, fewest: int = FEWEST_CELLS) -> np.ndarray:
    """Give the large batches codes as they first appear in `order`, so that their names decide nothing."""
    first, batch = np.full(codes.max() + 1, len(order)), np.full(len(codes), -1)
    first[codes[order[::-1]]] = np.arange(len(order))[::-1]
    large = np.bincount(codes[order], minlength=len(first)) >= fewest
    batch[order] = np.where(large, np.argsort(np.argsort(np.where(large, first, len(order)))), -1)[codes[order]]
    return batch
