"""Read stored results."""

from dta.get._result import coupling, joint, pairs

__all__ = ["coupling", "joint", "pairs"]
