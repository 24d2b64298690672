"""Learn the shared space: canonical correlations of the anchors and of a soft coupling of the other cells."""

from dataclasses import dataclass

import numpy as np

from dta._core.linalg import unit_rows

#: The soft coupling weighs as much as this many anchors.
_COUPLING_WORTH = 45
#: The ridge, times the root of the number of anchors. The features' total variance is one.
_RIDGE = 0.27
_ROUNDS = 4
_EPSILON = 0.15
#: 1 would force each cell to carry its weight exactly, and 0 would leave it free.
_MARGINAL_STRENGTH = 0.8
_SCALINGS = 15
AXIS_POWER = 0.75
AXES = 24


@dataclass(frozen=True)
class Sample:
    """Some of one side's cells, with weights that sum to one."""

    features: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class SharedSpace:
    """A linear map from each side's features to axes in order of falling correlation."""

    centres: list[np.ndarray]
    axes: list[np.ndarray]
    #: Of each axis, relative to the first.
    strengths: np.ndarray

    def coordinates(self, side: int, features: np.ndarray, n_axes: int = AXES, power: float = AXIS_POWER) -> np.ndarray:
        """Place cells on the leading axes, each weighted by a power of its strength."""
        axes = (self.axes[side] * self.strengths**power)[:, :n_axes].astype(np.float32)
        return features @ axes - self.centres[side].astype(np.float32) @ axes


class Learner:
    """Ridge CCA between the sides, given the features of the anchor pairs and a sample of each side."""

    def __init__(self, pairs: list[np.ndarray], trust: np.ndarray, samples: list[Sample]) -> None:
        self._samples = samples
        count = trust.sum()
        self._share = _COUPLING_WORTH / (_COUPLING_WORTH + count)
        self._centres, self._whiteners, centred = [], [], []
        for own, sample in zip(pairs, samples, strict=True):
            mean, covariance = _moments(sample.features, sample.weights)
            anchor_mean, anchor_covariance = _moments(own, trust / count)
            variances, axes = np.linalg.eigh(self._blend(anchor_covariance, covariance))
            self._whiteners.append(axes / np.sqrt(np.maximum(variances, 0) + _RIDGE / np.sqrt(count)))
            self._centres.append(self._blend(anchor_mean, mean))
            centred.append(own - anchor_mean)
        self._anchor_term = (centred[0].T * (trust / count)) @ centred[1]

    def from_anchors(self) -> SharedSpace:
        """Fit the anchors alone."""
        return self._solve(self._anchor_term)

    def refined(self) -> SharedSpace:
        """Alternate between transport and fitting. The anchors keep their say, or the coupling would confirm itself."""
        space = self.from_anchors()
        first, second = (
            sample.features - centre.astype(np.float32)
            for sample, centre in zip(self._samples, self._centres, strict=True)
        )
        for _ in range(_ROUNDS):
            places = [unit_rows(space.coordinates(side, self._samples[side].features)) for side in (0, 1)]
            coupling = _soft_coupling(places[0] @ places[1].T, *(sample.weights for sample in self._samples))
            space = self._solve(self._blend(self._anchor_term, first.T @ (coupling @ second)))
        return space

    def _blend(self, of_anchors: np.ndarray, of_cells: np.ndarray) -> np.ndarray:
        return (1 - self._share) * of_anchors + self._share * of_cells

    def _solve(self, cross_covariance: np.ndarray) -> SharedSpace:
        first, second = self._whiteners
        left, strengths, right = np.linalg.svd(first.T @ cross_covariance @ second, full_matrices=False)
        return SharedSpace(self._centres, [first @ left, second @ right.T], strengths / (strengths[0] or 1))


def _moments(features: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ features
    centred = features - mean
    return mean, (centred.T * weights) @ centred


def _soft_coupling(cosines: np.ndarray, supply: np.ndarray, demand: np.ndarray) -> np.ndarray:
    """Solve unbalanced entropic transport by Sinkhorn scaling (Chizat et al., 2018), for a total mass of one."""
    cosines /= np.float32(_EPSILON)
    kernel = np.exp(cosines, out=cosines)
    columns = demand
    for _ in range(_SCALINGS):
        rows = supply / (kernel @ columns) ** _MARGINAL_STRENGTH
        columns = demand / (rows @ kernel) ** _MARGINAL_STRENGTH
    kernel *= (rows / (rows @ kernel @ columns))[:, None]
    kernel *= columns
    return kernel
