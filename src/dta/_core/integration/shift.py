"""Step 1: move a batch as a whole onto the others, or find that it shares no population with them."""

import numpy as np

from dta._core.graph.neighbors import nearest
from dta._core.integration.groups import Groups, beyond_noise, group_count, squared_distances
from dta._core.transport.simplex import dense_plan

SAMPLE_CELLS = 1000
_OWN_GROUPS = 24
_POOL_GROUPS = 48
_CELLS_PER_GROUP = 4
#: A population can be this many times more common in the batch than in the pool, and still be matched whole.
_CAPACITY = 4.0
_MASS = 0.7
_LOW_MASS = 0.15
_STEPS = 8
_SETTLED = 1e-3
#: Groups cannot measure a squared shift below this share of their spread; it is left to the last step.
_COARSENESS = 0.01
#: Of two shifts that fit about equally well, the shorter wins.
_SIZE_PENALTY = 0.25
#: Two clouds whose centres are further apart than this many radii barely touch.
_REACH = 1.6
#: The edges of any two clouds can be brought to touch, so a match of little mass has less reach.
_LOW_REACH = 1.0
#: A move of this many radii of the whole pool is short beside the distances between its populations.
_POOL_REACH = 0.6
_SHAPE_AXES = 5
_CHECKED_CELLS = 300
#: A shape is recognised if its cells lie about as near to the pool's as those do to each other,
_LOOSEST_FIT = 1.3
#: and this much nearer than a Gaussian's of the same covariance.
_CLOSER_FIT = 0.8


def find_shift(points: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Find the translation under which partial transport to the pool is cheapest; None if none is believable."""
    points = points[:SAMPLE_CELLS]
    own = Groups.of(points, group_count(points, _OWN_GROUPS, _CELLS_PER_GROUP), rng)
    other = Groups.of(pool, group_count(pool, _POOL_GROUPS, _CELLS_PER_GROUP), rng)
    unmoved, centred = np.zeros(points.shape[1]), pool.mean(axis=0) - points.mean(axis=0)
    for starts, mass, reach in (((unmoved, centred), _MASS, _REACH), ((unmoved,), _LOW_MASS, _LOW_REACH)):
        found = [_descend(own, other, start, mass) for start in starts]
        for _, shift in sorted(found, key=lambda scored: scored[0]):
            if _is_believable(points[:_CHECKED_CELLS], shift, pool, reach, rng):
                return shift * beyond_noise(shift @ shift, _COARSENESS * (own.spread + other.spread))
    return None


def _descend(own: Groups, other: Groups, shift: np.ndarray, mass: float) -> tuple[float, np.ndarray]:
    """Alternate between transport and translation; give the score reached, lower being better, and the shift."""
    unit = own.spread + other.spread
    for _ in range(_STEPS):
        costs = squared_distances(own.centres + shift, other.centres) / unit
        flow = dense_plan(costs, own.shares, _CAPACITY * other.shares, mass)
        # Mass that was forced onto another population must not pull.
        pull = flow / (1 + costs) ** 2
        step = (pull.sum(axis=0) @ other.centres - pull.sum(axis=1) @ own.centres) / pull.sum() - shift
        shift = shift + step
        if step @ step < _SETTLED * unit:
            break
    score = (flow * np.log1p(costs)).sum() / mass + _SIZE_PENALTY * np.log1p(shift @ shift / unit)
    return score, shift.astype(np.float32)


def _is_believable(
    points: np.ndarray, shift: np.ndarray, pool: np.ndarray, reach: float, rng: np.random.Generator
) -> bool:
    """Any one cloud can be laid on any other, so a move beyond `reach` radii needs several to fit at once."""
    if shift @ shift <= _POOL_REACH**2 * pool.var(axis=0).sum():
        return True
    moved = points + shift
    gaps = _gaps(moved, pool)
    if shift @ shift <= reach**2 * moved[gaps <= 2 * np.quantile(gaps, 0.25)].var(axis=0).sum():
        return True
    fitting = moved[gaps <= _LOOSEST_FIT * np.median(nearest(pool, 2, pool[:_CHECKED_CELLS]).distances[:, 1])]
    if len(fitting) < len(moved) / 2:
        return False
    centre = fitting.mean(axis=0)
    axes = np.linalg.svd(fitting - centre, full_matrices=False)[2][:_SHAPE_AXES].T
    twin = centre + rng.standard_normal((_CHECKED_CELLS, len(fitting))) @ (fitting - centre) / np.sqrt(len(fitting))
    own, gaussian = (np.median(_gaps(cloud @ axes, pool @ axes)) for cloud in (moved, twin))
    return bool(own < _CLOSER_FIT * gaussian)


def _gaps(points: np.ndarray, pool: np.ndarray) -> np.ndarray:
    return nearest(pool, 1, points).distances[:, 0]
