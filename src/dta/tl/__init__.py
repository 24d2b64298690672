"""Tools that align cells and use the result."""

from dta.tl._align import align
from dta.tl._cross_validate import cross_validate
from dta.tl._impute import impute
from dta.tl._integrate import integrate
from dta.tl._map_cells import map_cells
from dta.tl._transfer_labels import transfer_labels

__all__ = ["align", "cross_validate", "impute", "integrate", "map_cells", "transfer_labels"]
