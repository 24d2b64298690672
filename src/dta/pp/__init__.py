"""Preprocessing."""

from dta.pp._mosaic import concat, mosaic
from dta.pp._reduce import reduce

__all__ = ["concat", "mosaic", "reduce"]
