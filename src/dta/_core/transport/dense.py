"""Small dense transport problems, by successive shortest paths, which are optimal at every amount on the way."""

from typing import NamedTuple

import numpy as np

from dta._core.threads import kernel
from dta._core.transport import whole_masses


class DensePlan(NamedTuple):
    """The final plan, and the mass `moved` and total cost `spent` after each step towards it."""

    flow: np.ndarray
    moved: np.ndarray
    spent: np.ndarray


def dense_plan(costs: np.ndarray, supply: np.ndarray, demand: np.ndarray, mass: float = 1) -> DensePlan:
    """Move the share `mass` of the lighter side at the least cost. No cost is negative."""
    supply, demand, unit = whole_masses((supply, demand), (len(supply), len(demand)), divisible=True)
    total = int(mass * min(supply.sum(), demand.sum()))
    flow, moved, spent = _cheapest_first(np.ascontiguousarray(costs, np.float64), supply, demand, total)
    return DensePlan(flow.T * unit, moved * unit, spent * unit)


@kernel
def _cheapest_first(costs: np.ndarray, supply: np.ndarray, demand: np.ndarray, total: int) -> tuple[np.ndarray, ...]:
    n, m = costs.shape
    flow, moved, spent = np.zeros((m, n), np.int64), [0.0], [0.0]
    row_duals, column_duals = np.zeros(n), np.zeros(m)
    while moved[-1] < total:
        # Dijkstra's search from all rows with mass left, forward along any pair and back along those in use.
        to_row, to_column = np.full(n, np.inf), np.full(m, np.inf)
        from_column, from_row, is_open = np.full(n, -1), np.full(m, -1), np.ones(m, np.bool_)
        column, length = -1, 0.0
        while column < 0 or not demand[column]:
            for row in range(n):
                if to_row[row] == np.inf and (supply[row] if column < 0 else flow[column, row]):
                    to_row[row], from_column[row], offset = length, column, length + row_duals[row]
                    for other in range(m):
                        # The floor keeps rounding from reopening a column.
                        through = max(offset + costs[row, other] - column_duals[other], length)
                        from_row[other] = row if through < to_column[other] else from_row[other]
                        to_column[other] = min(through, to_column[other])
            column = -1
            for other in range(m):
                if is_open[other] and (column < 0 or to_column[other] < length):
                    column, length = other, to_column[other]
            is_open[column] = False
        for row in range(n):
            row_duals[row] += min(to_row[row], length)
        for other in range(m):
            column_duals[other] += min(to_column[other], length)
        amount, row = demand[column], from_row[column]
        while from_column[row] >= 0:
            amount, row = min(amount, flow[from_column[row], row]), from_row[from_column[row]]
        amount = min(amount, supply[row], total - int(moved[-1]))
        supply[row] -= amount
        demand[column] -= amount
        moved.append(moved[-1] + amount)
        spent.append(spent[-1] + amount * column_duals[column])
        while column >= 0:
            row = from_row[column]
            flow[column, row] += amount
            column = from_column[row]
            if column >= 0:
                flow[column, row] -= amount
    return flow, np.array(moved), np.array(spent)
