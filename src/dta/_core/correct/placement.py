"""The global part of a batch effect: move each batch as a whole to where transport onto the others is cheapest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dta._core.correct.parameters import Parameters
from dta._core.graph.clusters import Clusters, beyond_noise, sums_by
from dta._core.linalg import sample_rows, spanned, squared_distances, squared_lengths
from dta._core.transport.unbalanced import unbalanced_plan
from dta._progress import track

#: Gives a batch's rows again, with each feature standardised to another batch's mean and spread.
Standardized = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BATCH_CELLS, _POOL_CELLS = 600, 2_000
_MOST_STEPS = 10


@dataclass(frozen=True)
class Placement:
    """Where the batches went. Arrays have one entry per batch, except `points`."""

    points: np.ndarray
    #: Batches with the same number share populations; -1 for one that shares none.
    family: np.ndarray
    #: The mean displacement.
    shifts: np.ndarray
    #: How much of the variance between the batch's clusters those that they were matched to repeat.
    agreement: np.ndarray
    #: Whether it fitted best once its features were standardised, as if it had the pool's proportions.
    standardized: np.ndarray


class _Fit(NamedTuple):
    score: float
    points: np.ndarray
    #: Mean squared length of the move.
    move: float
    agreement: float
    #: The share of the pool that the batch reaches in like proportion.
    overlap: float
    standardized: bool


def place(
    points: np.ndarray,
    batch: np.ndarray,
    tags: np.ndarray,
    rng: np.random.Generator,
    parameters: Parameters,
    *,
    standardized: Standardized | None = None,
    first: int | None = None,
    bridges: np.ndarray | None = None,
) -> Placement:
    """Add the batches to a growing pool. Cells are in random order, and those with a tag other than -1 belong together.

    The batch `first` starts the pool. Batches marked in `bridges` are known to hold shared populations.
    """
    rows = np.split(np.argsort(batch, stable=True), np.cumsum(np.bincount(batch))[:-1])
    # Broad batches go first, since they are the likeliest to hold a narrow one's populations.
    breadth = [points[own].var(axis=0).sum() * np.sqrt(min(len(own), _POOL_CELLS)) for own in rows]
    waiting = sorted(range(len(rows)), key=lambda code: (code != first, -breadth[code]))
    placed, family, agreement = points.copy(), np.full(len(rows), -1), np.ones(len(rows), np.float32)
    rescaled = np.zeros(len(rows), bool)
    while waiting:
        members, size = [waiting.pop(0)], 0
        while size < len(members):  # a batch that was refused may fit the pool once it has grown
            size, pooled = len(members), 0
            for code in track(waiting, "Placing batches"):
                if len(members) > 1.5 * pooled:
                    pooled, inside = len(members), np.concatenate([rows[member] for member in members])
                    tagged = inside[tags[inside] >= 0]
                    pool = placed[inside[sample_rows(len(inside), _POOL_CELLS, rng)]]
                    clusters = Clusters.of(pool, min(2 * parameters.batch_clusters, len(pool) // 4), rng)
                own = rows[code]
                moved = _follow_tags(points[own], tags[own], placed[tagged], tags[tagged])
                if moved is None and (tags[own].min() < 0 or len(tagged) < len(inside)):
                    starts = [points[own]]
                    if standardized is not None:
                        starts.append(standardized(own, rows[members[0]][:_POOL_CELLS]))
                    reach = parameters.reach * (2 if bridges is not None and bridges[code] else 1)
                    if fit := _search(starts, pool, clusters, reach, parameters, rng):
                        moved, agreement[code], rescaled[code] = fit.points, fit.agreement, fit.standardized
                if moved is not None:
                    placed[own] = moved
                    members.append(code)
            waiting = [code for code in waiting if code not in members]
        if len(members) > 1:
            family[members], agreement[members[0]] = family.max() + 1, agreement[members[1:]].max()
            rescaled[members[0]] = rescaled[members].any()
    return Placement(placed, family, sums_by(batch, placed - points) / np.bincount(batch)[:, None], agreement, rescaled)


def _follow_tags(points: np.ndarray, tags: np.ndarray, pool: np.ndarray, pool_tags: np.ndarray) -> np.ndarray | None:
    known = np.isin(tags, pool_tags)
    if not known.any():
        return None
    own, other = (
        sums_by(labels + 1, values)[tags[known] + 1] / np.bincount(labels + 1)[tags[known] + 1, None]
        for labels, values in ((tags, points), (pool_tags, pool))
    )
    return points + np.median(other - own, axis=0)


def _search(
    starts: list[np.ndarray],
    pool: np.ndarray,
    other: Clusters,
    reach: float,
    parameters: Parameters,
    rng: np.random.Generator,
) -> _Fit | None:
    """Descend from where the batch lies, the pool's centre and any further start; keep a believable fit."""
    fits = []
    for start in starts:
        own = Clusters.of(start[:_BATCH_CELLS], min(parameters.batch_clusters, len(start) // 4), rng)
        centred = pool.mean(axis=0) - start.mean(axis=0)
        for shift in (0 * centred, centred) if start is starts[0] else (centred,):
            fits.append(_descend(starts[0], start, own, other, shift, parameters))
    # Any one cloud can be laid on any other, so a move may be the longer the more of the pool's structure it explains.
    variance = pool.var(axis=0).sum()
    for fit in sorted(fits, key=lambda fit: fit.score):
        allowed = reach * variance * min(fit.overlap / parameters.strays, 1) ** 2
        if fit.move <= allowed or fit.move * (1 - (fit.agreement + spanned(fit.points, pool)) / 2) ** 2 <= allowed:
            return fit
    return None


def _descend(
    origin: np.ndarray, start: np.ndarray, own: Clusters, other: Clusters, shift: np.ndarray, parameters: Parameters
) -> _Fit:
    """Alternate between unbalanced transport and translation."""
    unit = own.spread + other.spread
    for _ in range(_MOST_STEPS):
        costs = squared_distances(own.centres + shift, other.centres).astype(np.float64) / unit
        flow = unbalanced_plan((1 + costs) ** -parameters.tail, own.shares, other.shares, (1, parameters.balance), 6)
        # Mass that was forced onto another population must not pull.
        pull = flow / (1 + costs) ** 2
        matched = pull.sum(axis=1) / pull.sum()
        step = pull.sum(axis=0) @ other.centres / pull.sum() - matched @ own.centres - shift
        shift = shift + step
        if step @ step < 1e-3 * unit:
            break
    # Clusters cannot measure a shift that is far smaller than they are; it is left to the local part.
    points = (start + shift * beyond_noise(shift @ shift, 0.01 * unit)).astype(np.float32)
    move = squared_lengths((points - origin)[:_BATCH_CELLS]).mean()
    arrived = flow.sum(axis=0)
    divergence = arrived @ np.log(arrived / other.shares + 1e-30)
    score = np.sum(flow * np.log1p(costs)) + parameters.penalty * (np.log1p(move / unit) + divergence)
    reached = pull.sum(axis=0) / pull.sum()
    both = sum(
        shares @ squared_lengths(centres - shares @ centres)
        for shares, centres in ((matched, own.centres), (reached, other.centres))
    )
    agreement = max(1 - np.sum(pull * costs) / pull.sum() * unit / (both + 1e-12), 0)
    return _Fit(score, points, move, agreement, np.minimum(reached, other.shares).sum(), start is not origin)
