"""Partial transport over a sparse set of pairs, by Bertsekas' auction in its push-relabel form.

A row offers its unplaced mass to its cheapest column. An overfull column raises its price and hands back its lowest
offers. Two dummies make the problem partial: mass may stay behind for a toll, which rises while too much does, and
an idle row, to which all columns are alike, takes the capacity that is not needed. Prices move by at least a step,
and the step shrinks from one phase to the next.
"""

import numpy as np
import scipy.sparse as sp

from dta._core.sizes import BLOCK_WORK
from dta._core.threads import kernel
from dta._core.transport.problem import Problem, Solution

_SHRINK = 4.0
#: Share of its lead over the next best column that a row bids away. Whole leads leave duals that fit only these pairs.
_GREED = 0.3
#: Passes over the pairs after which a step counts as too small for the distance that prices have yet to go.
_PATIENCE = 10

_ROW = np.dtype([("supply", "i8"), ("unplaced", "i8"), ("behind", "i8"), ("edge", "i8"), ("paid", "f8")])
_COLUMN = np.dtype([("room", "i8"), ("first", "i8")])
#: Each column keeps its offers in a linked list, which entry 0 ends.
_OFFER = np.dtype([("amount", "i8"), ("cost", "f4"), ("row", "i4"), ("next", "i8")])
_MARKET = np.dtype(
    [*((name, "i8") for name in ("front", "waiting", "too_many", "row", "column", "free", "used")), ("toll", "f8")]
)


def auction(problem: Problem, graph: sp.csr_array, prices: np.ndarray, first_step: float, last_step: float) -> Solution:
    """Solve on the pairs of `graph`, which must admit a plan, to within a few `last_step` per unit of mass."""
    step, patience = max(first_step, last_step), _PATIENCE
    while True:
        flow, prices, step_taken = _phase(problem, graph, prices, step, patience)
        if step_taken <= last_step:
            break
        if step_taken > step:
            patience *= 2
        step = max(step_taken / _SHRINK, last_step)
    paid = _cheapest(graph.indptr, graph.indices, graph.data, prices)
    mean = np.average(problem.cost.pairs(flow.row, flow.col).astype(np.float64), weights=flow.data)
    return Solution(flow, float(mean), problem.duals(paid, prices))


def _phase(
    problem: Problem, graph: sp.csr_array, prices: np.ndarray, step: float, patience: int
) -> tuple[sp.coo_array, np.ndarray, float]:
    """Place all mass anew. Returns the plan, the prices and the step, which grows when the bidding drags on."""
    n, m = graph.shape
    edges, prices = (graph.indptr, graph.indices, graph.data), prices.copy()
    rows, columns, market = np.zeros(n + 1, _ROW), np.zeros(m, _COLUMN), np.zeros(1, _MARKET)
    offers = np.zeros(min(graph.nnz + m, int(problem.demand.sum())) + 2, _OFFER)
    idle, behind = problem.demand.sum() - problem.amount, problem.supply.sum() - problem.amount
    rows["supply"] = rows["unplaced"] = np.append(problem.supply, idle)
    columns["room"], market["waiting"], market["too_many"] = problem.demand, n, -behind
    market["toll"] = problem.duals(_cheapest(*edges, prices), prices).limit if behind else np.inf
    state = problem.demand, prices, rows, columns, offers, np.arange(n), market
    allowed = work = patience * (graph.nnz + 4 * (n + m))
    while not _bid(*edges, *state, step, min(work, BLOCK_WORK)):
        work -= BLOCK_WORK
        if work <= 0:
            # Among tied cells every candidate pair can be free, while the prices still have far to go.
            step, work = max(step, min(step * _SHRINK, problem.cost.ceiling())), allowed
    held, owners = _standing(columns, offers)
    real = (held["row"] < n) & (held["amount"] > 0)
    flow = sp.coo_array((held["amount"][real], (held["row"][real], owners[real])), shape=(n, m))
    return flow, np.maximum(prices - (rows["paid"][n] + step if idle else prices.min()), 0), step


def _standing(columns: np.ndarray, offers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the offers that stand, and their columns."""
    entries, owners = [columns["first"]], [np.arange(len(columns))]
    while len(entries[-1]):
        following = offers["next"][entries[-1]]
        entries.append(following[following > 0])
        owners.append(owners[-1][following > 0])
    return offers.take(np.concatenate(entries)), np.concatenate(owners)


@kernel
def _cheapest(starts: np.ndarray, targets: np.ndarray, costs: np.ndarray, prices: np.ndarray) -> np.ndarray:
    paid = np.empty(len(starts) - 1)
    for row in range(len(paid)):
        best = np.inf
        for edge in range(starts[row], starts[row + 1]):
            best = min(best, costs[edge] + prices[targets[edge]])
        paid[row] = best
    return paid


@kernel
def _bid(
    starts: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    demand: np.ndarray,
    prices: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    offers: np.ndarray,
    queue: np.ndarray,
    markets: np.ndarray,
    step: float,
    work: int,
) -> bool:
    """Bid until all mass is placed, which returns True, or until `work` is spent."""
    # An offer often equals a price exactly. Left to rounding, such ties would let a sliver go in circles for ever.
    market, n, tie = markets[0], len(queue), step / 100
    while work > 0:
        work -= 1
        if market.waiting:
            row = queue[market.front]
            market.front = market.front + 1 if market.front + 1 < n else 0
            market.waiting -= 1
            bidder, end = rows[row], starts[row + 1]
            amount, bidder.unplaced = bidder.unplaced, 0
            # A row with standing offers raises them only by need, or slivers would go in circles.
            chosen = bidder.edge if amount < bidder.supply else end
            while chosen < end and costs[chosen] + prices[targets[chosen]] >= bidder.paid - tie:
                chosen += 1
            bidder.edge = chosen
            if chosen == end:
                best, second, chosen = market.toll, np.inf, -1
                # Unsigned indices spare the checks for negative ones.
                for edge in range(np.uint64(starts[row]), np.uint64(end)):
                    value = costs[edge] + prices[np.uint32(targets[edge])]
                    second = min(second, max(best, value))
                    chosen = np.int64(edge) if value < best else chosen
                    best = min(best, value)
                if amount == bidder.supply and second < np.inf:
                    bidder.paid = best + step + _GREED * (second - best)
                elif bidder.paid <= best + tie:
                    bidder.paid = best + step
                bidder.edge = starts[row]
                work -= end - starts[row]
            if chosen < 0:
                bidder.behind += amount
                market.too_many += amount
                continue
            column, cost = np.int64(targets[chosen]), costs[chosen]
        elif market.too_many > 0:
            bidder = rows[market.row]
            if bidder.behind and bidder.paid < market.toll - tie:
                amount = min(bidder.behind, market.too_many)
                bidder.behind -= amount
                bidder.unplaced = amount
                market.too_many -= amount
                queue[market.front], market.waiting = market.row, 1
            elif market.row + 1 < n:
                market.row += 1
            else:
                market.row = 0
                market.toll += step
            continue
        elif rows[n].unplaced:
            row, column, cost = n, market.column, np.float32(0)
            if prices[column] >= rows[n].paid - tie:
                market.column += 1
                if market.column == len(prices):
                    market.column = 0
                    rows[n].paid += step
                continue
            amount = min(rows[n].unplaced, demand[column])
            rows[n].unplaced -= amount
        else:
            return True

        seller = columns[column]
        entry = seller.first
        while entry and offers[entry].row != row:
            entry = offers[entry].next
        if not entry:
            if market.free:
                entry, market.free = market.free, offers[market.free].next
            else:
                entry = market.used = market.used + 1
            offers[entry].row, offers[entry].cost, offers[entry].next = row, cost, seller.first
            seller.first = entry
        offers[entry].amount += amount
        seller.room -= amount

        while seller.room <= 0:
            entry, previous, lowest, before, bid = seller.first, 0, 0, 0, np.inf
            while entry:
                value = rows[offers[entry].row].paid - offers[entry].cost
                if value < bid:
                    lowest, before, bid = entry, previous, value
                previous, entry = entry, offers[entry].next
                work -= 1
            if not seller.room:
                prices[column] = max(prices[column], bid)
                break
            if prices[column] <= bid + tie:
                prices[column] = bid + step
            offer = offers[lowest]
            if offer.row < n and not rows[offer.row].unplaced:
                # A whole row bids again at once, while its columns are in the cache. Slivers wait their turn, so
                # that they merge instead of travelling one by one.
                if rows[offer.row].supply == 1:
                    place = market.front = market.front - 1 if market.front else n - 1
                else:
                    place = market.front + market.waiting
                queue[place if place < n else place - n] = offer.row
                market.waiting += 1
            amount = min(offer.amount, -seller.room)
            rows[offer.row].unplaced += amount
            seller.room += amount
            offer.amount -= amount
            if not offer.amount:
                if before:
                    offers[before].next = offer.next
                else:
                    seller.first = offer.next
                offer.next, market.free = market.free, lowest
    return False
