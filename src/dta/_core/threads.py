"""Keep the libraries' thread pools out of each other's way."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS before the pools are listed.
from threadpoolctl import ThreadpoolController


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run NumPy's and SciPy's BLAS on one thread.

    Their idle threads spin, and take the cores from FAISS and numba, which do the heavy work here.
    """
    with _blas_pools().limit(limits=1):
        yield


@cache
def _blas_pools() -> ThreadpoolController:
    # FAISS's BLAS runs on OpenMP, and limiting it would limit FAISS.
    return ThreadpoolController().select(threading_layer="pthreads")
