"""Which cells the batches have in common, cluster by cluster."""

import numpy as np

from dta._core.correct.parameters import Parameters
from dta._core.graph.clusters import Clusters, cluster_count, count_by, sums_by


class Overlap:
    """Clusters laid over all batches. Tables are batches by clusters."""

    def __init__(
        self, points: np.ndarray, batch: np.ndarray, most: int, rng: np.random.Generator, parameters: Parameters
    ) -> None:
        # In few dimensions, many clusters would shrink to specks.
        wanted = cluster_count(len(points), min(most, max(most * points.shape[1] // 8, 12)))
        self.clusters, self.batch = Clusters.of(points, wanted, rng), batch
        self.counts = count_by(batch, self.clusters.labels, (int(batch.max()) + 1, len(self.clusters.centres)))
        self.others = self.counts.sum(axis=0) - self.counts
        self.kernel = self.clusters.kernel(parameters.smoothing) + np.float32(parameters.kernel_floor)
        # The mass that partial transport keeps within a cluster, once the sides are level in its surroundings.
        level = self.others * (self.counts @ self.kernel) / (self.others @ self.kernel + 1e-9)
        fewer, more = np.minimum(self.counts, level), np.maximum(self.counts, level)
        #: Each cluster is weighted by the cells that both sides have in it, and less where one crowds out the other.
        self.shared = fewer * ((fewer + 2) / (more + 2)) ** 4

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up the cells' rows of `values`, dense or sparse, by batch and cluster."""
        sums = sums_by(self.batch * self.counts.shape[1] + self.clusters.labels, values, self.counts.size)
        return (sums if isinstance(sums, np.ndarray) else sums.toarray()).reshape(*self.counts.shape, -1)

    def differences(self, values: np.ndarray) -> np.ndarray:
        """Give the step from each batch's mean of `values` in each cluster to that of all batches."""
        sums = self.sums(values)
        return sums.sum(axis=0) / self.counts.sum(axis=0)[:, None] - sums / np.maximum(self.counts, 1)[..., None]

    def smooth(self, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Average weighted steps over neighbouring clusters; a pseudocount holds still what is far from all."""
        return self.kernel @ (weights[..., None] * steps) / (weights @ self.kernel + 0.01)[..., None]
