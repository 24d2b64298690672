"""Read stored results."""

from dta.get._paired import paired
from dta.get._quality import populations, quality
from dta.get._reference import reference
from dta.get._result import coupling, joint, pairs

__all__ = ["coupling", "joint", "paired", "pairs", "populations", "quality", "reference"]
