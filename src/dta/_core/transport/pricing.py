"""Search the pairs, tile by tile, for those that the current duals make attractive."""

from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from dta._core.threads import kernel, parallel_map
from dta._core.transport.cost import ALL, Cost
from dta._core.transport.problem import pattern

Tile = tuple[np.ndarray, np.ndarray]

_TILE_SIDE = 1024
_NOISE_SHIFTS = 2**14
_NOTHING = np.iinfo(np.int64).max


class Survey(NamedTuple):
    """Each row's cheapest offer, and a few attractive partners for every row and column (-1 for none)."""

    paid: np.ndarray
    of_rows: np.ndarray
    of_columns: np.ndarray

    def pairs(self, choosing: np.ndarray | slice = ALL) -> sp.csr_array:
        """Mark the partners of all rows and of the `choosing` columns, in a matrix of rows by columns."""
        shape = len(self.of_rows), len(self.of_columns)
        rows, columns = (np.arange(size, dtype=np.int32)[:, None] for size in shape)
        return pattern(rows, self.of_rows, shape) + pattern(self.of_columns[choosing], columns[choosing], shape)


def survey(
    cost: Cost,
    prices: np.ndarray,
    *,
    paid: np.ndarray | None = None,
    within: list[Tile] | None = None,
    n_partners: int = 1,
    temperature: float = 0.0,
    dtype: DTypeLike = np.float32,
    rng: np.random.Generator,
) -> Survey:
    """Draw partners with odds `exp(-(cost + price - paid) / temperature)`, one from each of `n_partners` lots.

    Taking the very best would send all cells of a tie after the same few partners. All pairs are searched,
    or those of the rows and columns listed in `within`.
    """
    n, m = cost.shape
    noise = (temperature * rng.gumbel(size=_NOISE_SHIFTS + _TILE_SIDE)).astype(np.float32)
    row_shifts, column_shifts = rng.integers(_NOISE_SHIFTS, size=n), rng.integers(_NOISE_SHIFTS, size=m)
    payments, prices = (np.zeros(n) if paid is None else paid).astype(dtype), prices.astype(dtype)
    least = np.full(n, np.inf, np.float32)
    of_rows, of_columns = np.full((n, n_partners), _NOTHING), np.full((m, n_partners), _NOTHING)
    lock = Lock()

    def visit(tile: Tile) -> None:
        rows, columns = tile
        shifts = (row_shifts[rows] + column_shifts[columns[0]]) % _NOISE_SHIFTS
        block = cost.block(rows, columns, dtype)
        found = _scan(block, rows, columns, payments[rows], prices[columns], noise, shifts, n_partners)
        with lock:  # a minimum does not depend on the order in which threads arrive
            least[rows] = np.minimum(least[rows], _unordered(found[0]))
            of_rows[rows] = np.minimum(of_rows.take(rows, axis=0), found[1])
            of_columns[columns] = np.minimum(of_columns.take(columns, axis=0), found[2].T)

    pieces = [tile for area in within or [(np.arange(n), np.arange(m))] for tile in _tiles(*area)]
    parallel_map(visit, pieces)
    return Survey(payments.astype(np.float64) + least, of_rows.astype(np.int32), of_columns.astype(np.int32))


def _tiles(rows: np.ndarray, columns: np.ndarray) -> Iterator[Tile]:
    """Cut all pairs of `rows` and `columns` into pieces that fit the processor's cache."""
    if len(rows) and len(columns):
        for some_columns in np.array_split(columns, -(-len(columns) // _TILE_SIDE)):
            for some_rows in np.array_split(rows, -(-len(rows) * len(some_columns) // _TILE_SIDE**2)):
                yield some_rows, some_columns


def _unordered(keys: np.ndarray) -> np.ndarray:
    return (keys ^ ((keys >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel(inline="always")
def _ordered(value: np.float32) -> np.int32:
    """Map a float to an integer that sorts alike: an index fits beside it, and its minimum vectorises."""
    bits = np.float32(value).view(np.int32)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _scan(
    block: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    paid: np.ndarray,
    prices: np.ndarray,
    noise: np.ndarray,
    shifts: np.ndarray,
    n_lots: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each row's least reduced cost, and each lot's noisy winner as a key: value above, index below."""
    n, m = block.shape
    least = np.empty(n, np.int32)
    of_rows, of_columns = np.empty((n, n_lots), np.int64), np.empty((n_lots, m), np.int64)
    of_columns[:] = _NOTHING
    # Lots of whole vectors, where there are columns enough.
    width = -(-m // (32 * n_lots)) * 32 if m >= 128 * n_lots else -(-m // n_lots)
    for row in range(n):
        costs, luck, rivals = block[row], noise[shifts[row] :], of_columns[row % n_lots]
        lowest, payment, name = np.int32(2**31 - 1), paid[row], rows[row]
        for lot in range(n_lots):
            winner = _NOTHING
            for column in range(np.uint64(lot * width), np.uint64(min((lot + 1) * width, m))):
                reduced = np.float32(costs[column] + prices[column] - payment)
                lowest = min(lowest, _ordered(reduced))
                key = np.int64(_ordered(reduced - luck[column])) << 32
                winner = min(winner, key | columns[column])
                rivals[column] = min(rivals[column], key | name)
            of_rows[row, lot] = winner
        least[row] = lowest
    return least, of_rows, of_columns
