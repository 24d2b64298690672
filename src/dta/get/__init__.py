"""Read stored results."""

from dta.get._paired import paired
from dta.get._result import coupling, joint, pairs

__all__ = ["coupling", "joint", "paired", "pairs"]
