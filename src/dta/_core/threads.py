"""All parallel work: serial compiled kernels and serial BLAS, run side by side on Python threads.

No OpenMP runtime is started and no thread outlives its call, so a process may fork afterwards or load torch.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS before the libraries are listed.
from threadpoolctl import ThreadpoolController

from dta._progress import track
from dta._settings import settings

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

#: In a worker thread, the event that tells it to give up.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def kernel(function: Callable | None = None, /, **options: Any) -> Any:
    """Compile with numba, free of the GIL, and cached if a folder is writable: `@kernel` or `@kernel(fastmath=True)`.

    Ctrl-C cannot stop compiled code, so one call should take well under a second.
    """
    if function is None:
        return partial(kernel, **options)
    with suppress(RuntimeError):  # no folder for the cache
        return numba.njit(nogil=True, cache=True, **options)(function)
    return numba.njit(nogil=True, **options)(function)


def row_blocks(n_rows: int, size: int) -> list[slice]:
    """Cut rows into the fewest consecutive blocks of at most `size`, as even as can be."""
    count = -(-n_rows // max(size, 1))
    return [slice(block * n_rows // count, (block + 1) * n_rows // count) for block in range(count)]


def parallel_map(
    function: Callable[[_Item], _Value], items: Iterable[_Item], description: str | None = None
) -> list[_Value]:
    """Compute `[function(item) for item in items]` on `settings.n_jobs` threads, with a bar if it has a `description`.

    A call from within `function` runs serially. After an error or Ctrl-C, each running item stops at its end or at
    its next nested item. Items must not share a random generator: give each its own, from `rng.spawn`.
    """
    items, outer = list(items), _abandoned.get()
    abandoned = outer or threading.Event()

    def run(item: _Item) -> _Value:
        if abandoned.is_set():
            raise CancelledError
        return function(item)

    def collect(values: Iterable[_Value]) -> list[_Value]:
        return list(track(values, description, total=len(items)) if description and not outer else values)

    with serial_blas():
        if outer or len(items) < 2 or settings.n_jobs == 1:
            return collect(map(run, items))
        context = copy_context()  # carries `np.errstate` into the workers
        context.run(_abandoned.set, abandoned)
        # Some builds of BLAS keep one limit per thread.
        with ThreadPoolExecutor(settings.n_jobs, "dta", _limit_blas) as pool:
            try:
                return collect(pool.map(lambda item: context.copy().run(run, item), items))
            finally:
                abandoned.set()


class _BlasLimit:
    """One limit for all callers: the first to come sets it, and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limiter: Any = None

    def acquire(self) -> None:
        with self._lock:
            self._limiter = self._limiter or _limit_blas()
            self._holders.append(threading.get_ident())

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._lift_if_unused()

    def after_fork(self) -> None:
        """Forget the threads that stayed with the parent."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._lift_if_unused()

    def _lift_if_unused(self) -> None:
        if self._limiter and not self._holders:
            with _control_of_blas():
                self._limiter.restore_original_limits()
            self._limiter = None


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS on one thread: its idle threads spin, and its rounding depends on their number."""
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()


def _limit_blas() -> Any:
    with _control_of_blas():
        return _blas().limit(limits=1)


@contextmanager
def _control_of_blas() -> Iterator[None]:
    """Let this thread set OpenBLAS's limit, and then any other. Newer threadpoolctl heeds only the first that did."""

    def clear() -> None:
        for library in _blas().lib_controllers:
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread(force=True)

    clear()
    yield
    clear()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
