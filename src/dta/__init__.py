"""Diffusion Transport Alignment for scverse."""

from importlib.metadata import version

from dta import get, pp, tl

__version__ = version("dta-sc")
__all__ = ["get", "pp", "tl"]
