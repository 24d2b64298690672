"""Multiset canonical correlation analysis of the links, and of a soft coupling of the other cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dta._core.linalg import unit_rows
from dta._core.model import Link
from dta._core.space.parameters import Parameters
from dta._core.threads import parallel_map
from dta._core.transport.unbalanced import unbalanced_plan

Pair = tuple[int, int]


@dataclass(frozen=True)
class Axes:
    """A linear map from each view's features to shared axes, in order of falling correlation."""

    centres: list[np.ndarray]
    axes: list[np.ndarray]
    #: Of each axis, relative to the strongest.
    strengths: np.ndarray

    def coordinates(self, view: int, features: np.ndarray, n_axes: int, power: float) -> np.ndarray:
        """Place cells on the leading axes, each weighted by a power of its strength."""
        axes = (self.axes[view] * self.strengths**power)[:, :n_axes].astype(np.float32)
        return features @ axes - self.centres[view].astype(np.float32) @ axes

    def directions(self, view: int, features: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Give the cells' coordinates at unit length, so that their products are cosines."""
        return unit_rows(self.coordinates(view, features, parameters.n_axes, parameters.axis_power))


class CCA:
    """Ridge CCA, given each view's features, a sample of them, the links, and a weight for each pair of a link."""

    def __init__(
        self,
        features: Sequence[np.ndarray],
        samples: Sequence[np.ndarray],
        links: Sequence[Link],
        trust: Sequence[np.ndarray],
        parameters: Parameters,
    ) -> None:
        self._samples, self._parameters = samples, parameters
        self._counts = dict.fromkeys(combinations(range(len(features)), 2), 0.0)
        self._linked: dict[Pair, np.ndarray] = {}
        # The sample stands in for the cells that the coupling will add.
        worth = parameters.coupling_worth
        sums: list[list[Any]] = [[worth, *(worth * own for own in _moments(sample))] for sample in samples]
        for link, weights in zip(links, trust, strict=True):
            weights, centred = (link.weight * weights).astype(np.float32), []
            if not (count := float(weights.sum())):
                continue
            for view, rows in zip(link.views, link.rows.T, strict=True):
                moments = _moments(features[view][rows], weights / count)
                added = count, count * moments[0], count * moments[1]
                sums[view] = [total + own for total, own in zip(sums[view], added, strict=True)]
                centred.append(features[view][rows] - moments[0])
            self._counts[link.views] += count
            self._linked[link.views] = self._linked.get(link.views, 0) + (centred[0].T * weights) @ centred[1]
        self._centres, self._whiteners = [mean / count for count, mean, _ in sums], []
        for count, _, covariance in sums:
            variances, axes = np.linalg.eigh(covariance.astype(np.float64) / count)
            ridge = parameters.ridge / np.sqrt(max(count - parameters.coupling_worth, 1))
            self._whiteners.append(axes / np.sqrt(np.maximum(variances, 0) + ridge))
        self._blocks = {pair: self._whitened(pair, own / self._counts[pair]) for pair, own in self._linked.items()}
        self._complete()

    def from_links(self) -> Axes:
        """Fit the links alone."""
        return self._solve(self._blocks)

    def refined(self) -> Axes:
        """Alternate between transport and fitting. The links stay in the fit, or the coupling would confirm itself."""
        axes, parameters = self.from_links(), self._parameters
        centred = [(own - centre).astype(np.float32) for own, centre in zip(self._samples, self._centres, strict=True)]
        for _ in range(parameters.transport_rounds):
            places = [axes.directions(view, sample, parameters) for view, sample in enumerate(self._samples)]

            def block(pair: Pair, places: list[np.ndarray] = places) -> np.ndarray:
                plan = soft_coupling(places[pair[0]] @ places[pair[1]].T, parameters)
                share = parameters.coupling_worth / (parameters.coupling_worth + self._counts[pair])
                coupled = self._whitened(pair, centred[pair[0]].T @ (plan @ centred[pair[1]]))
                return (1 - share) * self._blocks[pair] + share * coupled

            axes = self._solve(dict(zip(self._blocks, parallel_map(block, self._blocks), strict=True)))
        return axes

    def _whitened(self, pair: Pair, covariance: np.ndarray) -> np.ndarray:
        return self._whiteners[pair[0]].T @ covariance @ self._whiteners[pair[1]]

    def _complete(self) -> None:
        """Take two views that meet through a third as independent given it, which is worth the weaker of its links."""
        n_views = len(self._samples)
        for via in range(n_views):
            for pair in combinations([view for view in range(n_views) if view != via], 2):
                steps = [(min(view, via), max(view, via)) for view in pair]
                if all(step in self._blocks for step in steps):
                    first, second = (self._blocks[step].T if step[0] == via else self._blocks[step] for step in steps)
                    count, direct = min(self._counts[step] for step in steps), self._counts[pair]
                    if count > direct:
                        total = direct * self._blocks.get(pair, 0) + (count - direct) * first @ second.T
                        self._blocks[pair] = total / count
                        self._counts[pair] = count
        for pair in self._counts.keys() - self._blocks.keys():  # all of a link was hidden
            self._blocks[pair] = np.zeros([len(self._whiteners[view]) for view in pair])

    def _solve(self, blocks: dict[Pair, np.ndarray]) -> Axes:
        """Solve one eigenproblem over all blocks. For two views this is the SVD of their only block."""
        ends = np.cumsum([0, *map(len, self._whiteners)])
        matrix = np.zeros((ends[-1], ends[-1]))
        for (first, second), block in blocks.items():
            matrix[ends[second] : ends[second + 1], ends[first] : ends[first + 1]] = block.T
        n_axes = int(np.sort(np.diff(ends))[-2])
        parts = np.split(np.linalg.eigh(matrix)[1][:, ::-1][:, :n_axes], ends[1:-1])
        parts = [part / np.maximum(np.linalg.norm(part, axis=0), 1e-6) for part in parts]
        correlations = [
            np.sum(parts[first] * (block @ parts[second]), axis=0) for (first, second), block in blocks.items()
        ]
        strengths = np.mean(np.maximum(correlations, 0), axis=0)
        axes = [whitener @ part for whitener, part in zip(self._whiteners, parts, strict=True)]
        return Axes(self._centres, axes, strengths / (strengths.max() or 1))


def soft_coupling(cosines: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Couple two samples by unbalanced entropic transport, which forces neither's proportions on the other."""
    cosines /= np.float32(parameters.epsilon)
    supply, demand = (np.full(size, 1 / size, np.float32) for size in cosines.shape)
    return unbalanced_plan(np.exp(cosines, out=cosines), supply, demand, (parameters.balance,) * 2, 8)


def _moments(features: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    weights = np.full(len(features), 1 / len(features), np.float32) if weights is None else weights
    mean = weights @ features
    centred = features - mean
    return mean, (centred.T * weights) @ centred
