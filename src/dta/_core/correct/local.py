"""The local part of a batch effect: what differs between populations once each batch is in place as a whole."""

from dataclasses import replace

import numpy as np

from dta._core.correct.field import Layer
from dta._core.correct.overlap import Overlap
from dta._core.correct.parameters import Parameters
from dta._core.correct.stretch import with_stretch
from dta._core.graph.clusters import beyond_noise, count_by, sums_by
from dta._core.linalg import squared_distances, squared_lengths
from dta._core.transport.dense import dense_plan


def fit_layers(
    points: np.ndarray,
    batch: np.ndarray,
    rng: np.random.Generator,
    parameters: Parameters,
    *,
    effects: np.ndarray | None = None,
    tags: np.ndarray | None = None,
    reference: int | None = None,
) -> tuple[list[Layer], np.ndarray]:
    """Learn the layers that mix the batches, each on new clusters; return them with the moved cells.

    `effects` holds the squared length of each batch's global effect, without which no population is transported.
    """
    points, layers = np.array(points, np.float32, order="C"), []

    def add(layer: Layer, overlap: Overlap) -> None:
        if reference is not None:  # taking its move off every batch's keeps it in place, and the batches together
            maps = None if layer.maps is None else layer.maps - layer.maps[reference]
            layer = replace(layer, offsets=layer.offsets - layer.offsets[reference], maps=maps)
        layers.append(replace(layer, offsets=np.ascontiguousarray(layer.offsets, np.float32)))
        layers[-1].move(points, batch, overlap.clusters.labels)

    tags = np.full(len(points), -1) if tags is None else tags
    for _ in range(2 if tags.max() >= 0 else 0):
        overlap = Overlap(points, batch, parameters.coarse_clusters, rng, parameters)
        add(Layer(overlap.clusters.centres, _tag_offsets(points, tags, overlap, parameters)), overlap)
    for _ in range(parameters.transport_rounds if effects is not None and effects.any() else 0):
        overlap = Overlap(points, batch, parameters.coarse_clusters, rng, parameters)
        offsets = _transport_offsets(overlap, np.asarray(effects), tags, parameters)
        if not offsets.any():
            break
        add(Layer(overlap.clusters.centres, offsets), overlap)
    for done in range(parameters.mixing_rounds):
        overlap = Overlap(points, batch, parameters.fine_clusters, rng, parameters)
        layer = Layer(overlap.clusters.centres, parameters.step * _mean_offsets(points, overlap, parameters))
        if done >= parameters.first_stretch:
            layer = with_stretch(layer, points, overlap, parameters, rng)
        add(layer, overlap)
    return layers, points


def _mean_offsets(points: np.ndarray, overlap: Overlap, parameters: Parameters) -> np.ndarray:
    """Move each batch towards the pooled mean of each cluster, by as much as sampling does not explain."""
    spread, pooled = overlap.clusters.spread, overlap.counts.sum(axis=0)
    steps = overlap.differences(points)
    # An outlier must not steer the cells around it.
    steps *= np.sqrt(9 * spread / np.maximum(squared_lengths(steps), 9 * spread))[..., None]
    offsets = overlap.smooth(steps, overlap.shared)
    variances = spread * (1 / np.maximum(overlap.counts, 1) - 1 / pooled)
    noise = (overlap.shared**2 * variances) @ overlap.kernel**2 / (overlap.shared @ overlap.kernel + 0.01) ** 2
    return offsets * beyond_noise(squared_lengths(offsets), noise + parameters.tolerance * spread)[..., None]


def _tag_offsets(points: np.ndarray, tags: np.ndarray, overlap: Overlap, parameters: Parameters) -> np.ndarray:
    """Move each batch's tagged cells to the mean of their tag, if another batch has it too."""
    own = np.unique((tags + 1) * len(overlap.counts) + overlap.batch, return_inverse=True)[1]
    sizes = [np.bincount(labels)[labels] for labels in (tags + 1, own)]
    known = ((tags >= 0) & (sizes[0] > sizes[1]))[:, None]
    steps = sums_by(tags + 1, points)[tags + 1] / sizes[0][:, None] - sums_by(own, points)[own] / sizes[1][:, None]
    kernel = overlap.clusters.kernel(parameters.smoothing)
    return kernel @ overlap.sums(known * steps) / (kernel @ overlap.sums(1.0 * known) + 0.01)


def _transport_offsets(overlap: Overlap, effects: np.ndarray, tags: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Transport the clusters that only a batch fills to nearby ones that only the others do.

    A private population finds no such place within reach, and stays.
    """
    clusters, ratio = overlap.clusters, parameters.proportion_ratio
    distances, kernel = squared_distances(clusters.centres, clusters.centres), clusters.kernel(parameters.smoothing)
    touching = parameters.touch * (clusters.spreads[:, None] + clusters.spreads)
    tagged = count_by(overlap.batch[tags >= 0], clusters.labels[tags >= 0], overlap.counts.shape)
    offsets = np.zeros((*overlap.counts.shape, clusters.centres.shape[1]))
    for code, counts in enumerate(zip(overlap.counts, overlap.others, strict=True)):
        own, other = (count.astype(np.float64) / count.sum() for count in counts)
        # A third of a cell keeps a cluster that is empty by chance from counting as deserted.
        excess = np.maximum(own - ratio * (other + 0.3 / counts[1].sum()), 0)
        shortage = np.maximum(other - ratio * (own + 0.3 / counts[0].sum()), 0)
        # Two clusters that lie far from all shared ones are the likelier to be one population, and get more reach.
        shared = (excess == 0) & (shortage == 0) & (np.minimum(own, other) > 0)
        isolation = parameters.isolation**2 * distances[:, shared].min(axis=1, initial=distances.max())
        least, most = np.square(parameters.local_effect) * effects[code] + 1e-12
        costs = distances / np.minimum(touching, np.clip(np.minimum.outer(isolation, isolation), least, most))
        # Tags have already said where their cells go.
        costs[np.outer(2 * tagged[code] > counts[0], 2 * (tagged.sum(axis=0) - tagged[code]) > counts[1])] = 1
        if (costs[excess > 0][:, shortage > 0] < 1).any():
            flow = dense_plan(np.minimum(costs, 1), excess, shortage, parameters.transport_mass).flow * (costs < 1)
            moved = flow.sum(axis=1)
            steps = (flow @ clusters.centres - moved[:, None] * clusters.centres) * counts[1].sum() / len(tags)
            offsets[code] = kernel @ steps / (kernel @ (moved + np.minimum(own, ratio * other)) + 1e-3)[:, None]
    return offsets
