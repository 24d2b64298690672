"""Plots of a stored result. They return Matplotlib axes, and leave showing and saving to the caller."""

from dta.pl._anchors import anchors
from dta.pl._coupling import coupling
from dta.pl._embedding import embedding
from dta.pl._mass_curve import mass_curve
from dta.pl._summary import summary

__all__ = ["anchors", "coupling", "embedding", "mass_curve", "summary"]
