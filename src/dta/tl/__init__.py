"""Tools that align cells and use the result."""

from dta.tl._align import align

__all__ = ["align"]
