"""A partial transport problem, its dual, and a solution of both."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dta._core.transport.cost import Cost


class Duals(NamedTuple):
    """Each column's price, and what each row pays in cost and price together. Rows stay behind past `limit`."""

    paid: np.ndarray
    prices: np.ndarray
    limit: float


@dataclass(frozen=True)
class Problem:
    """Move `amount` from rows to columns within their capacities. Masses are whole numbers, so that sums are exact."""

    cost: Cost
    supply: np.ndarray
    demand: np.ndarray
    amount: int

    def duals(self, paid: np.ndarray, prices: np.ndarray) -> Duals:
        """Complete the rows' cheapest offers at these prices: the dearest rows stay behind."""
        order = np.argsort(paid)
        limit = float(paid[order[np.searchsorted(np.cumsum(self.supply[order]), self.amount)]])
        return Duals(np.minimum(paid, limit), prices, limit)

    def bound(self, duals: Duals) -> float:
        """Compute the dual objective per unit of mass. No plan is cheaper, if no row has an offer below `paid`."""
        left_behind = int(self.supply.sum()) - self.amount
        total = np.sum(self.supply * duals.paid) - left_behind * duals.limit - np.sum(self.demand * duals.prices)
        return float(total) / self.amount


class Solution(NamedTuple):
    """A feasible plan with its mean cost, and the duals that go with it."""

    flow: sp.coo_array
    cost: float
    duals: Duals


def pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Mark pairs in a matrix, skipping those with a -1."""
    kept = (rows >= 0) & (columns >= 0)
    places = tuple(np.broadcast_to(index, kept.shape)[kept].astype(np.int32, copy=False) for index in (rows, columns))
    return sp.csr_array((np.ones(len(places[0]), bool), places), shape=shape)


def with_costs(pairs: sp.csr_array, cost: Cost) -> sp.csr_array:
    """Give the marked pairs their costs; zeros stay explicit."""
    costs = cost.pairs(pairs.tocoo(copy=False).row, pairs.indices)
    return sp.csr_array((costs, pairs.indices, pairs.indptr), shape=pairs.shape)
