"""Refuse what cannot fit in memory before starting on it."""

import psutil


def require_memory(n_bytes: float, request: str, remedy: str) -> None:
    """Raise a `ValueError` with the estimate and the `remedy` if `request` needs more memory than is free."""
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise ValueError(f"{request} needs about {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. {remedy}")
