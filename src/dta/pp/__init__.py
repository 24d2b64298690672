"""Preprocessing."""

from dta.pp._mosaic import mosaic
from dta.pp._reduce import reduce

__all__ = ["mosaic", "reduce"]
