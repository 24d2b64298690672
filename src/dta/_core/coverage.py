"""How well the anchors cover one side, and which populations they miss by more than chance allows."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtr

from dta._core.diffusion import Walk

#: Sets of anchors drawn at random, to learn what chance does. With the real set they fill two cache lines a cell.
_DRAWS = 31
_STEPS = 8
#: A cell is in a void when its walk meets this share of the anchors that an average walk meets, or less.
_VOID = 0.5
_SETTLING_ROUNDS = 4
_SETTLING_STEPS = 3
#: The share of cells that random anchors may leave marked, on average.
_FALSE_ALARMS = 0.005
_LEAST_SURPRISE = 4.0
#: Beyond one stray anchor, a void may hold this share of the anchors that its size would suggest.
_STRAYS = 0.03
_LEAST_DENSITY = 0.02


class Coverage:
    """The anchors' local density, beside that of random sets of as many cells."""

    def __init__(self, walk: Walk, anchors: np.ndarray, rng: np.random.Generator) -> None:
        n = walk.kernel.shape[0]
        self._walk = walk
        self._sets = np.column_stack([anchors, *(rng.choice(n, len(anchors), replace=False) for _ in range(_DRAWS))])
        marks = np.zeros((n, 1 + _DRAWS), np.float32)
        np.put_along_axis(marks, self._sets, n / len(anchors), axis=0)
        self._density = walk.smooth(marks, _STEPS)

    def weights(self) -> np.ndarray:
        """Weigh the cells so that populations have the anchors' proportions, as far as those differ beyond chance."""
        excess = self._density[:, 0] - 1
        chance = ((self._density[:, 1:] - 1) ** 2).mean(axis=1)
        real = max(float(np.mean(excess**2) - 2 * chance.mean()), 0)
        return np.maximum(1 + excess * real / (real + chance + 1e-12), _LEAST_DENSITY)

    def private(self) -> np.ndarray:
        """Mark the populations that hold fewer anchors than chance explains, and those cut off from every anchor."""
        voids = self._density < _VOID
        # Majority votes dissolve the gaps inside a population and move a void's edge to the graph's bottlenecks.
        for _ in range(_SETTLING_ROUNDS):
            voids = self._walk.smooth(voids.astype(np.float32), _SETTLING_STEPS) > 0.5
        private = ~connected(self._walk.kernel, self._sets[:, 0])
        rows, surprise = self._surprises(voids[:, 0], self._sets[:, 0])
        if (surprise > _LEAST_SURPRISE).any():
            draws = [self._surprises(void, drawn)[1] for void, drawn in zip(voids.T[1:], self._sets.T[1:], strict=True)]
            allowed = int(_FALSE_ALARMS * _DRAWS * len(private))
            by_chance = np.sort(np.concatenate([*draws, np.full(allowed + 1, _LEAST_SURPRISE)]))
            private[rows[surprise > by_chance[-allowed - 1]]] = True
        private[self._sets[:, 0]] = False
        return private

    def _surprises(self, void: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the cells in voids, and for each minus the log chance that a void of its size holds so few anchors."""
        rows = np.flatnonzero(void)
        labels = connected_components(self._walk.kernel[rows][:, rows], directed=False)[1]
        shares = np.bincount(labels) / len(void)
        found = np.bincount(labels[np.isin(rows, anchors)], minlength=len(shares))
        surprise = -np.log(np.maximum(bdtr(found, len(anchors), shares), 1e-300))
        return rows, np.where(found <= 1 + _STRAYS * shares * len(anchors), surprise, 0)[labels]


def connected(graph: sp.csr_array, anchors: np.ndarray) -> np.ndarray:
    """Mark the cells from which a path leads to an anchor."""
    # The graph is symmetric, so its strong components are all there are, and finding those needs no transpose.
    labels = connected_components(graph, connection="strong")[1]
    return np.isin(labels, labels[anchors])
