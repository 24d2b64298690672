"""How well the anchors cover one side, and which populations they miss by more than chance allows."""

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from scipy.special import bdtr

from dta._core.graph.diffusion import Walk
from dta._core.graph.neighbors import kmeans
from dta._core.linalg import sample_rows, unit_rows

_PROBES = 31
_STEPS = 6
_LEAST_WEIGHT = 0.02
_CELLS_PER_GROUP = 8
_MOST_GROUPS = 800
_TREES = 4
#: A set of cells counts as a population when at most this share of its edges leads out of it.
_LEAKAGE = 0.15
#: Beyond one stray anchor, a private population may hold this share of the anchors that its size would suggest.
_STRAYS = 0.03
#: The share of cells that anchors drawn at random may leave marked, on average.
_FALSE_ALARMS = 0.005
_DRAWS = 100
_WITNESSES = 3_000
_LEAST_SURPRISE = 3.0
#: Cells beside a private population join it when their walks meet less than this share of the usual anchors.
_SPARSE = 0.25
_VOTES = 4
_VOTE_STEPS = 3
_VOTE_SHARE = 0.45


class Coverage:
    """The anchors' local density on one side's graph."""

    def __init__(self, walk: Walk, anchors: np.ndarray, rng: np.random.Generator) -> None:
        self._walk, self._anchors = walk, anchors
        rate = len(anchors) / walk.kernel.shape[0]
        values = rng.standard_normal((walk.kernel.shape[0], 1 + _PROBES), np.float32)
        values[:, 0] = 0
        values[anchors, 0] = 1 / rate
        values = walk.smooth(values, _STEPS)
        # Diffused noise is a sketch of each cell's walk: it tells how wide the walk is, and which walks are alike.
        self._density, sketch = values[:, 0].copy(), values[:, 1:]
        self._chance_variance = np.mean(sketch**2, axis=1) * (1 / rate - 1)
        #: Minus the log chance that each cell's population holds so few anchors, and the value that chance reaches.
        self.surprise, self.chance_surprise = self._test_populations(unit_rows(sketch), rng)

    def weights(self) -> np.ndarray:
        """Weigh the cells so that populations have the anchors' proportions, as far as those differ beyond chance."""
        excess, chance = self._density - 1, self._chance_variance
        real = max(float(np.mean(excess**2) - 2 * chance.mean()), 0)
        return np.maximum(1 + excess * real / (real + chance + 1e-12), _LEAST_WEIGHT)

    def private(self, surprise: np.ndarray | None = None) -> np.ndarray:
        """Mark the populations whose `surprise` (by default their own) passes chance, or with no path to an anchor."""
        private = (self.surprise if surprise is None else surprise) > self.chance_surprise
        if private.any():
            around = np.flatnonzero(private | (self._density < _SPARSE))
            private[around] = connected(self._walk.kernel[around][:, around], private[around])
            # Votes among neighbours move the edge to the graph's bottlenecks.
            for _ in range(_VOTES):
                private = self._walk.smooth(private[:, None].astype(np.float32), _VOTE_STEPS)[:, 0] > _VOTE_SHARE
            private[self._anchors] = False
        return private | ~connected(self._walk.kernel, self._anchors)

    def _test_populations(self, directions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        n = len(self._density)
        anchor_sets = [self._anchors, *rng.integers(n, size=(_DRAWS, len(self._anchors)), dtype=np.int32)]
        witnesses = sample_rows(n, _WITNESSES, rng)
        n_groups = int(np.clip(min(n / _CELLS_PER_GROUP, 6 * np.sqrt(n)), 1, _MOST_GROUPS))
        observed, by_chance = np.zeros(n), np.zeros((_DRAWS, len(witnesses)))
        # One tree can cut a population in the wrong place, so several are averaged.
        for tree in range(_TREES):
            groups = kmeans(directions, n_groups, tree)
            surprise = _surprise(_populations(self._walk.merged(groups).toarray()), groups, anchor_sets) / _TREES
            observed += surprise[0, groups]
            by_chance += surprise[1:, groups[witnesses]]
        return observed, max(float(np.quantile(by_chance, 1 - _FALSE_ALARMS)), _LEAST_SURPRISE)


def connected(graph: sp.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Mark the cells from which a path leads to one of `seeds`."""
    # The graph is symmetric, so its strong components are all there are, and finding those needs no transpose.
    labels = connected_components(graph, connection="strong")[1]
    return np.isin(labels, labels[seeds])


def _populations(affinity: np.ndarray) -> np.ndarray:
    """Join the groups into a tree, and give its well separated branches as rows of zeros and ones."""
    n_groups = len(affinity)
    if n_groups < 2:
        return np.empty((0, n_groups))
    degrees = np.maximum(affinity.sum(axis=1, dtype=np.float64), 1e-30)
    similarity = affinity / np.outer(degrees, degrees)
    merges = linkage(squareform(similarity.max() - similarity, checks=False), "average")[:-1, :2].astype(int)
    members = np.eye(n_groups + len(merges), n_groups)
    for branch, children in enumerate(merges, n_groups):
        members[branch] = members[children].sum(axis=0)
    inside = np.einsum("ij,ij->i", members @ affinity, members)
    return members[inside >= (1 - _LEAKAGE) * (members @ degrees)]


def _surprise(populations: np.ndarray, groups: np.ndarray, anchor_sets: list[np.ndarray]) -> np.ndarray:
    """For each set of anchors and each group: minus the log chance of the emptiest population around the group."""
    count, n_groups = len(anchor_sets[0]), populations.shape[1]
    shares = np.minimum(populations @ np.bincount(groups) / len(groups), 1)
    found = np.array([np.bincount(groups[anchors], minlength=n_groups) for anchors in anchor_sets]) @ populations.T
    few = found <= 1 + _STRAYS * shares * count
    surprise = np.zeros(found.shape)
    surprise[few] = -np.log(bdtr(found[few].astype(int), count, shares[few.nonzero()[1]]) + 1e-300)
    return np.column_stack([surprise[:, holds > 0].max(axis=1, initial=0) for holds in populations.T])
