"""Settings that hold for the whole process."""

import os
from functools import cache
from numbers import Integral


class Settings:
    """Options for the whole process.

    `n_jobs` is the most threads that a call uses. It defaults to the environment variable `DTA_NUM_THREADS`, else
    to `OMP_NUM_THREADS`, else to the CPUs that the job was given. Set it to -1 for all those CPUs, or to `None` for
    the default. Results do not depend on it.
    """

    __slots__ = ("_n_jobs",)

    def __init__(self) -> None:
        self._n_jobs: int | None = None

    @property
    def n_jobs(self) -> int:
        """The most threads that a call uses."""
        return self._n_jobs or _from_environment() or _granted_cpus()

    @n_jobs.setter
    def n_jobs(self, count: int | None) -> None:
        if count is not None and not (isinstance(count, Integral) and (count > 0 or count == -1)):
            raise ValueError(f"`n_jobs` must be a positive whole number, -1 for all CPUs, or None, not {count!r}.")
        self._n_jobs = _granted_cpus() if count == -1 else count

    def __repr__(self) -> str:
        return f"Settings(n_jobs={self.n_jobs})"


def _from_environment() -> int:
    if own := os.environ.get("DTA_NUM_THREADS", "").strip():
        if not (own.isdecimal() and int(own)):
            raise ValueError(f"DTA_NUM_THREADS must be a positive whole number, not {own!r}.")
        return int(own)
    # OpenMP takes one count per level of nesting, and ignores what it cannot read.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(shared) if shared.isdecimal() else 0


@cache
def _granted_cpus() -> int:
    import joblib

    return joblib.cpu_count()  # heeds the affinity mask and the control group's quota


settings = Settings()
