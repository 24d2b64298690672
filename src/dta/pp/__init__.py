"""Preprocessing."""

from dta.pp._gene_activity import gene_activity
from dta.pp._mosaic import concat, mosaic
from dta.pp._reduce import reduce

__all__ = ["concat", "gene_activity", "mosaic", "reduce"]
