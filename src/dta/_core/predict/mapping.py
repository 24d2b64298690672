"""Place new cells among the landmarks of a reference, whatever made its embedding."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from dta._core.checks import Cells
from dta._core.correct import correct
from dta._core.correct.bridge import is_shifted
from dta._core.correct.scaling import Measurements
from dta._core.encoder import Encoder, Placed
from dta._core.graph.neighbors import nearest
from dta._core.linalg import sample_rows, unit_rows
from dta._core.model import Covariates
from dta._core.predict.parameters import DEFAULTS, Parameters
from dta._core.reduce.chunks import Chunks
from dta._core.reduce.recipes import Recipe
from dta._core.reduce.reduction import fit_reduction
from dta._core.reduce.sets import Source
from dta._core.reduce.survey import Survey
from dta._core.sizes import NEIGHBORS
from dta._core.threads import serial_blas


@dataclass(frozen=True)
class Reference:
    """The landmarks of one view."""

    points: np.ndarray
    #: The same before their batches were corrected, and the batches' names; absent if they are not known.
    uncorrected: np.ndarray | None = None
    batch: np.ndarray | None = None
    #: The length that the correction gave all cells, or 0.
    radius: float = 0.0
    #: Whether the components are the features of a small panel, which a new batch may scale one by one.
    is_panel: bool = False
    parameters: Parameters = DEFAULTS


@dataclass(frozen=True)
class Mapped:
    """New cells among a reference's landmarks."""

    points: np.ndarray
    placed: Placed
    #: Distance to the nearest landmarks, relative to theirs among each other; NaN for an empty cell.
    novelty: np.ndarray
    #: The probability that the reference has cells of this kind.
    familiarity: np.ndarray


@serial_blas()
def join_batches(
    reference: Reference,
    points: np.ndarray,
    order: np.ndarray,
    batch: np.ndarray,
    names: np.ndarray,
    offsets: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Correct new batches against the reference, which stays; also mark the batches that could be joined.

    `offsets` are the lengths of each batch's mean outside the components, where an unknown type differs most.
    """
    result, joined = points.copy(), np.zeros(len(names), bool)
    for code in np.flatnonzero(np.isin(names, reference.batch)) if reference.batch is not None else ():
        # A name proves nothing: the cells must also lie where the fitted batch of that name lay.
        own, same = order[batch[order] == code], reference.batch == names[code]
        before = np.asarray(reference.uncorrected)[same]
        if len(own) and not is_shifted(points[own], before, rng):
            placed = Placed.among(before, points[own])
            if np.median(_novelty(before, placed)) < reference.parameters.unlike_together:
                result[own], joined[code] = Encoder.fit(before, reference.points[same])(points[own], placed), True
    rows = order[~joined[batch[order]]]
    if not len(rows):
        return result, joined

    fixed = reference.points[sample_rows(len(reference.points), reference.parameters.fixed_cells, rng)]
    both, codes = np.concatenate([fixed, points[rows]]), np.append(np.zeros(len(fixed), np.intp), batch[rows] + 1)
    measurements, shuffled = None, rng.permutation(len(both))
    if reference.is_panel:
        measurements, both = _as_features(both, rng)
    else:
        both = np.column_stack([both, np.append(0, offsets)[codes].astype(both.dtype)])
    correction = correct(
        both, shuffled, Covariates([codes], fixed=codes == 0), rng, measurements=measurements, radius=reference.radius
    )
    moved = correction.points[:, : points.shape[1]]
    moved = moved[len(fixed) :] + (fixed - moved[: len(fixed)]).mean(axis=0)
    reached = (correction.family[len(fixed) :] == correction.family[0]) & (correction.family[0] >= 0)
    result[rows] = np.where(
        reached[:, None], moved, reference.radius * unit_rows(points[rows]) if reference.radius else points[rows]
    )
    joined[batch[rows[reached]]] = True
    return result, joined


@serial_blas()
def locate(reference: Reference, points: np.ndarray, order: np.ndarray, offsets: np.ndarray) -> Mapped:
    """Find each cell's landmarks, and judge whether they are of its kind. `offsets` lie outside the components."""
    placed = Placed.among(reference.points, points)
    novelty = _novelty(reference.points, placed, offsets)
    shown, familiarity = np.full(len(points), np.nan, np.float32), np.zeros(len(points), np.float32)
    unlike, together = reference.parameters.unlike, reference.parameters.unlike_together
    if len(order):
        # Thinned to the landmarks' number, a neighbourhood is wide enough to average out chance.
        sample = order[: len(reference.points)]
        near = nearest(points[sample], NEIGHBORS, points[sample])
        reach = placed.near.distances[sample, -1:]
        excess = (np.minimum(novelty[sample], unlike)[near.indices] - 1) * (near.distances <= reach)
        crowd = 1 + excess.sum(axis=1) / NEIGHBORS
        if len(sample) < len(order):
            crowd = crowd[nearest(points[sample], 1, points[order]).indices[:, 0]]
        shown[order] = novelty[order]
        familiarity[order] = expit(25 * (together - crowd)) * expit(5 * (unlike - novelty[order]))
    return Mapped(points, placed, shown, familiarity)


def place_on_map(places: np.ndarray, placed: Placed) -> np.ndarray:
    """Put each cell at the most central of its nearest landmarks on their map, lest it lie between islands."""
    around = places[placed.near.indices[:, :5]]
    remoteness = sum(np.linalg.norm(around - around[:, [rank]], axis=2) for rank in range(around.shape[1]))
    return around[np.arange(len(around)), np.argmin(remoteness, axis=1)]


def _novelty(landmarks: np.ndarray, placed: Placed, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    used = np.flatnonzero(np.bincount(placed.near.indices.ravel(), minlength=len(landmarks)))
    spacing = np.zeros(len(landmarks), np.float32)
    spacing[used] = Placed.among(landmarks, landmarks[used], skip_nearest=True).near.distances.mean(axis=1)
    own, usual = np.hypot(placed.near.distances.mean(axis=1), offsets), spacing[placed.near.indices].mean(axis=1)
    return np.divide(own, usual, out=np.where(own > 0, np.inf, 1.0), where=usual > 0).astype(np.float32)


def _as_features(points: np.ndarray, rng: np.random.Generator) -> tuple[Measurements | None, np.ndarray]:
    """Treat a panel's coordinates as measurements, so that the correction may rescale them."""
    survey, recipe = Survey.of(points), Recipe("none", lambda contents: False)
    source = Source.of(
        Chunks.of(points), replace(survey, empty=np.zeros(len(points), bool)), Cells("the panel", None), rng
    )
    reduction, centred = fit_reduction(source, recipe, points.shape[1], np.ones(points.shape[1], bool), rng)
    if centred.shape != points.shape:
        return None, points
    return Measurements(source, reduction, recipe, points.shape[1]), centred
