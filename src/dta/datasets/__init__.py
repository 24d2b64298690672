"""Example data. The simulations are seeded and need no network."""

from dta.datasets._manifolds import helices, swiss_roll
from dta.datasets._mnist import mnist_double
from dta.datasets._multiome import multiome
from dta.datasets._neurips import neurips2021
from dta.datasets._scmomat import asap_pbmc, snare_cortex
from dta.datasets._splatter import splatter, splatter_batches

__all__ = [
    "asap_pbmc",
    "helices",
    "mnist_double",
    "multiome",
    "neurips2021",
    "snare_cortex",
    "splatter",
    "splatter_batches",
    "swiss_roll",
]
