"""Refuse what cannot fit in memory before starting on it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
#: By the controller's name in cgroups v2 and v1: the files of the limit and the use, and the prefix in `memory.stat`.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(n_bytes: float, request: str, remedy: str) -> None:
    """Raise a `ValueError` with the estimate and the `remedy` if `request` needs more memory than is free."""
    free = max(0, min([psutil.virtual_memory().available, *_left_under_limits()]))
    if n_bytes > free:
        raise ValueError(f"{request} needs about {_size(n_bytes)}, but {_size(free)} are free. {remedy}")


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e8 else f"{n_bytes / 1e6:.0f} MB"


def _left_under_limits() -> Iterator[int]:
    """Give the bytes left under `ulimit -v`, and under each cgroup in which a scheduler or container holds us."""
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUP_FILES:
                own = Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError, KeyError):  # not mounted here, or no limit
                        yield _left_in_cgroup(_CGROUPS / controller / folder, *_CGROUP_FILES[controller])


def _left_in_cgroup(folder: Path, limit: str, use: str, prefix: str) -> int:
    left = int((folder / limit).read_text()) - int((folder / use).read_text())
    # Cached files count as used, but the kernel gives them up.
    stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return left + int(stat[f"{prefix}active_file"]) + int(stat[f"{prefix}inactive_file"])
