"""Diffusion Transport Alignment for scverse."""

from importlib.metadata import version

from dta import datasets, get, io, metrics, pl, pp, tl
from dta._estimator import DTA
from dta._settings import settings

__version__ = version("dta-sc")
__all__ = ["DTA", "datasets", "get", "io", "metrics", "pl", "pp", "settings", "tl"]
