"""Tools that align cells and use the result."""

from dta.tl._align import align
from dta.tl._integrate import integrate
from dta.tl._map_cells import map_cells

__all__ = ["align", "integrate", "map_cells"]
