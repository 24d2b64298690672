"""The paper's equations 1 to 5 and the slides' distances, dense and literal, sharing no code with the package."""

import numpy as np
import ot
import scipy.linalg
from scipy.spatial.distance import cdist


def kernel(points, k=10, alpha=10):
    """Equation 1."""
    distances = cdist(points, points)
    sigma = np.sort(distances, axis=1)[:, k]
    return np.exp(-((distances / sigma[:, None]) ** alpha)) / 2 + np.exp(-((distances / sigma[None]) ** alpha)) / 2


def walk(affinity, t=10):
    """The diffusion operator to the power t."""
    return np.linalg.matrix_power(affinity / affinity.sum(axis=1, keepdims=True), t)


def cosine_cost(walks, anchors):
    """Equation 2."""
    return cdist(walks[0][:, anchors[:, 0]], walks[1][:, anchors[:, 1]], "cosine")


def cross_cost(name, walks, anchors, floor):
    """The slides' equations 1 to 3."""

    def one_way(source, target, pairs):
        crossing = source[:, pairs[:, 0]] @ target[pairs[:, 1], :]
        crossing /= crossing.sum(axis=1, keepdims=True)
        if name == "cross_log":
            return cdist(np.log(crossing + floor), np.log(target + floor))
        return cdist(crossing, target, name.removeprefix("cross_"))

    return one_way(*walks, anchors) + one_way(*walks[::-1], anchors[:, ::-1]).T


def half_squared_distances(left, right):
    return cdist(left, right, "sqeuclidean") / 2


def transport(costs, amount, supply=None, demand=None):
    """Equation 3, by POT's dense solver. Cells weigh one each unless told otherwise."""
    supply = np.ones(costs.shape[0]) if supply is None else supply
    demand = np.ones(costs.shape[1]) if demand is None else demand
    return ot.partial.partial_wasserstein(supply, demand, costs, m=amount * (1 - 1e-12), numItermax=10**8)


def barycentres(coupling, points):
    return coupling @ points / coupling.sum(axis=1, keepdims=True)


def joint_affinity(first, second, coupling, mu):
    """Equation 5."""
    scaled = (coupling - coupling.min()) / (coupling.max() - coupling.min())
    cross = first @ scaled + scaled @ second
    return np.block([[mu * first, (1 - mu) * cross], [(1 - mu) * cross.T, mu * second]])


def embedding(affinity, n_components):
    """The minimiser of equation 4: generalised eigenvectors of the Laplacian, after the constant one."""
    degrees = np.diag(affinity.sum(axis=1))
    return scipy.linalg.eigh(degrees - affinity, degrees, subset_by_index=(1, n_components))[1]
