"""Barycentric projection of one side's cells among the other's."""

import numpy as np
import scipy.sparse as sp

from dta._core.graph.neighbors import nearest
from dta._core.linalg import multiply, row_normalize
from dta._core.model import Status

_MATCHED_NEIGHBORS = 10


def project(coupling: sp.csr_array, status: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Average `other` under each row of the coupling; surplus cells take the mean of their matched neighbours."""
    projection = multiply(row_normalize(coupling), other)
    surplus, coupled = status == Status.SURPLUS, status <= Status.MATCHED
    if surplus.any():
        near = nearest(own[coupled], _MATCHED_NEIGHBORS, own[surplus])
        mean = row_normalize(near.matrix(np.ones_like(near.distances), int(coupled.sum())))
        projection[surplus] = multiply(mean, projection[coupled])
    projection[status == Status.NO_COUNTERPART] = np.nan
    return projection
