"""Work on a matrix a few rows at a time, whether it is in memory, on disk or a Dask array."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from dta._core.threads import parallel_map, row_blocks
from dta._progress import track
from dta._settings import settings

#: Some rows, in floating point. Sparse rows hold no zeros and no repeated entries. Never to be changed in place.
Chunk: TypeAlias = np.ndarray | sp.csr_array
_Value = TypeVar("_Value")

#: Stored values in a chunk, on average. A Dask array keeps its own row chunks.
CHUNK_VALUES = 8_000_000


@dataclass(frozen=True)
class Chunks:
    """A matrix as consecutive chunks of rows. Functions run on local threads, or wherever Dask runs its tasks."""

    shape: tuple[int, int]
    #: For each chunk, a function that loads it or a Dask task.
    _sources: list[Any]
    _rows: list[slice]
    _on_dask: bool = False

    @classmethod
    def of(cls, matrix: Any) -> "Chunks":
        """Split a NumPy, SciPy, Dask or on-disk matrix, without reading it."""
        if hasattr(matrix, "to_delayed"):
            blocks = matrix.rechunk({1: -1}).to_delayed().ravel()
            rows = [slice(*bounds) for bounds in pairwise(np.cumsum([0, *matrix.chunks[0]]))]
            return cls(matrix.shape, list(blocks), rows, _on_dask=True).then(_as_chunk)
        if sp.issparse(matrix):
            matrix = sp.csr_array(matrix)
        n_rows = matrix.shape[0]
        step = max(1, CHUNK_VALUES * n_rows // max(1, stored_values(matrix)))
        rows = [slice(start, start + step) for start in range(0, n_rows, step)]
        sources = [partial(read_rows, matrix, own) for own in rows]
        return cls(matrix.shape, sources, rows)

    def then(self, function: Callable[[Any], Chunk]) -> "Chunks":
        """Pass each chunk through `function` whenever it is read."""
        if self._on_dask:
            return replace(self, _sources=self._tasks(function))
        return replace(self, _sources=[partial(_call, function, source) for source in self._sources])

    def map(self, function: Callable[[Any], _Value], description: str) -> list[_Value]:
        """Collect `function(chunk)` for all chunks, in order."""
        if self._on_dask:
            import dask

            return list(dask.compute(*self._tasks(function)))
        return list(self._run(function, description))

    def beside(self, values: np.ndarray) -> "Chunks":
        """Make the next function receive each chunk in a pair with its rows of `values`."""
        if self._on_dask:
            import dask

            pair = dask.delayed(_pair)
            sources = [pair(values[rows], source) for rows, source in zip(self._rows, self._sources, strict=True)]
        else:
            sources = [
                partial(_call, partial(_pair, values[rows]), source)
                for rows, source in zip(self._rows, self._sources, strict=True)
            ]
        return replace(self, _sources=sources)

    def take(self, rows: np.ndarray) -> Chunk:
        """Load some distinct rows in one pass, in the order given."""
        wanted = np.zeros(self.shape[0], bool)
        wanted[rows] = True
        taken = _stack(self.beside(wanted).map(_chosen, "Reading"))
        return taken if np.all(rows[:-1] < rows[1:]) else taken[np.argsort(np.argsort(rows))]

    def sum(self, function: Callable[[Chunk], _Value], description: str) -> _Value:
        """Add up `function(chunk)` over all chunks, holding only a few terms at a time."""
        if not self._on_dask:
            return reduce(operator.add, self._run(function, description))
        terms = self._tasks(function)
        while len(terms) > 1:
            terms = [reduce(operator.add, terms[start : start + 2]) for start in range(0, len(terms), 2)]
        return terms[0].compute()

    def stacked(self, description: str) -> Chunk:
        """Load the whole matrix, sparse if its chunks are."""
        return _stack(self.map(_as_is, description))

    def _tasks(self, function: Callable[[Chunk], Any]) -> list[Any]:
        import dask

        # As a task of its own, the function and the arrays that it holds travel to a worker once.
        shared = dask.delayed([function], traverse=False)[0]
        return [dask.delayed(operator.call)(shared, source) for source in self._sources]

    def _run(self, function: Callable[[Chunk], _Value], description: str) -> Iterator[_Value]:
        # A few chunks at a time, so that results cannot pile up.
        waves = row_blocks(len(self._sources), 2 * settings.n_jobs)
        values = (value for wave in waves for value in parallel_map(partial(_call, function), self._sources[wave]))
        yield from track(values, description, total=len(self._sources))


def stored_values(matrix: Any) -> int:
    """Count the values that a dense or sparse matrix holds, in memory or on disk."""
    if sp.issparse(matrix):
        return matrix.nnz
    return matrix.group["data"].shape[0] if hasattr(matrix, "group") else matrix.shape[0] * matrix.shape[1]


def dense(chunk: Chunk) -> np.ndarray:
    """Give a chunk as a dense array."""
    return chunk if isinstance(chunk, np.ndarray) else chunk.toarray()


def values_of(chunk: Chunk) -> np.ndarray:
    """Give the values that a chunk stores."""
    return chunk if isinstance(chunk, np.ndarray) else chunk.data


def with_values(chunk: Chunk, values: np.ndarray) -> Chunk:
    """Make a chunk of the same layout with other stored values."""
    if isinstance(chunk, np.ndarray):
        return values
    return sp.csr_array((values, chunk.indices, chunk.indptr), shape=chunk.shape)


def per_row(chunk: Chunk, values: np.ndarray) -> np.ndarray:
    """Line up one value per row with `values_of(chunk)`."""
    values = values.astype(chunk.dtype, copy=False)
    return values[:, None] if isinstance(chunk, np.ndarray) else np.repeat(values, np.diff(chunk.indptr))


def per_column(chunk: Chunk, values: np.ndarray) -> np.ndarray:
    """Line up one value per column with `values_of(chunk)`."""
    values = values.astype(chunk.dtype, copy=False)
    return values if isinstance(chunk, np.ndarray) else values[chunk.indices]


def detected(chunk: Chunk, axis: int = 1) -> np.ndarray:
    """Count the values other than zero in each row, or with `axis=0` in each column."""
    if isinstance(chunk, np.ndarray):
        return np.count_nonzero(chunk, axis=axis)
    return np.diff(chunk.indptr) if axis else np.bincount(chunk.indices, minlength=chunk.shape[1])


def _as_chunk(block: Any) -> Chunk:
    if not sp.issparse(block):
        block = np.asarray(block)
        # Dense values can lie far from the origin, where single precision would lose their differences.
        return block.astype(np.float64 if block.dtype == np.float64 else np.float32, copy=False)
    block = sp.csr_array(block, dtype=np.float32)
    if not (block.has_canonical_format and block.data.all()):
        block = block.copy()
        block.sum_duplicates()
        block.eliminate_zeros()
    return block


def read_rows(matrix: Any, rows: slice) -> Chunk:
    """Give consecutive rows as a chunk, without a copy if they are in memory."""
    if not sp.issparse(matrix):
        return _as_chunk(matrix[rows])
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    # SciPy copies a small view of a large array, unless it comes through a buffer that hides the rest.
    data, indices = (np.asarray(memoryview(values[entries])) for values in (matrix.data, matrix.indices))
    return _as_chunk(sp.csr_array((data, indices, starts - starts[0]), shape=(len(starts) - 1, matrix.shape[1])))


def _stack(chunks: list[Any]) -> Chunk:
    """Join chunks, and let go of each once it is copied, so that the matrix is never held twice."""
    if not sp.issparse(chunks[0]):
        return np.concatenate(chunks)
    starts = np.cumsum(np.concatenate([[0], *map(detected, chunks)]))
    shape = len(starts) - 1, chunks[0].shape[1]
    index = np.int32 if max(starts[-1], *shape) < 2**31 else np.int64
    data, indices, end = np.empty(starts[-1], chunks[0].dtype), np.empty(starts[-1], index), starts[-1]
    while chunks:
        last = chunks.pop()
        data[end - last.nnz : end], indices[end - last.nnz : end] = last.data, last.indices
        end -= last.nnz
    return sp.csr_array((data, indices, starts.astype(index)), shape=shape)


def _pair(values: np.ndarray, chunk: Chunk) -> tuple[Chunk, np.ndarray]:
    return chunk, values


def _chosen(pair: tuple[Chunk, np.ndarray]) -> Chunk:
    return pair[0][pair[1]]


def _as_is(chunk: Chunk) -> Chunk:
    return chunk


def _call(function: Callable[[Chunk], _Value], source: Callable[[], Chunk]) -> _Value:
    return function(source())
