"""Scores for an alignment."""

from dta.metrics._foscttm import foscttm

__all__ = ["foscttm"]
