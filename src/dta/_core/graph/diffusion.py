"""Random walks on one view's graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from dta._core.linalg import multiply, positions, row_normalize


@dataclass(frozen=True)
class Walk:
    """The diffusion process of a symmetric kernel."""

    kernel: sp.csr_array

    @cached_property
    def operator(self) -> sp.csr_array:
        """The transition matrix P."""
        return row_normalize(self.kernel)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each cell's total affinity, as a column."""
        return self.kernel.sum(axis=1)[:, None]

    def smooth(self, values: np.ndarray, t: int, *, summed: bool = False) -> np.ndarray:
        """Compute `P^t @ values`, or its sum over steps 1 to `t`."""
        total = np.zeros_like(values) if summed else values
        for _ in range(t):
            values = multiply(self.operator, values)
            total = np.add(total, values, out=total) if summed else values
        return total

    def lift(self, anchors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Place one row of values on each anchor, and zeros elsewhere."""
        lifted = np.zeros((self.kernel.shape[0], values.shape[1]), np.float32)
        lifted[anchors] = values
        return lifted


def coarsened(graph: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """Merge each cell into the nearest of `rows` along the graph, since a plain subgraph would fall apart."""
    owners = positions(rows, graph.shape[0])
    if len(rows) < len(owners):
        edges = sp.csr_array(
            (np.ones(graph.nnz), graph.indices.astype(np.int32), graph.indptr.astype(np.int32)), shape=graph.shape
        )
        sources = dijkstra(edges, indices=rows, min_only=True, return_predecessors=True)[2]
        owners = np.where(sources < 0, -1, owners[np.maximum(sources, 0)])
    cells = np.flatnonzero(owners >= 0)
    members = sp.csr_array((np.ones(len(cells), graph.dtype), (owners[cells], cells)), shape=(len(rows), len(owners)))
    return members @ graph @ members.T.tocsr()


def connected(graph: sp.csr_array, seeds: np.ndarray) -> np.ndarray:
    """Mark the cells from which a path leads to one of `seeds`."""
    # The graph is symmetric, so its strong components are all there are, and finding those needs no transpose.
    labels = connected_components(graph, connection="strong")[1]
    return np.isin(labels, labels[seeds])
