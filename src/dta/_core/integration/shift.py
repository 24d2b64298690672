"""Step 1: move a batch as a whole onto the others, or find that it shares no population with them."""

import numpy as np

from dta._core.integration.groups import Groups, squared_distances, squared_lengths
from dta._core.neighbors import nearest
from dta._core.transport.simplex import dense_plan

SAMPLE_CELLS = 1000
_OWN_GROUPS = 24
_POOL_GROUPS = 48
_CELLS_PER_GROUP = 4
#: A population can be this many times more common in the batch than in the pool, and still be matched whole.
_CAPACITY = 4.0
_MASS = 0.7
_LOW_MASS = 0.15
_STEPS = 5
_SIZE_PENALTY = 0.25
#: Two clouds whose centres are further apart than this many radii barely touch.
REACH = 1.6
_CHECKED_CELLS = 300
#: A shape counts as recognised when it fits this much more closely than a Gaussian of the same covariance.
_CLOSER_FIT = 0.8


def find_shift(points: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Find the translation under which partial transport to the pool is cheapest; None if none is believable."""
    points = points[:SAMPLE_CELLS]
    own = Groups.of(points, min(_OWN_GROUPS, len(points) // _CELLS_PER_GROUP), rng)
    other = Groups.of(pool, min(_POOL_GROUPS, len(pool) // _CELLS_PER_GROUP), rng)
    unmoved, centred = np.zeros(points.shape[1]), pool.mean(axis=0) - points.mean(axis=0)
    for starts, mass in (((unmoved, centred), _MASS), ((unmoved,), _LOW_MASS)):
        found = [_descend(own, other, start, mass) for start in starts]
        for _, shift in sorted(found, key=lambda scored: scored[0]):
            if _is_believable(points[:_CHECKED_CELLS], shift, pool, rng):
                return shift
    return None


def _descend(own: Groups, other: Groups, shift: np.ndarray, mass: float) -> tuple[float, np.ndarray]:
    """Alternate between transport and translation; give the score reached, lower being better, and the shift."""
    unit = own.spread + other.spread
    for _ in range(_STEPS):
        costs = squared_distances(own.centres + shift, other.centres) / unit
        flow = dense_plan(costs, own.shares, _CAPACITY * other.shares, mass)
        # Mass that was forced onto another population must not pull.
        pull = flow / (1 + costs) ** _POW
        shift = (pull.sum(axis=0) @ other.centres - pull.sum(axis=1) @ own.centres) / pull.sum()
    score = (flow * np.log1p(costs)).sum() / mass + _SIZE_PENALTY * np.log1p(shift @ shift / unit)
    return score, shift.astype(np.float32)


_POW = 2


def _is_believable(points: np.ndarray, shift: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> bool:
    """Any one cloud can be laid on any other, so a long move needs several populations to fit at once."""
    moved = points + shift
    gaps = _gaps(moved, pool)
    fits = gaps <= 2 * np.quantile(gaps, 0.25)
    centre = moved[fits].mean(axis=0)
    offsets = moved[fits] - centre
    if shift @ shift <= REACH**2 * squared_lengths(offsets).mean():
        return True
    mixing = rng.standard_normal((_CHECKED_CELLS, len(offsets)), np.float32) / np.float32(np.sqrt(len(offsets)))
    return bool(np.median(gaps) < _CLOSER_FIT * np.median(_gaps(centre + mixing @ offsets, pool)))


def _gaps(points: np.ndarray, pool: np.ndarray) -> np.ndarray:
    return nearest(pool, 1, points).distances[:, 0]
