"""Compact groups of cells, and a coarse problem between them that keeps both sides' proportions."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dta._core.graph.halving import compact_blocks
from dta._core.graph.neighbors import kmeans, nearest
from dta._core.linalg import crossed, sample_rows
from dta._core.transport.cost import PointCost
from dta._core.transport.pricing import Tile, survey
from dta._core.transport.problem import Duals, Problem, Solution, pattern

_PLACE_CELLS = 256


class Groups(NamedTuple):
    """Groups by cells, holding the cells' masses; with each group's total mass and centre."""

    members: sp.csr_array
    masses: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, masses: np.ndarray, labels: np.ndarray) -> "Groups":
        """Gather the cells by their labels, which are numbered without gaps."""
        members = sp.csr_array((masses, (labels, np.arange(len(points)))))
        totals = members.sum(axis=1)
        return cls(members, totals, (members.astype(np.float32) @ points / totals[:, None]).astype(np.float32))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average one value per cell over each group."""
        return self.members @ values / self.masses


def group(points: np.ndarray, masses: np.ndarray, rng: np.random.Generator, n_groups: int | None = None) -> Groups:
    """Group cells by k-means, by default into about twice the root of their number."""
    n_groups = n_groups or int(2 * np.sqrt(len(points)))
    return Groups.of(points, masses, cut_up(kmeans(points, n_groups, int(rng.integers(2**31))), n_groups, rng))


def cut_up(labels: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """Cut the groups that are far too large at random, as identical cells all fall into one. Leaves no gaps."""
    pieces = np.maximum(np.bincount(labels) * n_groups // (2 * len(labels)), 1)
    return crossed(rng.permutation(pieces.sum())[(np.cumsum(pieces) - pieces)[labels] + rng.integers(pieces[labels])])


def by_place(
    cost: PointCost, rows: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows and columns so that similar cells lie near each other in memory."""
    sides = zip((rows, columns), (cost.left, cost.right), strict=True)
    first, second = (own[np.concatenate(compact_blocks(points[own], _PLACE_CELLS, rng))] for own, points in sides)
    return first, second


def neighbourhoods(
    cost: PointCost, prices: np.ndarray, temperature: float, rng: np.random.Generator, n_visited: int = 8
) -> list[Tile]:
    """Pair each group of columns with the rows to which, at these prices, it is among the cheapest."""
    n, m = cost.shape
    # Groups around random cells cost one pass, and have other borders in every round. Their number
    # balances that pass against the search within them.
    n_groups = int(2 * np.sqrt(n))
    labels = nearest(cost.right[sample_rows(m, n_groups, rng)], 1, cost.right).indices[:, 0]
    groups = Groups.of(cost.right, np.ones(m), cut_up(labels, n_groups, rng))
    to_groups = PointCost(cost.left, groups.centres)
    visits = survey(to_groups, groups.mean(prices), n_partners=n_visited, temperature=temperature, rng=rng)
    visitors = pattern(visits.of_rows, np.arange(n)[:, None], (len(groups.masses), n))
    rows, columns = (np.split(side.indices.astype(np.int64), side.indptr[1:-1]) for side in (visitors, groups.members))
    return list(zip(rows, columns, strict=True))


def inherited_duals(
    problem: Problem, cost: PointCost, groups: tuple[Groups, Groups], coarse: Solution, rng: np.random.Generator
) -> Duals:
    """Guess the cells' duals from those of their groups."""
    prices = -survey(PointCost(cost.right, groups[0].centres), -coarse.duals.paid, rng=rng).paid
    # Columns that are not needed have no price.
    prices = np.maximum(prices - np.quantile(prices, 1 - problem.amount / problem.demand.sum()), 0)
    paid = survey(PointCost(cost.left, groups[1].centres), groups[1].mean(prices), rng=rng).paid
    return problem.duals(paid, prices)


def share_out(flow: sp.coo_array, members: tuple[sp.csr_array, sp.csr_array], rng: np.random.Generator) -> sp.csr_array:
    """Mark pairs of cells that can carry a plan between their groups.

    Each side's cells are laid end to end by group, and each flow takes a stretch of both lines. A new pair begins
    wherever a flow or a cell does.
    """
    begins = np.cumsum(flow.data) - flow.data
    cuts, lines = [begins], []
    for owners, side in zip(flow.coords, members, strict=True):
        # At random within a group, so that among ties the order of the input decides nothing.
        cells = np.argsort(side.tocoo().row + rng.random(side.nnz) / 2)
        ends = np.cumsum(side.data[cells])
        order = np.argsort(owners, kind="stable")
        before = np.cumsum(flow.data[order]) - flow.data[order]
        group_begins = np.append(0, ends)[side.indptr[owners[order]]]
        starts = group_begins + before - before[np.searchsorted(owners[order], owners[order])]
        stretch = np.maximum(np.searchsorted(starts, ends, side="right") - 1, 0)
        offsets = ends - starts[stretch]
        cuts.append((begins[order[stretch]] + offsets)[(offsets >= 0) & (offsets < flow.data[order[stretch]])])
        lines.append((side.indices[cells], ends, starts[np.argsort(order)] - begins))
    places = np.concatenate(cuts)
    stretch = np.searchsorted(begins, places, side="right") - 1
    rows, columns = (
        cells[np.searchsorted(ends, places + shift[stretch], side="right")] for cells, ends, shift in lines
    )
    return pattern(rows, columns, (members[0].shape[1], members[1].shape[1]))
