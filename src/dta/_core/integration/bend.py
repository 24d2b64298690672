"""Step 2: bring together populations that one shift left apart."""

import numpy as np

from dta._core.integration.groups import Groups, group_count, squared_distances, sums_by
from dta._core.integration.pool import Batch, Pool
from dta._core.integration.shift import SAMPLE_CELLS
from dta._core.transport.simplex import dense_plan

_GROUPS = 40
_CELLS_PER_GROUP = 20
_ROUNDS = 2
#: Proportions that differ up to this many times are taken as biology.
_SLACK = 7.0
#: Keeps a group that is empty by chance from counting as deserted.
_UNSEEN_CELLS = 0.3
_MEMBERSHIP_WIDTH = 0.3
_SMOOTHING_WIDTH = 4.0
#: The mass of an imagined vote for staying, which holds still the cells that are far from all evidence.
_INERTIA = 1e-3
#: Only the cheapest part is moved; what lies next to it follows, and may well be a population of its own.
_MASS = 0.5
#: Mass travels no further than this many times the distance between two cells of touching groups.
_REACH = 1.5
#: Nor further than this many times the batch's shift: without a batch effect, what lies apart is different.
_SHIFTS = 3.0


def bend(batch: Batch, pool: Pool, shift: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Follow the tags, then transport the regions that only the batch fills to nearby ones that only the pool does."""
    points = _follow_tags(batch, pool, rng)
    furthest = _SHIFTS**2 * (shift @ shift)
    for _ in range(_ROUNDS if furthest else 0):
        own = points[:SAMPLE_CELLS]
        both = np.concatenate([own, pool.points])
        groups = Groups.of(both, group_count(both, _GROUPS, _CELLS_PER_GROUP), rng)
        n_groups = len(groups.centres)
        labels = np.split(groups.labels, [len(own)])
        shares = [np.bincount(part, minlength=n_groups) / len(part) for part in labels]
        excess, shortage = (
            np.maximum(shares[side] - _SLACK * (shares[1 - side] + _UNSEEN_CELLS / len(labels[1 - side])), 0)
            for side in (0, 1)
        )
        costs = squared_distances(groups.centres, groups.centres)
        costs /= np.minimum(_REACH**2 * (groups.spreads[:, None] + groups.spreads), furthest)
        costs[_known_to_differ(labels, [batch.tags[:SAMPLE_CELLS], pool.tags], n_groups)] = 1
        if not (costs[excess > 0][:, shortage > 0] < 1).any():
            break
        flow = dense_plan(np.minimum(costs, 1), excess, shortage, _MASS * min(excess.sum(), shortage.sum()))
        flow[costs >= 1] = 0
        moved = flow.sum(axis=1)
        moves = flow @ groups.centres - moved[:, None] * groups.centres
        points = points + _spread_out(points, groups, moves, moved + np.minimum(shares[0], _SLACK * shares[1]))
    return points


def _follow_tags(batch: Batch, pool: Pool, rng: np.random.Generator) -> np.ndarray:
    rows, moves = pool.known_moves(batch)
    if not len(rows):
        return batch.points
    groups = Groups.of_sample(batch.points, group_count(batch.points, _GROUPS, _CELLS_PER_GROUP), rng)
    members = groups.memberships(batch.points[rows], _MEMBERSHIP_WIDTH) / len(rows)
    return batch.points + _spread_out(batch.points, groups, members.T @ moves, members.sum(axis=0))


def _known_to_differ(labels: list[np.ndarray], tags: list[np.ndarray], n_groups: int) -> np.ndarray:
    """Mark the pairs of groups that are both mostly tagged: their tags have already said where they go."""
    own, other = (
        sums_by(part, np.where(tag >= 0, 1, -1), n_groups) > 0 for part, tag in zip(labels, tags, strict=True)
    )
    return np.outer(own, other)


def _spread_out(points: np.ndarray, groups: Groups, moves: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Smooth the groups' total `moves`, which rest on `masses`, into one displacement for each point."""
    kernel = groups.affinities(_SMOOTHING_WIDTH)
    field = kernel @ moves / (kernel @ masses + _INERTIA)[:, None]
    return groups.memberships(points, _MEMBERSHIP_WIDTH) @ field.astype(np.float32)
