"""Preprocessing."""

from dta.pp._reduce import reduce

__all__ = ["reduce"]
